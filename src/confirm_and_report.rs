//! Asks for confirmation before a cluster command, and prints its report afterwards. Both depend on the `Purpose`:
//! whether the command only plans, or changes the cluster.

use std::io::{self, IsTerminal};

use anstream::{eprint, eprintln};
use linode_migrate_cluster::migrator::{ClusterAddress, Layout, Migrator, Report};
use linode_migrate_core::base::one_line;
use linode_migrate_files::report::pluralize;

use crate::Exit;
use crate::output::{ReportFormat, print, print_styled, terminal_width};

#[derive(Clone, Copy)]
pub enum RunMode {
    ReadOnly,
    /// A command in this mode may still ask later, as `finish` does.
    ChangeWithoutAsking,
    /// Asks first, if there is a terminal.
    AskThenChange(Question),
}

#[derive(Clone, Copy)]
pub enum Question {
    Migrate,
    Recover,
    RollBack,
}

fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks a yes/no question. Without a terminal, returns true without asking.
pub fn ask(question: &str) -> io::Result<bool> {
    if !has_terminal() {
        return Ok(true);
    }
    eprint!("{question} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

impl RunMode {
    pub fn announce_cluster(self, address: &ClusterAddress) {
        if matches!(self, Self::ChangeWithoutAsking | Self::AskThenChange(_)) {
            eprintln!("Cluster: {address}");
        }
    }

    /// Asks the command's question, if it has one and there is a terminal. Returns whether to go on.
    pub async fn confirm(self, migrator: &Migrator, address: &ClusterAddress) -> anyhow::Result<bool> {
        let Self::AskThenChange(question) = self else { return Ok(true) };
        // `ask` tests this too, but only after the databases would have been counted.
        if !has_terminal() {
            return Ok(true);
        }
        let cluster = one_line(address.context.as_deref().or(address.server.as_deref()).unwrap_or_default());
        let prompt = match question {
            Question::Migrate => {
                let databases = pluralize(migrator.count_pending_handovers().await?, "database");
                format!("Convert the stored objects, and move {databases} to the new kinds, on {cluster}?")
            }
            Question::Recover => format!("Keep the databases whose objects are being deleted on {cluster}?"),
            Question::RollBack => format!("Give the objects on {cluster} their old forms and kinds back?"),
        };
        Ok(ask(&prompt)?)
    }

    /// Prints the report, and returns the exit code. `subject` names the cluster or the backup, for Markdown.
    pub fn print_report(self, report: &Report, format: ReportFormat, subject: &str) -> anyhow::Result<Exit> {
        let is_plan = matches!(self, Self::ReadOnly);
        match format {
            ReportFormat::Text => print_styled(&report.to_text(Layout { width: terminal_width(), is_plan }))?,
            ReportFormat::Json => print(&format!("{:#}\n", serde_json::to_value(report)?))?,
            ReportFormat::Markdown => print(&report.to_markdown(subject))?,
        }
        let is_unfinished = if is_plan { report.needs_user_action() } else { report.has_work_left() };
        Ok(if is_unfinished { Exit::WorkLeft } else { Exit::Done })
    }
}
