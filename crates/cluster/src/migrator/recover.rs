//! `recover`: keeps the database of an old-kind object that was deleted after the upgrade. No provider reconciles that
//! kind any more, so its finalizer stays and the deletion hangs. `recover` does a handover: it creates a new-kind
//! object for the same database (the successor), and then lets the deletion of the old object complete.

use std::time::Duration;

use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::{Location, Managed, Object, Owner, PAUSED, Versioned, Write};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::findings::registry::SECRET_MISSING;
use linode_migrate_core::handover::{
    Actor, Handover, Move, Step, has_hanging_deletion, is_about_deletion, recreated_alias, rescue_write,
    secret_reference,
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::report::{Entry, Report, State};
use super::{Migrator, Timeouts, handovers};
use crate::client::{
    ApiError, Collection, Driver, DriverOutcome, RelatedObjects, UNDONE_WRITE_ADVICE, pauses_up_to,
};

const NOTHING_TO_RECOVER: &str = "nothing, as no selected object has a deletion that hangs.";

impl Migrator {
    pub async fn recover(&self, timeouts: Timeouts) -> anyhow::Result<Report> {
        let report = self.for_each_hanging_deletion(timeouts.provider, recover_object).await?;
        let next = if report.has_object_in(State::Blocked) || report.has_object_in(State::Failed) {
            format!(
                "deal with what is left above, then run `{TOOL} recover` again. Do not downgrade until then."
            )
        } else if report.has_object_in(State::Restored) {
            "apply either kind under the same name. It lands on the recovered object, and needs no ID."
                .to_owned()
        } else {
            NOTHING_TO_RECOVER.to_owned()
        };
        Ok(report.with_next_step(next))
    }

    /// Which objects `recover` would work on.
    pub async fn plan_recovery(&self) -> anyhow::Result<Report> {
        let pending_entry = async |driver: &Driver<'_>, old: Value| {
            let step = format!("next, hand it over to a {}, and let it go", driver.succession.new.name);
            Ok(Entry { steps: vec![step], ..Entry::new(&old, State::Pending) })
        };
        let report = self.for_each_hanging_deletion(Duration::ZERO, pending_entry).await?;
        let next = if report.has_object_in(State::Pending) {
            format!("run `{TOOL} recover`.")
        } else {
            NOTHING_TO_RECOVER.to_owned()
        };
        Ok(report.with_next_step(next))
    }

    /// Runs `work` on each selected old object whose deletion hangs. The `Driver` is what carries out handovers.
    async fn for_each_hanging_deletion(
        &self,
        provider_timeout: Duration,
        work: impl AsyncFn(&Driver<'_>, Value) -> anyhow::Result<Entry>,
    ) -> anyhow::Result<Report> {
        let cluster = &self.cluster;
        let work = &work;
        let crds = &cluster.read_crds().await?;
        let mut report = Report::new(&cluster.pack, crds);
        let successions: Vec<_> =
            self.selected_kinds().filter_map(|kind| cluster.pack.succession_from(kind)).collect();
        if !successions.iter().all(|succession| crds.is_successor_installed(*succession)) {
            let why = "The provider is not upgraded, so it carries a deletion out, and none hangs.";
            report.problems.push(why.to_owned());
            return Ok(report);
        }
        self.back_up().await?;
        for succession in successions {
            let related = &RelatedObjects::list(cluster, succession).await?;
            let driver =
                &Driver { cluster, succession, actor: Actor::Migrator, crds, related, provider_timeout };
            let visit = |old: Value| async move {
                if has_hanging_deletion(&old) {
                    work(driver, old).await
                } else {
                    Ok(Entry::new(&old, State::Current))
                }
            };
            self.for_each_selected(succession.old, handovers::MAX_CONCURRENT, &mut report, visit).await?;
        }
        self.report_unmatched_selection(&mut report).await?;
        Ok(report)
    }
}

async fn recover_object(driver: &Driver<'_>, old: Value) -> anyhow::Result<Entry> {
    let owners = living_owners(driver, &old).await?;
    if let Some(outcome) = hand_over(driver, &old, &owners).await?
        && !matches!(outcome.step, Step::Done(_))
    {
        let context = handovers::EntryContext::from_driver(driver);
        return Ok(handovers::entry_from_outcome(context, &old, Some(with_undo_reasons(outcome))));
    }
    // The handover is done, or the old object is gone. Either way there should be a successor now.
    let successor = get_successor(driver, &old).await?;
    give_up_field_ownership(driver, successor.clone()).await?;
    let missing_secret = await_secret(driver, &successor).await?;
    let step = format!("hand it over to {}, and let it go", successor.key());
    let entry = Entry { steps: vec![step], ..Entry::new(&old, State::Restored) }
        .with_findings(Vec::from_iter(missing_secret));
    recreate_for_composite(driver, &with_owners(&old, &owners), &successor, entry).await
}

/// Runs the handover, which also lets the old object's deletion complete. Returns None if the old object is gone.
async fn hand_over(
    driver: &Driver<'_>,
    old: &Value,
    owners: &[Owner<'_>],
) -> anyhow::Result<Option<DriverOutcome>> {
    let outcome = attempt_handover(driver, old, owners).await?;
    // If the deletion interrupted a handover, the first attempt may only have undone that one, so try once more.
    let had_begun_handover = Handover::on(old)?.is_some();
    let is_blocked = matches!(outcome, Some(DriverOutcome { step: Step::Blocked(_), .. }));
    if had_begun_handover && is_blocked { attempt_handover(driver, old, owners).await } else { Ok(outcome) }
}

async fn get_successor(driver: &Driver<'_>, old: &Value) -> anyhow::Result<Value> {
    let successor = driver.cluster.get(&Collection::of(driver.succession.new), old.name()).await?;
    successor.ok_or_else(|| {
        let id = old.external_name().unwrap_or_default();
        anyhow::anyhow!(
            "it went before it was handed over. Give its manifest the external name {id:?} at once"
        )
    })
}

/// While we manage the successor's fields, a later apply cannot remove them. The handover normally gives them up
/// itself, but it stops once the old object is gone.
async fn give_up_field_ownership(driver: &Driver<'_>, successor: Value) -> anyhow::Result<()> {
    driver
        .cluster
        .write_until_settled(successor, UNDONE_WRITE_ADVICE, |latest| {
            Ok(Write::give_up_field_ownership(latest))
        })
        .await?;
    Ok(())
}

fn with_owners(object: &Value, owners: &[Owner<'_>]) -> Value {
    let mut object = object.clone();
    object["metadata"]["ownerReferences"] = json!(owners);
    object
}

/// If a living Crossplane composite owns the `deleted` old object, creates it again as an alias, which is paused and
/// forwards its edits to the successor. Otherwise the composite would replace the object under another name.
async fn recreate_for_composite(
    driver: &Driver<'_>,
    deleted: &Value,
    successor: &Value,
    mut entry: Entry,
) -> anyhow::Result<Entry> {
    let cluster = driver.cluster;
    let can_create = driver.crds.get(driver.succession.old).is_some_and(|crd| !crd.is_terminating);
    if !can_create || deleted.composite().is_none() {
        return Ok(entry);
    }
    let Some(alias) = recreated_alias(deleted, successor) else { return Ok(entry) };
    let is_gone =
        async || Ok(cluster.get_live(deleted).await?.is_none_or(|latest| latest.uid() != deleted.uid()));
    wait_until(driver.provider_timeout, is_gone).await?;
    match cluster.write(&Write::Create(alias.clone())).await {
        // `Outdated` is a conflict here: the composite has created the object already.
        Ok(_) | Err(ApiError::Outdated(_)) => {
            entry.steps.push("leave the old object for its composite".to_owned());
        }
        Err(error) => return Err(error.into()),
    }
    Ok(entry.with_findings(driver.repair_reference(&alias).await?.findings))
}

/// Records on the old object that its handover may run despite the deletion, drops its deleted owners, and runs the
/// handover. Returns None if the old object is gone.
async fn attempt_handover(
    driver: &Driver<'_>,
    old: &Value,
    owners: &[Owner<'_>],
) -> anyhow::Result<Option<DriverOutcome>> {
    let Some(latest) = driver.cluster.get_live(old).await? else { return Ok(None) };
    driver
        .cluster
        .write_until_settled(latest, UNDONE_WRITE_ADVICE, |object| Ok(rescue_write(object, owners)))
        .await?;
    Ok(driver.drive(old.name()).await?)
}

async fn living_owners<'a>(driver: &Driver<'_>, old: &'a Value) -> Result<Vec<Owner<'a>>, ApiError> {
    let mut living = Vec::new();
    for owner in old.owners() {
        if driver.cluster.is_owner_alive(owner).await? {
            living.push(owner);
        }
    }
    Ok(living)
}

/// Replaces the reasons of a blocked outcome with those for which the handover was undone (`Abandon`). After an undo,
/// the last step is blocked only because the old object is being deleted, which would not tell the user the cause.
fn with_undo_reasons(mut outcome: DriverOutcome) -> DriverOutcome {
    if let Step::Blocked(reasons) = &mut outcome.step {
        reasons.retain(|reason| !is_about_deletion(reason));
        for action in &outcome.moves {
            if let Move::Abandon(why) = action {
                reasons.extend(why.iter().cloned());
            }
        }
    }
    outcome
}

/// Waits for the connection Secret, and returns a finding on a timeout. A foreground deletion removes the Secret at
/// once, and the provider writes it again from the database.
async fn await_secret(driver: &Driver<'_>, successor: &Value) -> Result<Option<Finding>, ApiError> {
    let Some((namespace, name)) = secret_reference(successor) else { return Ok(None) };
    // The provider writes no Secret for a paused object, so do not wait for one.
    let timeout = if successor.is_paused() { Duration::ZERO } else { driver.provider_timeout };
    let exists = async || Ok(driver.cluster.secret_metadata(namespace, name).await?.is_some());
    if wait_until(timeout, exists).await? {
        return Ok(None);
    }
    let fix = if successor.is_paused() {
        format!("Remove the annotation {PAUSED} from {}.", successor.key())
    } else {
        format!("Read the provider's conditions on {}.", successor.key())
    };
    let message = format!("The provider has not written the connection Secret {namespace}/{name} again.");
    let at = Location::from_keys(&["spec", "writeConnectionSecretToRef"]);
    Ok(Some(SECRET_MISSING.finding(at, message, fix)))
}

/// Polls until `condition` is true. Returns false on a timeout.
async fn wait_until(
    timeout: Duration,
    condition: impl AsyncFn() -> Result<bool, ApiError>,
) -> Result<bool, ApiError> {
    let deadline = Instant::now() + timeout;
    for pause in pauses_up_to(Duration::from_secs(1)) {
        if condition().await? {
            return Ok(true);
        }
        if Instant::now() >= deadline {
            break;
        }
        sleep(pause).await;
    }
    Ok(false)
}
