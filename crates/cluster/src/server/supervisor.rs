//! Restarts and retries background tasks. Exiting the process on a failure would also stop the webhooks.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use backon::Retryable;
use futures::FutureExt;

use crate::client::pauses_up_to;

const MAX_PAUSE: Duration = Duration::from_secs(30);

/// Runs `task` again whenever it ends or panics.
pub async fn keep_running<F: Future<Output = ()>>(name: &str, task: impl Fn() -> F) {
    for pause in pauses_up_to(MAX_PAUSE) {
        drop(AssertUnwindSafe(task()).catch_unwind().await);
        tracing::error!(task = name, "a background task ended, and starts again");
        tokio::time::sleep(pause).await;
    }
}

/// Retries `attempt` with backoff until it succeeds. `task` names it in the log.
pub async fn retry_until_ok<F: Future<Output = anyhow::Result<()>>>(task: &str, attempt: impl Fn() -> F) {
    // Do not log the first failures: a CRD or a certificate usually takes a moment to be served.
    let log = |error: &anyhow::Error, pause: Duration| {
        if pause >= Duration::from_secs(2) {
            tracing::warn!(task, error = format!("{error:#}"), "will retry");
        }
    };
    drop(attempt.retry(pauses_up_to(MAX_PAUSE)).notify(log).await);
}

/// Logs only where a panic happened: its message can quote the text that was being worked on.
pub fn log_panics() {
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(ToString::to_string), "panicked");
    }));
}

#[cfg(test)]
mod tests {
    use tokio::sync::watch;

    use super::*;

    #[tokio::test]
    async fn a_task_that_panics_or_ends_starts_again() {
        let (starts, mut seen) = watch::channel(0);
        let task = || async {
            starts.send_modify(|starts| *starts += 1);
            assert_ne!(*starts.borrow(), 1, "the first run panics, and the second ends");
        };
        tokio::select! {
            () = keep_running("test", task) => unreachable!("the supervisor gave up"),
            third = seen.wait_for(|starts| *starts == 3) => assert!(third.is_ok()),
        }
    }
}
