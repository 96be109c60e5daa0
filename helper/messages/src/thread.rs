//! A conversation as the API wants it. It is only added to, so that a server's prompt cache stays valid.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use standin::{Failure, Message, Setback};

use crate::media;
use crate::setup::Setup;

/// Past this many, the thread that was used longest ago is forgotten.
const MAX_THREADS: usize = 64;
/// Prose has four bytes to a token. Code and JSON have fewer.
const BYTES_PER_TOKEN: u64 = 3;
/// About what one image takes.
const MEDIA_TOKENS: u64 = 1_600;
const NO_RESULT: &str = "This call was cut off, and its result is unknown.";
const NO_MEDIA: &str = "[An image or a PDF is left out here, since your server does not take it. For a PDF's text, run \
    `pdftotext FILE -`.]";

pub(crate) type SharedThread = Arc<Mutex<Thread>>;

/// The threads of one process.
#[derive(Default)]
pub struct Threads(Mutex<VecDeque<(String, SharedThread)>>);

impl Threads {
    /// False if it is none of these.
    pub fn release(&self, id: &str) -> bool {
        let mut threads = self.0.lock();
        threads.iter().position(|(known, _)| known == id).and_then(|at| threads.remove(at)).is_some()
    }

    /// The thread `id`, or a new one.
    pub(crate) fn open(&self, id: Option<&str>, setup: &Setup) -> Result<(String, SharedThread), Failure> {
        let mut threads = self.0.lock();
        let thread = match id {
            Some(id) => threads.iter().position(|(known, _)| known == id).and_then(|at| threads.remove(at)),
            None => Some((uuid::Uuid::new_v4().to_string(), Arc::new(Mutex::new(Thread::new(setup.clone()))))),
        };
        let thread = thread.ok_or_else(|| Setback::Forgot.because("Its thread is gone."))?;
        thread.1.lock().setup.manner = setup.manner.clone();
        threads.truncate(MAX_THREADS - 1);
        threads.push_front(thread.clone());
        Ok(thread)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    User,
    Assistant,
}

#[derive(Serialize)]
struct Said {
    role: Role,
    content: Vec<Value>,
}

impl Said {
    /// A signature covers its own message, and all that came before.
    fn is_signed(&self) -> bool {
        self.content.iter().any(is_thinking)
    }
}

pub(crate) struct Thread {
    pub setup: Setup,
    messages: Vec<Said>,
    /// The calls of the last answer by their ids, each with its result once that has come.
    calls: Vec<(String, Option<Value>)>,
    /// What the user has said since the last request. It must follow the results.
    waiting: Vec<Value>,
    /// The last block of the last request, by its message and its place in that.
    cached_up_to: Option<(usize, usize)>,
    /// How many messages there were when the server last counted them, and its count.
    counted: Option<(usize, u64)>,
}

impl Thread {
    fn new(setup: Setup) -> Self {
        Self { setup, messages: Vec::new(), calls: Vec::new(), waiting: Vec::new(), cached_up_to: None, counted: None }
    }

    pub(crate) fn begin_turn(&mut self, history: &[Message], prompt: Vec<Value>) {
        self.close_calls();
        for Message { role, text } in history.iter().filter(|message| !message.text.trim().is_empty()) {
            let role = if role == "assistant" { Role::Assistant } else { Role::User };
            // The user must begin, and an answer that is signed must not be added to.
            if role == Role::Assistant && self.messages.last().is_none_or(Said::is_signed) {
                self.add(Role::User, vec![media::text("(A part of the chat is left out.)")]);
            }
            self.add(role, vec![media::text(text)]);
        }
        self.tell(if prompt.is_empty() { vec![media::text("Carry on.")] } else { prompt });
    }

    /// Adds to the next request.
    pub(crate) fn tell(&mut self, blocks: Vec<Value>) {
        self.waiting.extend(blocks);
    }

    pub(crate) fn has_news(&self) -> bool {
        !self.waiting.is_empty() || !self.calls.is_empty()
    }

    pub(crate) fn awaits_results(&self) -> bool {
        self.calls.iter().any(|(_, result)| result.is_none())
    }

    /// The tool that a model means by `name`. Some models and gateways change its case.
    pub(crate) fn tool_named(&self, name: &str) -> String {
        let names = || self.setup.tools.iter().map(|tool| tool.name.as_str());
        let exact = names().find(|known| *known == name);
        exact.or_else(|| names().find(|known| known.eq_ignore_ascii_case(name))).unwrap_or(name).to_owned()
    }

    pub(crate) fn has_call(&self, id: &str) -> bool {
        self.messages.iter().flat_map(|message| &message.content).any(|block| block["id"] == id)
    }

    /// `tokens` is the size of the whole thread with this answer.
    pub(crate) fn add_answer(&mut self, blocks: Vec<Value>, tokens: u64) {
        let calls = blocks.iter().filter(|block| block["type"] == "tool_use");
        self.calls = calls.filter_map(|call| Some((call["id"].as_str()?.to_owned(), None))).collect();
        self.add(Role::Assistant, blocks);
        self.counted = Some((self.messages.len(), tokens));
    }

    pub(crate) fn add_result(&mut self, id: &str, is_success: bool, text: &str, attached: Vec<Value>) {
        // The API refuses an empty text.
        let text = media::text(if text.trim().is_empty() { "(no output)" } else { text });
        // The API takes nothing but text in a result that is marked as an error.
        let is_error = !is_success && attached.is_empty();
        let content: Vec<_> = [text].into_iter().chain(attached).collect();
        if let Some((_, result)) = self.calls.iter_mut().find(|(known, _)| known == id) {
            *result = Some(json!({"type": "tool_result", "tool_use_id": id, "is_error": is_error, "content": content}));
        }
    }

    /// Replaces with a note each image and document that no signature covers. False if there was none.
    pub(crate) fn drop_media(&mut self) -> bool {
        let unsigned = self.messages.iter_mut().rev().take_while(|message| !message.is_signed());
        unsigned.map(|message| replace_media(&mut message.content)).sum::<usize>() > 0
    }

    /// About how many tokens the thread has.
    pub(crate) fn size(&self) -> u64 {
        let fixed = || self.setup.instructions.len() + json!(self.setup.tools).to_string().len();
        let (known, tokens) = self.counted.unwrap_or_else(|| (0, fixed() as u64 / BYTES_PER_TOKEN));
        tokens.saturating_add(self.messages.iter().skip(known).map(|message| estimate(&message.content)).sum())
    }

    /// The body of the next request.
    pub(crate) fn request(&mut self) -> Result<Vec<u8>, Failure> {
        self.close_calls();
        if self.setup.context_tokens.is_some_and(|context| self.size() > context / 8 * 7) {
            return Err(Setback::Full.because("Its context is full."));
        }
        // A server looks for its cache only a few blocks back from a mark, so the last request's end is marked too.
        let end = self.messages.iter().enumerate().rfind(|(_, message)| message.role == Role::User);
        let end = end.map(|(at, message)| (at, message.content.len().saturating_sub(1)));
        let marks = [std::mem::replace(&mut self.cached_up_to, end), end];
        let mark = self.setup.cache_mark();
        self.each_block(marks, |block| drop(block.insert("cache_control".into(), mark.clone())));
        let body = serde_json::to_vec(&Request { fixed: self.setup.fields(), messages: &self.messages });
        self.each_block(marks, |block| drop(block.shift_remove("cache_control")));
        body.map_err(|error| Setback::Fatal.because(error))
    }

    fn each_block(
        &mut self,
        places: [Option<(usize, usize)>; 2],
        change: impl Fn(&mut serde_json::Map<String, Value>),
    ) {
        for (message, block) in places.into_iter().flatten() {
            let block = self.messages.get_mut(message).and_then(|message| message.content.get_mut(block));
            block.and_then(Value::as_object_mut).into_iter().for_each(&change);
        }
    }

    /// Every call needs a result in the next message, ahead of anything else.
    fn close_calls(&mut self) {
        let unanswered = self.calls.iter().filter(|(_, result)| result.is_none()).map(|(id, _)| id.clone());
        for id in &unanswered.collect::<Vec<_>>() {
            self.add_result(id, false, NO_RESULT, Vec::new());
        }
        let results = self.calls.drain(..).filter_map(|(_, result)| result);
        let blocks = results.chain(self.waiting.drain(..)).collect();
        self.add(Role::User, blocks);
    }

    /// Roles must alternate for some servers, and no message may be empty.
    fn add(&mut self, role: Role, content: Vec<Value>) {
        match self.messages.last_mut() {
            _ if content.is_empty() => {}
            Some(last) if last.role == role => last.content.extend(content),
            _ => self.messages.push(Said { role, content }),
        }
    }
}

#[derive(Serialize)]
struct Request<'a> {
    #[serde(flatten)]
    fixed: Value,
    messages: &'a [Said],
}

pub(crate) fn is_thinking(block: &Value) -> bool {
    block["type"] == "thinking" || block["type"] == "redacted_thinking"
}

fn is_media(block: &Value) -> bool {
    block["type"] == "image" || block["type"] == "document"
}

/// Returns how many blocks it has replaced.
fn replace_media(blocks: &mut [Value]) -> usize {
    let replace = |block: &mut Value| {
        if is_media(block) {
            *block = media::text(NO_MEDIA);
            return 1;
        }
        block.get_mut("content").and_then(Value::as_array_mut).map_or(0, |inner| replace_media(inner))
    };
    blocks.iter_mut().map(replace).sum()
}

/// About how many tokens `blocks` have.
pub(crate) fn estimate(blocks: &[Value]) -> u64 {
    let of = |block: &Value| match block["content"].as_array() {
        Some(inner) => estimate(inner),
        None if is_media(block) => MEDIA_TOKENS,
        None => block["text"].as_str().map_or_else(|| block.to_string().len(), str::len) as u64 / BYTES_PER_TOKEN + 1,
    };
    blocks.iter().map(of).sum()
}
