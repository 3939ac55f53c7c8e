//! The `serve` command, which runs the webhooks and the controller.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::time::Duration;

use clap::{Args, ValueEnum};
use linode_migrate_cluster::client::{Cluster, RequestLimits};
use linode_migrate_cluster::server::{self, Lifetimes, Settings};
use linode_migrate_core::admission::{Gate, RemovedFields};
use linode_migrate_core::base::names::TOOL;
use tracing_subscriber::filter::LevelFilter;

use crate::Exit;
use crate::connection::{self, Connection, LogFormat, parse_duration};

const SHORTEST_LIFETIME: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Serve {
    /// The name of the Service, the Lease and both webhook configurations
    #[arg(long, default_value = TOOL)]
    name: String,
    /// The namespace of the Service, the Lease and the TLS Secret
    #[arg(long)]
    namespace: String,
    /// What to do when a request sets a field that the new provider has removed
    #[arg(long, value_enum, default_value_t = RemovedFields::Reject)]
    removed_fields: RemovedFields,
    /// What to do when the Provider's package is upgraded or downgraded while objects are not ready for that
    #[arg(long, value_enum, default_value_t = Gate::Warn)]
    provider_gate: Gate,
    /// Install a stand-in CRD for each old kind that the new provider replaces, if the cluster lacks the provider's own
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set)]
    stand_ins: bool,
    /// Annotate the database objects under migration so that Argo CD, Flux and Helm do not prune them, and refuse to
    /// delete the CRDs of the new kinds while they have such objects
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set)]
    deletion_protection: bool,
    /// The Secret with tls.crt, tls.key and ca.crt [default: NAME-tls]
    #[arg(long)]
    tls_secret: Option<String>,
    /// Who puts the certificates into the TLS Secret
    #[arg(long, value_enum, default_value_t = Certificates::SelfManaged)]
    certificates: Certificates,
    /// How long a self-managed CA is valid
    #[arg(long, default_value = "365d", value_parser = parse_duration)]
    ca_lifetime: Duration,
    /// How long a self-managed certificate is valid
    #[arg(long, default_value = "30d", value_parser = parse_duration)]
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
    #[arg(long, default_value = "5s", value_parser = parse_duration)]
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
    /// You supply them, for instance through cert-manager
    Provided,
}

impl Serve {
    pub fn run(self) -> anyhow::Result<Exit> {
        let lifetimes = Lifetimes { authority: self.ca_lifetime, leaf: self.certificate_lifetime };
        anyhow::ensure!(
            lifetimes.leaf.min(lifetimes.authority) >= SHORTEST_LIFETIME,
            "a lifetime must be 10s or more"
        );
        connection::init_logging(self.log_format, LevelFilter::INFO);
        let settings = Settings {
            tls_secret: self.tls_secret.unwrap_or_else(|| format!("{}-tls", self.name)),
            name: self.name,
            namespace: self.namespace,
            certificate_lifetimes: (self.certificates == Certificates::SelfManaged).then_some(lifetimes),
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
        let limits = RequestLimits { concurrency: self.concurrency, per_second: None };
        // A thread for every core of a large node would only cost memory.
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.worker_threads(2);
        let pack = self.connection.pack.clone().load()?;
        runtime.enable_all().build()?.block_on(async {
            let (config, _) = self.connection.load_config().await?;
            Box::pin(server::serve(Cluster::new(config, pack, limits)?, settings)).await
        })?;
        Ok(Exit::Done)
    }
}
