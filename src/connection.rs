//! Sets up the async runtime, the Kubernetes client and the log for the commands that use a cluster.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::{Args, ValueEnum};
use kube::Config;
use linode_migrate_cluster::client::{Cluster, RequestLimits};
use linode_migrate_cluster::migrator::{ClusterAddress, Invocation};
use tracing_subscriber::filter::{LevelFilter, Targets, filter_fn};
use tracing_subscriber::prelude::*;

use crate::kubeconfig;
use crate::pack_options::PackOptions;

/// 100 years: longer than any real use, and short enough not to overflow a clock or a certificate date.
const MAX_DURATION: Duration = Duration::from_hours(100 * 365 * 24);

#[derive(Args)]
pub struct Connection {
    /// The kubeconfig to use [default: as kubectl, or the Pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long)]
    context: Option<String>,
    #[command(flatten)]
    pub pack: PackOptions,
}

impl Connection {
    pub fn new(kubeconfig: Option<PathBuf>, context: Option<String>) -> Self {
        Self { kubeconfig, context, pack: PackOptions::default() }
    }

    pub fn contexts(&self) -> anyhow::Result<Vec<String>> {
        let contexts = kubeconfig::read(self.kubeconfig.as_deref())?.unwrap_or_default().contexts;
        anyhow::ensure!(!contexts.is_empty(), "the kubeconfig has no context");
        Ok(contexts.into_iter().map(|context| context.name).collect())
    }

    /// Loads the client config for `--context`, or else for the current context. Without a kubeconfig, uses the Pod's
    /// in-cluster config. Also returns the context's name and the server's URL, for messages.
    pub async fn load_config(&self) -> anyhow::Result<(Config, ClusterAddress)> {
        let other_context = None;
        self.load_config_for_context(other_context).await
    }

    /// Like [`Self::load_config`], but `context`, if there is one, overrides `--context`.
    pub async fn load_config_for_context(
        &self,
        context: Option<&str>,
    ) -> anyhow::Result<(Config, ClusterAddress)> {
        let named_context = context.map(str::to_owned).or_else(|| self.context.clone());
        let Some(kubeconfig) = kubeconfig::read(self.kubeconfig.as_deref())? else {
            // A user who names a context does not mean the Pod's own cluster.
            let in_cluster = if named_context.is_none() { Config::incluster().ok() } else { None };
            let config =
                in_cluster.context("no cluster is configured; set KUBECONFIG or pass --kubeconfig")?;
            let address = ClusterAddress { context: None, server: Some(server_of(&config)) };
            return Ok((config, address));
        };
        let chosen_context = named_context.or_else(|| kubeconfig.current_context.clone());
        let config = kubeconfig::config(kubeconfig, chosen_context.clone()).await?;
        let address = ClusterAddress { context: chosen_context, server: Some(server_of(&config)) };
        Ok((config, address))
    }

    /// Connects, and adopts the conversion rules (the pack) and the user's decisions from this tool's Helm release in
    /// the cluster, so that the command and the webhooks agree. Also returns notes for the user on what could not be
    /// checked or does not match.
    pub async fn connect(
        &self,
        config: Config,
        limits: RequestLimits,
    ) -> anyhow::Result<(Cluster, Vec<String>)> {
        let decisions = self.pack.read_decisions()?;
        let (pack, _) = self.pack.load_without_decisions()?;
        let mut cluster = Cluster::new(config, pack, limits)?;
        cluster.check_connection().await?;
        let notes = cluster.use_installed_pack(self.pack.is_pack_chosen(), &decisions).await?;
        Ok((cluster, notes))
    }

    /// The options to repeat in the next command that `status` suggests.
    pub fn invocation(&self, context: Option<&str>) -> Invocation {
        Invocation {
            kubeconfig: self.kubeconfig.clone(),
            context: context.map(str::to_owned).or_else(|| self.context.clone()),
            pack: self.pack.pack.clone(),
            decisions: self.pack.decisions.clone(),
        }
    }
}

fn server_of(config: &Config) -> String {
    config.cluster_url.to_string().trim_end_matches('/').to_owned()
}

/// Runs `work` on a single-threaded runtime. It is one task, so more threads would only add overhead.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn init_logging(format: LogFormat, level: LevelFilter) {
    // Drop all log lines of libraries: they may include request and response bodies, which can hold keys.
    let only_ours = filter_fn(|line| line.target().starts_with(env!("CARGO_CRATE_NAME")));
    let levels_from_environment =
        std::env::var("RUST_LOG").ok().and_then(|directives| directives.parse().ok());
    let registry = tracing_subscriber::registry()
        .with(levels_from_environment.unwrap_or_else(|| Targets::new().with_default(level)))
        .with(only_ours);
    let output = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    match format {
        LogFormat::Text => registry.with(output.with_ansi(std::io::stderr().is_terminal())).init(),
        LogFormat::Json => registry.with(output.json().flatten_event(true)).init(),
    }
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed =
        humantime::parse_duration(text).map_err(|error| format!("{error}; write it as 90s, 10m or 30d"))?;
    if parsed > MAX_DURATION { Err("that is more than 100 years".to_owned()) } else { Ok(parsed) }
}
