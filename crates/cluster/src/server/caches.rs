//! Runs the watches that fill [`ClusterCache`]: the CRD of each kind in the rule pack, and summaries of the objects of
//! each replaced kind and its replacement. They report to `server.views` when each cache was last known to be current.
//! Also has helpers with which other tasks react to changes.

use std::collections::HashMap;
use std::sync::Arc;

use futures::channel::mpsc;
use futures::{FutureExt, Stream, StreamExt, stream};
use linode_migrate_core::admission::ClusterCache;
use linode_migrate_core::base::names::PREDECESSOR;
use linode_migrate_core::base::{LOGICAL_NAME, Object};
use linode_migrate_core::handover::{Complaint, summary};
use linode_migrate_core::rules::Kind;
use serde_json::Value;

use super::Server;
use super::supervisor::keep_running;
use super::views::View;
use crate::client::{Cluster, Collection, FreshnessPolicy, WatchEvent};

pub const CRD: (&str, &str) = ("apiextensions.k8s.io", "CustomResourceDefinition");

/// Starts the watches, and returns once each has completed its first list.
pub async fn start(server: &Arc<Server>) {
    let pack = &server.cluster.pack;
    for kind in pack.kinds() {
        let (server, kind) = (server.clone(), kind.clone());
        tokio::spawn(async move { keep_running("CRD watch", || follow_crd(&server, &kind)).await });
    }
    server.views.await_crds().await;
    let kinds = || pack.successions().flat_map(|succession| [succession.old, succession.new]);
    for kind in kinds() {
        let (server, kind) = (server.clone(), kind.clone());
        tokio::spawn(async move { keep_running("object watch", || follow_objects(&server, &kind)).await });
    }
    let cached = |known: &ClusterCache| {
        kinds().all(|kind| known.crds.get(kind).is_none() || known.objects.contains_key(kind))
    };
    drop(server.known.subscribe().wait_for(cached).await);
}

/// A watch's events, filtered and mapped by `pick`. The queue is unbounded, so `pick` should return little.
pub fn changes<T, P: Fn(WatchEvent) -> Option<T>>(
    cluster: &Cluster,
    collection: Collection,
    name: Option<String>,
    pick: P,
) -> impl Stream<Item = T> + use<T, P> {
    let (cluster, (sender, picked)) = (cluster.clone(), mpsc::unbounded());
    let send = move |seen| drop(pick(seen).map(|item| sender.unbounded_send(item)));
    let watching =
        async move { cluster.follow(&collection, name.as_deref(), FreshnessPolicy::Rarely, send).await };
    // `watching` yields no item. It is part of the stream so that polling the stream runs the watch.
    stream::select(picked, watching.into_stream().filter_map(|()| std::future::ready(None)))
}

/// Yields whenever the named object may have changed.
pub fn follow(server: &Server, (group, kind): (&str, &str), name: &str) -> impl Stream<Item = ()> + use<> {
    let plural = format!("{}s", kind.to_lowercase());
    let collection = match group {
        "" => Collection::new("v1", Some(&server.settings.namespace), &plural),
        _ => Collection::new(&format!("{group}/v1"), None, &plural),
    };
    let pick = |seen| {
        matches!(seen, WatchEvent::ListEnd | WatchEvent::Changed(_) | WatchEvent::Deleted(_)).then_some(())
    };
    changes(&server.cluster, collection, Some(name.to_owned()), pick)
}

async fn follow_crd(server: &Server, kind: &Kind) {
    let view = View::Crd(kind.clone());
    let mut listed = None;
    let on_event = |seen| match seen {
        WatchEvent::Lost => listed = None,
        WatchEvent::Listed(crd) => listed = Some(crd),
        WatchEvent::ListEnd => {
            server.cache_crd(kind, listed.take().as_ref());
            server.views.set_current(&view);
        }
        WatchEvent::Changed(crd) => server.cache_crd(kind, Some(&crd)),
        WatchEvent::Deleted(_) => server.cache_crd(kind, None),
        WatchEvent::Current => server.views.set_current(&view),
    };
    // One watch per replica is the heartbeat: it uses short timeouts, to detect a dead connection for all watches.
    let is_first = server.cluster.pack.kinds().next() == Some(kind);
    let policy = if is_first { FreshnessPolicy::AsHeartbeat } else { FreshnessPolicy::Rarely };
    server.cluster.follow(&Collection::crds(), Some(&kind.crd_name()), policy, on_event).await;
}

/// Runs `task` with the value that `key` computes from the cache. Whenever that value changes, cancels the task and
/// starts it again with the new value. Never returns.
pub async fn restart_on<K: PartialEq + Clone, F: Future<Output = ()>>(
    server: &Server,
    key: impl Fn(&ClusterCache) -> K,
    task: impl Fn(K) -> F,
) {
    let mut known = server.known.subscribe();
    loop {
        let current = key(&known.borrow_and_update());
        let running = async {
            task(current.clone()).await;
            std::future::pending::<()>().await;
        };
        let changed = async { drop(known.wait_for(|known| key(known) != current).await) };
        tokio::select! { () = running => {}, () = changed => {} }
    }
}

/// Caches the kind's objects while its CRD exists, and starts over if the CRD is recreated.
async fn follow_objects(server: &Server, kind: &Kind) {
    let installed = |known: &ClusterCache| known.crds.get(kind).map(|crd| crd.uid.clone());
    let task = |installed: Option<String>| async move {
        server.views.set_lost(&View::Objects(kind.clone()));
        server.known.send_modify(|known| drop(known.objects.remove(kind)));
        if installed.is_some() {
            cache_objects(server, kind).await;
        }
    };
    restart_on(server, installed, task).await;
}

async fn cache_objects(server: &Server, kind: &Kind) {
    let is_replaced = server.cluster.pack.succession_from(kind).is_some();
    // Cache every object of a replaced kind. Of the new kind, cache only those that we created, that a composite
    // composed, or that the provider cannot decode.
    let entry = |object: Value| {
        let is_wanted = is_replaced
            || [PREDECESSOR, LOGICAL_NAME].iter().any(|key| object.annotation(key).is_some())
            || Complaint::of(&object) == Some(Complaint::CannotDecode);
        (object.name().to_owned(), is_wanted.then(|| summary(&object)))
    };
    let view = View::Objects(kind.clone());
    let mut relisted = HashMap::new();
    let on_event = |seen| match seen {
        WatchEvent::Lost => {
            relisted.clear();
            server.views.set_lost(&view);
        }
        WatchEvent::Listed(object) => drop(assign(&mut relisted, entry(object))),
        WatchEvent::ListEnd => {
            update(server, kind, |objects| {
                *objects = std::mem::take(&mut relisted);
                true
            });
            server.views.set_current(&view);
        }
        WatchEvent::Changed(object) => update(server, kind, |objects| assign(objects, entry(object))),
        WatchEvent::Deleted(object) => {
            update(server, kind, |objects| assign(objects, (object.name().to_owned(), None)));
        }
        WatchEvent::Current => server.views.set_current(&view),
    };
    let policy = FreshnessPolicy::OnDemand(&server.views.demand);
    server.cluster.follow(&Collection::of(kind), None, policy, on_event).await;
}

/// Inserts the summary, or removes the entry if there is none. Returns whether that changed anything.
fn assign(objects: &mut HashMap<String, Value>, (name, summary): (String, Option<Value>)) -> bool {
    let changed = objects.get(&name) != summary.as_ref();
    match summary {
        Some(summary) => objects.insert(name, summary),
        None => objects.remove(&name),
    };
    changed
}

/// Edits the kind's cached objects. `change` returns whether it changed any: only then are the controller's tasks
/// woken.
fn update(server: &Server, kind: &Kind, change: impl FnOnce(&mut HashMap<String, Value>) -> bool) {
    server.known.send_if_modified(|known| change(known.objects.entry(kind.clone()).or_default()));
}
