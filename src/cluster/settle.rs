//! Writing to one object until it is as it should be.

use std::time::Duration;

use serde_json::Value;

use super::{ApiError, Cluster};
use crate::object::Object;
use crate::write::Write;

const ATTEMPTS: u32 = 50;

impl Cluster {
    /// Reads the object, and writes what `step` asks for until it asks for nothing. Returns whether it wrote.
    pub async fn settle_anew(
        &self,
        known: &Value,
        step: impl Fn(&Value) -> anyhow::Result<Option<Write>>,
    ) -> anyhow::Result<bool> {
        for attempt in 0..ATTEMPTS {
            let Some(object) = self.refresh(known).await? else { return Ok(attempt > 0) };
            let Some(write) = step(&object)? else { return Ok(attempt > 0) };
            match self.write(&write).await {
                // The API server goes on calling a webhook for a moment after its removal.
                Ok(written) if written == object => tokio::time::sleep(Duration::from_millis(200)).await,
                Ok(_) | Err(ApiError::Outdated(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        anyhow::bail!("{} does not change when it is written", known.title())
    }
}
