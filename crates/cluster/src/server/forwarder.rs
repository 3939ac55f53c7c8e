//! The controller task that copies each alias's edits to its successor, and the successor's status back to the alias.
//! An alias is a paused object of a replaced kind. Its successor is the object of the new kind, with the same name,
//! that now manages the database.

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
use linode_migrate_core::handover::Actor;
use linode_migrate_core::rules::{Kind, Succession};
use serde_json::Value;

use super::Server;
use super::caches::{changes, restart_on};
use super::metrics::Task;
use crate::client::{ApiError, Collection, Driver, Neighbours, WatchEvent};

const RESYNC: Duration = Duration::from_mins(10);

/// An object reduced to its name. It only triggers a reconcile, which reads the objects from the API server.
type Trigger = DynamicObject;

/// Reconciles an alias of the kind `old` whenever it or its successor changes.
pub async fn run(server: &Server, old: &Kind) {
    let Some(succession) = server.cluster.pack.succession_from(old) else { return };
    // A change of this key restarts the task, which reconciles every alias. It includes `side` (whether the CRD is
    // from before or after the provider upgrade), because every alias needs a reconcile when that changes.
    let restart_key = |known: &ClusterCache| {
        // Without an alias, the watches would only add to the cost of each write to a successor.
        if known.objects.get(old)?.is_empty() {
            return None;
        }
        let (old_crd, new_crd) = (known.crds.get(old)?, known.crds.get(succession.new)?);
        Some((old_crd.uid.clone(), new_crd.uid.clone(), new_crd.side))
    };
    let task = |installed: Option<_>| async move {
        if installed.is_none() {
            return;
        }
        let alias_type = ApiResource::from_gvk(&GroupVersionKind::gvk(&old.group, &old.version, &old.name));
        let watch =
            |kind| changes(&server.cluster, Collection::of(kind), None, trigger).map(Ok::<_, watcher::Error>);
        let mut aliases = Writer::new(alias_type.clone());
        // The store only has to hold the names that have been seen, so it is ready from the start.
        aliases.apply_watcher_event(&Event::InitDone);
        let store = aliases.as_reader();
        let changed =
            select(watch(old).reflect(aliases).applied_objects(), watch(succession.new).touched_objects());
        let aliases_to_reconcile =
            changed.map_ok(|object| ObjectRef::new_with(&object.name_any(), alias_type.clone()));
        let retry = |alias: Arc<Trigger>, error: &ApiError, _| {
            if matches!(error, ApiError::Outdated(_)) {
                return Action::requeue(Duration::from_millis(200));
            }
            tracing::warn!(name = alias.name_any(), %error, "cannot forward");
            Action::requeue(Duration::from_secs(5))
        };
        let reconcile = |alias: Arc<Trigger>, _| reconcile(server, succession, alias).boxed();
        applier(
            reconcile,
            retry,
            Arc::new(()),
            store,
            aliases_to_reconcile,
            Config::default().concurrency(4),
        )
        .for_each(|_| std::future::ready(()))
        .await;
    };
    restart_on(server, restart_key, task).await;
}

/// Converts our watch event to kube's. Keeps only the object's name, because the store holds every alias in memory.
fn trigger(seen: WatchEvent) -> Option<Event<Trigger>> {
    let named = |object: Value| {
        let metadata = ObjectMeta { name: Some(object.name().to_owned()), ..ObjectMeta::default() };
        Trigger { types: None, metadata, data: Value::Null }
    };
    match seen {
        WatchEvent::Listed(object) | WatchEvent::Changed(object) => Some(Event::Apply(named(object))),
        WatchEvent::Deleted(object) => Some(Event::Delete(named(object))),
        WatchEvent::Lost | WatchEvent::ListEnd | WatchEvent::Current => None,
    }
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
        provider_timeout: Duration::ZERO,
    };
    server.metrics.observe(Task::Reconcile, &succession.old.name, driver.drive(&alias.name_any())).await?;
    Ok(Action::requeue(RESYNC))
}
