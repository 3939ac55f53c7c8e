//! Carrying out a handover: read the objects, ask for the next step, write, and again.

use std::time::Duration;

use linode_migrate_core::base::{Object, ObjectKey};
use linode_migrate_core::bridge::Crds;
use linode_migrate_core::handover::{self, Actor, Awaited, Move, Rest, Step, World};
use linode_migrate_core::rules::Succession;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{ApiError, Cluster, Collection, Neighbours, pauses};

/// Far more than a handover takes. It ends a fight with another writer.
const MOST_STEPS: usize = 100;
/// The pauses before the provider is asked to look again. Each look is a call to the cloud's API.
const FIRST_ASK: Duration = Duration::from_secs(2);
const SLOWEST_ASK: Duration = Duration::from_secs(30);

pub struct Driver<'a> {
    pub cluster: &'a Cluster,
    pub succession: Succession<'a>,
    pub actor: Actor,
    pub crds: &'a Crds,
    pub neighbours: &'a Neighbours,
    /// How long to wait for the provider.
    pub patience: Duration,
}

/// Where a drive stopped, and what it did on the way.
pub struct Ending {
    pub actions: Vec<Move>,
    pub step: Step,
}

struct Seen {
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

/// One stretch of waiting for the provider.
struct Vigil {
    until: Instant,
    ask_at: Instant,
    pause: Duration,
}

impl Vigil {
    fn begin(patience: Duration) -> Self {
        let now = Instant::now();
        Self { until: now + patience, ask_at: now + FIRST_ASK, pause: FIRST_ASK }
    }
}

impl Driver<'_> {
    /// The next step, without taking it. None if the old object is gone.
    pub async fn preview(&self, name: &str) -> Result<Option<Step>, ApiError> {
        Ok(self.look(name).await?.map(|seen| handover::next(&self.world(&seen, false))))
    }

    /// Takes steps until none is left. None if the old object is gone.
    pub async fn drive(&self, name: &str) -> Result<Option<Ending>, ApiError> {
        let (mut actions, mut reasons) = (Vec::new(), Vec::new());
        let mut vigil: Option<Vigil> = None;
        let mut steps_left = MOST_STEPS;
        while steps_left > 0 {
            let Some(seen) = self.look(name).await? else { return Ok(None) };
            let overdue = vigil.as_ref().is_some_and(|vigil| Instant::now() >= vigil.until);
            let world = self.world(&seen, overdue);
            let (action, write) = match handover::next(&world) {
                // The attempt has been undone. Another would end the same way.
                Step::Do(Move::Claim, _) | Step::Done(Rest::Unclaimed) if !reasons.is_empty() => {
                    return Ok(Some(Ending { actions, step: Step::Blocked(reasons) }));
                }
                Step::Do(action, write) => (action, write),
                Step::Wait(Awaited::Provider) if !overdue && self.actor != Actor::Controller => {
                    self.await_change(&seen, vigil.get_or_insert_with(|| Vigil::begin(self.patience)))
                        .await?;
                    continue;
                }
                step => {
                    self.mirror(&world, &step).await?;
                    return Ok(Some(Ending { actions, step }));
                }
            };
            // Forwarding needs no Secret, and the controller does it without.
            let forwards = self.actor == Actor::Migrator && handover::is_handed_over(&seen.old);
            if let Some(message) = seen.secrets_refusal.clone().filter(|_| !forwards) {
                return Err(ApiError::Refused { code: 403, message });
            }
            steps_left -= 1;
            // Noted before the write: its reply may be lost.
            match &action {
                Move::Abandon(why) => reasons.clone_from(why),
                Move::CreateSuccessor => vigil = None,
                // The Secret was read after the successor, and must not go to one that was replaced in between.
                Move::GiveSecret if !self.is_still_successor(&seen).await? => continue,
                _ => {}
            }
            match self.cluster.write(&write).await {
                Err(ApiError::Outdated(_)) => {
                    // Crossplane refuses the same way to delete what its cache still shows as in use.
                    sleep(Duration::from_millis(50)).await;
                    continue;
                }
                Err(error) => return Err(self.show_failure(name, error).await),
                Ok(_) => {}
            }
            tracing::info!(kind = seen.old.kind(), name, step = action.describe().1);
            self.cluster.record_action(&seen.old, &action).await;
            actions.push(action);
        }
        let fight = ApiError::Refused { code: 409, message: "another writer undoes each step".to_owned() };
        Err(self.show_failure(name, fight).await)
    }

    /// Puts the failure where people look: in an Event, and in the status of an alias.
    async fn show_failure(&self, name: &str, error: ApiError) -> ApiError {
        if let Ok(Some(seen)) = self.look(name).await {
            let step = Step::Blocked(vec![handover::write_failed(&error.to_string())]);
            drop(self.mirror(&self.world(&seen, false), &step).await);
        }
        error
    }

    async fn is_still_successor(&self, seen: &Seen) -> Result<bool, ApiError> {
        let now = self.cluster.get(&Collection::of(self.succession.new), seen.old.name()).await?;
        Ok(now.as_ref().map(Object::uid) == seen.successor.as_ref().map(Object::uid))
    }

    async fn mirror(&self, world: &World<'_>, step: &Step) -> Result<(), ApiError> {
        let crd = self.crds.get(self.succession.old).filter(|_| self.actor == Actor::Controller);
        let write = crd.and_then(|crd| handover::mirror(world, step, &crd.observed, jiff::Timestamp::now()));
        let Some(write) = write else { return Ok(()) };
        if let Step::Blocked(findings) = step {
            self.cluster.record_decisions(world.old, findings).await;
        }
        self.cluster.write(&write).await.map(drop)
    }

    /// Returns when the successor has changed, when the provider has been asked again, or when time is up.
    async fn await_change(&self, seen: &Seen, vigil: &mut Vigil) -> Result<(), ApiError> {
        for pause in pauses(FIRST_ASK).skip(1).take_while(|_| Instant::now() < vigil.until.min(vigil.ask_at))
        {
            sleep(pause).await;
            if self.cluster.get(&Collection::of(self.succession.new), seen.old.name()).await?
                != seen.successor
            {
                return Ok(());
            }
        }
        vigil.pause = (vigil.pause * 2).min(SLOWEST_ASK);
        vigil.ask_at = Instant::now() + vigil.pause;
        let ask = seen.successor.as_ref().and_then(handover::ask_again);
        let Some(ask) = ask.filter(|_| Instant::now() < vigil.until) else { return Ok(()) };
        match self.cluster.write(&ask).await {
            Ok(_) | Err(ApiError::Outdated(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn look(&self, name: &str) -> Result<Option<Seen>, ApiError> {
        let (cluster, succession) = (self.cluster, self.succession);
        // In this order, a write to the successor never rests on an older view of the old object.
        let successor = cluster.get(&Collection::of(succession.new), name).await?;
        let Some(old) = cluster.get(&Collection::of(succession.old), name).await? else { return Ok(None) };
        let rivals = handover::rivals(&old, &self.neighbours.objects);
        let mut seen = Seen {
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
            match self.look_at_secrets(&mut seen).await {
                Err(ApiError::Refused { code: 403, message }) => seen.secrets_refusal = Some(message),
                looked => looked?,
            }
            self.look_at_usages(&mut seen).await?;
        }
        Ok(Some(seen))
    }

    async fn look_at_secrets(&self, seen: &mut Seen) -> Result<(), ApiError> {
        let (cluster, succession, old) = (self.cluster, self.succession, &seen.old);
        if let Some((namespace, name)) = handover::secret_reference(old) {
            seen.secret = cluster.secret_metadata(namespace, name).await?;
        }
        for (namespace, name) in self.neighbours.secrets_of(old.name()) {
            if handover::secret_reference(old) != Some((namespace, name)) {
                seen.earlier_secrets.extend(cluster.secret_metadata(namespace, name).await?);
            }
        }
        if let Some(name) = handover::store_name(old) {
            seen.store = cluster.get(&Collection::stores_of(succession.old), name).await?;
        }
        if let Some((namespace, name)) =
            seen.store.as_ref().and_then(|it| handover::published_reference(old, it))
        {
            seen.published = cluster.secret_metadata(namespace, name).await?;
        }
        Ok(())
    }

    async fn look_at_usages(&self, seen: &mut Seen) -> Result<(), ApiError> {
        let (cluster, succession, old) = (self.cluster, self.succession, &seen.old);
        for listed in
            self.neighbours.usages.iter().filter(|it| handover::is_usage_of(it, succession, old.name()))
        {
            let Some(usage) = cluster.refresh(listed).await? else { continue };
            // The copy may be younger than the list.
            if let Some(copy) = handover::usage_copy(&usage, succession, old.name()) {
                seen.usages.extend(cluster.refresh(&copy).await?);
            }
            seen.usages.push(usage);
        }
        Ok(())
    }

    fn world<'a>(&'a self, seen: &'a Seen, overdue: bool) -> World<'a> {
        World {
            pack: &self.cluster.pack,
            succession: self.succession,
            actor: self.actor,
            old: &seen.old,
            successor: seen.successor.as_ref(),
            secret: seen.secret.as_ref(),
            earlier_secrets: &seen.earlier_secrets,
            old_settable: self.crds.get(self.succession.old).map_or(&[], |crd| &crd.settable),
            store: seen.store.as_ref(),
            published: seen.published.as_ref(),
            settable: self.crds.get(self.succession.new).map_or(&[], |crd| &crd.settable),
            usages: &seen.usages,
            rivals: &seen.rivals,
            old_kind_rules: &self.neighbours.old_kind_rules,
            helm_revisions: &self.neighbours.helm_revisions,
            upgraded: self.crds.has_replaced(self.succession),
            crd_terminating: self.crds.get(self.succession.old).is_some_and(|crd| crd.terminating),
            overdue,
        }
    }
}
