//! Writing to one object until it is as it should be.

use std::time::Duration;

use serde_json::Value;

use super::{ApiError, Cluster};
use crate::object::Object;
use crate::write::Write;

const ATTEMPTS: u32 = 50;

impl Cluster {
    /// Writes what `step` asks for until it asks for nothing. Returns whether anything was written.
    pub async fn settle(
        &self,
        mut object: Value,
        mut step: impl FnMut(&Value) -> anyhow::Result<Option<Write>>,
    ) -> anyhow::Result<bool> {
        for attempt in 0..ATTEMPTS {
            let Some(write) = step(&object)? else { return Ok(attempt > 0) };
            let now = match (self.write(&write).await, write) {
                (Ok(_), Write::Delete(_)) | (Err(ApiError::Outdated(_)), _) => self.refresh(&object).await?,
                (written, _) => Some(written?),
            };
            let Some(now) = now else { return Ok(true) };
            if now == object {
                // The API server goes on calling a webhook for a moment after its removal.
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            object = now;
        }
        anyhow::bail!("{} does not change when it is written", object.title())
    }
}
