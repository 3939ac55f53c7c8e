//! Writes to one object repeatedly, until the caller's function requests no further write.

use std::time::Duration;

use anyhow::Context;
use linode_migrate_core::base::{Object, Write};
use serde_json::Value;

use super::{ApiError, Cluster, pauses_up_to};

/// Stops the loop if another writer keeps undoing our writes.
const MAX_WRITES: usize = 50;
/// How many writes may leave the object unchanged. The pauses after them total about six seconds.
const MAX_NO_OP_WRITES: usize = 9;
const MAX_NO_OP_PAUSE: Duration = Duration::from_secs(1);

pub const UNDONE_WRITE_ADVICE: &str = "Look for a webhook that undoes the write";

/// What the writes did to the object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Settled {
    Unchanged,
    Changed,
    Gone,
}

impl Cluster {
    /// Calls `next_write` on the latest version of the object and sends the write, until it returns None.
    /// `advice` is appended to the error if the writes keep leaving the object unchanged.
    pub async fn write_until_settled(
        &self,
        mut object: Value,
        advice: &str,
        mut next_write: impl FnMut(&Value) -> anyhow::Result<Option<Write>>,
    ) -> anyhow::Result<Settled> {
        let mut no_op_pauses = pauses_up_to(MAX_NO_OP_PAUSE).take(MAX_NO_OP_WRITES);
        for writes in 0..MAX_WRITES {
            let Some(write) = next_write(&object)? else {
                return Ok(if writes == 0 { Settled::Unchanged } else { Settled::Changed });
            };
            let is_delete = matches!(write, Write::Delete(_));
            let latest = match self.write(&write).await {
                Ok(updated) if !is_delete => Some(updated),
                // Neither a delete nor a conflict tells us what is stored now.
                Ok(_) | Err(ApiError::Outdated(_)) => self.get_live(&object).await?,
                Err(error) => return Err(error.into()),
            };
            let Some(latest) = latest else { return Ok(Settled::Gone) };
            if latest == object {
                // A webhook replica or the API server may not have seen a new CRD or webhook configuration yet.
                let pause = no_op_pauses
                    .next()
                    .with_context(|| format!("it was written and did not change. {advice}"))?;
                tokio::time::sleep(pause).await;
            }
            object = latest;
        }
        anyhow::bail!("{} keeps changing", object.key())
    }
}
