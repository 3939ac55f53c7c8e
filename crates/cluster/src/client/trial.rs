//! Creates a trial copy, and waits for the provider to observe it. A trial copy is an observe-only object of the new
//! kind, made only to see what the provider reports for an existing database.

use std::time::Duration;

use anyhow::Context;
use linode_migrate_core::base::{Object, Write};
use linode_migrate_core::handover::{ProviderError, Trial, remove_copy, unpause_copy};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{ApiError, Cluster, UNDONE_WRITE_ADVICE, pauses_up_to};

/// How long the provider may keep retrying after an error that we do not know.
const UNKNOWN_ERROR_PATIENCE: Duration = Duration::from_secs(10);
const MAX_POLL_PAUSE: Duration = Duration::from_secs(2);

impl Cluster {
    /// Returns the copy once the provider has observed it, has failed for good, or has run out of time.
    /// 1. Create `copy`, which is paused.
    /// 2. Unpause it once the provider reports it as paused, which proves that the provider is running.
    /// 3. Poll without writing, because a write would make the provider discard a running observation.
    pub async fn create_copy_and_await_status(
        &self,
        trial: Trial<'_>,
        copy: &Value,
        timeout: Duration,
    ) -> anyhow::Result<Value> {
        let mut deadline = Instant::now() + timeout;
        match self.write(&Write::Create(copy.clone())).await {
            // `Outdated`: an earlier attempt created the copy, and its response was lost.
            Ok(_) | Err(ApiError::Outdated(_)) => {}
            Err(error) => return Err(error.into()),
        }
        let mut poll_pauses = pauses_up_to(MAX_POLL_PAUSE);
        loop {
            sleep(poll_pauses.next().unwrap_or_default()).await;
            let latest =
                self.get_live(copy).await?.with_context(|| format!("someone has deleted {}", copy.key()))?;
            let provider_error = ProviderError::of(&latest);
            if provider_error == Some(ProviderError::Other) {
                deadline = deadline.min(Instant::now() + UNKNOWN_ERROR_PATIENCE);
            }
            let has_failed_for_good = provider_error.is_some_and(|error| !error.may_be_temporary());
            if trial.has_observed(&latest) || has_failed_for_good || Instant::now() >= deadline {
                return Ok(latest);
            }
            if let Some(write) = unpause_copy(&latest) {
                match self.write(&write).await {
                    Ok(_) | Err(ApiError::Outdated(_)) => poll_pauses = pauses_up_to(MAX_POLL_PAUSE),
                    Err(error) => return Err(error.into()),
                }
            }
        }
    }

    /// Deletes a trial copy, and removes the provider's finalizer from it. Does nothing to any other object.
    pub async fn remove_copy(&self, copy: Value) -> anyhow::Result<()> {
        self.write_until_settled(copy, UNDONE_WRITE_ADVICE, |copy| Ok(remove_copy(copy))).await.map(drop)
    }
}
