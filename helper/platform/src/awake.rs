//! A timeout that does not count the time in which this process was stopped, or its machine asleep.

use std::time::Duration;

/// However long a stop lasts, it uses up only one of these.
const SLICE: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub struct TimedOut;

pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, TimedOut> {
    let mut work = std::pin::pin!(work);
    let mut left = limit;
    while !left.is_zero() {
        if let Ok(outcome) = tokio::time::timeout(left.min(SLICE), &mut work).await {
            return Ok(outcome);
        }
        left = left.saturating_sub(SLICE);
    }
    Err(TimedOut)
}
