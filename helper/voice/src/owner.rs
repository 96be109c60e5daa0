//! The JSON lines exchanged with the process that started the call.

use std::io::{BufRead, Read, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use anyhow::{Result, anyhow};
use protocol::voice::{MAX_LINE, Report, Request};

/// How long the call has to close its peer once stdin has ended.
const GRACE: Duration = Duration::from_millis(200);

/// A failed write means that the owner is gone, which the end of stdin shows too.
pub(crate) fn report(report: &Report) {
    if let Ok(line) = serde_json::to_string(report) {
        let _ = writeln!(std::io::stdout(), "{line}");
    }
}

/// Flags, not messages: they must get through however busy or stuck the call is.
#[derive(Default)]
struct Flags {
    muted: AtomicBool,
    was_muted: AtomicBool,
    gone: AtomicBool,
}

pub(crate) struct Owner {
    flags: Arc<Flags>,
    answers: Receiver<Result<String>>,
}

impl Owner {
    /// Reads stdin on a thread that ends the process when stdin ends, whatever the other threads are stuck in.
    pub(crate) fn listen() -> Self {
        let flags = Arc::new(Flags::default());
        let (sender, answers) = sync_channel(4);
        let owner = Self { flags: flags.clone(), answers };
        std::thread::spawn(move || {
            read(&flags, &sender);
            flags.muted.store(true, SeqCst);
            flags.gone.store(true, SeqCst);
            std::thread::sleep(GRACE);
            std::process::exit(0);
        });
        owner
    }

    pub(crate) fn gone(&self) -> bool {
        self.flags.gone.load(SeqCst)
    }

    /// Whether the microphone is muted, or was at any time since this was last asked.
    pub(crate) fn muted(&self) -> bool {
        self.flags.was_muted.swap(false, SeqCst) | self.flags.muted.load(SeqCst)
    }

    /// The SDP answer if one has come, or an error after a line that made no sense.
    pub(crate) fn answer(&self) -> Result<Option<String>> {
        self.answers.try_recv().ok().transpose()
    }
}

fn read(flags: &Flags, answers: &SyncSender<Result<String>>) {
    let mut stdin = std::io::stdin().lock();
    loop {
        let mut line = Vec::new();
        if !matches!(stdin.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut line), Ok(1..)) {
            return;
        }
        let answer = match serde_json::from_slice(&line) {
            Ok(Request::Answer { sdp }) => Ok(sdp),
            Ok(Request::Mute { muted }) => {
                flags.was_muted.fetch_or(muted, SeqCst);
                flags.muted.store(muted, SeqCst);
                continue;
            }
            Err(_) if line.trim_ascii().is_empty() => continue,
            // It may have been meant to mute, so the call must not go on.
            Err(error) => Err(anyhow!(
                "The voice program could not read a request ({error}). Run `nightshift install` to update it."
            )),
        };
        let _ = answers.try_send(answer);
    }
}
