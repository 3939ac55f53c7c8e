//! Checks and repairs a Crossplane composite's reference to an old object (an object of a kind that is being replaced).
//! A composite that has lost the reference composes a second object. The successor is the new-kind object that takes
//! over the old object's database.

use std::time::Duration;

use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::{CompositeSettings, Location, Managed, Object, ObjectKey, Owner};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::findings::registry::UNCHECKED_COMPOSITE;
use linode_migrate_core::handover::{Composed, Fault, second_object};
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
    /// Repairs the reference, repeatedly if needed, until `self.provider_timeout` has passed. A zero timeout
    /// only checks.
    pub async fn repair_reference(&self, listed: &Value) -> Result<ReferenceCheck, ApiError> {
        let mut check = ReferenceCheck::default();
        // If another object of the composite has the same logical name, report that and repair nothing.
        check.findings.extend(second_object(self.succession, listed, &self.neighbours.objects));
        if !check.findings.is_empty() {
            return Ok(check);
        }
        let Some(owner) = listed.composite() else { return Ok(check) };
        let deadline = Instant::now() + self.provider_timeout;
        let mut hold_until = Instant::now();
        loop {
            let fault = match self.reference_fault(listed, owner).await {
                Err(ApiError::Refused { code: 403, .. }) => Some(unchecked(owner)),
                fault => fault?,
            };
            match fault {
                None if Instant::now() >= hold_until => return Ok(check),
                None => {}
                Some(Fault { finding, repair }) => {
                    let unrepaired = ReferenceCheck { repaired: false, findings: vec![finding] };
                    let Some(repair) = repair else { return Ok(unrepaired) };
                    if Instant::now() >= deadline {
                        return Ok(unrepaired);
                    }
                    match self.cluster.write(&repair).await {
                        Err(ApiError::Refused { code: 403, .. }) => return Ok(unrepaired),
                        // The composite has changed, so a `test` operation of the JSON Patch failed. Check again.
                        Err(ApiError::Outdated(_) | ApiError::Refused { code: 422, .. }) => {}
                        written => drop(written?),
                    }
                    check.repaired = true;
                    hold_until = Instant::now() + REPAIR_MUST_LAST;
                }
            }
            sleep(RECHECK_INTERVAL).await;
        }
    }

    /// What is wrong with the composite's reference. None if nothing is, or if the composite or the old object is gone.
    async fn reference_fault(&self, listed: &Value, owner: Owner<'_>) -> Result<Option<Fault>, ApiError> {
        let cluster = self.cluster;
        let Some(composite) = &cluster.get_owner(owner).await? else { return Ok(None) };
        let revision = match CompositeSettings::of(composite).revision {
            Some(name) => cluster.get(&Collection::of_crossplane("compositionrevisions"), name).await?,
            None => None,
        };
        let successor = cluster.get(&Collection::of(self.succession.new), listed.name()).await?;
        let Some(old) = cluster.refresh(listed).await? else { return Ok(None) };
        let (succession, successor, all) = (self.succession, successor.as_ref(), &self.neighbours.objects);
        let (revision, unserved) = (revision.as_ref(), self.unserved_reference(composite).await?);
        Ok(Composed { succession, old: &old, successor, composite, revision, all, unserved }.fault())
    }

    /// The index of a reference to a kind that is not served. A misspelt kind in a Composition leaves one, which
    /// stays when the Composition is corrected.
    async fn unserved_reference(&self, composite: &Value) -> Result<Option<usize>, ApiError> {
        let references = CompositeSettings::of(composite).references.iter().enumerate();
        for (index, reference) in
            references.filter(|(_, reference)| reference.group() == self.succession.new.group)
        {
            if self.cluster.pack.kind_of(reference).is_none()
                && self.cluster.discover(reference.api_version(), reference.kind()).await?.is_none()
            {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }
}

fn unchecked(owner: Owner<'_>) -> Fault {
    let message = format!(
        "These credentials may not read its composite, {}, so its reference was not checked.",
        ObjectKey::from(owner)
    );
    let fix = format!("Run `{TOOL} plan` with credentials that may.");
    let at = Location::from_keys(&["metadata", "ownerReferences"]);
    Fault { finding: UNCHECKED_COMPOSITE.finding(at, message, fix), repair: None }
}
