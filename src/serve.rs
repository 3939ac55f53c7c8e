//! The `serve` command, which runs the webhooks and the controller.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::time::Duration;

use clap::{Args, ValueEnum};
use linode_migrate_cluster::client::{Cluster, Pace};
use linode_migrate_cluster::server::{self, Lifetimes, Settings};
use linode_migrate_core::admission::{Gate, RemovedFields};
use linode_migrate_core::base::names::TOOL;
use tracing_subscriber::filter::LevelFilter;

use crate::Exit;
use crate::connection::{self, Connection, LogFormat, duration};

const SHORTEST_LIFETIME: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Serve {
    /// The name of the Service, the Lease and both webhook configurations
    #[arg(long, default_value = TOOL)]
    name: String,
    /// The namespace of the Service, the Lease and the TLS Secret
    #[arg(long)]
    namespace: String,
    /// What to do with a removed field that a request sets
    #[arg(long, value_enum, default_value_t = RemovedFields::Reject)]
    removed_fields: RemovedFields,
    /// What to do with a change of the provider's package that something stands against
    #[arg(long, value_enum, default_value_t = Gate::Warn)]
    provider_gate: Gate,
    /// Install a CRD for each replaced kind that the cluster lacks
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set)]
    stand_ins: bool,
    /// Mark protected objects for delivery tools to keep, and guard their CRDs
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set)]
    deletion_protection: bool,
    /// The Secret with tls.crt, tls.key and ca.crt [default: NAME-tls]
    #[arg(long)]
    tls_secret: Option<String>,
    /// Who fills that Secret
    #[arg(long, value_enum, default_value_t = Certificates::SelfManaged)]
    certificates: Certificates,
    /// How long a self-managed CA is valid
    #[arg(long, default_value = "365d", value_parser = duration)]
    ca_lifetime: Duration,
    /// How long a self-managed certificate is valid
    #[arg(long, default_value = "30d", value_parser = duration)]
    certificate_lifetime: Duration,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    bind_address: IpAddr,
    /// The HTTPS port of /mutate and /validate
    #[arg(long, default_value_t = 10250)]
    port: u16,
    /// The plain port of /healthz, /readyz and /metrics
    #[arg(long, default_value_t = 9402)]
    health_port: u16,
    /// How long to keep answering after SIGTERM
    #[arg(long, default_value = "5s", value_parser = duration)]
    drain: Duration,
    /// Maximum requests at once, for the controller
    #[arg(long, default_value = "16")]
    concurrency: NonZeroUsize,
    /// How to write log lines
    #[arg(long, value_enum, default_value_t = LogFormat::Json)]
    log_format: LogFormat,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Certificates {
    /// The server makes and renews them
    SelfManaged,
    /// cert-manager or you
    Provided,
}

impl Serve {
    pub fn run(self) -> anyhow::Result<Exit> {
        let lifetimes = Lifetimes { authority: self.ca_lifetime, leaf: self.certificate_lifetime };
        anyhow::ensure!(
            lifetimes.leaf.min(lifetimes.authority) >= SHORTEST_LIFETIME,
            "a lifetime must be 10s or more"
        );
        connection::log(self.log_format, LevelFilter::INFO);
        let settings = Settings {
            tls_secret: self.tls_secret.unwrap_or_else(|| format!("{}-tls", self.name)),
            name: self.name,
            namespace: self.namespace,
            self_managed: (self.certificates == Certificates::SelfManaged).then_some(lifetimes),
            address: self.bind_address,
            port: self.port,
            health_port: self.health_port,
            removed_fields: self.removed_fields,
            gate: self.provider_gate,
            stand_ins: self.stand_ins,
            deletion_protection: self.deletion_protection,
            drain: self.drain,
        };
        // No rate limit: the provider cannot start until the controller has converted the stored objects.
        let pace = Pace { concurrency: self.concurrency, per_second: None };
        // A thread for every core of a large node would only cost memory.
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.worker_threads(2);
        let pack = self.connection.pack.clone().load()?;
        runtime.enable_all().build()?.block_on(async {
            let (config, _) = self.connection.locate().await?;
            Box::pin(server::serve(Cluster::new(config, pack, pace)?, settings)).await
        })?;
        Ok(Exit::Done)
    }
}
