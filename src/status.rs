//! The `status` command, which shows the migration stage of one or more clusters, and can wait for a stage.

use std::path::PathBuf;
use std::time::Duration;

use anstream::eprintln;
use anyhow::ensure;
use clap::Args;
use futures::{StreamExt, stream};
use linode_migrate_cluster::client::{Pace, pauses};
use linode_migrate_cluster::migrator::{self, Database, Migrator, Place, Selection, Stage, StatusRequest};
use linode_migrate_core::authoring::Release;
use linode_migrate_files::read_crds;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::Exit;
use crate::connection::{self, Connection};
use crate::output::{print, print_styled};
use crate::purpose::Format;

const CLUSTERS_AT_ONCE: usize = 16;

#[derive(Args)]
pub struct Status {
    /// Look again until every cluster is at this stage. From `ready` on, a later stage counts too
    #[arg(long, value_enum, value_name = "STAGE")]
    wait: Option<Stage>,
    /// How long to wait
    #[arg(long, default_value = "10m", value_parser = connection::duration)]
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
    /// How to print it. Markdown is for the table of the databases
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Status {
    pub fn run(self) -> anyhow::Result<Exit> {
        // Fail early on a bad decisions file. Otherwise each cluster would be reported as unreachable.
        self.connection.pack.read_decisions()?;
        let contexts = match &self.contexts {
            None => vec![None],
            Some(named) if named.is_empty() => self.connection.contexts()?.into_iter().map(Some).collect(),
            Some(named) => named.iter().cloned().map(Some).collect(),
        };
        ensure!(
            !self.shows_table() || self.contexts.is_none(),
            "the table of the databases is for one cluster"
        );
        let new_release = self.package.as_deref().map(read_crds).transpose()?;
        let deadline = Instant::now() + self.timeout;
        let statuses =
            stream::iter(contexts).map(|context| self.poll(context, new_release.as_ref(), deadline));
        let clusters: Vec<_> = connection::block_on(statuses.buffered(CLUSTERS_AT_ONCE).collect())?;
        match (self.format, &clusters[..]) {
            (Format::Json, _) => {
                print(&format!("{:#}\n", json!({"formatVersion": 1, "clusters": clusters})))?;
            }
            (Format::Text, _) if self.contexts.is_some() => {
                print_styled(&migrator::Status::to_lines(&clusters))?;
            }
            (Format::Text, [migrator::Status { databases: Some(rows), .. }]) => {
                print(&Database::to_text(rows))?;
            }
            (Format::Markdown, [migrator::Status { databases: Some(rows), .. }]) => {
                print(&Database::to_markdown(rows))?;
            }
            (Format::Text, [only]) if only.stage != Stage::Unreachable => print_styled(&only.to_screen())?,
            (Format::Text | Format::Markdown, _) => {
                for migrator::Status { place, blockers, .. } in &clusters {
                    let at = if place.server.is_some() { format!("{place}: ") } else { String::new() };
                    eprintln!("error: {at}{}", blockers.join(" "));
                }
            }
        }
        Ok(clusters.iter().map(|cluster| self.exit(cluster)).max().unwrap_or(Exit::Done))
    }

    fn shows_table(&self) -> bool {
        self.databases || matches!(self.format, Format::Markdown)
    }

    fn exit(&self, cluster: &migrator::Status) -> Exit {
        match self.wait {
            _ if cluster.stage == Stage::Unreachable => Exit::Failed,
            Some(wanted) if cluster.stage.satisfies(wanted) => Exit::Done,
            None if cluster.blockers.is_empty() => Exit::Done,
            Some(_) | None => Exit::WorkLeft,
        }
    }

    /// Fetches one cluster's status. With `--wait`, repeats until that stage is reached or `deadline` has passed.
    async fn poll(
        &self,
        context: Option<String>,
        new_release: Option<&Release>,
        deadline: Instant,
    ) -> migrator::Status {
        let (mut pauses, mut printed_stage) = (pauses(Duration::from_secs(10)), None);
        loop {
            let status = self.fetch(context.as_deref(), new_release).await;
            // Without a server's address, the kubeconfig is at fault, and waiting cannot help.
            let must_wait =
                |wanted: &Stage| !status.stage.satisfies(*wanted) && status.place.server.is_some();
            let time_left = deadline.saturating_duration_since(Instant::now());
            let Some(wanted) = self.wait.filter(must_wait) else { return status };
            if time_left.is_zero() {
                return status;
            }
            if printed_stage != Some(status.stage) {
                printed_stage = Some(status.stage);
                eprintln!("{} is {}. Waiting for {wanted}.", status.place, status.stage);
            }
            sleep(pauses.next().unwrap_or_default().min(time_left)).await;
        }
    }

    /// Fetches the status once. Any error becomes a status with the stage `Unreachable`.
    async fn fetch(&self, context: Option<&str>, new_release: Option<&Release>) -> migrator::Status {
        let mut place = Place { context: context.map(str::to_owned), server: None };
        let fetching = async {
            let (config, located) = self.connection.locate(context).await?;
            place = located;
            let (cluster, notes) = self.connection.open(config, Pace::DEFAULT).await?;
            let invocation = self.connection.invocation(context);
            let request = StatusRequest {
                place: place.clone(),
                invocation,
                notes,
                with_databases: self.shows_table(),
                new_release,
            };
            Migrator::new(cluster, Selection::default(), None).status(request).await
        };
        Box::pin(fetching).await.unwrap_or_else(|error| migrator::Status::unreachable(place, &error))
    }
}
