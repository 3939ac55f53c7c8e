//! The `serve` command: runs the webhooks on every replica, and the controller on the elected leader.
//!
//! [`serve`] runs these steps:
//! 1. Serve the health port, and wait for the caches and the TLS certificate.
//! 2. Serve the webhooks, and run the controller while this replica holds the Lease. `run_controller` lists its tasks.
//! 3. On a termination signal, report as not ready, release the Lease, and serve for `Settings::drain` longer.

mod authority;
mod caches;
mod certificates;
mod changes;
mod crd_cache;
mod election;
mod forwarder;
mod freshness;
mod gate;
mod http;
mod intake;
mod long_lists;
mod metrics;
mod protector;
mod stand_ins;
mod supervisor;
mod sweep_lock;
mod sweeper;
mod tls_secret;
mod unaffected_composites;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;
use futures::future::join_all;
use linode_migrate_core::admission::{AdmissionContext, ClusterCache, Gate, RemovedFields};
use linode_migrate_core::base::Object;
use linode_migrate_core::base::names::TOOL;
use serde_json::{Value, json};
use tokio::sync::watch;

pub use self::authority::Lifetimes;
use self::election::Election;
use self::freshness::Freshness;
use self::metrics::Metrics;
use self::supervisor::keep_running;
use crate::client::{ApiError, Cluster, Collection};

pub struct Settings {
    /// The name of the Service, the Lease and both webhook configurations.
    pub name: String,
    pub namespace: String,
    pub tls_secret: String,
    /// The lifetimes of the certificates that we issue. None if another tool fills the TLS Secret.
    pub certificate_lifetimes: Option<Lifetimes>,
    pub address: IpAddr,
    pub port: u16,
    pub health_port: u16,
    /// Whether a request that sets a field that the upgrade removes is rejected or converted.
    pub removed_fields: RemovedFields,
    /// Whether a risky change of the Provider's package gets a warning or is refused.
    pub gate: Gate,
    /// Whether to install our own CRD for a replaced kind, in a cluster that lacks the provider's.
    pub stand_ins: bool,
    /// Whether to protect the objects that hold databases from deletion.
    pub deletion_protection: bool,
    /// How long to keep serving after a termination signal.
    pub drain: Duration,
}

/// What the server's tasks share.
struct Server {
    cluster: Cluster,
    settings: Settings,
    /// The cached CRDs and objects. `freshness` records how fresh they are.
    cache: watch::Sender<ClusterCache>,
    freshness: Freshness,
    metrics: Metrics,
    /// The webhook port is listening.
    serving: AtomicBool,
    /// The `caBundle` of our webhook configurations accepts the certificate that this replica serves.
    is_certificate_trusted: AtomicBool,
    /// A termination signal has arrived.
    draining: AtomicBool,
}

impl Server {
    fn admission_context<'a>(&'a self, cache: &'a ClusterCache) -> AdmissionContext<'a> {
        let Settings { removed_fields, deletion_protection, .. } = self.settings;
        AdmissionContext { pack: &self.cluster.pack, cache, removed_fields, deletion_protection }
    }

    /// Creates or updates `object` as `name` in our namespace. Our Service is its owner, so an uninstall deletes it.
    async fn apply_in_our_namespace(&self, mut object: Value, name: &str) -> anyhow::Result<()> {
        let namespace = &self.settings.namespace;
        let services = Collection::new("v1", Some(namespace), "services");
        let service = self
            .cluster
            .get(&services, &self.settings.name)
            .await?
            .context("the chart's Service does not exist")?;
        let labels = json!({"app.kubernetes.io/name": TOOL});
        let metadata = json!({
            "name": name,
            "namespace": namespace,
            "labels": labels,
            "ownerReferences": [service.as_owner()],
        });
        json_patch::merge(&mut object["metadata"], &metadata);
        self.cluster.server_side_apply(&object).await?;
        Ok(())
    }

    /// Whether our `MutatingWebhookConfiguration` exists.
    async fn is_webhook_registered(&self) -> Result<bool, ApiError> {
        let [mutating, _validating] = Collection::webhook_configurations();
        Ok(self.cluster.get(&mutating, &self.settings.name).await?.is_some())
    }
}

/// Runs the server until it has drained after a termination signal, or until a port cannot be served.
pub async fn serve(cluster: Cluster, settings: Settings) -> anyhow::Result<()> {
    supervisor::log_panics();
    let terminated = crate::signals::termination()?;
    let server = Arc::new(Server {
        freshness: Freshness::new(&cluster.pack),
        cluster,
        settings,
        cache: watch::Sender::default(),
        metrics: Metrics::new(),
        serving: AtomicBool::new(false),
        is_certificate_trusted: AtomicBool::new(true),
        draining: AtomicBool::new(false),
    });
    let (stop, stopping) = watch::channel(false);
    let on_signal = async {
        terminated.await;
        tracing::info!("draining");
        server.draining.store(true, Ordering::Relaxed);
        stop.send_replace(true);
        std::future::pending().await
    };
    let health =
        http::serve_health(&server, SocketAddr::new(server.settings.address, server.settings.health_port));
    // `on_signal` and `release_unused_memory` never complete. They are here only to be polled.
    tokio::select! {
        outcome = serve_and_lead(&server, stopping) => outcome,
        outcome = health => outcome.context("cannot serve the health port"),
        outcome = on_signal => outcome,
        outcome = release_unused_memory() => outcome,
    }
}

/// Returns unused memory to the system every few seconds. mimalloc does that only during allocations, so an idle server
/// would keep what a burst of CRD writes took.
async fn release_unused_memory() -> anyhow::Result<()> {
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        mimalloc::collect(true);
    }
}

/// Waits for the caches and the certificate, then serves the webhooks and takes part in the leader election.
async fn serve_and_lead(server: &Arc<Server>, stopping: watch::Receiver<bool>) -> anyhow::Result<()> {
    let startup = async {
        let ((), tls) = tokio::join!(caches::start(server), certificates::start(server));
        tls
    };
    let tls = tokio::select! {
        tls = startup => tls,
        () = stopped(stopping.clone()) => return Ok(()),
    };
    let webhooks = async {
        http::serve_webhooks(server, tls, stopped(stopping.clone()))
            .await
            .context("cannot serve the webhook port")
    };
    let controller = run_controller_when_leading(server, stopping.clone()).map(Ok);
    tokio::try_join!(webhooks, controller).map(drop)
}

/// Completes once a termination signal has arrived.
async fn stopped(mut stopping: watch::Receiver<bool>) {
    drop(stopping.wait_for(|is_stopping| *is_stopping).await);
}

/// Runs the controller while this replica holds the Lease.
async fn run_controller_when_leading(server: &Server, stopping: watch::Receiver<bool>) {
    let election = Election::default();
    let lead_when_elected = async {
        let mut leading = election.leading.subscribe();
        while leading.wait_for(|is_leader| *is_leader).await.is_ok() {
            tracing::info!("leading");
            server.metrics.leader.set(1);
            tokio::select! {
                () = run_controller(server) => {}
                _ = leading.wait_for(|is_leader| !*is_leader) => {}
            }
            server.metrics.clear_leader_gauges();
        }
    };
    tokio::select! {
        () = keep_running("election", || election.campaign(server)) => {}
        () = lead_when_elected => {}
        () = stopped(stopping) => {}
    }
    election.resign().await;
}

/// Runs the leader's tasks: they convert stored objects, forward edits from old kinds to new, and prevent deletions.
async fn run_controller(server: &Server) {
    let forwarders = server
        .cluster
        .pack
        .successions()
        .map(|succession| keep_running("forwarder", move || forwarder::run(server, succession.old)));
    tokio::join!(
        keep_running("sweeper", || sweeper::run(server)),
        join_all(forwarders),
        keep_running("prune exemptions", || protector::sync_prune_exemptions(server)),
        keep_running("uninstall guard", || protector::guard_uninstall(server)),
    );
}
