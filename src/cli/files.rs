//! The commands that work on files.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use clap::{Args, Subcommand, ValueEnum};
use rayon::prelude::*;

use super::Exit;
use super::options::PackOptions;
use super::output::print;
use crate::documents::Context;
use crate::files::report::{Format, Report, count};
use crate::files::{self, Examined, Overlays, Source};
use crate::rules::Stage;
use crate::syntax::Unreadable;

/// Examined on all cores, then handled in order. It bounds the memory that waits in between.
const FILES_AT_ONCE: usize = 128;

#[derive(Subcommand)]
pub enum Command {
    /// Convert manifests and Compositions to the form that the new provider expects
    #[command(
        after_help = "Exits 0 when all is converted, 1 when something needs a decision, 2 on unreadable input."
    )]
    Convert {
        #[command(flatten)]
        input: Input,
        /// Edit the files in place, changing only the lines that must change
        #[arg(long, short, conflicts_with = "diff")]
        write: bool,
        /// Print what --write would change, as a patch
        #[arg(long)]
        diff: bool,
    },
    /// Report old forms in manifests and Compositions, changing nothing
    #[command(after_help = "Exits 0 when clean, 1 with findings, 2 on unreadable input.")]
    Check {
        #[command(flatten)]
        input: Input,
        /// How to print the findings
        #[arg(long, value_enum, default_value = "text")]
        format: Format,
    },
}

#[derive(Args)]
pub struct Input {
    /// Files and directories; `-` or none reads standard input
    #[arg(value_name = "PATH", default_value = "-", hide_default_value = true)]
    paths: Vec<PathBuf>,
    /// Take a decision, such as monthly-window
    #[arg(long = "accept", value_name = "RULE", value_delimiter = ',')]
    accepted: Vec<String>,
    /// Take only one stage of the conversion
    #[arg(long, value_enum, value_name = "STAGE")]
    only: Option<Only>,
    #[command(flatten)]
    pack: PackOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Only {
    /// The changes that both providers accept. Apply them before the upgrade
    Fields,
    /// The rest: new kinds and new shapes. Apply them after `migrate`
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
            Self::Convert { input, write: true, .. } => write(input),
            Self::Convert { input, diff: true, .. } => diff(input),
            Self::Convert { input, .. } => convert(input),
            Self::Check { input, format } => check(input, format),
        }
    }
}

fn convert(input: Input) -> anyhow::Result<Exit> {
    let mut stream = String::new();
    let report = input.examine(|source, file| files::stream(&mut stream, source, file))?;
    // Half of the input must not reach `kubectl apply --prune`.
    if !report.has_unreadable() {
        print(&stream)?;
    }
    Ok(conclude(&report))
}

fn diff(input: Input) -> anyhow::Result<Exit> {
    let mut patch = String::new();
    let report = input.examine(|source, file| {
        file.report_unsafe_edit();
        patch += &files::diff(source, file);
        Ok(())
    })?;
    print(&patch)?;
    Ok(conclude(&report))
}

fn write(input: Input) -> anyhow::Result<Exit> {
    let reads_stdin = input.paths.iter().any(|path| path.as_os_str() == "-");
    ensure!(!reads_stdin, "--write cannot edit standard input. Name files or directories, such as `.`");
    let mut written = 0;
    let report = input.examine(|source, file| {
        file.report_unsafe_edit();
        written += usize::from(files::write(source, file)?);
        Ok(())
    })?;
    let exit = conclude(&report);
    eprintln!("Rewrote {}.", count(written, "file"));
    Ok(exit)
}

fn check(input: Input, format: Format) -> anyhow::Result<Exit> {
    let report = input.examine(|_, file| {
        file.report_unsafe_edit();
        Ok(())
    })?;
    let colour = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    print(&report.render(format, colour))?;
    Ok(exit(&report, report.has_findings()))
}

impl Input {
    /// Hands over each file that can be read. One that cannot never stops the others.
    fn examine(
        self,
        mut handle: impl FnMut(&Source, &mut Examined) -> Result<(), Unreadable>,
    ) -> anyhow::Result<Report> {
        let pack = self.pack.load()?;
        let staged = self.only.map(|only| pack.only(only.into()));
        let mut context = Context::new(&pack).accepting(self.accepted).map_err(|message| anyhow!(message))?;
        context.pack = staged.as_ref().unwrap_or(&pack);
        let sources = files::discover(&self.paths);
        if sources.iter().any(|source| source.path().is_none()) && io::stdin().is_terminal() {
            eprintln!("Reading standard input. For the files in this directory, add `.` to the command.");
        }
        let overlays = Overlays::around(&sources);
        let mut report = Report::default();
        let examine = |source: &Source| {
            source.read().and_then(|text| files::examine(&context, &overlays, source, text))
        };
        for batch in sources.chunks(FILES_AT_ONCE) {
            for (source, outcome) in batch.iter().zip(batch.par_iter().map(examine).collect::<Vec<_>>()) {
                report.add(
                    source,
                    outcome.and_then(|mut file| handle(source, &mut file).map(|()| file.findings)),
                );
            }
        }
        Ok(report)
    }
}

fn conclude(report: &Report) -> Exit {
    // The exit code says what matters even when nobody reads the findings.
    io::stderr().write_all(report.brief().as_bytes()).ok();
    exit(report, report.needs_decision())
}

fn exit(report: &Report, work_left: bool) -> Exit {
    match (report.has_unreadable(), work_left) {
        (true, _) => Exit::Failed,
        (false, true) => Exit::WorkLeft,
        (false, false) => Exit::Done,
    }
}
