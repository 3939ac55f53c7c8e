//! The `rehearse` command. It reads the databases from the live cluster or a backup, and has the new provider, in a
//! second cluster, reconcile observe-only copies of them. That shows how it will treat each database, and changes none.

use std::path::PathBuf;
use std::time::Duration;

use anstream::eprintln;
use anyhow::Context;
use clap::{ArgGroup, Args};
use linode_migrate_cluster::client::{Cluster, RequestLimits};
use linode_migrate_cluster::migrator::{Migrator, Rehearsal};
use linode_migrate_core::rules::Pack;
use serde_json::Value;

use crate::Exit;
use crate::backup;
use crate::cluster::Select;
use crate::confirm_and_report::RunMode;
use crate::connection::{self, Connection};
use crate::output::ReportFormat;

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
    #[arg(long, default_value = "5m", value_parser = connection::parse_duration)]
    observe_timeout: Duration,
    /// How to print the report
    #[arg(long, value_enum, default_value_t = ReportFormat::Text)]
    format: ReportFormat,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    select: Select,
}

/// The objects to make copies of, and the rule pack that applies to them.
struct Originals {
    pack: Pack,
    objects: Vec<Value>,
    /// Notes for the report, from connecting to the live cluster.
    notes: Vec<String>,
}

impl Rehearse {
    pub fn run(self) -> anyhow::Result<Exit> {
        connection::block_on(self.rehearse())
    }

    async fn rehearse(self) -> anyhow::Result<Exit> {
        let Originals { pack, objects, notes } = self.read_originals().await?;
        let (config, address) =
            Connection::new(self.on_kubeconfig, self.on).load_config().await.context("the second cluster")?;
        let second_cluster = &Cluster::new(config, pack, RequestLimits::DEFAULT)?;
        second_cluster.check_connection().await.context("the second cluster")?;
        eprintln!("Rehearsing on {address}. Nothing is written to the live cluster.");
        let rehearsal = Rehearsal {
            second_cluster,
            selection: &self.select.resolve(&second_cluster.pack)?,
            provider_config: self.provider_config.as_deref(),
            observe_timeout: self.observe_timeout,
        };
        let mut report = rehearsal.run(&objects).await?;
        report.notes.extend(notes);
        RunMode::ReadOnly.print_report(&report, self.format, &format!("rehearsal on {address}"))
    }

    async fn read_originals(&self) -> anyhow::Result<Originals> {
        if let Some(path) = &self.from {
            // `Cluster::new` drops the rules that are only for files.
            let pack = self.connection.pack.clone().load()?;
            return Ok(Originals { pack, objects: backup::read(path)?, notes: Vec::new() });
        }
        let (config, _) = self.connection.load_config().await?;
        let (live_cluster, notes) = self.connection.connect(config, RequestLimits::DEFAULT).await?;
        let pack = Pack::clone(&live_cluster.pack);
        let selection = self.select.resolve(&live_cluster.pack)?;
        let backup_file = None;
        let objects = Migrator::new(live_cluster, selection, backup_file).list_database_objects().await?;
        Ok(Originals { pack, objects, notes })
    }
}
