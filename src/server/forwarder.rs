//! The part of the controller that forwards aliases to their successors and mirrors status back.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::select;
use futures::{FutureExt, StreamExt, TryStreamExt};
use kube::ResourceExt;
use kube::api::{Api, DynamicObject, ObjectMeta};
use kube::core::PartialObjectMeta;
use kube::runtime::controller::{Action, Config, applier};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::reflector::store::Writer;
use kube::runtime::{WatchStreamExt, watcher};

use super::Server;
use super::caches::{PAGE, resource, restart_on};
use super::metrics::Task;
use crate::admission::Known;
use crate::cluster::{ApiError, Driver, Neighbours};
use crate::handover::Actor;
use crate::rules::{Kind, Succession};

const RESYNC: Duration = Duration::from_mins(10);

/// The watches only say that something changed. Each step reads the objects afresh.
type Trigger = PartialObjectMeta<DynamicObject>;

pub async fn run(server: &Server, old: &Kind) {
    let Some(succession) = server.cluster.pack.succession_from(old) else { return };
    // A restart looks at every alias again, which a change of side calls for.
    let both = |known: &Known| {
        // Without an alias, the watches would only add to the cost of each write to a successor.
        known.objects.get(old).filter(|aliases| !aliases.is_empty())?;
        known
            .crds
            .get(old)
            .zip(known.crds.get(succession.new))
            .map(|(old, new)| (old.uid.clone(), new.uid.clone(), new.side))
    };
    let task = |installed: Option<_>| async move {
        if installed.is_none() {
            return;
        }
        let watch = |kind| {
            let api = Api::<Trigger>::all_with(server.cluster.client.clone(), &resource(kind));
            watcher(api, watcher::Config::default().page_size(PAGE)).default_backoff().modify(keep_only_name)
        };
        let aliases = Writer::new(resource(old));
        let store = aliases.as_reader();
        let changed =
            select(watch(old).reflect(aliases).applied_objects(), watch(succession.new).touched_objects());
        let alias_type = resource(old);
        let namesakes = changed.map_ok(|it| ObjectRef::new_with(&it.name_any(), alias_type.clone()));
        let retry = |alias: Arc<Trigger>, error: &ApiError, _| {
            if matches!(error, ApiError::Outdated(_)) {
                return Action::requeue(Duration::from_millis(200));
            }
            tracing::warn!(name = alias.name_any(), %error, "cannot forward");
            Action::requeue(Duration::from_secs(5))
        };
        let reconcile = |alias: Arc<Trigger>, _| reconcile(server, succession, alias).boxed();
        applier(reconcile, retry, Arc::new(()), store, namesakes, Config::default().concurrency(4))
            .for_each(|_| std::future::ready(()))
            .await;
    };
    restart_on(server, both, task).await;
}

/// Every alias stays in memory, and its `managedFields` would be most of that.
fn keep_only_name(trigger: &mut Trigger) {
    trigger.metadata = ObjectMeta { name: trigger.metadata.name.take(), ..ObjectMeta::default() };
}

async fn reconcile(
    server: &Server,
    succession: Succession<'_>,
    alias: Arc<Trigger>,
) -> Result<Action, ApiError> {
    let crds = &server.known.borrow().crds.clone();
    let driver = Driver {
        cluster: &server.cluster,
        succession,
        actor: Actor::Controller,
        crds,
        neighbours: &Neighbours::default(),
        patience: Duration::ZERO,
    };
    server.metrics.observe(Task::Reconcile, &succession.old.name, driver.drive(&alias.name_any())).await?;
    Ok(Action::requeue(RESYNC))
}
