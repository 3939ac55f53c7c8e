//! Two controller tasks that prevent deletions:
//! - `sync_prune_exemptions` adds prune exemptions to each object that holds a database. Those are annotations that
//!   tell Argo CD, Flux and Helm not to delete it.
//! - `guard_uninstall` records in a ConfigMap why our Helm chart is still needed. The chart's admission policy refuses
//!   an uninstall while the ConfigMap has a reason.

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

use super::changes::restart_on_change;
use super::supervisor::retry_until_ok;
use super::{Server, Settings};
use crate::client::{Collection, UNDONE_WRITE_ADVICE};

/// A pass checks every object, so this pause lets one pass cover a burst of changes.
const BETWEEN_PASSES: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(5);

/// Adds and removes prune exemptions whenever the cached objects change. Never returns.
pub async fn sync_prune_exemptions(server: &Server) {
    let mut cache_updates = server.cache.subscribe();
    loop {
        let outdated = objects_with_outdated_exemptions(server, &cache_updates.borrow_and_update());
        let is_idle = outdated.is_empty();
        // The `finish` command removes the webhooks and then the exemptions, so write only while the webhooks exist,
        // or we would put the exemptions back. If that check fails, the next pass repeats it.
        if !is_idle && server.is_webhook_registered().await.unwrap_or(false) {
            let update =
                |(kind, object)| async move { update_exemptions_or_warn(server, kind, object).await };
            stream::iter(outdated).for_each_concurrent(server.cluster.concurrency, update).await;
        }
        sleep(BETWEEN_PASSES).await;
        // A pass that had work may have failed, so it is repeated even if the cache does not change.
        let max_wait = if is_idle { Duration::MAX } else { RETRY };
        drop(timeout(max_wait, cache_updates.changed()).await);
    }
}

/// The patch that adds or removes the object's exemptions. None if they are correct, or the object is being deleted.
fn exemptions_patch(server: &Server, kind: &Kind, object: &Value) -> Option<Value> {
    if object.is_deleting() {
        return None;
    }
    let needs_exemptions =
        server.settings.deletion_protection && is_protected(&server.cluster.pack, kind, object);
    prune_exemptions_patch(object, needs_exemptions)
}

/// The cached objects whose exemptions have to change, each with its kind.
fn objects_with_outdated_exemptions<'a>(server: &'a Server, cache: &ClusterCache) -> Vec<(&'a Kind, Value)> {
    let mut outdated = Vec::new();
    for succession in server.cluster.pack.successions() {
        for kind in [succession.old, succession.new] {
            for object in cache.objects_of(kind) {
                if exemptions_patch(server, kind, object).is_some() {
                    outdated.push((kind, object.clone()));
                }
            }
        }
    }
    outdated
}

/// Reads the object again and corrects its exemptions. Then removes our `managedFields` entry, so that the user's next
/// server-side apply does not conflict with us.
async fn update_exemptions(server: &Server, kind: &Kind, cached: &Value) -> anyhow::Result<()> {
    let Some(object) = server.cluster.get_live(cached).await? else { return Ok(()) };
    let next_write = |object: &Value| match exemptions_patch(server, kind, object) {
        Some(patch) => Ok(Some(Write::patch(object, patch))),
        None => Ok(Write::give_up_field_ownership(object)),
    };
    server.cluster.write_until_settled(object, UNDONE_WRITE_ADVICE, next_write).await?;
    Ok(())
}

async fn update_exemptions_or_warn(server: &Server, kind: &Kind, cached: Value) {
    if let Err(error) = update_exemptions(server, kind, &cached).await {
        tracing::warn!(
            kind = kind.name,
            name = cached.name(),
            error = format!("{error:#}"),
            "cannot set the prune exemptions"
        );
    }
}

/// Why the chart is still needed, or "". The chart's policy shows this text when it refuses an uninstall.
fn why_chart_is_needed(pack: &Pack, cache: &ClusterCache) -> &'static str {
    let mut old_objects = pack.successions().flat_map(|succession| cache.objects_of(succession.old));
    if pack.kinds().any(|kind| cache.crds.side(pack, kind) == Some(Side::After)) {
        "the provider is upgraded"
    } else if old_objects.any(|old| old.annotation(HANDOVER).is_some()) {
        // A handover has moved, or is moving, a database from an object of the old kind to one of the new kind.
        "there are handovers that `rollback` has not taken back"
    } else if pack.kinds().filter_map(|kind| cache.crds.get(kind)).any(|crd| crd.is_partly_or_fully_bridged) {
        // We have widened a CRD's schema to accept a field's form from both before and after the upgrade.
        "the provider's CRDs accept both forms, which only the webhook makes safe"
    } else {
        ""
    }
}

/// Keeps `data.open` of the ConfigMap `NAME-window` equal to `why_chart_is_needed`, which says why the migration window
/// is still open. Never returns.
pub async fn guard_uninstall(server: &Server) {
    let task =
        |reason: &'static str| retry_until_ok("uninstall guard", move || record_reason(server, reason));
    restart_on_change(server, |cache| why_chart_is_needed(&server.cluster.pack, cache), task).await;
}

/// Writes `reason` to the ConfigMap, unless it is there already.
async fn record_reason(server: &Server, reason: &str) -> anyhow::Result<()> {
    let Settings { name, namespace, .. } = &server.settings;
    let config_maps = Collection::new("v1", Some(namespace), "configmaps");
    let config_map_name = format!("{name}-window");
    let stored = server.cluster.get(&config_maps, &config_map_name).await?.unwrap_or_default();
    if stored["data"]["open"].as_str().unwrap_or("") == reason {
        return Ok(());
    }
    // The ConfigMap shares its name with a Helm hook, so Argo CD would try to prune it, and fail.
    let annotations = json!({
        "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
        "argocd.argoproj.io/sync-options": "Prune=false",
    });
    let config_map = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"annotations": annotations},
        "data": {"open": reason},
    });
    server.apply_in_our_namespace(config_map, &config_map_name).await
}
