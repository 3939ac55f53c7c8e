//! Runs one handover, which moves a live database from an old-kind object to its successor of the new kind. The loop
//! reads the objects, asks `handover::next` for a step, and writes it. Afterwards the old object is an alias: its edits
//! are forwarded to the successor. An observation is the provider's reading of the database from the cloud's API.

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
/// The shortest pause before we request another observation. Each observation is four calls to the cloud's API.
const FIRST_OBSERVE_PAUSE: Duration = Duration::from_secs(2);
/// The longest such pause. The provider aborts an observation after this long.
const MAX_OBSERVE_PAUSE: Duration = Duration::from_mins(3);

/// Runs the handovers of one pair of old and new kind (`succession`).
pub struct Driver<'a> {
    pub cluster: &'a Cluster,
    pub succession: Succession<'a>,
    pub actor: Actor,
    pub crds: &'a Crds,
    pub neighbours: &'a Neighbours,
    /// How long to wait for the provider.
    pub provider_timeout: Duration,
}

/// The steps that `drive` took, and the step at which it stopped.
pub struct DriverOutcome {
    pub actions: Vec<Move>,
    pub step: Step,
}

/// The objects of one handover, as they were read for one step.
struct Snapshot {
    old: Value,
    successor: Option<Value>,
    secret: Option<Value>,
    /// The connection Secrets that either object wrote under an earlier Secret name.
    earlier_secrets: Vec<Value>,
    /// The 403 message, if the Secrets could not be read. `preview` works without them. `drive` needs them to write.
    secrets_refusal: Option<String>,
    /// The `StoreConfig` that `publishConnectionDetailsTo` names. `published` is the Secret written through it.
    store: Option<Value>,
    published: Option<Value>,
    usages: Vec<Value>,
    /// Other objects that manage the same database.
    rivals: Vec<ObjectKey>,
}

/// The timers of one wait for the provider.
///
/// Requesting an observation is a write to the successor, which discards any running observation. So we request one
/// only after the first has ended, and pause at least as long as that took. The pauses double, in case a later
/// observation takes longer.
struct ProviderWait {
    began: Instant,
    deadline: Instant,
    /// When to request an observation, and the pause that ends then. None while the successor is not `Synced`.
    next_request: Option<(Instant, Duration)>,
}

impl ProviderWait {
    fn begin(provider_timeout: Duration) -> Self {
        let began = Instant::now();
        Self { began, deadline: began + provider_timeout, next_request: None }
    }

    fn schedule_request(&mut self, pause: Duration) {
        let pause = pause.clamp(FIRST_OBSERVE_PAUSE, MAX_OBSERVE_PAUSE);
        self.next_request = Some((Instant::now() + pause, pause));
    }
}

impl Driver<'_> {
    /// The next step, without taking it. None if the old object is gone.
    pub async fn preview(&self, name: &str) -> Result<Option<Step>, ApiError> {
        Ok(self.read_snapshot(name).await?.map(|snapshot| handover::next(&self.world(&snapshot, false))))
    }

    /// Takes steps until none is left. None if the old object is gone.
    pub async fn drive(&self, name: &str) -> Result<Option<DriverOutcome>, ApiError> {
        let mut actions = Vec::new();
        // Why this call abandoned the handover, if it did.
        let mut reasons = Vec::new();
        let mut wait: Option<ProviderWait> = None;
        let mut steps_left = MAX_STEPS;
        while steps_left > 0 {
            let Some(snapshot) = self.read_snapshot(name).await? else { return Ok(None) };
            let overdue = wait.as_ref().is_some_and(|wait| Instant::now() >= wait.deadline);
            let world = self.world(&snapshot, overdue);
            let (action, write) = match handover::next(&world) {
                // This call has abandoned and undone the handover. Stop, because a new attempt would fail the same way.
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
            // Update this state before the write, which can succeed even if its response is lost.
            match &action {
                Move::Abandon(why) => reasons.clone_from(why),
                Move::CreateSuccessor => wait = None,
                // The successor may have been recreated since it was read. Do not give the Secret to a deleted object.
                Move::GiveSecret if !self.is_still_successor(&snapshot).await? => continue,
                _ => {}
            }
            match self.cluster.write(&write).await {
                Err(ApiError::Outdated(_)) => {
                    // Crossplane also answers 409 to a delete while its cache shows the object as in use, so pause.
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

    /// Returns `error`. The controller first tries to record it in an Event and in the alias's status. A failure to
    /// record is ignored, so that it does not hide `error`.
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

    /// Polls until the successor changes, the deadline passes, or the next observation is due, which it then requests.
    async fn await_change(&self, snapshot: &Snapshot, wait: &mut ProviderWait) -> Result<(), ApiError> {
        // Unless `Synced` is true, the provider is still observing or will retry by itself, so request nothing.
        let is_idle = |successor: &Value| successor.condition("Synced").status == ConditionStatus::True;
        if !snapshot.successor.as_ref().is_some_and(is_idle) {
            wait.next_request = None;
        } else if wait.next_request.is_none() {
            wait.schedule_request(wait.began.elapsed());
        }
        let wake_at =
            wait.next_request.map_or(wait.deadline, |(request_at, _)| request_at.min(wait.deadline));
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
        let Some((_, pause)) = wait.next_request else { return Ok(()) };
        if Instant::now() >= wait.deadline {
            return Ok(());
        }
        wait.schedule_request(pause * 2);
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

    /// Builds the input of `handover::next`. `overdue` says that the wait for the provider has timed out.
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
