//! The exponential backoff for retries and polling.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// Pauses that start at 50 ms and double up to `longest`, without end.
pub fn pauses_up_to(longest: Duration) -> impl Iterator<Item = Duration> + Send + Sync + Unpin {
    let policy = ExponentialBuilder::new().with_min_delay(Duration::from_millis(50));
    policy.with_max_delay(longest).without_max_times().build()
}
