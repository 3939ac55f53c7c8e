//! The controller task that keeps stored objects in the form that the installed provider expects. Each kind whose
//! fields change in the provider's upgrade goes through two stages:
//! 1. It is *bridged*: our webhook widens its CRD's schema, so that the API server keeps a field's old and new form.
//! 2. It is *swept*, again and again: each stored object is converted to the installed provider's form (`crd.target`).

use std::pin::pin;
use std::time::Duration;

use anyhow::bail;
use futures::future::join_all;
use futures::{FutureExt, StreamExt, TryStreamExt};
use linode_migrate_core::base::{Object, Write};
use linode_migrate_core::bridge::CrdSummary;
use linode_migrate_core::findings::Finding;
use linode_migrate_core::handover::write_failed_finding;
use linode_migrate_core::rules::Kind;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::Server;
use super::changes::{restart_on_change, watch_events};
use super::metrics::Task;
use super::stand_ins::keep_stand_in;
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

/// How many objects of one sweep had each `ObjectOutcome` but `Unchanged`.
#[derive(Default)]
struct Tally {
    converted: i64,
    blocked: i64,
    failed: i64,
}

/// Runs one task for each kind whose schema changes within its API version, and one for each replaced kind, whose
/// missing CRD we may have to supply. Never returns.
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
        let Some(crd) = crd.filter(|crd| !crd.is_terminating) else { return };
        if crd.is_fully_bridged {
            sweep_repeatedly(server, kind, &crd, sweep_lock).await;
        } else {
            // Bridging changes the CRD, so this task starts over, and then sweeps.
            retry_until_ok(&kind.name, || bridge(server, kind)).await;
        }
    };
    restart_on_change(server, move |cache| cache.crds.get(kind).cloned(), task).await;
}

/// Sweeps a bridged kind now, and again on the schedule that suits it.
async fn sweep_repeatedly(server: &Server, kind: &Kind, crd: &CrdSummary, sweep_lock: &SweepLock) {
    for path in &crd.fields_without_rule {
        tracing::warn!(crd = kind.crd_name(), %path, "changed in a way that no rule covers");
    }
    if crd.is_stored_in_other_version {
        // The objects are stored in another API version of this CRD, and are converted under that version.
        return;
    }
    if server.cluster.pack.changes_a_type(kind) {
        sweep_urgently(server, kind, crd, sweep_lock).await;
    } else {
        sweep_on_timer(server, kind, crd, sweep_lock).await;
    }
}

/// For a kind in which a field changes type. The provider cannot start while one stored object has the wrong type. So
/// this sweeps ahead of the other kinds, and again as soon as an unconverted object appears. Never returns.
async fn sweep_urgently(server: &Server, kind: &Kind, crd: &CrdSummary, sweep_lock: &SweepLock) {
    loop {
        retry_until_ok(&kind.name, || async {
            let guard = sweep_lock.urgent();
            sweep_with_metrics(server, kind, crd, &guard).await
        })
        .await;
        // Sweep again when an object needs it, or else after `RESYNC_INTERVAL`.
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
    let total = cluster.count(&Collection::of(kind)).await?;
    server.metrics.set_sweep_remaining(kind, total);
    // Check with a dry run that the API server already serves the bridge. Until then a write would prune old values.
    if let Some(obstacle) = cluster.probe(kind).await?.obstacle() {
        bail!("cannot sweep: {obstacle}");
    }
    let Tally { converted, blocked, failed } = convert_all(server, kind, crd, guard, total).await?;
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

/// Converts the kind's objects concurrently, and counts the `remaining` ones down in the metrics.
async fn convert_all(
    server: &Server,
    kind: &Kind,
    crd: &CrdSummary,
    guard: &SweepGuard<'_>,
    mut remaining: i64,
) -> anyhow::Result<Tally> {
    let cluster = &server.cluster;
    // Before each object, a queued sweep pauses while an urgent sweep of another kind runs.
    let objects = cluster
        .list(Collection::of(kind), None)
        .and_then(|object| guard.wait_for_urgent().map(|()| Ok(object)));
    // One object's failure is an outcome and no error, so that the other objects are still converted.
    let convert = |object: Value| async move { Ok(convert_one(server, kind, crd, &object).await) };
    let mut outcomes = cluster.process_concurrently(objects, cluster.concurrency, convert).boxed();
    let mut tally = Tally::default();
    while let Some(outcome) = outcomes.try_next().await? {
        remaining -= 1;
        server.metrics.set_sweep_remaining(kind, remaining);
        match outcome {
            ObjectOutcome::Unchanged => {}
            ObjectOutcome::Converted => tally.converted += 1,
            ObjectOutcome::Blocked => tally.blocked += 1,
            ObjectOutcome::Failed => tally.failed += 1,
        }
    }
    Ok(tally)
}

/// Converts one object. Records an Event if that fails or needs a decision.
async fn convert_one(server: &Server, kind: &Kind, crd: &CrdSummary, object: &Value) -> ObjectOutcome {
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
