//! Watches that keep [`ClusterCache`] current.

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
use crate::client::{Cluster, Collection, Proof, WatchEvent};

pub const CRD: (&str, &str) = ("apiextensions.k8s.io", "CustomResourceDefinition");

/// Starts the watches, and returns once each has its first answer.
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
    let watching = async move { cluster.follow(&collection, name.as_deref(), Proof::Rarely, send).await };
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
    let (view, mut listed) = (View::Crd(kind.clone()), None);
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
    let is_first = server.cluster.pack.kinds().next() == Some(kind);
    let proof = if is_first { Proof::AsHeartbeat } else { Proof::Rarely };
    server.cluster.follow(&Collection::crds(), Some(&kind.crd_name()), proof, on_event).await;
}

/// Runs `task` anew whenever `key` changes.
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
    let entry = |object: Value| {
        let is_wanted = is_replaced
            || [PREDECESSOR, LOGICAL_NAME].iter().any(|key| object.annotation(key).is_some())
            || Complaint::of(&object) == Some(Complaint::CannotDecode);
        (object.name().to_owned(), is_wanted.then(|| summary(&object)))
    };
    let (view, mut relisted) = (View::Objects(kind.clone()), HashMap::new());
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
    server.cluster.follow(&Collection::of(kind), None, Proof::OnDemand(&server.views.demand), on_event).await;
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

/// A change wakes every task of the controller, so `change` says whether it made one.
fn update(server: &Server, kind: &Kind, change: impl FnOnce(&mut HashMap<String, Value>) -> bool) {
    server.known.send_if_modified(|known| change(known.objects.entry(kind.clone()).or_default()));
}
