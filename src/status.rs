//! The `status` command, which shows the migration stage of one or more clusters, and can wait for a stage.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anstream::eprintln;
use anyhow::ensure;
use clap::Args;
use futures::{StreamExt, stream};
use linode_migrate_cluster::client::{RequestLimits, pauses_up_to};
use linode_migrate_cluster::migrator::{
    self, ClusterAddress, Database, Migrator, Selection, Stage, StatusRequest,
};
use linode_migrate_core::authoring::CrdSet;
use linode_migrate_files::read_crds;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::Exit;
use crate::connection::{self, Connection};
use crate::output::{ReportFormat, print, print_styled};

const CLUSTERS_AT_ONCE: usize = 16;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Status {
    /// Poll until every cluster is at this stage. From `ready` on, a later stage counts too
    #[arg(long, value_enum, value_name = "STAGE")]
    wait: Option<Stage>,
    /// How long to wait
    #[arg(long, default_value = "10m", value_parser = connection::parse_duration)]
    timeout: Duration,
    /// Print one line for each of these contexts. With no value, use every context in the kubeconfig
    #[arg(long, value_name = "CONTEXT", value_delimiter = ',', num_args = 0.., conflicts_with = "context")]
    contexts: Option<Vec<String>>,
    /// Show a table of the databases
    #[arg(long, conflicts_with = "contexts")]
    databases: bool,
    /// Before the upgrade, also check the rules against this release: a package, an .xpkg file, or its CRDs
    #[arg(long, value_name = "PACKAGE")]
    package: Option<PathBuf>,
    /// How to print the status. Markdown is for the table of the databases
    #[arg(long, value_enum, default_value_t = ReportFormat::Text)]
    format: ReportFormat,
    #[command(flatten)]
    connection: Connection,
}

impl Status {
    pub fn run(self) -> anyhow::Result<Exit> {
        // Fail early on a bad `--decisions` file. Otherwise each cluster would be reported as unreachable.
        self.connection.pack.read_decisions()?;
        let contexts = self.contexts_to_poll()?;
        ensure!(
            !self.shows_table() || self.contexts.is_none(),
            "the table of the databases is for one cluster"
        );
        let new_release = self.package.as_deref().map(read_crds).transpose()?;
        let deadline = Instant::now() + self.timeout;
        let statuses =
            stream::iter(contexts).map(|context| self.poll(context, new_release.as_ref(), deadline));
        let all_statuses = statuses.buffered(CLUSTERS_AT_ONCE).collect::<Vec<_>>();
        let clusters = connection::block_on(async { Ok(all_statuses.await) })?;
        self.print_statuses(&clusters)?;
        let worst_exit = clusters.iter().map(|cluster| self.exit_for(cluster)).max();
        Ok(worst_exit.unwrap_or(Exit::Done))
    }

    /// The contexts of `--contexts`. Without that option, a single None, which stands for `--context` or the current
    /// context.
    fn contexts_to_poll(&self) -> anyhow::Result<Vec<Option<String>>> {
        let Some(listed) = &self.contexts else { return Ok(vec![None]) };
        let names = if listed.is_empty() { self.connection.contexts()? } else { listed.clone() };
        Ok(names.into_iter().map(Some).collect())
    }

    fn print_statuses(&self, clusters: &[migrator::Status]) -> io::Result<()> {
        if matches!(self.format, ReportFormat::Json) {
            return print(&format!("{:#}\n", json!({"formatVersion": 1, "clusters": clusters})));
        }
        match clusters {
            [cluster] if self.contexts.is_none() => self.print_single_cluster(cluster),
            _ => print_styled(&migrator::Status::to_fleet_table(clusters)),
        }
    }

    fn print_single_cluster(&self, cluster: &migrator::Status) -> io::Result<()> {
        let is_markdown = matches!(self.format, ReportFormat::Markdown);
        if let Some(rows) = &cluster.databases {
            let table = if is_markdown { Database::to_markdown(rows) } else { Database::to_text(rows) };
            return print(&table);
        }
        // Markdown always asks for the table, so getting none is a failure too.
        let has_failed = cluster.stage == Stage::Unreachable || is_markdown;
        if !has_failed {
            return print_styled(&cluster.to_screen());
        }
        let reason = cluster.blockers.join(" ");
        if cluster.address.server.is_some() {
            eprintln!("error: {}: {reason}", cluster.address);
        } else {
            eprintln!("error: {reason}");
        }
        Ok(())
    }

    fn shows_table(&self) -> bool {
        self.databases || matches!(self.format, ReportFormat::Markdown)
    }

    fn exit_for(&self, cluster: &migrator::Status) -> Exit {
        if cluster.stage == Stage::Unreachable {
            return Exit::Failed;
        }
        let is_done = match self.wait {
            Some(wanted) => cluster.stage.satisfies(wanted),
            None => cluster.blockers.is_empty(),
        };
        if is_done { Exit::Done } else { Exit::WorkLeft }
    }

    /// Fetches one cluster's status. With `--wait`, repeats until that stage is reached or `deadline` has passed.
    async fn poll(
        &self,
        context: Option<String>,
        new_release: Option<&CrdSet>,
        deadline: Instant,
    ) -> migrator::Status {
        let mut growing_pauses = pauses_up_to(LONGEST_PAUSE);
        let mut printed_stage = None;
        loop {
            let status = self.fetch(context.as_deref(), new_release).await;
            let Some(wanted) = self.wait else { return status };

            let has_arrived = status.stage.satisfies(wanted);
            // Without a server's address, the kubeconfig is at fault, and waiting cannot help.
            let has_bad_kubeconfig = status.address.server.is_none();
            let time_left = deadline.saturating_duration_since(Instant::now());
            if has_arrived || has_bad_kubeconfig || time_left.is_zero() {
                return status;
            }
            if printed_stage != Some(status.stage) {
                printed_stage = Some(status.stage);
                eprintln!("{} is {}. Waiting for {wanted}.", status.address, status.stage);
            }
            sleep(growing_pauses.next().unwrap_or_default().min(time_left)).await;
        }
    }

    /// Fetches the status once. Any error becomes a status with the stage `Unreachable`.
    async fn fetch(&self, context: Option<&str>, new_release: Option<&CrdSet>) -> migrator::Status {
        let (config, address) = match self.connection.load_config_for_context(context).await {
            Ok(loaded) => loaded,
            Err(error) => {
                let address = ClusterAddress { context: context.map(str::to_owned), server: None };
                return migrator::Status::unreachable(address, &error);
            }
        };
        let result = Box::pin(self.connect_and_read(config, address.clone(), context, new_release)).await;
        result.unwrap_or_else(|error| migrator::Status::unreachable(address, &error))
    }

    async fn connect_and_read(
        &self,
        config: kube::Config,
        address: ClusterAddress,
        context: Option<&str>,
        new_release: Option<&CrdSet>,
    ) -> anyhow::Result<migrator::Status> {
        let (cluster, notes) = self.connection.connect(config, RequestLimits::DEFAULT).await?;
        let invocation = self.connection.invocation(context);
        let request =
            StatusRequest { address, invocation, notes, with_databases: self.shows_table(), new_release };
        let backup = None;
        Migrator::new(cluster, Selection::default(), backup).status(request).await
    }
}
