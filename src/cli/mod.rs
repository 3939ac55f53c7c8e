//! The command line.

mod files;
mod options;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Carries a Crossplane cluster and its manifests across the provider-linode upgrade.
#[derive(Parser)]
#[command(name = crate::names::TOOL, version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Files(files::Command),
}

/// How a command ended. The numbers are the exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done = 0,
    /// Something is left for a person to decide or do.
    WorkLeft = 1,
    /// The input could not be read, or the cluster could not be used.
    Failed = 2,
}

/// Runs the command that the process's arguments name.
#[must_use]
pub fn run() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Files(command) => command.run(),
    };
    let exit = outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        Exit::Failed
    });
    ExitCode::from(exit as u8)
}
