//! One answer, put together from the events of its stream.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use standin::{Event, Tokens};

use crate::wire::{Delta, StopReason, StreamEvent, Usage};

#[derive(Default)]
pub(crate) struct Answer {
    /// Names its text among the messages of a turn.
    item: String,
    /// By their index.
    blocks: BTreeMap<usize, Block>,
    usage: Usage,
    /// What has been reported of that.
    reported: Tokens,
    pub stop_reason: Option<StopReason>,
    pub has_ended: bool,
}

struct Block {
    fields: Map<String, Value>,
    /// A call's input, as JSON text.
    input: String,
}

/// A block of a whole answer, as it goes back to the server.
pub(crate) struct Finished {
    pub block: Value,
    /// It is a call whose input is cut off, or is no JSON object.
    pub is_broken: bool,
}

impl Answer {
    pub(crate) fn new(item: String) -> Self {
        Self { item, ..Self::default() }
    }

    /// Nothing if the event adds nothing, as an empty piece that only keeps the connection open.
    pub(crate) fn hear(&mut self, event: StreamEvent) -> Option<Event> {
        match event {
            StreamEvent::MessageStart { message } => {
                // The input is paid for from here on, whatever becomes of the answer.
                self.usage = Usage { output_tokens: None, ..message.usage.unwrap_or_default() };
                return Some(Event::Used(self.report(self.tokens())));
            }
            StreamEvent::ContentBlockStart { index, content_block } => {
                let opening = content_block.get("text").and_then(Value::as_str).unwrap_or_default().to_owned();
                self.blocks.insert(index, Block { fields: content_block, input: String::new() });
                return Some(self.text(index, opening));
            }
            StreamEvent::ContentBlockDelta { delta, .. } if delta.is_empty() => return None,
            StreamEvent::ContentBlockDelta { index, delta } => return Some(self.extend(index, delta)),
            StreamEvent::MessageDelta { delta, usage } => {
                self.stop_reason = delta.stop_reason.or(self.stop_reason);
                let old = self.usage;
                let new = usage.unwrap_or_default();
                self.usage = Usage {
                    input_tokens: new.input_tokens.filter(|tokens| *tokens > 0).or(old.input_tokens),
                    cache_creation_input_tokens: new.cache_creation_input_tokens.max(old.cache_creation_input_tokens),
                    cache_read_input_tokens: new.cache_read_input_tokens.max(old.cache_read_input_tokens),
                    output_tokens: new.output_tokens.max(old.output_tokens),
                };
            }
            StreamEvent::MessageStop => self.has_ended = true,
            StreamEvent::Other => return None,
        }
        Some(Event::Alive)
    }

    /// What the server has said that this answer took.
    pub(crate) fn tokens(&self) -> Tokens {
        let Usage { input_tokens, cache_creation_input_tokens, cache_read_input_tokens, output_tokens } = self.usage;
        let inputs = [input_tokens, cache_creation_input_tokens, cache_read_input_tokens];
        Tokens {
            input: inputs.into_iter().flatten().fold(0, u64::saturating_add),
            cached: cache_read_input_tokens.unwrap_or(0),
            output: output_tokens.unwrap_or(0),
        }
    }

    /// The part of `total` that has not been reported yet.
    pub(crate) fn report(&mut self, total: Tokens) -> Tokens {
        let before = std::mem::replace(&mut self.reported, total);
        Tokens {
            input: total.input.saturating_sub(before.input),
            cached: total.cached.saturating_sub(before.cached),
            output: total.output.saturating_sub(before.output),
        }
    }

    pub(crate) fn has_begun(&self) -> bool {
        !self.blocks.is_empty()
    }

    /// Its blocks, without those that the API would refuse to be sent.
    pub(crate) fn take_blocks(&mut self) -> Vec<Finished> {
        let blocks = std::mem::take(&mut self.blocks);
        let is_cut = self.stop_reason != Some(StopReason::Complete);
        let last = blocks.keys().next_back().copied();
        let finish = |(index, Block { fields, input }): (usize, Block)| {
            let mut block = Value::Object(fields);
            let is_cut = is_cut && last == Some(index);
            let is_blank = |field: &str| block[field].as_str().is_none_or(|text| text.trim().is_empty());
            let mut is_broken = false;
            match block["type"].as_str().unwrap_or_default() {
                "text" if is_blank("text") => return None,
                "thinking" if is_cut && is_blank("signature") => return None,
                "tool_use" => {
                    let whole = if input.is_empty() { Some(block["input"].take()) } else { input.parse().ok() };
                    let whole = whole.filter(|whole| whole.is_object() && !(is_cut && input.is_empty()));
                    is_broken = whole.is_none();
                    block["input"] = whole.unwrap_or_else(|| json!({}));
                }
                _ => {}
            }
            Some(Finished { block, is_broken })
        };
        blocks.into_iter().filter_map(finish).collect()
    }

    fn extend(&mut self, index: usize, delta: Delta) -> Event {
        let Some(block) = self.blocks.get_mut(&index) else { return Event::Alive };
        let mut append = |field: &str, more: &str| match block.fields.get_mut(field) {
            Some(Value::String(text)) => text.push_str(more),
            _ => drop(block.fields.insert(field.into(), more.into())),
        };
        match delta {
            Delta::Text { text } => {
                append("text", &text);
                return self.text(index, text);
            }
            Delta::Thinking { thinking } => {
                append("thinking", &thinking);
                return Event::Reasoning(thinking);
            }
            Delta::Signature { signature } => append("signature", &signature),
            Delta::Input { partial_json } => block.input += &partial_json,
            Delta::Other => {}
        }
        Event::Alive
    }

    /// All the text of an answer is one message, with a blank line between its blocks.
    fn text(&self, index: usize, text: String) -> Event {
        let text_of = |block: &Block| block.fields.get("text").and_then(Value::as_str).map_or(0, str::len);
        let opens_block = self.blocks.get(&index).is_some_and(|block| text_of(block) == text.len());
        let follows_text = opens_block && self.blocks.range(..index).any(|(_, block)| text_of(block) > 0);
        if text.is_empty() {
            Event::Alive
        } else {
            Event::Text { item: self.item.clone(), text: if follows_text { format!("\n\n{text}") } else { text } }
        }
    }
}
