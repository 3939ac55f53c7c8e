//! Reading the composite of an old object, and mending its reference.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{ApiError, Collection, Driver};
use crate::base::names::TOOL;
use crate::base::{Location, Managed, Object, composite_settings, items, text};
use crate::engine::{Finding, Severity, Topic};
use crate::handover::{Composed, Fault, second_object};

/// A composite's pass that was under way writes its references over ours, so a repair has to last this long.
const HOLD: Duration = Duration::from_secs(3);
const RECHECK: Duration = Duration::from_millis(250);

/// How the composite's reference stands.
#[derive(Default)]
pub struct Referral {
    pub mended: bool,
    pub findings: Vec<Finding>,
}

impl Driver<'_> {
    /// Repairs the reference for as long as the driver's patience lasts, so with none it only looks.
    pub async fn mend_reference(&self, listed: &Value) -> Result<Referral, ApiError> {
        let mut referral = Referral::default();
        referral.findings.extend(second_object(self.succession, listed, &self.neighbours.objects));
        let Some(owner) = listed.composite().filter(|_| referral.findings.is_empty()) else {
            return Ok(referral);
        };
        let (give_up, mut held_at) = (Instant::now() + self.patience, Instant::now());
        loop {
            let fault = match self.reference_fault(listed, owner).await {
                Err(ApiError::Refused { code: 403, .. }) => Some(unchecked(owner)),
                fault => fault?,
            };
            match fault {
                None if Instant::now() >= held_at => return Ok(referral),
                None => {}
                Some(Fault { finding, repair }) => {
                    let left = Referral { mended: false, findings: vec![finding] };
                    let Some(repair) = repair.filter(|_| Instant::now() < give_up) else { return Ok(left) };
                    match self.cluster.write(&repair).await {
                        Err(ApiError::Refused { code: 403, .. }) => return Ok(left),
                        // One of the patch's tests failed.
                        Err(ApiError::Outdated(_) | ApiError::Refused { code: 422, .. }) => {}
                        written => drop(written?),
                    }
                    (referral.mended, held_at) = (true, Instant::now() + HOLD);
                }
            }
            sleep(RECHECK).await;
        }
    }

    async fn reference_fault(&self, listed: &Value, owner: &Value) -> Result<Option<Fault>, ApiError> {
        let cluster = self.cluster;
        let Some(composites) = cluster.discover(text(&owner["apiVersion"]), owner.kind()).await? else {
            return Ok(None);
        };
        let composite = cluster.get(&composites, text(&owner["name"])).await?;
        let Some(composite) = &composite.filter(|composite| owner["uid"] == composite.uid()) else {
            return Ok(None);
        };
        let revision = match composite_settings(composite)["compositionRevisionRef"]["name"].as_str() {
            Some(name) => cluster.get(&Collection::of_crossplane("compositionrevisions"), name).await?,
            None => None,
        };
        let successor = cluster.get(&Collection::of(self.succession.new), listed.name()).await?;
        let Some(old) = cluster.refresh(listed).await? else { return Ok(None) };
        let (succession, successor, all) = (self.succession, successor.as_ref(), &self.neighbours.objects);
        let (revision, unserved) = (revision.as_ref(), self.unserved_reference(composite).await?);
        Ok(Composed { succession, old: &old, successor, composite, revision, all, unserved }.fault())
    }

    /// A misspelt kind in a Composition leaves such a reference, which stays when the Composition is corrected.
    async fn unserved_reference(&self, composite: &Value) -> Result<Option<usize>, ApiError> {
        let references = items(&composite_settings(composite)["resourceRefs"]).iter().enumerate();
        for (index, reference) in references.filter(|(_, it)| it.group() == self.succession.new.group) {
            if self.cluster.pack.kind_of(reference).is_none()
                && self.cluster.discover(text(&reference["apiVersion"]), reference.kind()).await?.is_none()
            {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }
}

fn unchecked(owner: &Value) -> Fault {
    let message = format!(
        "These credentials may not read its composite, {} {}, so its reference was not checked.",
        owner.kind(),
        owner["name"]
    );
    let fix = format!("Run `{TOOL} plan` with credentials that may.");
    let at = Location::from_keys(&["metadata", "ownerReferences"]);
    Fault {
        finding: Finding::new(Severity::Warning, "unchecked-composite", at, message, fix)
            .on(Topic::Unchecked),
        repair: None,
    }
}
