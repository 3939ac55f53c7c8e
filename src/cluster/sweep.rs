//! Bringing one stored object into the form that its CRD asks for.

use std::time::Duration;

use serde_json::{Value, json};

use super::{ApiError, Cluster};
use crate::engine::{self, Finding, Target};
use crate::names::KEPT;
use crate::object::Object;
use crate::write::{Write, merge_patch};

const ATTEMPTS: u32 = 12;

#[derive(Clone, Copy)]
pub enum Direction<'a> {
    Toward(&'a Target),
    /// Back to what the object was before the upgrade.
    Restore,
}

pub struct Swept {
    pub changed: bool,
    pub findings: Vec<Finding>,
}

impl Cluster {
    /// The next write, and what the object's conversion finds.
    pub fn sweep_step(
        &self,
        object: &Value,
        direction: Direction<'_>,
    ) -> anyhow::Result<(Option<Write>, Vec<Finding>)> {
        let conversion = match direction {
            Direction::Toward(target) => engine::convert_stored(&self.pack, object, target),
            Direction::Restore => engine::restore(&self.pack, object)?,
        };
        let wanted = &conversion.object;
        let main_differs =
            wanted["spec"] != object["spec"] || wanted.annotation(KEPT) != object.annotation(KEPT);
        let status_differs = wanted["status"] != object["status"];
        let status_patch = || json!({"status": merge_patch(&object["status"], &wanted["status"])});
        // Only a write to the object itself can change the annotation that keeps values from status. So
        // that write comes first on the way out, and last on the way back.
        let write = match direction {
            // An empty patch lets the webhook convert. Writing the fields would make them ours, and the
            // user's next server-side apply would conflict.
            Direction::Toward(_) if main_differs => Some(Write::patch(object, json!({}))),
            Direction::Toward(_) => status_differs.then(|| Write::PatchStatus(object.clone(), json!({}))),
            Direction::Restore if status_differs => Some(Write::PatchStatus(object.clone(), status_patch())),
            Direction::Restore if main_differs => Some(Write::patch(object, merge_patch(object, wanted))),
            Direction::Restore => Write::disown(object),
        };
        Ok((write, conversion.findings))
    }

    /// Writes until nothing is left to write. The kind must have passed its probe.
    pub async fn sweep(&self, object: &Value, direction: Direction<'_>) -> anyhow::Result<Swept> {
        let (mut write, mut findings) = self.sweep_step(object, direction)?;
        let changed = write.is_some();
        for attempt in 0..ATTEMPTS {
            let Some(next) = write else { return Ok(Swept { changed, findings }) };
            let written = match self.write(&next).await {
                Err(ApiError::Outdated(_)) => self.refresh(object).await?,
                answer => Some(answer?),
            };
            let Some(written) = written else { return Ok(Swept { changed: false, findings: Vec::new() }) };
            if written == *next.object() {
                // A replica may not have seen the CRD change yet.
                tokio::time::sleep(Duration::from_millis(50) * (attempt + 1)).await;
            }
            let (remaining, left) = self.sweep_step(&written, direction)?;
            write = remaining;
            findings.retain(|finding| !finding.is_error());
            findings.extend(left.into_iter().filter(Finding::is_error));
        }
        anyhow::bail!(
            "it was written and did not change. Check that the webhook runs, with the same `--map` options"
        )
    }
}
