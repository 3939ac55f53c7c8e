//! The controller task that copies each alias's edits to its successor, and the successor's status back to the alias.
//! An alias is a paused object of a replaced kind. Its successor is the object of the new kind, with the same name,
//! that now manages the database. A `Succession` is such a pair of kinds.
//!
//! This file only decides when to reconcile an alias. `Driver::drive` does the copying.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::select;
use futures::{FutureExt, StreamExt, TryStreamExt};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use kube::runtime::WatchStreamExt;
use kube::runtime::controller::{Action, Config, applier};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::reflector::store::Writer;
use kube::runtime::watcher::{self, Event};
use linode_migrate_core::admission::ClusterCache;
use linode_migrate_core::base::Object;
use linode_migrate_core::change::Side;
use linode_migrate_core::handover::Actor;
use linode_migrate_core::rules::{Kind, Succession};
use serde_json::Value;

use super::Server;
use super::changes::{restart_on_change, watch_events};
use super::metrics::Task;
use crate::client::{ApiError, Collection, Driver, RelatedObjects, WatchEvent};

const RESYNC: Duration = Duration::from_mins(10);
const RETRY_AFTER_CONFLICT: Duration = Duration::from_millis(200);
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(5);
const CONCURRENT_RECONCILES: u16 = 4;

/// An object reduced to its name. It only triggers a reconcile, which reads the objects from the API server.
type Trigger = DynamicObject;

/// The state of the two CRDs. A change of it restarts the task, which then reconciles every alias.
#[derive(Clone, PartialEq)]
struct RestartKey {
    old_crd_uid: String,
    new_crd_uid: String,
    /// Whether the new kind's CRD is from before or after the provider upgrade.
    new_crd_side: Side,
}

/// Runs the forwarder for the kind `old`, while both CRDs and an object of that kind exist.
pub async fn run(server: &Server, old: &Kind) {
    let Some(succession) = server.cluster.pack.succession_from(old) else { return };
    let task = |key: Option<RestartKey>| async move {
        if key.is_some() {
            reconcile_on_changes(server, succession).await;
        }
    };
    restart_on_change(server, |cache| restart_key(cache, succession), task).await;
}

/// The key under which the task runs. None if there is nothing to forward.
fn restart_key(cache: &ClusterCache, succession: Succession<'_>) -> Option<RestartKey> {
    // Without an alias, the watches would only add to the cost of each write to a successor.
    if cache.objects.get(succession.old).is_none_or(HashMap::is_empty) {
        return None;
    }
    let (Some(old_crd), Some(new_crd)) = (cache.crds.get(succession.old), cache.crds.get(succession.new))
    else {
        return None;
    };
    Some(RestartKey {
        old_crd_uid: old_crd.uid.clone(),
        new_crd_uid: new_crd.uid.clone(),
        new_crd_side: new_crd.side,
    })
}

/// Reconciles each alias whenever it or its successor changes. `applier` is kube's controller loop: it takes a stream
/// of names, looks each up in `store`, and runs `reconcile` on those that it finds, with requeues.
async fn reconcile_on_changes(server: &Server, succession: Succession<'_>) {
    let Succession { old, new, .. } = succession;
    let alias_type = ApiResource::from_gvk(&GroupVersionKind::gvk(&old.group, &old.version, &old.name));
    let mut store_writer = Writer::new(alias_type.clone());
    // `applier` waits until the store has had a full list. Ours need only hold the names seen so far, so say it has.
    store_writer.apply_watcher_event(&Event::InitDone);
    let store = store_writer.as_reader();

    let watch = |kind| {
        watch_events(&server.cluster, Collection::of(kind), None, to_trigger).map(Ok::<_, watcher::Error>)
    };
    // `reflect` adds each alias to the store, and removes a deleted one. A deleted successor triggers a reconcile too.
    let changed_aliases = watch(old).reflect(store_writer).applied_objects();
    let changed_successors = watch(new).touched_objects();
    // A successor has the name of its alias.
    let aliases_to_reconcile = select(changed_aliases, changed_successors)
        .map_ok(|object| ObjectRef::new_with(&object.name_any(), alias_type.clone()));

    let reconciles = applier(
        |alias: Arc<Trigger>, _context| reconcile(server, succession, alias).boxed(),
        |alias: Arc<Trigger>, error: &ApiError, _context| schedule_retry(&alias, error),
        Arc::new(()),
        store,
        aliases_to_reconcile,
        Config::default().concurrency(CONCURRENT_RECONCILES),
    );
    // Polling the stream runs the reconciles.
    reconciles.for_each(|_| std::future::ready(())).await;
}

/// Chooses when to repeat a failed reconcile, and logs the error unless it is a write conflict.
fn schedule_retry(alias: &Trigger, error: &ApiError) -> Action {
    if matches!(error, ApiError::Outdated(_)) {
        return Action::requeue(RETRY_AFTER_CONFLICT);
    }
    tracing::warn!(name = alias.name_any(), %error, "cannot forward");
    Action::requeue(RETRY_AFTER_ERROR)
}

/// Converts our watch event to kube's. Keeps only the object's name, because the store holds every alias in memory.
fn to_trigger(event: WatchEvent) -> Option<Event<Trigger>> {
    let name_only = |object: Value| {
        let metadata = ObjectMeta { name: Some(object.name().to_owned()), ..ObjectMeta::default() };
        Trigger { types: None, metadata, data: Value::Null }
    };
    match event {
        WatchEvent::Listed(object) | WatchEvent::Changed(object) => Some(Event::Apply(name_only(object))),
        WatchEvent::Deleted(object) => Some(Event::Delete(name_only(object))),
        WatchEvent::Lost | WatchEvent::ListEnd | WatchEvent::InSync => None,
    }
}

async fn reconcile(
    server: &Server,
    succession: Succession<'_>,
    alias: Arc<Trigger>,
) -> Result<Action, ApiError> {
    let crds = &server.cache.borrow().crds.clone();
    let driver = Driver {
        cluster: &server.cluster,
        succession,
        actor: Actor::Controller,
        crds,
        // The controller reads no Secrets or Usages, and never waits for the provider.
        related: &RelatedObjects::default(),
        provider_timeout: Duration::ZERO,
    };
    server.metrics.measure(Task::Reconcile, &succession.old.name, driver.drive(&alias.name_any())).await?;
    Ok(Action::requeue(RESYNC))
}
