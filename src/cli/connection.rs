//! Setting up what a cluster command runs in: the runtime, the client and the log.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::{Args, ValueEnum};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

use super::options::PackOptions;
use crate::cluster::{Cluster, Pace};

/// Far beyond any use, and safely within what clocks and certificates can express.
const LONGEST_DURATION: Duration = Duration::from_hours(100 * 365 * 24);

#[derive(Args)]
pub struct Connection {
    /// The kubeconfig to use [default: as kubectl, or the Pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long)]
    context: Option<String>,
    #[command(flatten)]
    pack: PackOptions,
}

impl Connection {
    pub fn with_cluster<T>(
        self,
        mut runtime: tokio::runtime::Builder,
        limits: Pace,
        work: impl AsyncFnOnce(Cluster) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let pack = self.pack.load()?;
        let options = KubeConfigOptions { context: self.context, ..KubeConfigOptions::default() };
        runtime.enable_all().build()?.block_on(async {
            let config = match self.kubeconfig {
                Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
                None if options.context.is_some() => Config::from_kubeconfig(&options).await?,
                None => Config::infer()
                    .await
                    .context("no cluster is configured; set KUBECONFIG or pass --kubeconfig")?,
            };
            work(Cluster::new(config, pack, limits)?).await
        })
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Logs to standard error at `level`, or at the level that `RUST_LOG` gives.
pub fn log(format: LogFormat, level: &str) {
    // At any level, libraries may log the bodies of requests and answers, and those can hold keys.
    let only_ours = filter_fn(|line| line.target().starts_with(env!("CARGO_CRATE_NAME")));
    let level = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(level));
    let logger =
        tracing_subscriber::fmt().with_env_filter(level).with_writer(std::io::stderr).with_target(false);
    match format {
        LogFormat::Text => logger.with_ansi(std::io::stderr().is_terminal()).finish().with(only_ours).init(),
        LogFormat::Json => logger.json().flatten_event(true).finish().with(only_ours).init(),
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed =
        humantime::parse_duration(text).map_err(|error| format!("{error}; write it as 90s, 10m or 30d"))?;
    if parsed > LONGEST_DURATION { Err("that is more than 100 years".to_owned()) } else { Ok(parsed) }
}
