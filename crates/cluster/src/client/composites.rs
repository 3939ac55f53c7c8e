//! Reading the composite of an old object, and repairing its reference.

use std::time::Duration;

use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::{CompositeSettings, Location, Managed, Object, ObjectKey, Owner};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::findings::registry::UNCHECKED_COMPOSITE;
use linode_migrate_core::handover::{Composed, Fault, second_object};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{ApiError, Collection, Driver};

/// A reconcile of the composite that was under way can overwrite a repair, so a repair has to last this long.
const HOLD: Duration = Duration::from_secs(3);
const RECHECK: Duration = Duration::from_millis(250);

/// The result of checking, and perhaps repairing, the composite's reference.
#[derive(Default)]
pub struct ReferenceCheck {
    pub repaired: bool,
    pub findings: Vec<Finding>,
}

impl Driver<'_> {
    /// Repairs the reference, repeatedly if needed, until `self.provider_timeout` is over. If that is zero, it only checks.
    pub async fn repair_reference(&self, listed: &Value) -> Result<ReferenceCheck, ApiError> {
        let mut check = ReferenceCheck::default();
        check.findings.extend(second_object(self.succession, listed, &self.neighbours.objects));
        if !check.findings.is_empty() {
            return Ok(check);
        }
        let Some(owner) = listed.composite() else { return Ok(check) };
        let (deadline, mut hold_until) = (Instant::now() + self.provider_timeout, Instant::now());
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
                        // One of the patch's tests failed.
                        Err(ApiError::Outdated(_) | ApiError::Refused { code: 422, .. }) => {}
                        written => drop(written?),
                    }
                    (check.repaired, hold_until) = (true, Instant::now() + HOLD);
                }
            }
            sleep(RECHECK).await;
        }
    }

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
