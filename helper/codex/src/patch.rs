//! Codex's own patch program, which needs no model and no login.

use std::path::Path;
use std::time::Duration;

use crate::Codex;

/// In bytes. The patch is one argument of a command, and Linux takes no longer one than 128 KiB.
const MAX_PATCH: usize = 125_000;
const PATIENCE: Duration = Duration::from_secs(30);

impl Codex {
    /// Applies `patch` in `folder`, with no sandbox, or returns Codex's words for why it does not apply.
    pub async fn apply_patch(&self, folder: &Path, patch: &str) -> Result<(), String> {
        if patch.len() > MAX_PATCH {
            return Err(format!("A patch has at most {MAX_PATCH} bytes. Split it, or use Write."));
        }
        let child = self.spawn(&["--codex-run-as-apply-patch", patch], folder, "", &[]).await;
        let mut child = child.map_err(|error| error.to_string())?;
        let late = |_| Err(format!("The patch was not worked out in {} s.", PATIENCE.as_secs()));
        platform::timeout(PATIENCE, child.success()).await.unwrap_or_else(late)
    }
}
