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
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::Server;
use super::caches::{changes, restart_on};
use super::metrics::Task;
use super::precedence::{Precedence, Turn};
use super::supervisor::until_done;
use crate::client::{Collection, Direction, WatchEvent};

/// A second sweep converts the objects that a webhook replica admitted just before it saw the CRD change.
const SECOND_SWEEP_DELAY: Duration = Duration::from_secs(10);
/// Unconverted objects usually come in bursts. This pause lets one sweep convert them all.
const BURST_PAUSE: Duration = Duration::from_millis(500);
const RESYNC_INTERVAL: Duration = Duration::from_mins(10);

/// Runs one task for each kind whose schema changes within its API version, and one for each possible stand-in.
/// `restart_on` cancels and restarts a task whenever the cached CRD state that it depends on changes. Never returns.
pub async fn run(server: &Server) {
    let pack = &server.cluster.pack;
    let precedence = &Precedence::default();
    let kinds = pack.in_place().map(|kind| {
        let task = move |crd: Option<Crd>| async move {
            server.metrics.objects_left(kind, 0);
            server.metrics.sweep_remaining(kind, 0);
            if let Some(crd) = crd.filter(|crd| !crd.terminating) {
                bridge_and_sweep(server, kind, &crd, precedence).await;
            }
        };
        restart_on(server, move |known| known.crds.get(kind).cloned(), task)
    });
    let needing_stand_ins = if server.settings.stand_ins { pack.successions().collect() } else { Vec::new() };
    let stand_ins = needing_stand_ins.into_iter().map(|succession| {
        // A stand-in is needed if the provider is upgraded and the old kind has no CRD.
        let missing = move |known: &ClusterCache| {
            known.crds.has_replaced(succession) && known.crds.get(succession.old).is_none()
        };
        restart_on(server, missing, move |missing| async move {
            if missing {
                until_done(&succession.old.name, || install_stand_in(server, succession)).await;
            }
        })
    });
    tokio::join!(join_all(kinds), join_all(stand_ins));
    // A pack may have nothing to sweep. Do not return then, or the supervisor would restart this task.
    std::future::pending::<()>().await;
}

/// Bridges the CRD if it is not bridged yet. Otherwise sweeps the kind immediately, and keeps repeating the sweep.
async fn bridge_and_sweep(server: &Server, kind: &Kind, crd: &Crd, precedence: &Precedence) {
    if !crd.bridged {
        // Bridging changes the CRD, so `run` calls this function again, and that call sweeps.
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
    let needs_conversion = |seen| {
        let (WatchEvent::Listed(object) | WatchEvent::Changed(object)) = seen else { return None };
        let (next_write, _findings) = Direction::Toward(&crd.target).step(&cluster.pack, &object).ok()?;
        next_write.is_some().then_some(())
    };
    pin!(changes(cluster, Collection::of(kind), None, needs_conversion)).next().await;
}

/// Sends an empty patch to the CRD, which makes our mutating webhook add the bridge. Because only the webhook adds it,
/// a CRD is never widened without the webhook there to check objects, and unregistering the webhook stops the bridging.
async fn bridge(server: &Server, kind: &Kind) -> anyhow::Result<()> {
    let cluster = &server.cluster;
    let Some(crd) = cluster.get(&Collection::crds(), &kind.crd_name()).await? else { return Ok(()) };
    let patched = cluster.write(&Write::patch(&crd, json!({}))).await?;
    if !Crd::read(&cluster.pack, kind, &patched)?.bridged {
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
    server.metrics.sweep_remaining(kind, remaining);
    // Check with a dry run that the API server already serves the bridge. Until then a write would prune old values.
    if let Some(obstacle) = cluster.probe(kind).await?.obstacle() {
        bail!("cannot sweep: {obstacle}");
    }
    let sweep_one = |object: serde_json::Value| async move {
        let swept = cluster.sweep(&object, Direction::Toward(&crd.target)).await;
        match &swept {
            Ok(swept) => cluster.record_decisions(&object, &swept.findings).await,
            Err(error) => {
                tracing::warn!(
                    kind = kind.name,
                    name = object.name(),
                    error = format!("{error:#}"),
                    "not converted"
                );
                cluster.record_decisions(&object, &[write_failed(&format!("{error:#}"))]).await;
            }
        }
        // The error is reported above. Return None in its place, so that the remaining objects are still swept.
        Ok(swept.ok())
    };
    let (mut converted, mut blocked, mut failed) = (0, 0, 0);
    let objects = cluster
        .list(Collection::of(kind), None)
        .and_then(|object| turn.wait_for_urgent().map(|()| Ok(object)));
    let mut outcomes = cluster.work_through(objects, cluster.concurrency, sweep_one).boxed();
    while let Some(outcome) = outcomes.try_next().await? {
        remaining -= 1;
        server.metrics.sweep_remaining(kind, remaining);
        match outcome {
            None => failed += 1,
            Some(swept) if swept.findings.iter().any(Finding::is_error) => blocked += 1,
            Some(swept) => converted += i64::from(swept.changed),
        }
    }
    server.metrics.sweep_remaining(kind, 0);
    server.metrics.objects_left(kind, blocked + failed);
    if converted + blocked > 0 {
        tracing::info!(kind = kind.name, converted, blocked, "swept");
    }
    if failed > 0 {
        bail!("{failed} object(s) were not converted");
    }
    Ok(())
}

/// Creates the stand-in CRD for the old kind, with a schema derived from the new kind's CRD.
async fn install_stand_in(server: &Server, succession: Succession<'_>) -> anyhow::Result<()> {
    let cluster = &server.cluster;
    if !server.is_registered().await? {
        bail!("no stand-in is installed while the webhook is not registered");
    }
    let successor = cluster.get(&Collection::crds(), &succession.new.crd_name()).await?;
    let Some(stand_in) = successor.and_then(|crd| stand_in(&cluster.pack, succession, &crd)) else {
        return Ok(());
    };
    cluster.create_by_name(&stand_in).await?;
    tracing::info!(crd = stand_in.name(), "installed a stand-in");
    Ok(())
}
