//! The options that name the files of a command, and say how to render the charts among them.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;

use anstream::eprintln;
use anyhow::Context;
use clap::Args;
use linode_migrate_files::{HelmOptions, Inputs};
use signal_hook::consts::{SIGINT, SIGTERM};

#[derive(Args)]
pub struct InputOptions {
    /// Files and directories; `-` or none reads standard input
    #[arg(value_name = "PATH", default_value = "-", hide_default_value = true)]
    paths: Vec<PathBuf>,
    /// Leave out what matches a pattern, written as in .gitignore
    #[arg(long = "exclude", value_name = "PATTERN")]
    excluded: Vec<String>,
    /// A values file to render each chart with. May be repeated
    #[arg(long, short = 'f', value_name = "FILE")]
    values: Vec<PathBuf>,
    /// The release's name to render each chart with
    #[arg(long, value_name = "NAME")]
    release: Option<String>,
    /// The release's namespace to render each chart with
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
}

impl InputOptions {
    pub fn reads_stdin(&self) -> bool {
        self.paths.iter().any(|path| path.as_os_str() == "-")
    }

    pub fn resolve(self) -> anyhow::Result<(Inputs, HelmOptions)> {
        let inputs = Inputs::new(&self.paths, &self.excluded).context("--exclude")?;
        if inputs.has_stdin() && io::stdin().is_terminal() {
            eprintln!("Reading standard input. For the files in this directory, add `.` to the command.");
        }
        let mut values = Vec::new();
        for file in &self.values {
            values.push(file.canonicalize().with_context(|| format!("--values {}", file.display()))?);
        }
        Ok((inputs, HelmOptions { values, release: self.release, namespace: self.namespace }))
    }
}

/// Ignores SIGINT and SIGTERM from now on. Call it before writing files: they are replaced one by one, and a signal
/// could leave a chart or Kustomize tree half converted.
pub fn ignore_termination_signals() -> io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        // A handler replaces the default action, which would end the process.
        let unread_flag = Arc::default();
        signal_hook::flag::register(signal, unread_flag)?;
    }
    Ok(())
}
