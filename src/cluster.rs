//! The `plan`, `migrate`, `recover`, `rollback` and `finish` commands: their options, and the code that runs the
//! `Migrator` for them. All but `plan --from` go through [`CommonOptions::with_migrator`].
//!
//! A handover moves a live database from its old kind to the new one. The pack is the set of conversion rules.

use std::io::IsTerminal;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anstream::eprintln;
use anyhow::bail;
use clap::{Args, Subcommand};
use linode_migrate_cluster::client::RequestLimits;
use linode_migrate_cluster::migrator::{
    BackupPlanner, FinishOptions, KindAndName, Migrator, Report, Selection, Timeouts, unused_backup_path,
};
use linode_migrate_cluster::signals;
use linode_migrate_core::base::{join, nearest};
use linode_migrate_core::rules::{Kind, Pack};
use linode_migrate_files::read_crds;
use tracing_subscriber::filter::LevelFilter;

use crate::Exit;
use crate::confirm_and_report::{Question, RunMode, ask};
use crate::connection::{self, Connection, LogFormat};
use crate::output::{ReportFormat, terminal_width};

#[derive(Subcommand)]
pub enum Command {
    /// Show what will change on each stored object, and what needs a decision. Changes nothing
    Plan {
        /// Also show each object before and after
        #[arg(long)]
        diff: bool,
        /// Plan for the objects in this backup, with no cluster
        #[arg(long, value_name = "BACKUP", requires = "crds", conflicts_with_all = ["backup", "selector", "kubeconfig", "context"])]
        from: Option<PathBuf>,
        /// The new CRDs for --from: a file, a directory, an .xpkg file, or REGISTRY/REPOSITORY:TAG
        #[arg(long, value_name = "CRDS", requires = "from")]
        crds: Option<PathBuf>,
        #[command(flatten)]
        select: Select,
        #[command(flatten)]
        common: CommonOptions,
    },
    /// After the provider upgrade: convert stored fields, then hand databases over to their new kinds
    Migrate(RunOptions),
    /// For an old-kind object that is stuck deleting: move its database to the new kind, then let the deletion finish
    Recover(RunOptions),
    /// After a provider downgrade: restore the old fields and values, and give databases back to their old kinds
    Rollback(RunOptions),
    /// When nothing is left: remove the old objects and their CRDs, the webhooks, and our changes to CRDs and objects.
    /// Works after `migrate`, and after `rollback`
    Finish {
        /// Delete the old kinds' CRDs, and on Crossplane 2 their managed resource definitions. This is the default once
        /// the provider is upgraded. If you keep the CRDs, reverting a manifest or Helm release to an old kind can
        /// delete the database
        #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        remove_crds: Option<bool>,
        /// Go on even if a source (a manifest, Helm release or composite) still uses an old field or kind, or lacks a
        /// setting that its live database has
        #[arg(long)]
        ignore_sources: bool,
        /// Like --ignore-sources, for one object. May be repeated
        #[arg(long = "ignore-source-of", value_name = "KIND/NAME", value_delimiter = ',')]
        ignored: Vec<KindAndName>,
        /// Only say whether anything is left
        #[arg(long)]
        dry_run: bool,
        /// Do not ask for confirmation on a terminal
        #[arg(long, short)]
        yes: bool,
        #[command(flatten)]
        common: CommonOptions,
    },
}

#[derive(Args)]
pub struct RunOptions {
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation on a terminal
    #[arg(long, short)]
    yes: bool,
    /// How long to wait for the CRDs and the webhook
    #[arg(long, default_value = "10m", value_parser = connection::parse_duration)]
    timeout: Duration,
    /// How long the provider may take to observe one database before its handover is undone
    #[arg(long, default_value = "5m", value_parser = connection::parse_duration)]
    observe_timeout: Duration,
    #[command(flatten)]
    select: Select,
    #[command(flatten)]
    common: CommonOptions,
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
pub struct CommonOptions {
    /// How to print the report
    #[arg(long, value_enum, default_value_t = ReportFormat::Text)]
    format: ReportFormat,
    /// First save the objects to this new file. `finish` numbers the name if it is taken
    #[arg(long, value_name = "FILE")]
    backup: Option<PathBuf>,
    /// Maximum requests at once
    #[arg(long, default_value = "8")]
    concurrency: NonZeroUsize,
    /// Maximum requests per second; 0 for no limit
    #[arg(long, default_value_t = 100)]
    rate_limit: u32,
    /// For the chart's Job: role bindings, as NAME or NAMESPACE/NAME, to delete once there is a report
    #[arg(long = "give-up", value_name = "BINDING", hide = true)]
    bindings_to_delete: Vec<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::Plan { diff, from: Some(backup), crds: Some(crds), select, common } => {
                plan_from_backup(&backup, &crds, &select, &common, diff)
            }
            Self::Plan { diff, select, common, .. } => {
                common.with_migrator(&select, RunMode::ReadOnly, async |migrator| migrator.plan(diff).await)
            }
            Self::Migrate(RunOptions { dry_run: true, select, common, .. }) => {
                let shows_diffs = false;
                common.with_migrator(&select, RunMode::ReadOnly, async |migrator| {
                    migrator.plan(shows_diffs).await
                })
            }
            Self::Rollback(RunOptions { dry_run: true, select, common, .. }) => {
                common.with_migrator(&select, RunMode::ReadOnly, async |migrator| {
                    migrator.plan_rollback().await
                })
            }
            Self::Recover(RunOptions { dry_run: true, select, common, .. }) => {
                common.with_migrator(&select, RunMode::ReadOnly, async |migrator| {
                    migrator.plan_recovery().await
                })
            }
            Self::Migrate(options) => {
                options.run(Question::Migrate, async |migrator, timeouts| migrator.migrate(timeouts).await)
            }
            Self::Rollback(options) => {
                options.run(Question::RollBack, async |migrator, timeouts| migrator.rollback(timeouts).await)
            }
            Self::Recover(options) => {
                options.run(Question::Recover, async |migrator, timeouts| migrator.recover(timeouts).await)
            }
            Self::Finish { remove_crds, ignore_sources, ignored, dry_run, yes, common } => finish(
                FinishOptions {
                    remove_crds,
                    ignores_all_sources: ignore_sources,
                    objects_with_ignored_source: ignored,
                    dry_run,
                },
                yes,
                common,
            ),
        }
    }
}

fn plan_from_backup(
    backup: &Path,
    crds: &Path,
    select: &Select,
    common: &CommonOptions,
    shows_diffs: bool,
) -> anyhow::Result<Exit> {
    // Drop the rules of the provider's previous upgrade, as for a live cluster. Only files in Git still need them.
    let pack = common.connection.pack.clone().load()?.without_previous_upgrade_rules();
    let new_crds = read_crds(crds)?;
    // Some fields are a one-item list in one provider release, and an object in another. Follow the new CRDs.
    let adapted_pack = new_crds.adapt_pack_to_crds(&pack);
    let selection = select.resolve(&adapted_pack)?;
    let objects = crate::backup::read(backup)?;
    let report =
        BackupPlanner { pack: &adapted_pack, release: &new_crds, selection: &selection, shows_diffs }
            .plan(&objects)?;
    RunMode::ReadOnly.print_report(&report, common.format, &backup.display().to_string())
}

fn finish(options: FinishOptions, skips_question: bool, mut common: CommonOptions) -> anyhow::Result<Exit> {
    // Users repeat `finish` until it passes. Each run saves different objects, so it needs a new file.
    if let Some(path) = &mut common.backup {
        let unused_path = unused_backup_path(path);
        if unused_path != *path {
            eprintln!("{} exists, so this backup goes to {}.", path.display(), unused_path.display());
        }
        *path = unused_path;
    }
    // Nothing is asked at the start. The migrator calls `confirm` once it knows the consequences.
    let run_mode = RunMode::ChangeWithoutAsking;
    let confirm = |consequences: &str| {
        eprintln!("{}", textwrap::fill(consequences, terminal_width().unwrap_or(usize::MAX)));
        if skips_question { Ok(true) } else { ask("Finish? There is no rollback after it.") }
    };
    common
        .with_migrator(&Select::default(), run_mode, async |migrator| migrator.finish(options, confirm).await)
}

impl RunOptions {
    fn run(
        self,
        question: Question,
        work: impl AsyncFnOnce(&Migrator, Timeouts) -> anyhow::Result<Report>,
    ) -> anyhow::Result<Exit> {
        // On a terminal, the progress bar replaces the INFO lines.
        let level = if std::io::stderr().is_terminal() { LevelFilter::WARN } else { LevelFilter::INFO };
        connection::init_logging(LogFormat::Text, level);
        let timeouts = Timeouts { cluster: self.timeout, provider: self.observe_timeout };
        let run_mode = if self.yes { RunMode::ChangeWithoutAsking } else { RunMode::AskThenChange(question) };
        self.common.with_migrator(&self.select, run_mode, async |migrator| work(migrator, timeouts).await)
    }
}

impl CommonOptions {
    /// Connects, asks for confirmation if needed, runs `work`, and prints its report.
    fn with_migrator(
        self,
        select: &Select,
        run_mode: RunMode,
        work: impl AsyncFnOnce(&Migrator) -> anyhow::Result<Report>,
    ) -> anyhow::Result<Exit> {
        let limits =
            RequestLimits { concurrency: self.concurrency, per_second: NonZeroU32::new(self.rate_limit) };
        connection::block_on(async {
            let (config, address) = self.connection.load_config().await?;
            run_mode.announce_cluster(&address);
            let (cluster, notes) = self.connection.connect(config, limits).await?;
            let selection = select.resolve(&cluster.pack)?;
            let migrator = Migrator::new(cluster.clone(), selection, self.backup);
            if !run_mode.confirm(&migrator, &address).await? {
                eprintln!("Nothing was changed.");
                return Ok(Exit::WorkLeft);
            }
            // A signal drops `work` wherever it is. That is safe, because the next run resumes after any write.
            let mut report = tokio::select! {
                // Poll the signal first, so that its handler is installed before the work starts.
                biased;
                failure = fail_on_signal() => failure,
                result = work(&migrator) => result,
            }?;
            report.notes.extend(notes);
            // As the Helm chart's Job, give up our rights now that there is a report. After an error they stay, for the
            // Job's next attempt.
            for binding in &self.bindings_to_delete {
                if let Err(error) = cluster.delete_binding(binding).await {
                    report.notes.push(format!("The Job keeps the rights of the binding {binding}: {error}"));
                }
            }
            run_mode.print_report(&report, self.format, &address.to_string())
        })
    }
}

async fn fail_on_signal() -> anyhow::Result<Report> {
    // On a terminal, keep the default action of Ctrl-C. The prompt of `finish` blocks the runtime's only thread, so a
    // handled signal would go unnoticed there.
    if std::io::stdin().is_terminal() {
        std::future::pending::<()>().await;
    }
    signals::termination()?.await;
    bail!("stopped by a signal. What is done stays done: run the command again for the rest")
}

impl Select {
    pub fn resolve(&self, pack: &Pack) -> anyhow::Result<Selection> {
        let kinds = self.kinds.iter().map(|word| kind_named(pack, word)).collect::<Result<_, _>>()?;
        Ok(Selection { kinds, names: self.names.clone(), labels: self.selector.clone() })
    }
}

fn kind_named(pack: &Pack, word: &str) -> anyhow::Result<Kind> {
    for kind in pack.kinds() {
        if [&kind.name, &kind.plural, &kind.crd_name()].iter().any(|name| name.eq_ignore_ascii_case(word)) {
            return Ok(kind.clone());
        }
    }
    let nearest_name = nearest(word, pack.kinds(), |kind| &kind.name).map_or("", |kind| &kind.name);
    let all_names = join(pack.kinds().map(|kind| &kind.name));
    bail!("no rule covers the kind {word:?}. The nearest is {nearest_name}; choose from {all_names}")
}
