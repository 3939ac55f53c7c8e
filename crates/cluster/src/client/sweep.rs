//! Sweeps one stored object: converts it to the form that its CRD expects, or restores its form from before the
//! provider's upgrade. The wanted object is computed in memory, and writes are sent until the stored one matches it.
//!
//! The status is written through its own subresource, which cannot change an annotation. But the `KEPT` annotation
//! holds the values that a conversion dropped, also from the status. So a conversion writes the spec and `KEPT` before
//! the status, and a restore writes them after it.

use linode_migrate_core::base::names::KEPT;
use linode_migrate_core::base::{Object, Write, merge_patch};
use linode_migrate_core::engine::{self, Target};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::rules::Pack;
use serde_json::{Value, json};

use super::{Cluster, Settled};

#[derive(Clone, Copy)]
pub enum Direction<'a> {
    /// Convert to the field forms that the installed CRD has.
    Toward(&'a Target),
    /// Restore the object's form from before the upgrade.
    Restore,
}

pub struct SweepOutcome {
    pub changed: bool,
    /// The notes, warnings and errors about the conversion. An error means that the user has to decide something.
    pub findings: Vec<Finding>,
}

impl Cluster {
    /// Writes the object until it is fully converted or restored. Call `probe` first: unless the API server already
    /// serves the CRD that we widened to accept both forms, a write prunes the old values.
    pub async fn sweep_object(
        &self,
        object: &Value,
        direction: Direction<'_>,
    ) -> anyhow::Result<SweepOutcome> {
        // The closure below runs again after each write. Only the first call's notes and warnings say what was
        // converted, and only the last call's errors still apply.
        let mut first_non_errors: Option<Vec<Finding>> = None;
        let mut last_errors = Vec::new();
        let mut last_write = None;
        let next_write = |object: &Value| {
            let (write, findings) = direction.next_write_after(last_write.as_ref(), &self.pack, object)?;
            last_write.clone_from(&write);
            let (errors, non_errors): (Vec<_>, Vec<_>) = findings.into_iter().partition(Finding::is_error);
            first_non_errors.get_or_insert(non_errors);
            last_errors = errors;
            Ok(write)
        };
        let advice = "Check that the webhook runs, with the same decisions and `--map` options";
        let settled = self.write_until_settled(object.clone(), advice, next_write).await?;
        if settled == Settled::Gone {
            return Ok(SweepOutcome { changed: false, findings: Vec::new() });
        }
        let mut findings = first_non_errors.unwrap_or_default();
        findings.extend(last_errors);
        Ok(SweepOutcome { changed: settled == Settled::Changed, findings })
    }
}

impl Direction<'_> {
    /// The next write, or None if the object needs none, and the findings of the object's conversion.
    pub fn next_write(self, pack: &Pack, object: &Value) -> anyhow::Result<(Option<Write>, Vec<Finding>)> {
        self.next_write_after(None, pack, object)
    }

    /// Like `next_write`. `last_write` is the write that this sweep has just sent to the object, if any.
    fn next_write_after(
        self,
        last_write: Option<&Write>,
        pack: &Pack,
        stored: &Value,
    ) -> anyhow::Result<(Option<Write>, Vec<Finding>)> {
        match self {
            Direction::Toward(target) => {
                let converted = engine::convert_stored(pack, stored, target);
                let write = converting_write(pack, target, stored, &converted.object, last_write);
                Ok((write, converted.findings))
            }
            Direction::Restore => {
                let restored = engine::restore(pack, stored)?;
                Ok((restoring_write(stored, &restored.object), restored.findings))
            }
        }
    }
}

/// The next write of a conversion. That is normally an empty patch, which our mutating webhook fills in. Writing the
/// fields ourselves would make them ours, and the user's next server-side apply would conflict.
fn converting_write(
    pack: &Pack,
    target: &Target,
    stored: &Value,
    wanted: &Value,
    last_write: Option<&Write>,
) -> Option<Write> {
    if spec_or_kept_differs(stored, wanted) {
        return Some(Write::patch(stored, json!({})));
    }
    // If the webhook has just converted the spec to what we computed, `target` matches the live CRD.
    let is_target_confirmed = matches!(last_write, Some(Write::Patch(..)));
    if is_target_confirmed && engine::blocks_provider_startup(pack, stored, target) {
        // The provider cannot start until this status is converted, so save the webhook call and write it directly.
        // No user applies status, so owning it causes no conflict.
        return Some(status_patch(stored, wanted));
    }
    let status_differs = stored["status"] != wanted["status"];
    status_differs.then(|| Write::PatchStatus(stored.clone(), json!({})))
}

/// The next write of a restore. Here we write the fields ourselves.
fn restoring_write(stored: &Value, wanted: &Value) -> Option<Write> {
    if stored["status"] != wanted["status"] {
        Some(status_patch(stored, wanted))
    } else if spec_or_kept_differs(stored, wanted) {
        Some(Write::patch(stored, merge_patch(stored, wanted)))
    } else {
        // Last, drop our `managedFields` entry, so that the user's next apply does not conflict with us.
        Write::give_up_field_ownership(stored)
    }
}

fn spec_or_kept_differs(stored: &Value, wanted: &Value) -> bool {
    stored["spec"] != wanted["spec"] || stored.annotation(KEPT) != wanted.annotation(KEPT)
}

fn status_patch(stored: &Value, wanted: &Value) -> Write {
    Write::PatchStatus(stored.clone(), json!({"status": merge_patch(&stored["status"], &wanted["status"])}))
}
