//! The results of Codex's tool calls, read from the message in which the host hands them to the model.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use crate::markup::{self, Piece};
use crate::reader::{Block, Row};
use crate::transcript::Image;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolResult {
    pub text: String,
    pub images: Vec<Image>,
    /// PDFs.
    pub documents: Vec<Image>,
    pub failed: bool,
    /// The tools that a ToolSearch has loaded.
    pub loaded_tools: Vec<String>,
    /// What the host added for the model, such as a hook's feedback or a skill's body.
    pub remarks: Vec<String>,
}

impl ToolResult {
    /// Whether the host has answered a Read only by saying that the file is as it was.
    pub fn points_to_earlier_read(&self) -> bool {
        let words = self.text.to_lowercase();
        !self.failed && !words.contains(['\t', '\n']) && words.contains("file unchanged since")
    }
}

/// Each result by the id of its call. What the user typed meanwhile is left out: it reaches Codex as a prompt.
pub fn read(message: &Row) -> HashMap<String, ToolResult> {
    let mut results: Vec<(String, ToolResult)> = Vec::new();
    let mut remarks = Vec::new();
    for block in message.blocks.iter().cloned() {
        match block {
            Block::ToolResult { tool_use_id, content, is_error } => {
                let mut result = ToolResult { failed: is_error.unwrap_or(false), ..parts(content) };
                let (own, added) = split(&result.text);
                result.text = own;
                result.remarks.extend(added);
                results.push((tool_use_id, result));
            }
            Block::Text { text } => {
                let (own, added) = split(&text);
                remarks.extend(
                    matches!(markup::read_text(&own, false), Piece::Host(_)).then_some(own).into_iter().chain(added),
                );
            }
            // A PDF's pages come beside the result.
            Block::Image { source } => {
                if let Some((_, last)) = results.iter_mut().next_back() {
                    last.images.push(source.clone());
                }
            }
            Block::Document { source } => {
                if let Some((_, last)) = results.last_mut() {
                    last.documents.extend(Image::deserialize(&source));
                }
            }
            _ => {}
        }
    }
    if let Some((_, last)) = results.last_mut() {
        last.remarks.append(&mut remarks);
    }
    results.into_iter().collect()
}

fn parts(content: Value) -> ToolResult {
    let mut result = ToolResult { text: content.as_str().unwrap_or_default().to_owned(), ..ToolResult::default() };
    for part in content.as_array().into_iter().flatten() {
        if let Some(text) = part["text"].as_str() {
            result.text += &format!("{}{text}", if result.text.is_empty() { "" } else { "\n" });
        }
        result.images.extend(Image::deserialize(&part["source"]).ok().filter(|_| part["type"] == "image"));
        result.documents.extend(Image::deserialize(&part["source"]).ok().filter(|_| part["type"] == "document"));
        result.loaded_tools.extend(part["tool_name"].as_str().map(str::to_owned));
    }
    result
}

/// A text without its reminders, and those of them that are for whoever answers.
fn split(text: &str) -> (String, Vec<String>) {
    let (own, reminders) = markup::split_reminders(text);
    let is_for_codex = |reminder: &&str| {
        !matches!(
            markup::read_reminder(reminder),
            Piece::Prompt(_) | Piece::Note(_) | Piece::WrapUp | Piece::DeferredTools(_)
        ) && !reminder.starts_with("<total_tokens>")
    };
    (own.to_owned(), reminders.into_iter().filter(is_for_codex).map(str::to_owned).collect())
}
