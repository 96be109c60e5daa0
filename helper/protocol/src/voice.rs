//! The JSON lines between `serve` and `nightshift-voice`.

use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;
pub const MAX_LINE: usize = 1 << 20;

/// From the voice program.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Report {
    Offer { protocol: u32, sdp: String },
    Connected,
    Level { level: u8 },
    Error { message: String },
}

/// To the voice program.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Request {
    Answer { sdp: String },
    Mute { muted: bool },
}
