//! Runs the watches that fill [`ClusterCache`]. The rule pack lists the kinds that the provider's upgrade changes. The
//! cache has the CRD of each. For a kind that is replaced by another (a `Succession`), it also has summaries of the
//! objects of both kinds. Each watch tells `server.freshness` whenever it is in sync, that is, has missed no event.
//!
//! `watch_events`, `changes_of` and `restart_on_change` are helpers with which other tasks react to changes.

use std::collections::HashMap;
use std::sync::Arc;

use futures::channel::mpsc;
use futures::{FutureExt, Stream, StreamExt, stream};
use linode_migrate_core::admission::ClusterCache;
use linode_migrate_core::base::names::PREDECESSOR;
use linode_migrate_core::base::{LOGICAL_NAME, Object};
use linode_migrate_core::handover::{ProviderError, summary};
use linode_migrate_core::rules::Kind;
use serde_json::Value;

use super::Server;
use super::freshness::WatchId;
use super::supervisor::keep_running;
use crate::client::{Cluster, Collection, WatchEvent, WatchTimeouts};

/// Starts the watches, and returns once each has completed its first list.
pub async fn start(server: &Arc<Server>) {
    let pack = &server.cluster.pack;
    for kind in pack.kinds() {
        let server = server.clone();
        let kind = kind.clone();
        tokio::spawn(async move { keep_running("CRD watch", || watch_crd(&server, &kind)).await });
    }
    server.freshness.await_crds().await;
    let watched_kinds = || pack.successions().flat_map(|succession| [succession.old, succession.new]);
    for kind in watched_kinds() {
        let server = server.clone();
        let kind = kind.clone();
        tokio::spawn(async move {
            keep_running("object watch", || watch_objects_while_crd_exists(&server, &kind)).await;
        });
    }
    // A kind without a CRD has nothing to list.
    let are_all_listed = |cache: &ClusterCache| {
        watched_kinds().all(|kind| cache.crds.get(kind).is_none() || cache.objects.contains_key(kind))
    };
    drop(server.cache.subscribe().wait_for(are_all_listed).await);
}

/// Keeps the kind's CRD in the cache. Never returns.
async fn watch_crd(server: &Server, kind: &Kind) {
    let watch_id = WatchId::Crd(kind.clone());
    // The list has the CRD or nothing. Only its end shows that the CRD does not exist.
    let mut listed_crd = None;
    let on_event = |event| match event {
        WatchEvent::Lost => listed_crd = None,
        WatchEvent::Listed(crd) => listed_crd = Some(crd),
        WatchEvent::ListEnd => {
            server.cache_crd(kind, listed_crd.take().as_ref());
            server.freshness.record_in_sync(&watch_id);
        }
        WatchEvent::Changed(crd) => server.cache_crd(kind, Some(&crd)),
        WatchEvent::Deleted(_) => server.cache_crd(kind, None),
        WatchEvent::InSync => server.freshness.record_in_sync(&watch_id),
    };
    // One watch per replica is the heartbeat: it uses short timeouts, to detect a dead connection for all watches.
    let is_first_kind = server.cluster.pack.kinds().next() == Some(kind);
    let policy = if is_first_kind { WatchTimeouts::Heartbeat } else { WatchTimeouts::AlwaysLong };
    server.cluster.watch_forever(&Collection::crds(), Some(&kind.crd_name()), policy, on_event).await;
}

/// Caches the kind's objects while its CRD exists, and starts over if the CRD is recreated.
async fn watch_objects_while_crd_exists(server: &Server, kind: &Kind) {
    let crd_uid = |cache: &ClusterCache| cache.crds.get(kind).map(|crd| crd.uid.clone());
    let task = |uid: Option<String>| async move {
        server.freshness.forget(&WatchId::Objects(kind.clone()));
        server.cache.send_modify(|cache| drop(cache.objects.remove(kind)));
        if uid.is_some() {
            watch_objects(server, kind).await;
        }
    };
    restart_on_change(server, crd_uid, task).await;
}

/// Watches the kind's objects, and keeps their summaries in the cache. Never returns.
async fn watch_objects(server: &Server, kind: &Kind) {
    let is_replaced_kind = server.cluster.pack.succession_from(kind).is_some();
    let watch_id = WatchId::Objects(kind.clone());
    // A list is collected here, and replaces the cached objects only once it is complete.
    let mut relisted = HashMap::new();
    let on_event = |event| match event {
        WatchEvent::Lost => {
            relisted.clear();
            server.freshness.forget(&watch_id);
        }
        WatchEvent::Listed(object) => {
            store_summary(&mut relisted, &object, is_replaced_kind);
        }
        WatchEvent::ListEnd => {
            edit_cached_objects(server, kind, |objects| {
                *objects = std::mem::take(&mut relisted);
                true
            });
            server.freshness.record_in_sync(&watch_id);
        }
        WatchEvent::Changed(object) => {
            edit_cached_objects(server, kind, |objects| store_summary(objects, &object, is_replaced_kind));
        }
        WatchEvent::Deleted(object) => {
            edit_cached_objects(server, kind, |objects| objects.remove(object.name()).is_some());
        }
        WatchEvent::InSync => server.freshness.record_in_sync(&watch_id),
    };
    let policy = WatchTimeouts::ShortOnDemand(&server.freshness.short_watches);
    server.cluster.watch_forever(&Collection::of(kind), None, policy, on_event).await;
}

/// Stores the object's summary, or removes its entry if it is not to be cached. Returns whether that changed anything.
fn store_summary(objects: &mut HashMap<String, Value>, object: &Value, is_replaced_kind: bool) -> bool {
    // Cache every object of a replaced kind. Of the new kind, cache only those that we created (`PREDECESSOR`),
    // that a Crossplane composite composed (`LOGICAL_NAME`), or that the provider cannot decode.
    let is_wanted = is_replaced_kind
        || object.annotation(PREDECESSOR).is_some()
        || object.annotation(LOGICAL_NAME).is_some()
        || ProviderError::of(object) == Some(ProviderError::CannotDecode);
    if !is_wanted {
        return objects.remove(object.name()).is_some();
    }
    let new_summary = summary(object);
    let changed = objects.get(object.name()) != Some(&new_summary);
    objects.insert(object.name().to_owned(), new_summary);
    changed
}

/// Edits the kind's cached objects. `change` returns whether it changed any: only then are the controller's tasks
/// woken.
fn edit_cached_objects(
    server: &Server,
    kind: &Kind,
    change: impl FnOnce(&mut HashMap<String, Value>) -> bool,
) {
    server.cache.send_if_modified(|cache| change(cache.objects.entry(kind.clone()).or_default()));
}

/// Watches the collection, or its object `name`, and streams the events, filtered and mapped by `pick`. The queue is
/// unbounded, so `pick` should return little.
pub fn watch_events<T, P: Fn(WatchEvent) -> Option<T>>(
    cluster: &Cluster,
    collection: Collection,
    name: Option<String>,
    pick: P,
) -> impl Stream<Item = T> + use<T, P> {
    let cluster = cluster.clone();
    let (sender, picked) = mpsc::unbounded();
    let send = move |event: WatchEvent| {
        if let Some(item) = pick(event) {
            drop(sender.unbounded_send(item));
        }
    };
    let watching = async move {
        cluster.watch_forever(&collection, name.as_deref(), WatchTimeouts::AlwaysLong, send).await;
    };
    // `watching` yields no item. It is part of the stream so that polling the stream runs the watch.
    stream::select(picked, watching.into_stream().filter_map(|()| std::future::ready(None)))
}

/// Yields whenever the named object may have changed.
pub fn changes_of(cluster: &Cluster, collection: Collection, name: &str) -> impl Stream<Item = ()> + use<> {
    let pick = |event: WatchEvent| match event {
        WatchEvent::ListEnd | WatchEvent::Changed(_) | WatchEvent::Deleted(_) => Some(()),
        WatchEvent::Lost | WatchEvent::Listed(_) | WatchEvent::InSync => None,
    };
    watch_events(cluster, collection, Some(name.to_owned()), pick)
}

/// Runs `task` with the value that `key` computes from the cache. Whenever that value changes, cancels the task and
/// starts it again with the new value. Never returns.
pub async fn restart_on_change<K: PartialEq + Clone, F: Future<Output = ()>>(
    server: &Server,
    key: impl Fn(&ClusterCache) -> K,
    task: impl Fn(K) -> F,
) {
    let mut cache_updates = server.cache.subscribe();
    loop {
        let current_key = key(&cache_updates.borrow_and_update());
        let run_task = async {
            task(current_key.clone()).await;
            // A task that has ended is not started again until the key changes.
            std::future::pending::<()>().await;
        };
        let key_changed = async { drop(cache_updates.wait_for(|cache| key(cache) != current_key).await) };
        tokio::select! { () = run_task => {}, () = key_changed => {} }
    }
}
