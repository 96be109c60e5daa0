//! The file in which Codex records a thread.

use std::io::SeekFrom;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncSeekExt};

/// How much of the file's end is read.
const TAIL: u64 = 256 << 10;

pub(crate) fn find(codex_home: &Path, thread: &str) -> Option<PathBuf> {
    let [home, thread] = [codex_home.to_str()?, thread].map(glob::Pattern::escape);
    glob::glob(&format!("{home}/sessions/*/*/*/rollout-*-{thread}.jsonl")).ok()?.next()?.ok()
}

/// Whether the model's last item is a tool call that has no output yet.
pub(crate) async fn ends_in_a_call(file: &Path) -> bool {
    let tail = async {
        let (mut file, mut tail) = (tokio::fs::File::open(file).await?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata().await?.len().saturating_sub(TAIL))).await?;
        file.take(TAIL).read_to_end(&mut tail).await.map(|_| tail)
    };
    let tail = tail.await.inspect_err(|error| tracing::info!(%error, "the thread's record cannot be read"));
    let tail = tail.unwrap_or_default();
    let mut lines = tail.rsplit(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    let last = lines.find(|line| line["type"] == "response_item");
    last.is_some_and(|line| matches!(line["payload"]["type"].as_str(), Some("function_call" | "custom_tool_call")))
}
