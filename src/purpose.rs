//! How a cluster command begins and ends, which depends on whether it changes anything.

use std::io::{self, IsTerminal};

use anstream::{eprint, eprintln};
use clap::ValueEnum;
use linode_migrate_cluster::migrator::{Layout, Place, Report};

use crate::Exit;
use crate::output::{print, print_styled, terminal_width};

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// For a change ticket, with every object and finding
    Markdown,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Plan,
    Change {
        /// What to ask on a terminal first.
        question: Option<&'static str>,
    },
}

impl Purpose {
    pub fn announce_cluster(self, place: &Place) {
        if let Self::Change { .. } = self {
            eprintln!("Cluster: {place}");
        }
    }

    pub fn is_confirmed(self) -> io::Result<bool> {
        let has_terminal = io::stdin().is_terminal() && io::stderr().is_terminal();
        let Self::Change { question: Some(question) } = self else { return Ok(true) };
        if !has_terminal {
            return Ok(true);
        }
        eprint!("{question} [y/N] ");
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        Ok(["y", "yes"].contains(&&*answer.trim().to_lowercase()))
    }

    /// `subject` names the cluster or the backup.
    pub fn print_report(self, report: &Report, format: Format, subject: &str) -> anyhow::Result<Exit> {
        let is_plan = matches!(self, Self::Plan);
        match format {
            Format::Text => print_styled(&report.to_text(Layout { width: terminal_width(), is_plan }))?,
            Format::Json => print(&format!("{:#}\n", serde_json::to_value(report)?))?,
            Format::Markdown => print(&report.to_markdown(subject))?,
        }
        let is_unfinished = if is_plan { report.needs_a_person() } else { report.has_work_left() };
        Ok(if is_unfinished { Exit::WorkLeft } else { Exit::Done })
    }
}
