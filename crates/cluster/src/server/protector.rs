//! Two controller tasks that prevent deletions. `sync_prune_exemptions` adds prune exemptions to each object that holds
//! a database: annotations that tell Argo CD, Flux and Helm not to delete it. `guard_uninstall` records why our chart
//! is still needed, in a ConfigMap that the chart's admission policy reads to refuse an uninstall.

use std::time::Duration;

use futures::{StreamExt, stream};
use linode_migrate_core::admission::ClusterCache;
use linode_migrate_core::base::names::HANDOVER;
use linode_migrate_core::base::{Object, Write};
use linode_migrate_core::change::Side;
use linode_migrate_core::handover::{is_protected, prune_exemptions_patch};
use linode_migrate_core::rules::{Kind, Pack};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::caches::restart_on;
use super::supervisor::until_done;
use super::{Server, Settings};
use crate::client::{Collection, Settled, UNDONE_WRITE_ADVICE};

/// A pass checks every object, so this pause lets one pass cover a burst of changes.
const BETWEEN_PASSES: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(5);

/// Adds and removes prune exemptions whenever the cached objects change. Never returns.
pub async fn sync_prune_exemptions(server: &Server) {
    let mut known = server.known.subscribe();
    loop {
        let outdated = with_outdated_exemptions(server, &known.borrow_and_update());
        let is_idle = outdated.is_empty();
        // The `finish` command removes the webhooks and then the exemptions, so write only while the webhooks exist.
        // If that check fails, the next pass repeats it.
        if !is_idle && server.is_registered().await.unwrap_or(false) {
            let update = |(kind, object)| async move { update_exemptions(server, kind, object).await };
            stream::iter(outdated).for_each_concurrent(server.cluster.concurrency, update).await;
        }
        sleep(BETWEEN_PASSES).await;
        drop(timeout(if is_idle { Duration::MAX } else { RETRY }, known.changed()).await);
    }
}

/// The patch that adds or removes the object's exemptions. None if they are correct, or the object is being deleted.
fn exemptions_patch(server: &Server, kind: &Kind, object: &Value) -> Option<Value> {
    if object.is_deleting() {
        return None;
    }
    let wanted = server.settings.deletion_protection && is_protected(&server.cluster.pack, kind, object);
    prune_exemptions_patch(object, wanted)
}

fn with_outdated_exemptions<'a>(server: &'a Server, known: &ClusterCache) -> Vec<(&'a Kind, Value)> {
    let kinds = server.cluster.pack.successions().flat_map(|succession| [succession.old, succession.new]);
    let objects = kinds.flat_map(|kind| known.of(kind).map(move |object| (kind, object)));
    let outdated = objects.filter(|(kind, object)| exemptions_patch(server, kind, object).is_some());
    outdated.map(|(kind, object)| (kind, object.clone())).collect()
}

async fn update_exemptions(server: &Server, kind: &Kind, cached: Value) {
    let step = |object: &Value| {
        Ok(match exemptions_patch(server, kind, object) {
            Some(patch) => Some(Write::patch(object, patch)),
            None => Write::give_up_field_ownership(object),
        })
    };
    let updating = async {
        let Some(object) = server.cluster.refresh(&cached).await? else { return Ok(Settled::Gone) };
        server.cluster.settle(object, UNDONE_WRITE_ADVICE, step).await
    };
    if let Err(error) = updating.await {
        tracing::warn!(
            kind = kind.name,
            name = cached.name(),
            error = format!("{error:#}"),
            "cannot set the prune exemptions"
        );
    }
}

/// Why the chart is still needed, or "". The chart's policy shows this text when it refuses an uninstall.
fn why_chart_is_needed(pack: &Pack, known: &ClusterCache) -> &'static str {
    let mut old_objects = pack.successions().flat_map(|succession| known.of(succession.old));
    if pack.kinds().any(|kind| known.crds.side(pack, kind) == Some(Side::After)) {
        "the provider is upgraded"
    } else if old_objects.any(|old| old.annotation(HANDOVER).is_some()) {
        "there are handovers that `rollback` has not taken back"
    } else if pack.kinds().filter_map(|kind| known.crds.get(kind)).any(|crd| crd.is_widened) {
        "the provider's CRDs accept both forms, which only the webhook makes safe"
    } else {
        ""
    }
}

/// Keeps the key `open` of the ConfigMap `NAME-window` equal to `why_chart_is_needed`. Never returns.
pub async fn guard_uninstall(server: &Server) {
    let (cluster, Settings { name, namespace, .. }) = (&server.cluster, &server.settings);
    let record = async |reason: &'static str| {
        let (config_maps, config_map) =
            (Collection::new("v1", Some(namespace), "configmaps"), format!("{name}-window"));
        let stored = cluster.get(&config_maps, &config_map).await?.unwrap_or_default();
        if stored["data"]["open"].as_str().unwrap_or("") == reason {
            return Ok(());
        }
        // The ConfigMap shares its name with a Helm hook, so Argo CD would try to prune it, and fail.
        let annotations = json!({
            "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
            "argocd.argoproj.io/sync-options": "Prune=false",
        });
        let (metadata, data) = (json!({"annotations": annotations}), json!({"open": reason}));
        server
            .apply_own(
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
                &config_map,
            )
            .await
    };
    let task = |reason| until_done("uninstall guard", move || record(reason));
    restart_on(server, |known| why_chart_is_needed(&cluster.pack, known), task).await;
}
