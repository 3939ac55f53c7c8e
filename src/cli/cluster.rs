//! The commands that work on a cluster once.

use std::io::IsTerminal;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::{Args, Subcommand};

use super::Exit;
use super::connection::{self, Connection, LogFormat};
use super::output::{Format, print};
use crate::base::join;
use crate::cluster::Pace;
use crate::migrator::{Finish, Migrator, Patience, Report, Selection, unused_name};
use crate::rules::{Kind, Pack};

#[derive(Subcommand)]
pub enum Command {
    /// Show what will change on each stored object, and what needs a decision. Changes nothing
    Plan {
        #[command(flatten)]
        select: Select,
        #[command(flatten)]
        common: Common,
    },
    /// After the provider upgrade: convert stored fields, then hand databases over to their new kinds
    Migrate(RunOptions),
    /// After a provider downgrade: put back old shapes and values, and give databases back to their old kinds
    Rollback(RunOptions),
    /// When nothing is left: remove released aliases, the webhooks, the bridge and our annotations.
    /// Works after `migrate`, and after `rollback`
    Finish {
        /// Also delete the CRDs of the replaced kinds, and their definitions on Crossplane 2
        #[arg(long)]
        remove_crds: bool,
        /// Go on although an object's last apply used an old form
        #[arg(long)]
        ignore_sources: bool,
        /// Only say whether anything is left
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Args)]
pub struct RunOptions {
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for the CRDs and the webhook
    #[arg(long, default_value = "10m", value_parser = connection::duration)]
    timeout: Duration,
    /// How long the provider may take to observe one database before its handover is undone
    #[arg(long, default_value = "5m", value_parser = connection::duration)]
    observe_timeout: Duration,
    #[command(flatten)]
    select: Select,
    #[command(flatten)]
    common: Common,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Selection")]
pub struct Select {
    /// Only these kinds, such as MySQL
    #[arg(long = "kind", value_name = "KIND", value_delimiter = ',')]
    kinds: Vec<String>,
    /// Only objects with these names
    #[arg(long = "name", value_name = "NAME", value_delimiter = ',')]
    names: Vec<String>,
    /// Only objects that match this label selector
    #[arg(long, short = 'l')]
    selector: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Options")]
pub struct Common {
    /// How to print the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// First save the objects to this new file. `finish` numbers the name if it is taken
    #[arg(long, value_name = "FILE")]
    backup: Option<PathBuf>,
    /// Most requests under way at once
    #[arg(long, default_value = "8")]
    concurrency: NonZeroUsize,
    /// Most requests a second; 0 for no limit
    #[arg(long, default_value_t = 100)]
    rate_limit: u32,
    #[command(flatten)]
    connection: Connection,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::Plan { select, common } => {
                common.run(&select, Report::needs_a_person, async |it| it.plan().await)
            }
            Self::Migrate(RunOptions { dry_run: true, select, common, .. }) => {
                Self::Plan { select, common }.run()
            }
            Self::Rollback(RunOptions { dry_run: true, select, common, .. }) => {
                common.run(&select, Report::needs_a_person, async |it| it.plan_rollback().await)
            }
            Self::Migrate(change) => change.run(async |it, patience| it.migrate(patience).await),
            Self::Rollback(change) => change.run(async |it, patience| it.rollback(patience).await),
            Self::Finish { remove_crds, ignore_sources, dry_run, mut common } => {
                // `finish` is run until it passes, and each run has something else to save.
                if let Some(path) = &mut common.backup {
                    let unused = unused_name(path);
                    if unused != *path {
                        eprintln!("{} exists, so this backup goes to {}.", path.display(), unused.display());
                    }
                    *path = unused;
                }
                let options = Finish { remove_crds, ignore_sources, dry_run };
                common.run(&Select::default(), Report::has_work_left, async |it| it.finish(options).await)
            }
        }
    }
}

impl RunOptions {
    fn run(
        self,
        work: impl AsyncFnOnce(&Migrator, Patience) -> anyhow::Result<Report>,
    ) -> anyhow::Result<Exit> {
        // A terminal has the progress bar instead.
        connection::log(LogFormat::Text, if std::io::stderr().is_terminal() { "warn" } else { "info" });
        let patience = Patience { cluster: self.timeout, provider: self.observe_timeout };
        self.common.run(&self.select, Report::has_work_left, async |migrator| work(migrator, patience).await)
    }
}

impl Common {
    fn run(
        self,
        select: &Select,
        is_unfinished: fn(&Report) -> bool,
        work: impl AsyncFnOnce(&Migrator) -> anyhow::Result<Report>,
    ) -> anyhow::Result<Exit> {
        let pace = Pace { concurrency: self.concurrency, per_second: NonZeroU32::new(self.rate_limit) };
        // The work is all in one task, so further threads would only pass each request to and fro.
        let runtime = tokio::runtime::Builder::new_current_thread();
        let report = self.connection.with_cluster(runtime, pace, async |cluster| {
            let selection = select.resolve(&cluster.pack)?;
            cluster.check_connection().await?;
            let unchecked = cluster.check_pack().await?;
            let mut report = work(&Migrator::new(cluster, selection, self.backup)).await?;
            report.notes.extend(unchecked);
            Ok(report)
        })?;
        print(&match self.format {
            Format::Text => report.to_string(),
            Format::Json => format!("{:#}\n", serde_json::to_value(&report)?),
        })?;
        Ok(if is_unfinished(&report) { Exit::WorkLeft } else { Exit::Done })
    }
}

impl Select {
    fn resolve(&self, pack: &Pack) -> anyhow::Result<Selection> {
        let find = |word: &String| {
            let is_named = |kind: &&Kind| {
                [&kind.name, &kind.plural, &kind.crd_name()]
                    .iter()
                    .any(|name| name.eq_ignore_ascii_case(word))
            };
            let known = || join(pack.kinds().map(|kind| &kind.name));
            pack.kinds()
                .find(is_named)
                .cloned()
                .with_context(|| format!("no rule covers the kind {word:?}; choose from {}", known()))
        };
        let kinds = self.kinds.iter().map(find).collect::<Result<_, _>>()?;
        Ok(Selection { kinds, names: self.names.clone(), labels: self.selector.clone() })
    }
}
