//! Showing a trial copy to the provider, and waiting for its look.

use std::time::Duration;

use anyhow::Context;
use linode_migrate_core::base::{Object, Write};
use linode_migrate_core::handover::{Complaint, Trial, remove_copy, unpause_copy};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{ApiError, Cluster, UNDONE_WRITE_ADVICE, pauses};

/// How long the provider may keep retrying after an error that we do not know.
const UNKNOWN_ERROR_PATIENCE: Duration = Duration::from_secs(10);

impl Cluster {
    /// Creates the copy, and returns it as it is once the provider has looked, has given up, or is out of time.
    /// Nothing is written during the look, because that would destroy it.
    pub async fn show_copy(
        &self,
        trial: Trial<'_>,
        copy: &Value,
        timeout: Duration,
    ) -> anyhow::Result<Value> {
        let mut deadline = Instant::now() + timeout;
        match self.write(&Write::Create(copy.clone())).await {
            // `Outdated`: the reply to an earlier try was lost.
            Ok(_) | Err(ApiError::Outdated(_)) => {}
            Err(error) => return Err(error.into()),
        }
        let mut pauses = pauses(Duration::from_secs(2));
        loop {
            sleep(pauses.next().unwrap_or_default()).await;
            let now =
                self.refresh(copy).await?.with_context(|| format!("someone has deleted {}", copy.key()))?;
            let complaint = Complaint::of(&now);
            if complaint == Some(Complaint::Other) {
                deadline = deadline.min(Instant::now() + UNKNOWN_ERROR_PATIENCE);
            }
            let is_final = complaint.is_some_and(|complaint| !complaint.may_pass());
            if trial.has_observed(&now) || is_final || Instant::now() >= deadline {
                return Ok(now);
            }
            if let Some(write) = unpause_copy(&now) {
                match self.write(&write).await {
                    Ok(_) | Err(ApiError::Outdated(_)) => pauses = super::pauses(Duration::from_secs(2)),
                    Err(error) => return Err(error.into()),
                }
            }
        }
    }

    /// Leaves any object alone that is no trial copy.
    pub async fn remove_copy(&self, copy: Value) -> anyhow::Result<()> {
        self.settle(copy, UNDONE_WRITE_ADVICE, |copy| Ok(remove_copy(copy))).await.map(drop)
    }
}
