//! The ids of the calls that Codex makes.

use std::sync::atomic::{AtomicU64, Ordering};

/// Unique across restarts, as the host demands of the calls in one chat.
pub(crate) fn new_call_id() -> String {
    static MADE: AtomicU64 = AtomicU64::new(0);
    let now = jiff::Timestamp::now().as_millisecond();
    let count = MADE.fetch_add(1, Ordering::Relaxed);
    format!("{}{now:x}{count:x}", handoff::ROW_PREFIX)
}
