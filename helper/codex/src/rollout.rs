//! The file in which Codex records a thread.

use std::io::SeekFrom;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use crate::wire::TokenCount;

/// How much of the file's end is read.
const TAIL: u64 = 256 << 10;

pub(crate) fn find(codex_home: &Path, thread: &str) -> Option<PathBuf> {
    let [home, thread] = [codex_home.to_str()?, thread].map(glob::Pattern::escape);
    glob::glob(&format!("{home}/sessions/*/*/*/rollout-*-{thread}.jsonl")).ok()?.next()?.ok()
}

/// Whether the model's last item is a tool call that has no output yet.
pub(crate) async fn ends_in_a_call(file: &Path) -> bool {
    let last = last_line(file, |line| line["type"] == "response_item").await;
    last.is_some_and(|line| matches!(line["payload"]["type"].as_str(), Some("function_call" | "custom_tool_call")))
}

/// The tokens that the thread has taken so far.
pub(crate) async fn tokens(file: &Path) -> Option<TokenCount> {
    const TOTAL: &str = "/payload/info/total_token_usage";
    let line = last_line(file, |line| line.pointer(TOTAL).is_some()).await?;
    TokenCount::deserialize(line.pointer(TOTAL)?).ok()
}

async fn last_line(file: &Path, is_wanted: impl FnMut(&Value) -> bool) -> Option<Value> {
    let tail = async {
        let mut file = tokio::fs::File::open(file).await?;
        let mut tail = Vec::new();
        file.seek(SeekFrom::Start(file.metadata().await?.len().saturating_sub(TAIL))).await?;
        file.take(TAIL).read_to_end(&mut tail).await.map(|_| tail)
    };
    let tail = tail.await.inspect_err(|error| tracing::info!(%error, "the thread's record cannot be read")).ok()?;
    tail.rsplit(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).find(is_wanted)
}
