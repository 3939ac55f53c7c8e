//! Carrying out a handover: read the objects, ask for the next step, write, and again.

use std::time::Duration;

use linode_migrate_core::base::{ConditionStatus, Managed, Object, ObjectKey};
use linode_migrate_core::bridge::Crds;
use linode_migrate_core::handover::{self, Actor, Awaited, Move, Rest, Step, World};
use linode_migrate_core::rules::Succession;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{ApiError, Cluster, Collection, Neighbours, pauses};

/// Far more than a handover takes. Stops the loop if another writer keeps undoing our steps.
const MAX_STEPS: usize = 100;
/// The pauses before the provider is asked to observe again. Each observation is four calls to the cloud's API.
const FIRST_OBSERVE_PAUSE: Duration = Duration::from_secs(2);
/// The provider gives a look up after this long.
const MAX_OBSERVE_PAUSE: Duration = Duration::from_mins(3);

pub struct Driver<'a> {
    pub cluster: &'a Cluster,
    pub succession: Succession<'a>,
    pub actor: Actor,
    pub crds: &'a Crds,
    pub neighbours: &'a Neighbours,
    /// How long to wait for the provider.
    pub provider_timeout: Duration,
}

/// Where a drive stopped, and what it did on the way.
pub struct DriverOutcome {
    pub actions: Vec<Move>,
    pub step: Step,
}

/// The objects of one handover, as they were read for one step.
struct Snapshot {
    old: Value,
    successor: Option<Value>,
    secret: Option<Value>,
    earlier_secrets: Vec<Value>,
    /// Why the Secrets could not be read. A report can do without them, and a step cannot.
    secrets_refusal: Option<String>,
    store: Option<Value>,
    published: Option<Value>,
    usages: Vec<Value>,
    rivals: Vec<ObjectKey>,
}

/// The timers of one wait for the provider.
///
/// Asking it again destroys a look that is in flight. So it is asked only once a look has ended, and each pause is at
/// least as long as that look took. The pauses double, in case a later look takes longer.
struct ProviderWait {
    began: Instant,
    deadline: Instant,
    /// When to ask next, and the pause that ends then. None until the first look has ended.
    asking: Option<(Instant, Duration)>,
}

impl ProviderWait {
    fn begin(provider_timeout: Duration) -> Self {
        let began = Instant::now();
        Self { began, deadline: began + provider_timeout, asking: None }
    }

    fn ask_after(&mut self, pause: Duration) {
        let pause = pause.clamp(FIRST_OBSERVE_PAUSE, MAX_OBSERVE_PAUSE);
        self.asking = Some((Instant::now() + pause, pause));
    }
}

impl Driver<'_> {
    /// The next step, without taking it. None if the old object is gone.
    pub async fn preview(&self, name: &str) -> Result<Option<Step>, ApiError> {
        Ok(self.read_snapshot(name).await?.map(|snapshot| handover::next(&self.world(&snapshot, false))))
    }

    /// Takes steps until none is left. None if the old object is gone.
    pub async fn drive(&self, name: &str) -> Result<Option<DriverOutcome>, ApiError> {
        let (mut actions, mut reasons) = (Vec::new(), Vec::new());
        let mut wait: Option<ProviderWait> = None;
        let mut steps_left = MAX_STEPS;
        while steps_left > 0 {
            let Some(snapshot) = self.read_snapshot(name).await? else { return Ok(None) };
            let overdue = wait.as_ref().is_some_and(|wait| Instant::now() >= wait.deadline);
            let world = self.world(&snapshot, overdue);
            let (action, write) = match handover::next(&world) {
                // The attempt has been undone. Another would end the same way.
                Step::Do(Move::Claim, _) | Step::Done(Rest::Unclaimed) if !reasons.is_empty() => {
                    return Ok(Some(DriverOutcome { actions, step: Step::Blocked(reasons) }));
                }
                Step::Do(action, write) => (action, write),
                Step::Wait(Awaited::Provider) if !overdue && self.actor != Actor::Controller => {
                    self.await_change(
                        &snapshot,
                        wait.get_or_insert_with(|| ProviderWait::begin(self.provider_timeout)),
                    )
                    .await?;
                    continue;
                }
                step => {
                    self.write_alias_status(&world, &step).await?;
                    return Ok(Some(DriverOutcome { actions, step }));
                }
            };
            // Forwarding needs no Secret, so a missing right to read Secrets does not block it.
            let forwards = self.actor == Actor::Migrator && handover::is_handed_over(&snapshot.old);
            if !forwards && let Some(message) = snapshot.secrets_refusal.clone() {
                return Err(ApiError::Refused { code: 403, message });
            }
            steps_left -= 1;
            // Noted before the write: its reply may be lost.
            match &action {
                Move::Abandon(why) => reasons.clone_from(why),
                Move::CreateSuccessor => wait = None,
                // The Secret was read after the successor, and must not go to one that was replaced in between.
                Move::GiveSecret if !self.is_still_successor(&snapshot).await? => continue,
                _ => {}
            }
            match self.cluster.write(&write).await {
                Err(ApiError::Outdated(_)) => {
                    // Crossplane refuses the same way to delete what its cache still shows as in use.
                    sleep(Duration::from_millis(50)).await;
                    continue;
                }
                Err(error) => return Err(self.record_failure(name, error).await),
                Ok(_) => {}
            }
            tracing::info!(kind = snapshot.old.kind(), name, step = action.describe().1);
            self.cluster.record_action(&snapshot.old, &action).await;
            actions.push(action);
        }
        let conflict = ApiError::Refused { code: 409, message: "another writer undoes each step".to_owned() };
        Err(self.record_failure(name, conflict).await)
    }

    /// Records the failure in an Event and in the status of the alias, and returns it.
    async fn record_failure(&self, name: &str, error: ApiError) -> ApiError {
        if let Ok(Some(snapshot)) = self.read_snapshot(name).await {
            let step = Step::Blocked(vec![handover::write_failed(&error.to_string())]);
            drop(self.write_alias_status(&self.world(&snapshot, false), &step).await);
        }
        error
    }

    async fn is_still_successor(&self, snapshot: &Snapshot) -> Result<bool, ApiError> {
        let now = self.cluster.get(&Collection::of(self.succession.new), snapshot.old.name()).await?;
        Ok(now.as_ref().map(Object::uid) == snapshot.successor.as_ref().map(Object::uid))
    }

    /// Writes the alias's status. Only the controller does that.
    async fn write_alias_status(&self, world: &World<'_>, step: &Step) -> Result<(), ApiError> {
        if self.actor != Actor::Controller {
            return Ok(());
        }
        let Some(crd) = self.crds.get(self.succession.old) else { return Ok(()) };
        let Some(write) = handover::mirror(world, step, &crd.observed, jiff::Timestamp::now()) else {
            return Ok(());
        };
        if let Step::Blocked(findings) = step {
            self.cluster.record_decisions(world.old, findings).await;
        }
        self.cluster.write(&write).await.map(drop)
    }

    /// Returns when the successor has changed, when the provider has been asked again, or when time is up.
    async fn await_change(&self, snapshot: &Snapshot, wait: &mut ProviderWait) -> Result<(), ApiError> {
        // After an error the provider looks again by itself.
        let is_idle = |successor: &Value| successor.condition("Synced").status == ConditionStatus::True;
        if !snapshot.successor.as_ref().is_some_and(is_idle) {
            wait.asking = None;
        } else if wait.asking.is_none() {
            wait.ask_after(wait.began.elapsed());
        }
        let wake_at = wait.asking.map_or(wait.deadline, |(ask_at, _)| ask_at.min(wait.deadline));
        for pause in pauses(FIRST_OBSERVE_PAUSE).skip(1) {
            if Instant::now() >= wake_at {
                break;
            }
            sleep(pause).await;
            if self.cluster.get(&Collection::of(self.succession.new), snapshot.old.name()).await?
                != snapshot.successor
            {
                return Ok(());
            }
        }
        let ask = snapshot.successor.as_ref().and_then(handover::request_observation);
        let (Some((_, pause)), true) = (wait.asking, Instant::now() < wait.deadline) else { return Ok(()) };
        wait.ask_after(pause * 2);
        let Some(ask) = ask else { return Ok(()) };
        match self.cluster.write(&ask).await {
            Ok(_) | Err(ApiError::Outdated(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn read_snapshot(&self, name: &str) -> Result<Option<Snapshot>, ApiError> {
        let (cluster, succession) = (self.cluster, self.succession);
        // Read the successor first, so that a write to it is never based on an older read of the old object.
        let successor = cluster.get(&Collection::of(succession.new), name).await?;
        let Some(old) = cluster.get(&Collection::of(succession.old), name).await? else { return Ok(None) };
        let rivals = handover::rivals(&old, &self.neighbours.objects);
        let mut snapshot = Snapshot {
            old,
            successor,
            secret: None,
            earlier_secrets: Vec::new(),
            secrets_refusal: None,
            store: None,
            published: None,
            usages: Vec::new(),
            rivals,
        };
        if self.actor != Actor::Controller {
            match self.read_secrets(&mut snapshot).await {
                Err(ApiError::Refused { code: 403, message }) => snapshot.secrets_refusal = Some(message),
                result => result?,
            }
            self.read_usages(&mut snapshot).await?;
        }
        Ok(Some(snapshot))
    }

    async fn read_secrets(&self, snapshot: &mut Snapshot) -> Result<(), ApiError> {
        let (cluster, succession, old) = (self.cluster, self.succession, &snapshot.old);
        if let Some((namespace, name)) = handover::secret_reference(old) {
            snapshot.secret = cluster.secret_metadata(namespace, name).await?;
        }
        for (namespace, name) in self.neighbours.secrets_of(old.name()) {
            if handover::secret_reference(old) != Some((namespace, name)) {
                snapshot.earlier_secrets.extend(cluster.secret_metadata(namespace, name).await?);
            }
        }
        if let Some(name) = handover::store_name(old) {
            snapshot.store = cluster.get(&Collection::stores_of(succession.old), name).await?;
        }
        if let Some((namespace, name)) =
            snapshot.store.as_ref().and_then(|store| handover::published_reference(old, store))
        {
            snapshot.published = cluster.secret_metadata(namespace, name).await?;
        }
        Ok(())
    }

    async fn read_usages(&self, snapshot: &mut Snapshot) -> Result<(), ApiError> {
        let (cluster, succession, old) = (self.cluster, self.succession, &snapshot.old);
        for listed in
            self.neighbours.usages.iter().filter(|usage| handover::is_usage_of(usage, succession, old.name()))
        {
            let Some(usage) = cluster.refresh(listed).await? else { continue };
            // The copy may have been created since the Usages were listed.
            if let Some(copy) = handover::usage_copy(&usage, succession, old.name()) {
                snapshot.usages.extend(cluster.refresh(&copy).await?);
            }
            snapshot.usages.push(usage);
        }
        Ok(())
    }

    fn world<'a>(&'a self, snapshot: &'a Snapshot, overdue: bool) -> World<'a> {
        World {
            pack: &self.cluster.pack,
            succession: self.succession,
            actor: self.actor,
            old: &snapshot.old,
            successor: snapshot.successor.as_ref(),
            secret: snapshot.secret.as_ref(),
            earlier_secrets: &snapshot.earlier_secrets,
            old_settable: self.crds.get(self.succession.old).map_or(&[], |crd| &crd.settable),
            store: snapshot.store.as_ref(),
            published: snapshot.published.as_ref(),
            settable: self.crds.get(self.succession.new).map_or(&[], |crd| &crd.settable),
            usages: &snapshot.usages,
            rivals: &snapshot.rivals,
            old_kind_rules: &self.neighbours.old_kind_rules,
            helm_revisions: &self.neighbours.helm_revisions,
            upgraded: self.crds.has_replaced(self.succession),
            crd_terminating: self.crds.get(self.succession.old).is_some_and(|crd| crd.terminating),
            overdue,
        }
    }
}
