//! The events of a streamed answer. Whatever a newer or a simpler server adds or leaves out is tolerated.

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum StreamEvent {
    MessageStart {
        message: Opening,
    },
    ContentBlockStart {
        index: usize,
        /// Kept as it came, since it must be sent back unchanged.
        content_block: Map<String, Value>,
    },
    ContentBlockDelta {
        index: usize,
        delta: Delta,
    },
    MessageDelta {
        delta: Closing,
        usage: Option<Usage>,
    },
    MessageStop,
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Opening {
    pub usage: Option<Usage>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Closing {
    pub stop_reason: Option<StopReason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StopReason {
    MaxTokens,
    PauseTurn,
    Refusal,
    ModelContextWindowExceeded,
    /// It has said or called all that it meant to.
    #[serde(other)]
    Complete,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type")]
pub(crate) enum Delta {
    #[serde(rename = "text_delta")]
    Text { text: String },
    #[serde(rename = "thinking_delta")]
    Thinking { thinking: String },
    #[serde(rename = "signature_delta")]
    Signature { signature: String },
    #[serde(rename = "input_json_delta")]
    Input { partial_json: String },
    #[serde(other)]
    Other,
}

impl Delta {
    /// Whether it is a piece of text that has none. Thinking may be hidden, and then comes as empty pieces.
    pub(crate) fn is_empty(&self) -> bool {
        matches!(self, Self::Text { text } if text.is_empty())
    }
}

/// Each figure is the answer's total so far.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub(crate) struct Usage {
    /// Without what was read from the cache or written to it.
    pub input_tokens: Option<u64>,
    pub cache_creation_input_tokens: Option<u64>,
    pub cache_read_input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ApiError {
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub message: String,
}
