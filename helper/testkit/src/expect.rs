//! Assertions on text, and waiting for a condition.

use std::time::{Duration, Instant};

/// Chainable assertions that print the text when they fail.
pub trait Expect {
    fn has(&self, needle: impl AsRef<str>) -> &Self;
    fn lacks(&self, needle: impl AsRef<str>) -> &Self;
}

impl Expect for str {
    #[track_caller]
    fn has(&self, needle: impl AsRef<str>) -> &Self {
        let needle = needle.as_ref();
        assert!(self.contains(needle), "expected {needle:?} in:\n{}", shorten(self, 6000));
        self
    }

    #[track_caller]
    fn lacks(&self, needle: impl AsRef<str>) -> &Self {
        let needle = needle.as_ref();
        if let Some(at) = self.find(needle) {
            let around = &self[self.floor_char_boundary(at.saturating_sub(600))..self.ceil_char_boundary(at + 600)];
            panic!("did not expect {needle:?} in:\n{around}");
        }
        self
    }
}

/// Waits until `condition` holds, and panics after `seconds`.
#[track_caller]
pub fn eventually(what: &str, seconds: u64, condition: impl FnMut() -> bool) {
    assert!(poll(Duration::from_secs(seconds), condition), "waited {seconds} s in vain for: {what}");
}

/// Whether `condition` came to hold in time.
pub(crate) fn poll(patience: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + patience;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(40));
    }
    true
}

/// Keeps mostly the end, where the newest messages are.
pub(crate) fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(bytes / 3);
    let tail = text.ceil_char_boundary(text.len() - bytes * 2 / 3);
    format!("{} [… {} bytes …] {}", &text[..head], tail - head, &text[tail..])
}

/// As [`eventually`], for a caller with more to say of a failure.
pub fn comes_true(seconds: u64, condition: impl FnMut() -> bool) -> bool {
    poll(Duration::from_secs(seconds), condition)
}
