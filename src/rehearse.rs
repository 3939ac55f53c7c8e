//! The `rehearse` command. It reads the databases from the live cluster or a backup, and has the new provider, in a
//! second cluster, look at observe-only copies of them.

use std::path::PathBuf;
use std::time::Duration;

use anstream::eprintln;
use anyhow::Context;
use clap::{ArgGroup, Args};
use linode_migrate_cluster::client::{Cluster, Pace};
use linode_migrate_cluster::migrator::{Migrator, Rehearsal};

use crate::Exit;
use crate::backup;
use crate::cluster::Select;
use crate::connection::{self, Connection};
use crate::purpose::{Format, Purpose};

#[derive(Args)]
#[command(group = ArgGroup::new("second").required(true).multiple(true))]
pub struct Rehearse {
    /// The context of a second cluster that runs the new provider
    #[arg(long, value_name = "CONTEXT", group = "second")]
    on: Option<String>,
    /// The kubeconfig of that cluster [default: as kubectl]
    #[arg(long, value_name = "FILE", group = "second")]
    on_kubeconfig: Option<PathBuf>,
    /// Take the databases from this backup, and not from the live cluster
    #[arg(long, value_name = "BACKUP", conflicts_with_all = ["selector", "kubeconfig", "context"])]
    from: Option<PathBuf>,
    /// The provider config that every copy uses, such as one with a read-only token [default: each database's own]
    #[arg(long, value_name = "NAME")]
    provider_config: Option<String>,
    /// How long the provider may take to observe one database
    #[arg(long, default_value = "5m", value_parser = connection::duration)]
    observe_timeout: Duration,
    /// How to print the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    select: Select,
}

impl Rehearse {
    pub fn run(self) -> anyhow::Result<Exit> {
        connection::block_on(self.rehearse())?
    }

    async fn rehearse(self) -> anyhow::Result<Exit> {
        let (pack, objects, notes) = if let Some(path) = &self.from {
            (self.connection.pack.clone().load()?, backup::read(path)?, Vec::new())
        } else {
            let (config, _) = self.connection.locate(None).await?;
            let (live, notes) = self.connection.open(config, Pace::DEFAULT).await?;
            let (pack, selection) = ((*live.pack).clone(), self.select.resolve(&live.pack)?);
            (pack, Migrator::new(live, selection, None).live_resources().await?, notes)
        };
        let (config, place) =
            Connection::to(self.on_kubeconfig, self.on).locate(None).await.context("the second cluster")?;
        let target = &Cluster::new(config, pack, Pace::DEFAULT)?;
        target.check_connection().await.context("the second cluster")?;
        eprintln!("Rehearsing on {place}. Nothing is written to the live cluster.");
        let rehearsal = Rehearsal {
            target,
            selection: &self.select.resolve(&target.pack)?,
            provider_config: self.provider_config.as_deref(),
            observe_timeout: self.observe_timeout,
        };
        let mut report = rehearsal.run(&objects).await?;
        report.notes.extend(notes);
        Purpose::Plan.print_report(&report, self.format, &format!("rehearsal on {place}"))
    }
}
