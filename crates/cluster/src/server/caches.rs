//! Runs the watches that fill [`ClusterCache`], from which the webhooks and the controller read. It holds:
//! - The CRD of each kind that the provider's upgrade changes. The rule pack lists those kinds.
//! - For an old kind that a new one replaces (a `Succession`), the objects of both, cut to little but their metadata.
//!
//! Each watch tells `server.freshness` whenever it is in sync, that is, has missed no event.

use std::collections::HashMap;
use std::sync::Arc;

use linode_migrate_core::admission::ClusterCache;
use linode_migrate_core::base::names::PREDECESSOR;
use linode_migrate_core::base::{LOGICAL_NAME, Object};
use linode_migrate_core::handover::{ProviderError, summary};
use linode_migrate_core::rules::Kind;
use serde_json::Value;

use super::Server;
use super::changes::restart_on_change;
use super::crd_cache::cache_crd;
use super::freshness::WatchId;
use super::supervisor::keep_running;
use crate::client::{Collection, WatchEvent, WatchTimeouts};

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
            cache_crd(server, kind, listed_crd.take().as_ref());
            server.freshness.record_in_sync(&watch_id);
        }
        WatchEvent::Changed(crd) => cache_crd(server, kind, Some(&crd)),
        WatchEvent::Deleted(_) => cache_crd(server, kind, None),
        WatchEvent::InSync => server.freshness.record_in_sync(&watch_id),
    };
    // One watch per replica is the heartbeat: it uses short timeouts, to detect a dead connection for all watches.
    let is_first_kind = server.cluster.pack.kinds().next() == Some(kind);
    let timeouts = if is_first_kind { WatchTimeouts::Heartbeat } else { WatchTimeouts::AlwaysLong };
    server.cluster.watch_forever(&Collection::crds(), Some(&kind.crd_name()), timeouts, on_event).await;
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
    let is_old_kind = server.cluster.pack.succession_from(kind).is_some();
    let watch_id = WatchId::Objects(kind.clone());
    // A list is collected here, and replaces the cached objects only once it is complete.
    let mut relisted = HashMap::new();
    let on_event = |event| match event {
        WatchEvent::Lost => {
            relisted.clear();
            server.freshness.forget(&watch_id);
        }
        WatchEvent::Listed(object) => {
            store_summary(&mut relisted, &object, is_old_kind);
        }
        WatchEvent::ListEnd => {
            edit_cached_objects(server, kind, |objects| {
                *objects = std::mem::take(&mut relisted);
                true
            });
            server.freshness.record_in_sync(&watch_id);
        }
        WatchEvent::Changed(object) => {
            edit_cached_objects(server, kind, |objects| store_summary(objects, &object, is_old_kind));
        }
        WatchEvent::Deleted(object) => {
            edit_cached_objects(server, kind, |objects| objects.remove(object.name()).is_some());
        }
        WatchEvent::InSync => server.freshness.record_in_sync(&watch_id),
    };
    let timeouts = WatchTimeouts::ShortOnDemand(&server.freshness.short_watches);
    server.cluster.watch_forever(&Collection::of(kind), None, timeouts, on_event).await;
}

/// Stores the object's summary, or removes its entry if it is not to be cached. Returns whether that changed anything.
fn store_summary(objects: &mut HashMap<String, Value>, object: &Value, is_old_kind: bool) -> bool {
    let belongs_in_cache = is_old_kind || is_new_object_of_interest(object);
    if !belongs_in_cache {
        return objects.remove(object.name()).is_some();
    }
    let new_summary = summary(object);
    let changed = objects.get(object.name()) != Some(&new_summary);
    objects.insert(object.name().to_owned(), new_summary);
    changed
}

/// Whether an object of a new kind is cached. Every object of an old kind is.
fn is_new_object_of_interest(object: &Value) -> bool {
    let succeeds_an_old_object = object.annotation(PREDECESSOR).is_some();
    let belongs_to_a_composite = object.annotation(LOGICAL_NAME).is_some();
    succeeds_an_old_object
        || belongs_to_a_composite
        || ProviderError::of(object) == Some(ProviderError::CannotDecode)
}

/// Edits the kind's cached objects. `change` returns whether it changed any: only then are waiting tasks woken.
fn edit_cached_objects(
    server: &Server,
    kind: &Kind,
    change: impl FnOnce(&mut HashMap<String, Value>) -> bool,
) {
    server.cache.send_if_modified(|cache| change(cache.objects.entry(kind.clone()).or_default()));
}
