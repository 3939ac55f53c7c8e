//! Checks and repairs the entry in a Crossplane composite's `resourceRefs` that points at an old object, which is an
//! object of a kind that is being replaced. Its successor is the new-kind object that takes over its database.
//!
//! A composite records a resource's new kind in the entry before it applies the resource. If that apply is refused, the
//! entry names no object, and the composite then composes a second object under another name.
//! `ComposedObject::fault` finds such a fault and the patch that repairs it. This file reads its inputs and sends the
//! patch.

use std::time::Duration;

use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::{CompositeSettings, Location, Managed, Object, ObjectKey, Owner};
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
    /// A zero timeout only checks. `listed` is the old object, as it was listed earlier.
    pub async fn repair_reference(&self, listed: &Value) -> Result<ReferenceCheck, ApiError> {
        // If there already is a second object with the same `composition-resource-name`, only report that.
        if let Some(finding) = second_object_finding(self.succession, listed, &self.related.objects) {
            return Ok(ReferenceCheck { repaired: false, findings: vec![finding] });
        }
        let Some(owner) = listed.composite() else { return Ok(ReferenceCheck::default()) };
        let deadline = Instant::now() + self.provider_timeout;
        let mut repaired = false;
        // The reference has to stay correct until then. Before any repair, one check is enough.
        let mut must_last_until = Instant::now();
        loop {
            let fault = match self.find_reference_fault(listed, owner).await {
                Err(ApiError::Refused { code: 403, .. }) => Some(unreadable_composite(owner)),
                fault => fault?,
            };
            if let Some(Fault { finding, repair }) = fault {
                let unrepaired = ReferenceCheck { repaired: false, findings: vec![finding] };
                let Some(repair) = repair else { return Ok(unrepaired) };
                if Instant::now() >= deadline {
                    return Ok(unrepaired);
                }
                match self.cluster.write(&repair).await {
                    // 409 or 422: the composite has changed, so a `test` of the JSON Patch failed. Check again.
                    Ok(_) | Err(ApiError::Outdated(_) | ApiError::Refused { code: 422, .. }) => {}
                    Err(ApiError::Refused { code: 403, .. }) => return Ok(unrepaired),
                    Err(error) => return Err(error),
                }
                repaired = true;
                must_last_until = Instant::now() + REPAIR_MUST_LAST;
            } else if Instant::now() >= must_last_until {
                return Ok(ReferenceCheck { repaired, findings: Vec::new() });
            }
            sleep(RECHECK_INTERVAL).await;
        }
    }

    /// What is wrong with the composite's reference. None if nothing is, or if the composite or the old object is gone.
    async fn find_reference_fault(
        &self,
        listed: &Value,
        owner: Owner<'_>,
    ) -> Result<Option<Fault>, ApiError> {
        let cluster = self.cluster;
        let Some(composite) = &cluster.get_owner(owner).await? else { return Ok(None) };
        let revision = match CompositeSettings::of(composite).revision {
            Some(name) => cluster.get(&Collection::of_crossplane("compositionrevisions"), name).await?,
            None => None,
        };
        let successor = self.read_successor(listed.name()).await?;
        let Some(old) = cluster.refresh(listed).await? else { return Ok(None) };
        let unserved = self.index_of_unserved_reference(composite).await?;
        let composed = ComposedObject {
            succession: self.succession,
            old: &old,
            successor: successor.as_ref(),
            composite,
            revision: revision.as_ref(),
            all: &self.related.objects,
            unserved_reference_index: unserved,
        };
        Ok(composed.fault())
    }

    /// The index in `resourceRefs` of a reference to a kind that the API server does not serve. A misspelt kind in a
    /// Composition leaves one, which stays when the Composition is corrected.
    async fn index_of_unserved_reference(&self, composite: &Value) -> Result<Option<usize>, ApiError> {
        for (index, reference) in CompositeSettings::of(composite).references.iter().enumerate() {
            // Ask the API server only about a kind that is in the new kind's API group, and that the pack lacks.
            let is_suspect = reference.group() == self.succession.new.group
                && self.cluster.pack.kind_of(reference).is_none();
            if is_suspect && self.cluster.discover(reference.api_version(), reference.kind()).await?.is_none()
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
