//! The controller task that keeps CRDs and stored objects in step with the installed provider. The rule pack (`pack`)
//! lists the kinds that the provider's upgrade changes.
//! - A kind whose fields change is first *bridged*: our webhook widens its CRD's schema, so that the API server keeps
//!   each field's old and new form. Then it is *swept*: each stored object is rewritten into the form that the
//!   installed provider expects.
//! - A kind that is replaced by another (a `Succession`) gets a *stand-in* if its CRD is missing: a CRD of ours, so
//!   that old manifests still apply.

use std::pin::pin;
use std::time::Duration;

use anyhow::bail;
use futures::future::join_all;
use futures::{FutureExt, StreamExt, TryStreamExt};
use linode_migrate_core::admission::ClusterCache;
use linode_migrate_core::base::{Object, Write};
use linode_migrate_core::bridge::{CrdSummary, stand_in};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::handover::write_failed_finding;
use linode_migrate_core::rules::{Kind, Succession};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::Server;
use super::caches::{restart_on_change, watch_events};
use super::metrics::Task;
use super::supervisor::retry_until_ok;
use super::sweep_lock::{SweepGuard, SweepLock};
use crate::client::{Collection, Direction, WatchEvent};

/// A second sweep converts the objects that a webhook replica admitted just before it saw the CRD change.
const SECOND_SWEEP_DELAY: Duration = Duration::from_secs(10);
/// Unconverted objects usually come in bursts. This pause lets one sweep convert them all.
const BURST_PAUSE: Duration = Duration::from_millis(500);
const RESYNC_INTERVAL: Duration = Duration::from_mins(10);

/// What a sweep did to one object.
enum ObjectOutcome {
    Unchanged,
    Converted,
    /// The conversion needs the user's decision.
    Blocked,
    Failed,
}

/// Runs one task for each kind whose schema changes within its API version, and one for each possible stand-in.
/// Never returns.
pub async fn run(server: &Server) {
    let pack = &server.cluster.pack;
    let sweep_lock = SweepLock::default();
    let sweep_tasks = pack.kinds_changed_in_place().map(|kind| keep_swept(server, kind, &sweep_lock));
    let mut stand_in_tasks = Vec::new();
    if server.settings.stand_ins {
        stand_in_tasks.extend(pack.successions().map(|succession| keep_stand_in(server, succession)));
    }
    tokio::join!(join_all(sweep_tasks), join_all(stand_in_tasks));
    // A pack may have nothing to sweep. Do not return then, or the supervisor would restart this task.
    std::future::pending::<()>().await;
}

/// Bridges and sweeps the kind while its CRD exists, and starts over whenever the CRD changes.
async fn keep_swept(server: &Server, kind: &Kind, sweep_lock: &SweepLock) {
    let task = move |crd: Option<CrdSummary>| async move {
        // The counts of an earlier sweep were for the CRD as it was then.
        server.metrics.set_objects_left(kind, 0);
        server.metrics.set_sweep_remaining(kind, 0);
        if let Some(crd) = crd
            && !crd.is_terminating
        {
            bridge_and_sweep(server, kind, &crd, sweep_lock).await;
        }
    };
    restart_on_change(server, move |cache| cache.crds.get(kind).cloned(), task).await;
}

/// Installs a stand-in whenever the provider is upgraded and the old kind has no CRD.
async fn keep_stand_in(server: &Server, succession: Succession<'_>) {
    let needs_stand_in = move |cache: &ClusterCache| {
        cache.crds.is_successor_installed(succession) && cache.crds.get(succession.old).is_none()
    };
    let task = move |is_needed: bool| async move {
        if is_needed {
            retry_until_ok(&succession.old.name, || install_stand_in(server, succession)).await;
        }
    };
    restart_on_change(server, needs_stand_in, task).await;
}

/// Bridges the CRD if it is not bridged yet. Otherwise sweeps the kind immediately, and keeps repeating the sweep.
async fn bridge_and_sweep(server: &Server, kind: &Kind, crd: &CrdSummary, sweep_lock: &SweepLock) {
    if !crd.is_fully_bridged {
        // Bridging changes the CRD, so `keep_swept` calls this function again, and that call sweeps.
        return retry_until_ok(&kind.name, || bridge(server, kind)).await;
    }
    for path in &crd.fields_without_rule {
        tracing::warn!(crd = kind.crd_name(), %path, "changed in a way that no rule covers");
    }
    if crd.is_stored_in_other_version {
        // The objects are stored in another API version of this CRD, and are converted under that version.
        return;
    }
    if server.cluster.pack.changes_a_type(kind) {
        sweep_on_demand(server, kind, crd, sweep_lock).await;
    } else {
        sweep_on_timer(server, kind, crd, sweep_lock).await;
    }
}

/// For a kind in which a field changes type. The provider cannot start while one stored object has the wrong type. So
/// this sweeps ahead of the other kinds, and again as soon as an unconverted object appears. Never returns.
async fn sweep_on_demand(server: &Server, kind: &Kind, crd: &CrdSummary, sweep_lock: &SweepLock) {
    loop {
        retry_until_ok(&kind.name, || async {
            let guard = sweep_lock.urgent();
            sweep_with_metrics(server, kind, crd, &guard).await
        })
        .await;
        drop(timeout(RESYNC_INTERVAL, await_unconverted_object(server, kind, crd)).await);
        sleep(BURST_PAUSE).await;
    }
}

/// For any other kind. Sweeps now, after `SECOND_SWEEP_DELAY`, and then every `RESYNC_INTERVAL`. Never returns.
async fn sweep_on_timer(server: &Server, kind: &Kind, crd: &CrdSummary, sweep_lock: &SweepLock) {
    let mut pause = SECOND_SWEEP_DELAY;
    loop {
        retry_until_ok(&kind.name, || async {
            let guard = sweep_lock.queued().await;
            sweep_with_metrics(server, kind, crd, &guard).await
        })
        .await;
        sleep(pause).await;
        pause = RESYNC_INTERVAL;
    }
}

async fn sweep_with_metrics(
    server: &Server,
    kind: &Kind,
    crd: &CrdSummary,
    guard: &SweepGuard<'_>,
) -> anyhow::Result<()> {
    server.metrics.measure(Task::Sweep, &kind.name, Box::pin(sweep_kind(server, kind, crd, guard))).await
}

/// Watches the kind, and returns once a stored object needs converting, such as one written while the webhook was down.
async fn await_unconverted_object(server: &Server, kind: &Kind, crd: &CrdSummary) {
    let cluster = &server.cluster;
    let needs_conversion = |event| {
        let (WatchEvent::Listed(object) | WatchEvent::Changed(object)) = event else { return None };
        match Direction::Toward(&crd.target).next_write(&cluster.pack, &object) {
            Ok((Some(_next_write), _findings)) => Some(()),
            // Only `Direction::Restore` can fail.
            Ok((None, _)) | Err(_) => None,
        }
    };
    pin!(watch_events(cluster, Collection::of(kind), None, needs_conversion)).next().await;
}

/// Sends an empty patch to the CRD, which makes our mutating webhook add the bridge. Because only the webhook adds it,
/// a CRD is never widened without the webhook there to check objects, and unregistering the webhook stops the bridging.
async fn bridge(server: &Server, kind: &Kind) -> anyhow::Result<()> {
    let cluster = &server.cluster;
    let Some(crd) = cluster.get(&Collection::crds(), &kind.crd_name()).await? else { return Ok(()) };
    let patched = cluster.write(&Write::patch(&crd, json!({}))).await?;
    if !CrdSummary::read(&cluster.pack, kind, &patched)?.is_fully_bridged {
        bail!("the CRD was written and not bridged: the webhook is not registered");
    }
    tracing::info!(crd = kind.crd_name(), "bridged");
    Ok(())
}

/// Converts every stored object of the kind. Fails if any object failed, so that the caller retries. An object that is
/// `blocked`, because its conversion needs the user's decision, gets a warning Event and is not a failure.
async fn sweep_kind(
    server: &Server,
    kind: &Kind,
    crd: &CrdSummary,
    guard: &SweepGuard<'_>,
) -> anyhow::Result<()> {
    let cluster = &server.cluster;
    let mut remaining = cluster.count(&Collection::of(kind)).await?;
    server.metrics.set_sweep_remaining(kind, remaining);
    // Check with a dry run that the API server already serves the bridge. Until then a write would prune old values.
    if let Some(obstacle) = cluster.probe(kind).await?.obstacle() {
        bail!("cannot sweep: {obstacle}");
    }
    // `sweep_object` reports a failure itself and returns no error, so that the remaining objects are still swept.
    let sweep_one = |object: Value| async move { Ok(sweep_object(server, kind, crd, &object).await) };
    let mut converted: i64 = 0;
    let mut blocked: i64 = 0;
    let mut failed: i64 = 0;
    // Before each object, pause while an urgent sweep of another kind runs.
    let objects = cluster
        .list(Collection::of(kind), None)
        .and_then(|object| guard.wait_for_urgent().map(|()| Ok(object)));
    let mut outcomes = cluster.process_concurrently(objects, cluster.concurrency, sweep_one).boxed();
    while let Some(outcome) = outcomes.try_next().await? {
        remaining -= 1;
        server.metrics.set_sweep_remaining(kind, remaining);
        match outcome {
            ObjectOutcome::Unchanged => {}
            ObjectOutcome::Converted => converted += 1,
            ObjectOutcome::Blocked => blocked += 1,
            ObjectOutcome::Failed => failed += 1,
        }
    }
    server.metrics.set_sweep_remaining(kind, 0);
    server.metrics.set_objects_left(kind, blocked + failed);
    if converted + blocked > 0 {
        tracing::info!(kind = kind.name, converted, blocked, "swept");
    }
    if failed > 0 {
        bail!("{failed} object(s) were not converted");
    }
    Ok(())
}

/// Converts one object. Records an Event if that fails or needs a decision.
async fn sweep_object(server: &Server, kind: &Kind, crd: &CrdSummary, object: &Value) -> ObjectOutcome {
    let cluster = &server.cluster;
    let swept = match cluster.sweep_object(object, Direction::Toward(&crd.target)).await {
        Ok(swept) => swept,
        Err(error) => {
            let message = format!("{error:#}");
            tracing::warn!(kind = kind.name, name = object.name(), error = message, "not converted");
            cluster.record_error_events(object, &[write_failed_finding(&message)]).await;
            return ObjectOutcome::Failed;
        }
    };
    cluster.record_error_events(object, &swept.findings).await;
    if swept.findings.iter().any(Finding::is_error) {
        ObjectOutcome::Blocked
    } else if swept.changed {
        ObjectOutcome::Converted
    } else {
        ObjectOutcome::Unchanged
    }
}

/// Creates the stand-in CRD for the old kind, with a schema derived from the new kind's CRD.
async fn install_stand_in(server: &Server, succession: Succession<'_>) -> anyhow::Result<()> {
    let cluster = &server.cluster;
    if !server.is_webhook_registered().await? {
        bail!("no stand-in is installed while the webhook is not registered");
    }
    let Some(new_crd) = cluster.get(&Collection::crds(), &succession.new.crd_name()).await? else {
        return Ok(());
    };
    let Some(stand_in_crd) = stand_in(&cluster.pack, succession, &new_crd) else { return Ok(()) };
    cluster.server_side_apply(&stand_in_crd).await?;
    tracing::info!(crd = stand_in_crd.name(), "installed a stand-in");
    Ok(())
}
