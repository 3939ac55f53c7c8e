//! Carries a Crossplane cluster and its manifests across a provider upgrade that changes CRDs in place.
//!
//! The product is the `linode-migrate` binary. The library offers its engine:
//!
//! ```
//! let pack = linode_migrate::Pack::built_in()?;
//! let bucket = serde_json::json!({
//!     "apiVersion": "objectstorage.linode.upbound.io/v1alpha1",
//!     "kind": "Bucket",
//!     "spec": {"forProvider": {"cluster": "de-fra-1"}},
//! });
//! // The ids of the lossy changes to allow. This conversion loses nothing.
//! let accepted_decisions: [String; 0] = [];
//! let converted = linode_migrate::convert(&pack, &bucket, &accepted_decisions);
//! // `region` replaces `cluster`. The pack's table says that the storage cluster `de-fra-1` is in the region `de-fra-2`.
//! assert_eq!(converted.object["spec"]["forProvider"]["region"], "de-fra-2");
//! # Ok::<(), linode_migrate::PackError>(())
//! ```

#![deny(missing_docs)]

mod backup;
mod chart;
mod cluster;
mod confirm_and_report;
mod connection;
mod diff;
mod files;
mod input_options;
mod kinds_in_use;
mod kubeconfig;
mod output;
mod pack_options;
mod rehearse;
mod rules;
mod serve;
mod status;

use std::process::ExitCode;

use anstream::eprintln;
use clap::{CommandFactory, Parser, Subcommand};
use linode_migrate_core::base::names::TOOL;
pub use linode_migrate_core::engine::{Conversion, convert};
pub use linode_migrate_core::findings::{Finding, Severity};
pub use linode_migrate_core::rules::{Pack, PackError};

/// Carries a Crossplane cluster and its manifests across the provider-linode upgrade.
#[derive(Parser)]
#[command(name = TOOL, version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show where a cluster stands, and the command to run next. Start here
    #[command(
        after_help = "Exits 0, or 1 when something blocks or --wait runs out, or 2 when a cluster cannot be used."
    )]
    Status(status::Status),
    /// Write out the Helm chart
    Chart(chart::Chart),
    /// Before the upgrade: have the new provider, in a second cluster, look at your databases. Changes none of them
    #[command(
        after_help = "Exits 0, or 1 when something needs a decision, or 2 when a cluster cannot be used."
    )]
    Rehearse(rehearse::Rehearse),
    #[command(flatten)]
    Cluster(cluster::Command),
    #[command(flatten)]
    Files(files::Command),
    /// Render manifests, charts and kustomizations, and show what applying them would change at Linode. Changes nothing
    /// in the cluster
    #[command(
        after_help = "Exits 0 without a difference, 1 with one, or 2 when a source or the cluster cannot be read."
    )]
    Diff(diff::Diff),
    /// Compare two releases of a provider, and write and verify rule packs
    #[command(subcommand)]
    Rules(rules::Command),
    /// Run the webhooks and the controller. The chart does this
    Serve(serve::Serve),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// How a command ended. The numbers are the exit codes. They are ordered from best to worst, and where a command has
/// several results, such as one for each cluster, the worst wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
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
        Command::Status(command) => command.run(),
        Command::Chart(command) => command.run(),
        Command::Rehearse(command) => command.run(),
        Command::Files(command) => command.run(),
        Command::Diff(command) => command.run(),
        Command::Cluster(command) => command.run(),
        Command::Rules(command) => command.run(),
        Command::Serve(command) => command.run(),
        Command::Completions { shell } => print_completions(shell),
    };
    let exit = outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        Exit::Failed
    });
    ExitCode::from(exit as u8)
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), TOOL, &mut script);
    output::print(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Done)
}
