//! `serve`: the webhooks on every replica, and the controller on the leader.

mod authority;
mod caches;
mod certificates;
mod forwarder;
mod http;
mod intake;
mod metrics;
mod sweeper;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use futures::future::join_all;
use kube_lease_manager::{LeaseCreateMode, LeaseManagerBuilder};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

pub use self::authority::Lifetimes;
use self::metrics::Metrics;
use crate::admission::{Known, RemovedFields};
use crate::cluster::Cluster;

const LEASE_SECONDS: u64 = 15;
const RENEW_BEFORE_SECONDS: u64 = 10;

pub struct Settings {
    /// Of the Service, the Lease and both webhook configurations.
    pub name: String,
    pub namespace: String,
    pub tls_secret: String,
    /// None when someone else fills the Secret.
    pub self_managed: Option<Lifetimes>,
    pub address: IpAddr,
    pub port: u16,
    pub health_port: u16,
    pub removed_fields: RemovedFields,
    pub stand_ins: bool,
    pub drain: Duration,
}

/// What the server's tasks share.
struct Server {
    cluster: Cluster,
    settings: Settings,
    known: watch::Sender<Known>,
    metrics: Metrics,
    serving: AtomicBool,
    draining: AtomicBool,
}

pub async fn serve(cluster: Cluster, settings: Settings) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let server = Arc::new(Server {
        cluster,
        settings,
        known: watch::Sender::default(),
        metrics: Metrics::new(),
        serving: AtomicBool::new(false),
        draining: AtomicBool::new(false),
    });
    let (stop, stopping) = watch::channel(false);
    let on_signal = async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("draining");
        server.draining.store(true, Ordering::Relaxed);
        stop.send_replace(true);
        std::future::pending().await
    };
    let health = http::health(&server, SocketAddr::new(server.settings.address, server.settings.health_port));
    tokio::select! {
        outcome = work(&server, stopping) => outcome,
        outcome = health => outcome.context("cannot serve the health port"),
        outcome = on_signal => outcome,
        outcome = give_memory_back() => outcome,
    }
}

/// The allocator does that only while it is in use, and a server is idle for long after a burst of CRD writes.
async fn give_memory_back() -> anyhow::Result<()> {
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        mimalloc::collect(true);
    }
}

async fn work(server: &Arc<Server>, stopping: watch::Receiver<bool>) -> anyhow::Result<()> {
    let started = async { tokio::join!(caches::start(server), certificates::start(server)).1 };
    let tls = tokio::select! {
        tls = started => tls,
        () = stopped(stopping.clone()) => return Ok(()),
    };
    let webhooks = async {
        http::webhooks(server, tls, stopped(stopping.clone())).await.context("cannot serve the webhook port")
    };
    tokio::try_join!(webhooks, lead(server, stopping.clone())).map(drop)
}

async fn stopped(mut stopping: watch::Receiver<bool>) {
    drop(stopping.wait_for(|stopping| *stopping).await);
}

/// Runs the controller while this replica holds the Lease. Two at once would only waste requests.
async fn lead(server: &Arc<Server>, stopping: watch::Receiver<bool>) -> anyhow::Result<()> {
    let Settings { name, namespace, .. } = &server.settings;
    let lease = LeaseManagerBuilder::new(server.cluster.client.clone(), name)
        .with_namespace(namespace)
        // The chart owns the Lease, so that uninstalling removes it.
        .with_create_mode(LeaseCreateMode::UseExistent)
        .with_duration(LEASE_SECONDS)
        .with_grace(RENEW_BEFORE_SECONDS);
    let (mut leading, releasing) = lease.build().await.context("cannot use the Lease")?.watch().await;
    let terms = async {
        while leading.wait_for(|leading| *leading).await.is_ok() {
            tracing::info!("leading");
            server.metrics.leader.set(1);
            let forwarders = join_all(
                server.cluster.pack.successions().map(|succession| forwarder::run(server, succession.old)),
            );
            tokio::select! {
                _ = async { tokio::join!(sweeper::run(server), forwarders) } => {}
                _ = leading.wait_for(|leading| !*leading) => {}
            }
            server.metrics.resign();
        }
    };
    tokio::select! {
        () = terms => anyhow::bail!("leader election has stopped"),
        () = stopped(stopping) => {}
    }
    // Closing the channel gives the Lease up, so the next leader need not wait for it to expire.
    drop(leading);
    drop(tokio::time::timeout(Duration::from_secs(5), releasing).await);
    Ok(())
}
