//! Checks and repairs a Crossplane composite's reference (an entry of its `resourceRefs`) to an old object, which is an
//! object of a kind that is being replaced. Its successor is the new-kind object that takes over its database.
//!
//! When a Composition switches to the new kind, the composite changes the reference before it applies the resource. If
//! that apply is refused, the reference names no object, and the composite composes a second one under another name.
//! `ComposedObject::fault` finds such a fault and the patch that repairs it. This file reads its inputs and patches.

use std::time::Duration;

use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::{CompositeSettings, Location, Managed, Object, ObjectKey, Owner, Write};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::findings::registry::UNCHECKED_COMPOSITE;
use linode_migrate_core::handover::{ComposedObject, Fault, second_object_finding};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{ApiError, Collection, Driver};

/// A running reconcile of the composite can overwrite a repair, so a repair counts only after it has lasted this long.
const REPAIR_MUST_LAST: Duration = Duration::from_secs(3);
const RECHECK_INTERVAL: Duration = Duration::from_millis(250);

/// The result of checking, and perhaps repairing, the composite's reference.
#[derive(Default)]
pub struct ReferenceCheck {
    pub repaired: bool,
    pub findings: Vec<Finding>,
}

impl Driver<'_> {
    /// Repairs the reference until it has stayed correct for `REPAIR_MUST_LAST`, or `self.provider_timeout` has passed.
    /// A zero timeout only checks. `listed_old` is the old object, as it was listed earlier.
    pub async fn repair_reference(&self, listed_old: &Value) -> Result<ReferenceCheck, ApiError> {
        // If there already is a second object with the same `composition-resource-name`, only report that.
        if let Some(finding) =
            second_object_finding(self.succession, listed_old, &self.related.object_summaries)
        {
            return Ok(ReferenceCheck { repaired: false, findings: vec![finding] });
        }
        let Some(owner) = listed_old.composite() else { return Ok(ReferenceCheck::default()) };
        let deadline = Instant::now() + self.provider_timeout;
        let mut last_repair_at: Option<Instant> = None;
        loop {
            let fault = match self.find_reference_fault(listed_old, owner).await {
                Err(ApiError::Refused { code: 403, .. }) => Some(unreadable_composite(owner)),
                fault => fault?,
            };
            let is_repair_recent = last_repair_at.is_some_and(|at| at.elapsed() < REPAIR_MUST_LAST);
            match fault {
                None if is_repair_recent => {}
                None => {
                    return Ok(ReferenceCheck { repaired: last_repair_at.is_some(), findings: Vec::new() });
                }
                Some(Fault { finding, repair }) => {
                    if !self.attempt_repair(repair, deadline).await? {
                        return Ok(ReferenceCheck { repaired: false, findings: vec![finding] });
                    }
                    last_repair_at = Some(Instant::now());
                }
            }
            sleep(RECHECK_INTERVAL).await;
        }
    }

    /// Sends the patch. Returns false to give up: there is no patch, time is up, or these credentials may not send it.
    async fn attempt_repair(&self, patch: Option<Write>, deadline: Instant) -> Result<bool, ApiError> {
        let Some(patch) = patch else { return Ok(false) };
        if Instant::now() >= deadline {
            return Ok(false);
        }
        match self.cluster.write(&patch).await {
            // 409 or 422: the composite has changed, so a `test` of the JSON Patch failed. The caller checks again.
            Ok(_) | Err(ApiError::Outdated(_) | ApiError::Refused { code: 422, .. }) => Ok(true),
            Err(ApiError::Refused { code: 403, .. }) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// What is wrong with the composite's reference. None if nothing is, or if the composite or the old object is gone.
    async fn find_reference_fault(
        &self,
        listed_old: &Value,
        owner: Owner<'_>,
    ) -> Result<Option<Fault>, ApiError> {
        let cluster = self.cluster;
        let Some(composite) = &cluster.get_owner(owner).await? else { return Ok(None) };
        let revision = match CompositeSettings::of(composite).revision {
            Some(name) => cluster.get(&Collection::of_crossplane("compositionrevisions"), name).await?,
            None => None,
        };
        let successor = self.read_successor(listed_old.name()).await?;
        let Some(old) = cluster.get_live(listed_old).await? else { return Ok(None) };
        let unserved_reference_index = self.index_of_unserved_reference(composite).await?;
        let composed = ComposedObject {
            succession: self.succession,
            old: &old,
            successor: successor.as_ref(),
            composite,
            revision: revision.as_ref(),
            all: &self.related.object_summaries,
            unserved_reference_index,
        };
        Ok(composed.fault())
    }

    /// The index in `resourceRefs` of a reference to a kind that the API server does not serve. A misspelt kind in a
    /// Composition leaves one, which stays when the Composition is corrected.
    async fn index_of_unserved_reference(&self, composite: &Value) -> Result<Option<usize>, ApiError> {
        for (index, reference) in CompositeSettings::of(composite).references.iter().enumerate() {
            // Ask the API server only about a kind in the new kind's API group that our rule pack does not list.
            let may_be_misspelt = reference.group() == self.succession.new.group
                && self.cluster.pack.kind_of(reference).is_none();
            if may_be_misspelt
                && self.cluster.discover(reference.api_version(), reference.kind()).await?.is_none()
            {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }
}

/// The fault to report when these credentials may not read the composite.
fn unreadable_composite(owner: Owner<'_>) -> Fault {
    let message = format!(
        "These credentials may not read its composite, {}, so its reference was not checked.",
        ObjectKey::from(owner)
    );
    let fix = format!("Run `{TOOL} plan` with credentials that may.");
    let at = Location::from_keys(&["metadata", "ownerReferences"]);
    Fault { finding: UNCHECKED_COMPOSITE.finding(at, message, fix), repair: None }
}
