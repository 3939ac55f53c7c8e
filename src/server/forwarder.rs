//! The part of the controller that forwards aliases to their successors and mirrors status back.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::ResourceExt;
use kube::api::{Api, DynamicObject};
use kube::core::PartialObjectMeta;
use kube::runtime::controller::{Action, Config, Controller};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher;

use super::Server;
use super::caches::{resource, restart_on};
use crate::admission::Known;
use crate::cluster::{ApiError, Driver, Neighbours};
use crate::handover::Actor;
use crate::rules::Kind;

const RESYNC: Duration = Duration::from_mins(10);

/// The watches only say that something changed. Each step reads the objects afresh.
type Trigger = PartialObjectMeta<DynamicObject>;

pub async fn run(server: &Arc<Server>, old: &Kind) {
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
        let api = |kind| Api::<Trigger>::all_with(server.cluster.client.clone(), &resource(kind));
        let alias_type = resource(old);
        let namesake =
            move |successor: Trigger| Some(ObjectRef::new_with(&successor.name_any(), alias_type.clone()));
        let retry = |alias: Arc<Trigger>, error: &ApiError, _| {
            if matches!(error, ApiError::Outdated(_)) {
                return Action::requeue(Duration::from_millis(200));
            }
            tracing::warn!(name = alias.name_any(), %error, "cannot forward");
            Action::requeue(Duration::from_secs(5))
        };
        Controller::new_with(api(old), watcher::Config::default(), resource(old))
            .watches_with(api(succession.new), resource(succession.new), watcher::Config::default(), namesake)
            .with_config(Config::default().concurrency(4))
            .run(reconcile, retry, Arc::new((server.clone(), old.clone())))
            .for_each(|_| std::future::ready(()))
            .await;
    };
    restart_on(server, both, task).await;
}

async fn reconcile(alias: Arc<Trigger>, context: Arc<(Arc<Server>, Kind)>) -> Result<Action, ApiError> {
    let (server, old) = &*context;
    let cluster = &server.cluster;
    if let Some(succession) = cluster.pack.succession_from(old) {
        let crds = &server.known.borrow().crds.clone();
        let neighbours = &Neighbours::default();
        let driver = Driver {
            cluster,
            succession,
            actor: Actor::Controller,
            crds,
            neighbours,
            patience: Duration::ZERO,
        };
        driver.drive(&alias.name_any()).await?;
    }
    Ok(Action::requeue(RESYNC))
}
