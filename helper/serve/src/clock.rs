//! Waiting for a time of day.

use std::time::Duration;

use jiff::Timestamp;

/// A timer stands still while the machine sleeps, so a long wait looks at the clock again after this long.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Never resolves without a `deadline`.
pub(crate) async fn until(deadline: Option<Timestamp>) {
    match deadline {
        Some(deadline) => wait_for(deadline).await,
        None => std::future::pending().await,
    }
}

async fn wait_for(deadline: Timestamp) {
    while let Ok(left) = Duration::try_from(deadline.duration_since(Timestamp::now())) {
        tokio::time::sleep(left.min(LONGEST_WAIT)).await;
    }
}
