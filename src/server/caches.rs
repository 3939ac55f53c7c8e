//! Watches that keep [`Known`] current, so that handlers make no API calls.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use futures::future::join_all;
use futures::{Stream, StreamExt};
use kube::ResourceExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, NotUsed};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watch_object, watcher};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::Server;
use super::supervisor::keep_running;
use crate::admission::Known;
use crate::base::LOGICAL_NAME;
use crate::base::names::PREDECESSOR;
use crate::bridge::Crd;
use crate::handover::summary;
use crate::openapi::Versions;
use crate::rules::{Fate, Kind};

/// Objects in one answer to a list, which is parsed whole.
pub const PAGE: u32 = 100;
pub const CRD: (&str, &str) = ("apiextensions.k8s.io", "CustomResourceDefinition");

/// Starts the watches, and returns once each has its first answer.
pub async fn start(server: &Arc<Server>) {
    let crds = server.cluster.pack.kinds().map(|kind| {
        let (server, kind, synced) = (server.clone(), kind.clone(), Arc::new(Notify::new()));
        let first_answer = synced.clone();
        tokio::spawn(async move { keep_running("CRD watch", || follow_crd(&server, &kind, &synced)).await });
        async move { first_answer.notified().await }
    });
    join_all(crds).await;
    let kinds = || server.cluster.pack.successions().flat_map(|succession| [succession.old, succession.new]);
    for kind in kinds() {
        let (server, kind) = (server.clone(), kind.clone());
        tokio::spawn(async move { keep_running("object watch", || follow_objects(&server, &kind)).await });
    }
    let cached = |known: &Known| {
        kinds().all(|kind| known.crds.get(kind).is_none() || known.objects.contains_key(kind))
    };
    drop(server.known.subscribe().wait_for(cached).await);
}

pub fn resource(kind: &Kind) -> ApiResource {
    ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk(&kind.group, &kind.version, &kind.name),
        &kind.plural,
    )
}

/// One object by name, which is all that a role limited to names allows.
pub fn follow(
    server: &Server,
    (group, kind): (&str, &str),
    name: &str,
) -> impl Stream<Item = Option<Value>> + use<> {
    let (client, resource) =
        (server.cluster.client.clone(), ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind)));
    let api: Api<DynamicObject> = match group {
        "" => Api::namespaced_with(client, &server.settings.namespace, &resource),
        _ => Api::all_with(client, &resource),
    };
    let label = name.to_owned();
    watch_object(api, name).default_backoff().filter_map(move |seen| {
        let seen = seen.inspect_err(|error| tracing::warn!(name = label, %error, "cannot watch"));
        std::future::ready(seen.ok().map(|object| object.map(|object| json!(object))))
    })
}

async fn follow_crd(server: &Server, kind: &Kind, synced: &Notify) {
    let mut versions = pin!(follow(server, CRD, &kind.crd_name()));
    while let Some(crd) = versions.next().await {
        let schemas = match (server.cluster.pack.fate(kind), &crd) {
            (Fate::NewVersion(new), Some(crd)) => Versions::read(kind, new, crd),
            _ => None,
        };
        let read = crd.map(|crd| Crd::read(&server.cluster.pack, kind, &crd)).transpose();
        let crd = read.inspect_err(|error| tracing::error!(crd = kind.crd_name(), %error)).ok().flatten();
        server.known.send_if_modified(|known| {
            let changed = known.crds.get(kind) != crd.as_ref();
            known.crds.set(kind, crd);
            known.crds.set_versions(kind, schemas);
            changed
        });
        synced.notify_one();
    }
}

/// Runs `task` anew whenever `key` changes.
pub async fn restart_on<K: PartialEq + Clone, F: Future<Output = ()>>(
    server: &Server,
    key: impl Fn(&Known) -> K,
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
    let installed = |known: &Known| known.crds.get(kind).map(|crd| crd.uid.clone());
    let task = |installed: Option<String>| async move {
        server.known.send_modify(|known| drop(known.objects.remove(kind)));
        if installed.is_some() {
            cache_objects(server, kind).await;
        }
    };
    restart_on(server, installed, task).await;
}

/// A watched object. Of its spec and status, the guards read only the policies.
type Watched = kube::core::Object<Option<Policies>, NotUsed>;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Policies {
    management_policies: Option<Value>,
}

async fn cache_objects(server: &Server, kind: &Kind) {
    let api: Api<Watched> = Api::all_with(server.cluster.client.clone(), &resource(kind));
    let mut events = pin!(watcher(api, watcher::Config::default().page_size(PAGE)).default_backoff());
    let is_replaced = server.cluster.pack.succession_from(kind).is_some();
    let entry = |object: Watched| {
        let is_wanted = is_replaced
            || [PREDECESSOR, LOGICAL_NAME].iter().any(|it| object.annotations().contains_key(*it));
        let typed = || json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": object.metadata, "spec": object.spec});
        (object.name_any(), is_wanted.then(|| summary(&typed())))
    };
    let mut relisted = HashMap::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => relisted.clear(),
            Ok(Event::InitApply(object)) => drop(assign(&mut relisted, entry(object))),
            Ok(Event::InitDone) => update(server, kind, |objects| {
                *objects = std::mem::take(&mut relisted);
                true
            }),
            Ok(Event::Apply(object)) => update(server, kind, |objects| assign(objects, entry(object))),
            Ok(Event::Delete(object)) => {
                update(server, kind, |objects| assign(objects, (object.name_any(), None)));
            }
            Err(error) => tracing::warn!(kind = kind.name, %error, "cannot watch"),
        }
    }
}

/// Whether that changed anything.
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
