//! Sweeps one stored object: rewrites it into the form that its CRD expects, or restores its form from before the
//! provider's upgrade. The `KEPT` annotation holds the values that a conversion dropped, so that they can be restored.
//!
//! The object is first converted in memory, which shows whether a write is needed. To convert, that write is usually an
//! empty patch, which our mutating webhook turns into the conversion. To restore, we write the fields ourselves.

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

impl Direction<'_> {
    /// The next write, or None if the object needs none, and the findings of the object's conversion.
    pub fn next_write(self, pack: &Pack, object: &Value) -> anyhow::Result<(Option<Write>, Vec<Finding>)> {
        self.next_write_after(None, pack, object)
    }

    /// Chooses the next write. `last_write` is the write that this sweep has just sent to the object, if any.
    fn next_write_after(
        self,
        last_write: Option<&Write>,
        pack: &Pack,
        object: &Value,
    ) -> anyhow::Result<(Option<Write>, Vec<Finding>)> {
        let conversion = match self {
            Direction::Toward(target) => engine::convert_stored(pack, object, target),
            Direction::Restore => engine::restore(pack, object)?,
        };
        let wanted = &conversion.object;
        // The main object is everything but the status, which is written through its own subresource.
        let main_differs =
            wanted["spec"] != object["spec"] || wanted.annotation(KEPT) != object.annotation(KEPT);
        let status_differs = wanted["status"] != object["status"];
        let status_patch = || json!({"status": merge_patch(&object["status"], &wanted["status"])});
        // `KEPT` also holds values from status, but a write to the status subresource cannot change an annotation.
        // So the main object is written first when converting, and last when restoring.
        let write = match self {
            Direction::Toward(target) => {
                let main_was_just_patched = matches!(last_write, Some(Write::Patch(..)));
                if main_differs {
                    // An empty patch lets the webhook convert. Writing the fields would make them ours, and the
                    // user's next server-side apply would conflict.
                    Some(Write::patch(object, json!({})))
                } else if main_was_just_patched && engine::blocks_provider_startup(pack, object, target) {
                    // The provider cannot start until this status is converted, so write it directly, which saves a
                    // webhook call. That needs `target` to match the live CRD, and it does: the webhook has just
                    // converted the spec to what we computed. No user applies status, so owning it causes no conflict.
                    Some(Write::PatchStatus(object.clone(), status_patch()))
                } else if status_differs {
                    // An empty patch again, for the webhook to convert.
                    Some(Write::PatchStatus(object.clone(), json!({})))
                } else {
                    None
                }
            }
            Direction::Restore => {
                if status_differs {
                    Some(Write::PatchStatus(object.clone(), status_patch()))
                } else if main_differs {
                    Some(Write::patch(object, merge_patch(object, wanted)))
                } else {
                    // Last, drop our `managedFields` entry, so that the user's next apply does not conflict with us.
                    Write::give_up_field_ownership(object)
                }
            }
        };
        Ok((write, conversion.findings))
    }
}

impl Cluster {
    /// Writes the object until it is fully converted or restored. Call `probe` first: unless the API server already
    /// serves the widened CRD, a write prunes the old values.
    pub async fn sweep_object(
        &self,
        object: &Value,
        direction: Direction<'_>,
    ) -> anyhow::Result<SweepOutcome> {
        // The closure below runs again after each write. Only the first call's notes and warnings say what was
        // converted, and only the last call's errors still apply.
        let mut first_notes: Option<Vec<Finding>> = None;
        let mut last_errors = Vec::new();
        let mut last_write = None;
        let step = |object: &Value| {
            let (write, findings) = direction.next_write_after(last_write.as_ref(), &self.pack, object)?;
            last_write.clone_from(&write);
            let (errors, notes): (Vec<_>, Vec<_>) = findings.into_iter().partition(Finding::is_error);
            first_notes.get_or_insert(notes);
            last_errors = errors;
            Ok(write)
        };
        let advice = "Check that the webhook runs, with the same decisions and `--map` options";
        let settled = self.write_until_settled(object.clone(), advice, step).await?;
        if settled == Settled::Gone {
            return Ok(SweepOutcome { changed: false, findings: Vec::new() });
        }
        let mut findings = first_notes.unwrap_or_default();
        findings.extend(last_errors);
        Ok(SweepOutcome { changed: settled == Settled::Changed, findings })
    }
}
