//! The part of the controller that follows the CRDs: it bridges them, and sweeps their objects.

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

/// Catches what a replica admitted in the moment before it saw the CRD change.
const SECOND_SWEEP: Duration = Duration::from_secs(10);
/// Objects with a wrong shape usually come in bursts. This pause lets one sweep convert them all.
const BURST_PAUSE: Duration = Duration::from_millis(500);
const RESYNC: Duration = Duration::from_mins(10);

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

async fn bridge_and_sweep(server: &Server, kind: &Kind, crd: &Crd, precedence: &Precedence) {
    if !crd.bridged {
        // Success changes the CRD, which starts this task again.
        return until_done(&kind.name, || bridge(server, kind)).await;
    }
    for path in &crd.unexpected {
        tracing::warn!(crd = kind.crd_name(), %path, "changed in a way that no rule covers");
    }
    if crd.is_view {
        return;
    }
    let (mut pause, can_stop_provider) = (SECOND_SWEEP, server.cluster.pack.changes_a_type(kind));
    loop {
        until_done(&kind.name, || async {
            let turn = if can_stop_provider { precedence.urgent() } else { precedence.queued().await };
            server.metrics.observe(Task::Sweep, &kind.name, Box::pin(sweep(server, kind, crd, &turn))).await
        })
        .await;
        if can_stop_provider {
            drop(timeout(RESYNC, await_wrong_shape(server, kind, crd)).await);
            sleep(BURST_PAUSE).await;
        } else {
            sleep(std::mem::replace(&mut pause, RESYNC)).await;
        }
    }
}

/// Returns when an object that stops the provider has been stored despite the webhook.
async fn await_wrong_shape(server: &Server, kind: &Kind, crd: &Crd) {
    let cluster = &server.cluster;
    let is_due = |seen| {
        let (WatchEvent::Listed(object) | WatchEvent::Changed(object)) = seen else { return None };
        Direction::Toward(&crd.target).step(&cluster.pack, &object).ok()?.0.map(drop)
    };
    pin!(changes(cluster, Collection::of(kind), None, is_due)).next().await;
}

/// An empty patch sends the CRD through the webhook. So no CRD is opened unless the webhook is there to check
/// what comes in, and removing the webhook configurations is enough to stop the bridging.
async fn bridge(server: &Server, kind: &Kind) -> anyhow::Result<()> {
    let cluster = &server.cluster;
    let Some(crd) = cluster.get(&Collection::crds(), &kind.crd_name()).await? else { return Ok(()) };
    if !Crd::read(&cluster.pack, kind, &cluster.write(&Write::patch(&crd, json!({}))).await?)?.bridged {
        bail!("the CRD was written and not bridged: the webhook is not registered");
    }
    tracing::info!(crd = kind.crd_name(), "bridged");
    Ok(())
}

async fn sweep(server: &Server, kind: &Kind, crd: &Crd, turn: &Turn<'_>) -> anyhow::Result<()> {
    let cluster = &server.cluster;
    let mut remaining = cluster.count(&Collection::of(kind)).await?;
    server.metrics.sweep_remaining(kind, remaining);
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
