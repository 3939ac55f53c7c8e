//! Runs one handover, which moves a live database from an object of the old kind to its successor: an object of the new
//! kind with the same name. Afterwards the old object is an alias, whose edits are forwarded to the successor.
//!
//! `drive` repeats these steps. What to write is decided by the pure function `handover::next`, not here.
//! 1. Read the objects into a `Snapshot`.
//! 2. Ask `handover::next` for the next `Step`.
//! 3. If that is a write, send it. If it is to wait for the provider, poll the successor. Otherwise stop.
//!
//! An observation is the provider's reading of the database from the cloud's API into the successor's status.

use std::time::Duration;

use linode_migrate_core::base::{ConditionStatus, Managed, Object, ObjectKey};
use linode_migrate_core::bridge::Crds;
use linode_migrate_core::handover::{self, Actor, Awaited, HandoverInput, Move, SettledState, Step};
use linode_migrate_core::rules::Succession;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{ApiError, Cluster, Collection, RelatedObjects, pauses_up_to};

/// Far more than a handover takes. Stops the loop if another writer keeps undoing our steps.
const MAX_STEPS: usize = 100;
/// The shortest pause before we request another observation. Each observation is four calls to the cloud's API.
const FIRST_OBSERVE_PAUSE: Duration = Duration::from_secs(2);
/// The longest such pause. The provider aborts an observation after this long.
const MAX_OBSERVE_PAUSE: Duration = Duration::from_mins(3);
/// The longest pause between two reads of the successor, while we wait for the provider.
const MAX_POLL_PAUSE: Duration = Duration::from_secs(2);
/// Crossplane also answers 409 to a delete while its cache shows the object as in use, so pause after a conflict.
const CONFLICT_PAUSE: Duration = Duration::from_millis(50);

/// Runs the handovers of one pair of old and new kind (`succession`).
pub struct Driver<'a> {
    pub cluster: &'a Cluster,
    pub succession: Succession<'a>,
    /// Who is driving: the server's controller, which only forwards edits and copies status, or a CLI command.
    pub actor: Actor,
    pub crds: &'a Crds,
    /// The related objects, such as Usages and Secrets, as they were listed at the start of the run.
    pub related: &'a RelatedObjects,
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
    /// The Secret that the old object's `writeConnectionSecretToRef` names. Of any Secret we read only the metadata.
    connection_secret: Option<Value>,
    /// The connection Secrets that either object wrote under an earlier Secret name.
    earlier_secrets: Vec<Value>,
    /// The 403 message, if the Secrets could not be read. `preview` works without them. `drive` needs them to write.
    secrets_forbidden_message: Option<String>,
    /// The `StoreConfig` that `publishConnectionDetailsTo` names.
    store_config: Option<Value>,
    /// The Secret that was written through `store_config`.
    published_secret: Option<Value>,
    usages: Vec<Value>,
    /// Other objects that manage the same database.
    rivals: Vec<ObjectKey>,
}

impl Driver<'_> {
    /// The next step, without taking it. None if the old object is gone.
    pub async fn preview(&self, name: &str) -> Result<Option<Step>, ApiError> {
        let Some(snapshot) = self.read_snapshot(name).await? else { return Ok(None) };
        Ok(Some(handover::next(&self.world(&snapshot))))
    }

    /// Takes steps until the handover is done, is blocked, or has to wait. None if the old object is gone.
    pub async fn drive(&self, name: &str) -> Result<Option<DriverOutcome>, ApiError> {
        let mut actions = Vec::new();
        // Why this call abandoned the handover, if it did.
        let mut abandon_reasons = Vec::new();
        let mut wait: Option<ProviderWait> = None;
        let mut steps_left = MAX_STEPS;
        while steps_left > 0 {
            let Some(snapshot) = self.read_snapshot(name).await? else { return Ok(None) };
            let overdue = wait.as_ref().is_some_and(ProviderWait::is_overdue);
            let world = HandoverInput { observation_timed_out: overdue, ..self.world(&snapshot) };
            let (action, write) = match handover::next(&world) {
                // This call has abandoned the handover, and has now undone it: `PauseOldObject` would start it again,
                // and
                // `NotHandedOver` is the state before it. Stop, because a new attempt would fail the same way.
                Step::Do(Move::PauseOldObject, _) | Step::Done(SettledState::NotHandedOver)
                    if !abandon_reasons.is_empty() =>
                {
                    return Ok(Some(DriverOutcome { actions, step: Step::Blocked(abandon_reasons) }));
                }
                Step::Do(action, write) => (action, write),
                // The controller does not wait here: its watch calls `drive` again when the successor changes.
                Step::Wait(Awaited::Provider) if !overdue && self.actor != Actor::Controller => {
                    let wait = wait.get_or_insert_with(|| ProviderWait::begin(self.provider_timeout));
                    self.poll_or_request_observation(&snapshot, wait).await?;
                    continue;
                }
                step => {
                    self.write_alias_status(&world, &step).await?;
                    return Ok(Some(DriverOutcome { actions, step }));
                }
            };
            self.require_secret_access(&snapshot)?;
            steps_left -= 1;
            match &action {
                // Note this before the write, which can succeed even if its response is lost.
                Move::Abandon(reasons) => abandon_reasons.clone_from(reasons),
                // A new successor gets the whole `provider_timeout`.
                Move::CreateSuccessor => wait = None,
                // The successor may have been recreated since it was read. Do not give the Secret to a deleted object.
                Move::GiveSecret if !self.is_successor_uid_unchanged(&snapshot).await? => continue,
                _ => {}
            }
            match self.cluster.write(&write).await {
                Err(ApiError::Outdated(_)) => {
                    sleep(CONFLICT_PAUSE).await;
                    continue;
                }
                Err(error) => return Err(self.record_failure(name, error).await),
                Ok(_) => {}
            }
            let description = action.description();
            tracing::info!(kind = snapshot.old.kind(), name, step = description);
            self.cluster.record_step_event(&snapshot.old, &action).await;
            actions.push(action);
        }
        let conflict = ApiError::Refused { code: 409, message: "another writer undoes each step".to_owned() };
        Err(self.record_failure(name, conflict).await)
    }

    /// Fails if the Secrets could not be read, unless the migrator only has an alias's edits to forward.
    fn require_secret_access(&self, snapshot: &Snapshot) -> Result<(), ApiError> {
        // Forwarding needs no Secret, so a missing right to read Secrets does not block it.
        let only_forwards = self.actor == Actor::Migrator && handover::is_handed_over(&snapshot.old);
        if !only_forwards && let Some(message) = &snapshot.secrets_forbidden_message {
            return Err(ApiError::Refused { code: 403, message: message.clone() });
        }
        Ok(())
    }

    /// Records `error` in an Event and in the alias's status, if we are the controller, and returns it. A failure to
    /// record is ignored, so that it does not hide `error`.
    async fn record_failure(&self, name: &str, error: ApiError) -> ApiError {
        if let Ok(Some(snapshot)) = self.read_snapshot(name).await {
            let step = Step::Blocked(vec![handover::write_failed_finding(&error.to_string())]);
            drop(self.write_alias_status(&self.world(&snapshot), &step).await);
        }
        error
    }

    /// Whether the live successor has the UID of the one in `snapshot`.
    async fn is_successor_uid_unchanged(&self, snapshot: &Snapshot) -> Result<bool, ApiError> {
        let live = self.read_successor(snapshot.old.name()).await?;
        Ok(live.as_ref().map(Object::uid) == snapshot.successor.as_ref().map(Object::uid))
    }

    pub(super) async fn read_successor(&self, name: &str) -> Result<Option<Value>, ApiError> {
        self.cluster.get(&Collection::of(self.succession.new), name).await
    }

    /// Copies the successor's status to the alias, and reports a blocked `step` there and in an Event. Does nothing
    /// unless we are the controller.
    async fn write_alias_status(&self, world: &HandoverInput<'_>, step: &Step) -> Result<(), ApiError> {
        if self.actor != Actor::Controller {
            return Ok(());
        }
        let Some(crd) = self.crds.get(self.succession.old) else { return Ok(()) };
        let Some(write) =
            handover::alias_status_patch(world, step, &crd.at_provider_fields, jiff::Timestamp::now())
        else {
            return Ok(());
        };
        if let Step::Blocked(findings) = step {
            self.cluster.record_error_events(world.old, findings).await;
        }
        self.cluster.write(&write).await.map(drop)
    }

    /// Polls until the successor changes, the deadline passes, or the next observation is due, which it then requests.
    async fn poll_or_request_observation(
        &self,
        snapshot: &Snapshot,
        wait: &mut ProviderWait,
    ) -> Result<(), ApiError> {
        // Unless `Synced` is true, the provider is still observing or will retry by itself, so request nothing.
        let is_synced = |successor: &Value| successor.condition("Synced").status == ConditionStatus::True;
        if !snapshot.successor.as_ref().is_some_and(is_synced) {
            wait.next_request = None;
        } else if wait.next_request.is_none() {
            // The first observation has ended. Pause for as long as we have waited for it.
            wait.schedule_request(wait.began.elapsed());
        }
        let has_changed = self.poll_successor(snapshot, wait.wake_at()).await?;
        if has_changed || wait.is_overdue() {
            return Ok(());
        }
        let Some(request) = wait.next_request else { return Ok(()) };
        wait.schedule_request(request.pause * 2);
        let Some(write) = snapshot.successor.as_ref().and_then(handover::request_observation) else {
            return Ok(());
        };
        match self.cluster.write(&write).await {
            Ok(_) | Err(ApiError::Outdated(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Reads the successor repeatedly until it differs from `snapshot`, or `until` has passed. Returns whether it does.
    async fn poll_successor(&self, snapshot: &Snapshot, until: Instant) -> Result<bool, ApiError> {
        for pause in pauses_up_to(MAX_POLL_PAUSE).skip(1) {
            if Instant::now() >= until {
                break;
            }
            sleep(pause).await;
            if self.read_successor(snapshot.old.name()).await? != snapshot.successor {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Reads the objects of the handover called `name`. None if the old object is gone.
    async fn read_snapshot(&self, name: &str) -> Result<Option<Snapshot>, ApiError> {
        // Read the successor first, so that a write to it is never based on an older read of the old object.
        let successor = self.read_successor(name).await?;
        let Some(old) = self.cluster.get(&Collection::of(self.succession.old), name).await? else {
            return Ok(None);
        };
        let rivals = handover::objects_with_same_id(&old, &self.related.objects);
        let mut snapshot = Snapshot {
            old,
            successor,
            connection_secret: None,
            earlier_secrets: Vec::new(),
            secrets_forbidden_message: None,
            store_config: None,
            published_secret: None,
            usages: Vec::new(),
            rivals,
        };
        // The controller has no right to read Secrets or Usages.
        if self.actor != Actor::Controller {
            match self.read_secrets(&mut snapshot).await {
                Err(ApiError::Refused { code: 403, message }) => {
                    snapshot.secrets_forbidden_message = Some(message);
                }
                result => result?,
            }
            self.read_usages(&mut snapshot).await?;
        }
        Ok(Some(snapshot))
    }

    /// Adds the metadata of the old object's Secrets, and its `StoreConfig`, to `snapshot`.
    async fn read_secrets(&self, snapshot: &mut Snapshot) -> Result<(), ApiError> {
        let cluster = self.cluster;
        let old = &snapshot.old;
        if let Some((namespace, name)) = handover::secret_reference(old) {
            snapshot.connection_secret = cluster.secret_metadata(namespace, name).await?;
        }
        for (namespace, name) in self.related.secrets_of(old.name()) {
            if handover::secret_reference(old) != Some((namespace, name)) {
                snapshot.earlier_secrets.extend(cluster.secret_metadata(namespace, name).await?);
            }
        }
        if let Some(name) = handover::store_name(old) {
            snapshot.store_config =
                cluster.get(&Collection::store_configs_of(self.succession.old), name).await?;
        }
        if let Some(store) = &snapshot.store_config
            && let Some((namespace, name)) = handover::published_reference(old, store)
        {
            snapshot.published_secret = cluster.secret_metadata(namespace, name).await?;
        }
        Ok(())
    }

    /// Adds the latest version of each Usage of the old object or its successor to `snapshot`. Also adds our copies: a
    /// Usage that a manifest declares cannot be pointed at the successor, so the handover creates a copy that is.
    async fn read_usages(&self, snapshot: &mut Snapshot) -> Result<(), ApiError> {
        let cluster = self.cluster;
        let name = snapshot.old.name();
        for listed in &self.related.usages {
            if !handover::is_usage_of(listed, self.succession, name) {
                continue;
            }
            let Some(usage) = cluster.refresh(listed).await? else { continue };
            // The copy may have been created since the Usages were listed.
            if let Some(copy) = handover::usage_copy(&usage, self.succession, name) {
                snapshot.usages.extend(cluster.refresh(&copy).await?);
            }
            snapshot.usages.push(usage);
        }
        Ok(())
    }

    /// Builds the input of `handover::next`. Only `drive` waits for the provider, so it sets `overdue` itself.
    fn world<'a>(&'a self, snapshot: &'a Snapshot) -> HandoverInput<'a> {
        HandoverInput {
            pack: &self.cluster.pack,
            succession: self.succession,
            actor: self.actor,
            old: &snapshot.old,
            successor: snapshot.successor.as_ref(),
            secret: snapshot.connection_secret.as_ref(),
            earlier_secrets: &snapshot.earlier_secrets,
            old_kind_settings: self.crds.get(self.succession.old).map_or(&[], |crd| &crd.for_provider_fields),
            store: snapshot.store_config.as_ref(),
            published_secret: snapshot.published_secret.as_ref(),
            new_kind_settings: self.crds.get(self.succession.new).map_or(&[], |crd| &crd.for_provider_fields),
            usages: &snapshot.usages,
            objects_with_same_id: &snapshot.rivals,
            admission_rules_for_old_kind: &self.related.old_kind_rules,
            helm_revisions: &self.related.helm_revisions,
            is_provider_upgraded: self.crds.is_successor_installed(self.succession),
            crd_terminating: self.crds.get(self.succession.old).is_some_and(|crd| crd.is_terminating),
            observation_timed_out: false,
        }
    }
}

/// The timers of one wait for the provider.
///
/// The provider observes when the successor changes, and otherwise only every ten minutes. So we request an observation
/// by writing to the successor. But a write also makes the provider discard a running observation. So we wait until the
/// first has ended, and then pause as long as it took. The pauses double, in case a later observation takes longer.
struct ProviderWait {
    began: Instant,
    deadline: Instant,
    /// None while the successor is not `Synced`.
    next_request: Option<ScheduledRequest>,
}

/// A request for an observation that is not sent yet.
#[derive(Clone, Copy)]
struct ScheduledRequest {
    due: Instant,
    /// The pause that ends at `due`.
    pause: Duration,
}

impl ProviderWait {
    fn begin(provider_timeout: Duration) -> Self {
        let began = Instant::now();
        Self { began, deadline: began + provider_timeout, next_request: None }
    }

    fn schedule_request(&mut self, pause: Duration) {
        let pause = pause.clamp(FIRST_OBSERVE_PAUSE, MAX_OBSERVE_PAUSE);
        self.next_request = Some(ScheduledRequest { due: Instant::now() + pause, pause });
    }

    fn is_overdue(&self) -> bool {
        Instant::now() >= self.deadline
    }

    /// When to stop polling: at the next request, or at the deadline if that comes first.
    fn wake_at(&self) -> Instant {
        match self.next_request {
            Some(request) => request.due.min(self.deadline),
            None => self.deadline,
        }
    }
}
