//! The controller task that keeps CRDs and stored objects in step with the installed provider. It does three things:
//! - Bridges a CRD: has our webhook widen the schema, so that the API server keeps a field's old and new form.
//! - Sweeps a kind: rewrites each stored object into the form that its CRD now expects.
//! - Installs a stand-in: our own CRD for a replaced kind whose CRD is missing, so that old manifests still apply.

use std::pin::pin;
use std::time::Duration;

use anyhow::bail;
use futures::future::join_all;
use futures::{FutureExt, StreamExt, TryStreamExt};
use linode_migrate_core::admission::ClusterCache;
use linode_migrate_core::base::{Object, Write};
use linode_migrate_core::bridge::{Crd, stand_in};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::handover::write_failed;
use linode_migrate_core::rules::{Kind, Succession};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::Server;
use super::caches::{restart_on, watch_events};
use super::metrics::Task;
use super::precedence::{Precedence, Turn};
use super::supervisor::until_done;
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
/// `restart_on` cancels and restarts a task whenever the cached CRD state that it depends on changes. Never returns.
pub async fn run(server: &Server) {
    let pack = &server.cluster.pack;
    let precedence = Precedence::default();
    let sweep_tasks = pack.in_place().map(|kind| keep_swept(server, kind, &precedence));
    let mut stand_in_tasks = Vec::new();
    if server.settings.stand_ins {
        stand_in_tasks.extend(pack.successions().map(|succession| keep_stand_in(server, succession)));
    }
    tokio::join!(join_all(sweep_tasks), join_all(stand_in_tasks));
    // A pack may have nothing to sweep. Do not return then, or the supervisor would restart this task.
    std::future::pending::<()>().await;
}

/// Bridges and sweeps the kind while its CRD exists, and starts over whenever the CRD changes.
async fn keep_swept(server: &Server, kind: &Kind, precedence: &Precedence) {
    let task = move |crd: Option<Crd>| async move {
        server.metrics.set_objects_left(kind, 0);
        server.metrics.set_sweep_remaining(kind, 0);
        if let Some(crd) = crd
            && !crd.is_terminating
        {
            bridge_and_sweep(server, kind, &crd, precedence).await;
        }
    };
    restart_on(server, move |cache| cache.crds.get(kind).cloned(), task).await;
}

/// Installs a stand-in whenever the provider is upgraded and the old kind has no CRD.
async fn keep_stand_in(server: &Server, succession: Succession<'_>) {
    let needs_stand_in = move |cache: &ClusterCache| {
        cache.crds.has_replaced(succession) && cache.crds.get(succession.old).is_none()
    };
    let task = move |is_needed: bool| async move {
        if is_needed {
            until_done(&succession.old.name, || install_stand_in(server, succession)).await;
        }
    };
    restart_on(server, needs_stand_in, task).await;
}

/// Bridges the CRD if it is not bridged yet. Otherwise sweeps the kind immediately, and keeps repeating the sweep.
async fn bridge_and_sweep(server: &Server, kind: &Kind, crd: &Crd, precedence: &Precedence) {
    if !crd.is_fully_bridged {
        // Bridging changes the CRD, so `keep_swept` calls this function again, and that call sweeps.
        return until_done(&kind.name, || bridge(server, kind)).await;
    }
    for path in &crd.unexpected {
        tracing::warn!(crd = kind.crd_name(), %path, "changed in a way that no rule covers");
    }
    if crd.is_view {
        // The objects are stored in another API version of this CRD, and are converted under that version.
        return;
    }
    // The provider cannot start while a stored field has the wrong type. So a kind with a type change is swept before
    // the others, and again as soon as an unconverted object appears. Other kinds are swept on a timer.
    let can_stop_provider = server.cluster.pack.changes_a_type(kind);
    let mut pause = SECOND_SWEEP_DELAY;
    loop {
        until_done(&kind.name, || async {
            let turn = if can_stop_provider { precedence.urgent() } else { precedence.queued().await };
            server.metrics.observe(Task::Sweep, &kind.name, Box::pin(sweep(server, kind, crd, &turn))).await
        })
        .await;
        if can_stop_provider {
            drop(timeout(RESYNC_INTERVAL, await_unconverted_object(server, kind, crd)).await);
            sleep(BURST_PAUSE).await;
        } else {
            sleep(pause).await;
            pause = RESYNC_INTERVAL;
        }
    }
}

/// Watches the kind, and returns once a stored object needs converting, such as one written while the webhook was down.
async fn await_unconverted_object(server: &Server, kind: &Kind, crd: &Crd) {
    let cluster = &server.cluster;
    let needs_conversion = |event| {
        let (WatchEvent::Listed(object) | WatchEvent::Changed(object)) = event else { return None };
        match Direction::Toward(&crd.target).step(&cluster.pack, &object) {
            Ok((Some(_next_write), _findings)) => Some(()),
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
    if !Crd::read(&cluster.pack, kind, &patched)?.is_fully_bridged {
        bail!("the CRD was written and not bridged: the webhook is not registered");
    }
    tracing::info!(crd = kind.crd_name(), "bridged");
    Ok(())
}

/// Converts every stored object of the kind. Fails if any object failed, so that the caller retries. An object that is
/// `blocked`, because its conversion needs the user's decision, gets a warning Event and is not a failure.
async fn sweep(server: &Server, kind: &Kind, crd: &Crd, turn: &Turn<'_>) -> anyhow::Result<()> {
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
    let objects = cluster
        .list(Collection::of(kind), None)
        .and_then(|object| turn.wait_for_urgent().map(|()| Ok(object)));
    let mut outcomes = cluster.work_through(objects, cluster.concurrency, sweep_one).boxed();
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
async fn sweep_object(server: &Server, kind: &Kind, crd: &Crd, object: &Value) -> ObjectOutcome {
    let cluster = &server.cluster;
    let swept = match cluster.sweep(object, Direction::Toward(&crd.target)).await {
        Ok(swept) => swept,
        Err(error) => {
            let message = format!("{error:#}");
            tracing::warn!(kind = kind.name, name = object.name(), error = message, "not converted");
            cluster.record_decisions(object, &[write_failed(&message)]).await;
            return ObjectOutcome::Failed;
        }
    };
    cluster.record_decisions(object, &swept.findings).await;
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
    if !server.is_registered().await? {
        bail!("no stand-in is installed while the webhook is not registered");
    }
    let Some(new_crd) = cluster.get(&Collection::crds(), &succession.new.crd_name()).await? else {
        return Ok(());
    };
    let Some(stand_in_crd) = stand_in(&cluster.pack, succession, &new_crd) else { return Ok(()) };
    cluster.create_by_name(&stand_in_crd).await?;
    tracing::info!(crd = stand_in_crd.name(), "installed a stand-in");
    Ok(())
}
