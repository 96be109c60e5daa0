//! How a `/goal` stands. Only the host's transcript tells one that was met from one that was given up.

use std::io;
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;

use crate::claude_chats::tail;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct GoalStatus {
    #[serde(rename = "type")]
    kind: String,
    pub met: bool,
    /// It was judged impossible.
    pub failed: bool,
    /// This is no verdict: the goal was set or, with `met`, cleared.
    pub sentinel: bool,
    pub reason: String,
}

#[derive(Deserialize)]
struct Row {
    timestamp: Timestamp,
    attachment: GoalStatus,
}

/// The newest from `since` on, unless the user has cleared the goal. It blocks.
pub fn last_goal_status(transcript: &Path, since: Timestamp) -> io::Result<Option<GoalStatus>> {
    let text = tail(transcript)?;
    let rows = text.lines().rev().filter(|line| line.contains("\"goal_status\""));
    let last =
        rows.filter_map(|line| serde_json::from_str::<Row>(line).ok()).find(|row| row.attachment.kind == "goal_status");
    let status = last.filter(|row| row.timestamp >= since).map(|row| row.attachment);
    Ok(status.filter(|status| !(status.sentinel && status.met)))
}
