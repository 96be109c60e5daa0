//! Notices a microphone that the system has denied. macOS reports no error for one: it opens, and gives only zeros.

use std::time::Duration;

use anyhow::{Result, ensure};

/// Leaves time to answer the question that macOS asks at the first call.
const ON_MACOS: u64 = 15;

pub(crate) struct Silence {
    limit: Option<Duration>,
    so_far: Duration,
}

impl Silence {
    /// Without a limit in `seconds`, only macOS has one. Elsewhere zeros mean a switch or a noise gate, which can open.
    pub(crate) fn new(seconds: Option<u64>) -> Self {
        let seconds = seconds.or(cfg!(target_os = "macos").then_some(ON_MACOS));
        Self { limit: seconds.map(Duration::from_secs), so_far: Duration::ZERO }
    }

    /// Fails if the limit passes before the microphone `has_heard` anything. `elapsed` is the time since the last look.
    pub(crate) fn watch(&mut self, has_heard: bool, elapsed: Duration) -> Result<()> {
        self.so_far += elapsed;
        ensure!(
            has_heard || self.limit.is_none_or(|limit| self.so_far <= limit),
            "The microphone gave no sound at all for {} s, so it is denied or switched off. On macOS, allow the app \
             that runs Claude Code under System Settings > Privacy & Security > Microphone, restart that app, and \
             call again. Or name another in the `microphone` setting.",
            self.so_far.as_secs()
        );
        Ok(())
    }
}
