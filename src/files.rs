//! The `convert` and `check` commands, which work on files and need no cluster.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anstream::eprintln;
use anyhow::ensure;
use clap::{Args, Subcommand, ValueEnum};
use linode_migrate_core::documents::Context;
use linode_migrate_core::rules::Stage;
use linode_migrate_files::report::{Format, Report, pluralize};
use linode_migrate_files::{
    ExaminedInputs, Goal, examine_inputs, read_crds, to_patch, to_yaml_stream, write_in_place,
};

use crate::Exit;
use crate::input_options::{InputOptions, ignore_termination_signals};
use crate::output::print;
use crate::pack_options::PackOptions;

#[derive(Subcommand)]
pub enum Command {
    /// Convert manifests, charts, kustomizations and Compositions to the form that the new provider expects
    #[command(
        after_help = "Exits 0 when all is converted, 1 when something needs a decision, 2 on unreadable input."
    )]
    Convert {
        #[command(flatten)]
        options: ConversionOptions,
        /// Edit the files in place, changing only the lines that must change
        #[arg(long, short, conflicts_with = "diff")]
        write: bool,
        /// Print what --write would change, as a patch
        #[arg(long)]
        diff: bool,
    },
    /// Report outdated fields and kinds in manifests, charts, kustomizations and Compositions, changing nothing
    #[command(after_help = "Exits 0 when clean, 1 with findings, 2 on unreadable input.")]
    Check {
        #[command(flatten)]
        options: ConversionOptions,
        /// How to print the findings
        #[arg(long, value_enum, default_value = "text")]
        format: Format,
    },
}

#[derive(Args)]
pub struct ConversionOptions {
    #[command(flatten)]
    inputs: InputOptions,
    /// Allow a change that needs your consent, by the rule id in its finding. For example, monthly-window lets monthly
    /// maintenance windows become weekly
    #[arg(long = "accept", value_name = "RULE", value_delimiter = ',')]
    accepted: Vec<String>,
    /// Run only one stage of the conversion
    #[arg(long, value_enum, value_name = "STAGE")]
    only: Option<Only>,
    /// The new provider's CRDs, which decide whether a field such as `updates` is written as a one-item list or as an
    /// object: a file, a directory, an .xpkg file, or REGISTRY/REPOSITORY:TAG
    #[arg(long, value_name = "CRDS")]
    crds: Option<PathBuf>,
    #[command(flatten)]
    pack: PackOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Only {
    /// The changes that both providers accept. Apply them before the upgrade
    Fields,
    /// All other changes, such as new kinds and maps that become lists. Apply them after `migrate`
    Kinds,
}

impl From<Only> for Stage {
    fn from(only: Only) -> Self {
        match only {
            Only::Fields => Self::Fields,
            Only::Kinds => Self::Kinds,
        }
    }
}

impl Command {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::Convert { options, write: true, .. } => convert_in_place(options),
            Self::Convert { options, diff: true, .. } => convert_to_patch(options),
            Self::Convert { options, .. } => convert_to_stdout(options),
            Self::Check { options, format } => check(options, format),
        }
    }
}

fn convert_to_stdout(options: ConversionOptions) -> anyhow::Result<Exit> {
    let examined_inputs = options.examine(Goal::PrintYaml)?;
    let stream = to_yaml_stream(&examined_inputs);
    let report = Report::from(examined_inputs);
    // Print nothing if a file is unreadable: `kubectl apply --prune` would delete the missing objects.
    if !report.has_unreadable() {
        print(&stream)?;
    }
    Ok(print_findings(&report))
}

fn convert_to_patch(options: ConversionOptions) -> anyhow::Result<Exit> {
    let examined_inputs = options.examine(Goal::EditFiles)?;
    print(&to_patch(&examined_inputs))?;
    Ok(print_findings(&Report::from(examined_inputs)))
}

fn convert_in_place(options: ConversionOptions) -> anyhow::Result<Exit> {
    let reads_stdin = options.inputs.reads_stdin();
    ensure!(!reads_stdin, "--write cannot edit standard input. Name files or directories, such as `.`");
    let converts_only_fields = matches!(options.only, Some(Only::Fields));
    let mut examined_inputs = options.examine(Goal::EditFiles)?;
    ignore_termination_signals()?;
    let written_count = write_in_place(&mut examined_inputs);
    let report = Report::from(examined_inputs);
    let exit = print_findings(&report);
    eprintln!("Rewrote {}.", pluralize(written_count, "file"));
    if written_count > 0 && exit == Exit::Done && report.is_all_fixable() {
        eprintln!("Every edit above is made, and nothing is left to do by hand.");
    }
    if converts_only_fields {
        eprintln!(
            "Objects of a replaced kind stay as they are. Convert those after `migrate`, without --only."
        );
    }
    Ok(exit)
}

fn check(options: ConversionOptions, format: Format) -> anyhow::Result<Exit> {
    let report = Report::from(options.examine(Goal::ReportOnly)?);
    let colour = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    print(&report.render(format, colour))?;
    Ok(exit_for(&report, report.has_findings()))
}

impl ConversionOptions {
    /// Loads the conversion rules (the pack) and examines all inputs. An unreadable file is recorded in the result, and
    /// is no error here.
    fn examine(self, goal: Goal) -> anyhow::Result<ExaminedInputs> {
        let mut pack = self.pack.load()?;
        if let Some(crds) = &self.crds {
            pack = read_crds(crds)?.adapt_pack_to_crds(&pack).into_owned();
        }
        let pack_of_stage = self.only.map(|only| pack.for_stage(only.into()));
        // `accepting` fails on an id that its pack lacks, and `--accept` may name a rule that `--only` leaves out. So
        // validate against the whole pack, and only then switch to the rules of the chosen stage.
        let mut context = Context::new(&pack).accepting(self.accepted)?;
        context.pack = pack_of_stage.as_ref().unwrap_or(&pack);
        let (inputs, helm) = self.inputs.resolve()?;
        Ok(examine_inputs(&context, &inputs, &helm, goal))
    }
}

/// Prints the findings of `convert` to standard error, and returns its exit code.
fn print_findings(report: &Report) -> Exit {
    // Ignore a failed write, so that the exit code still reports the result.
    io::stderr().write_all(report.brief().as_bytes()).ok();
    exit_for(report, report.needs_decision())
}

fn exit_for(report: &Report, has_work_left: bool) -> Exit {
    if report.has_unreadable() {
        Exit::Failed
    } else if has_work_left {
        Exit::WorkLeft
    } else {
        Exit::Done
    }
}
