//! Renders `status` for a terminal: one screen for a cluster, or one line for each of several clusters.

use console::{measure_text_width, truncate_str};
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::one_line;

use super::job::{Job, JobState};
use super::status::{Milestone, Status};
use super::text::{BOLD, GREEN, RED, YELLOW, paint, wrapped};

/// The screen's size, in columns and rows.
const WIDTH: usize = 80;
const HEIGHT: usize = 24;

impl Status {
    /// Renders one cluster, with ANSI colours.
    pub fn to_screen(&self) -> String {
        let mut head = self.head_lines();
        let foot = self.foot_lines();
        let used_rows: usize = head.iter().chain(&foot).map(|line| rows_of(line)).sum();
        // One more row is the blank line above the findings.
        let free_rows = HEIGHT.saturating_sub(used_rows + 1).max(1);
        let findings = self.finding_lines(free_rows);
        if !findings.is_empty() {
            head.push(String::new());
        }
        [head, findings, foot].concat().into_iter().map(|line| line + "\n").collect()
    }

    /// The cluster, its stage and the milestones.
    fn head_lines(&self) -> Vec<String> {
        let provider = self.provider.as_deref().unwrap_or("unknown: no Provider object could be read");
        let mut lines = vec![
            format!("Cluster   {}", self.address),
            format!("Provider  {provider}"),
            format!("Stage     {}", paint(BOLD, self.stage)),
        ];
        if let Some(Job { name, state, log_command }) = &self.job {
            let state_text = if *state == JobState::Running { "is running" } else { "has failed" };
            lines.push(format!("Job       {name} {state_text}. Its log:"));
            lines.push(format!("          {log_command}"));
        }
        lines.push(String::new());
        for Milestone { what, done } in &self.milestones {
            lines.push(if *done { format!("{} {what}", paint(GREEN, "✓")) } else { format!("· {what}") });
        }
        lines
    }

    /// A blank line, and then the next step.
    fn foot_lines(&self) -> Vec<String> {
        let mut lines = vec![String::new()];
        let Some(next) = &self.next else { return lines };
        let advice = format!("{} {}", paint(BOLD, "Next:"), next.why);
        lines.extend(advice.lines().flat_map(|line| wrapped(line, Some(WIDTH))));
        if let Some(command) = &next.command {
            lines.extend(command.lines().map(|line| format!("  {line}")));
        }
        lines
    }

    /// The blockers and then the warnings, in at most `free_rows` lines.
    fn finding_lines(&self, free_rows: usize) -> Vec<String> {
        let blockers = self.blockers.iter().map(|line| format!("{} {line}", paint(RED, "✗")));
        let warnings = self.warnings.iter().map(|line| format!("{} {line}", paint(YELLOW, "!")));
        let findings: Vec<_> = blockers.chain(warnings).collect();
        // Wrap the findings. If they do not fit, cut each to one line. If they still do not fit, omit the last ones.
        let mut lines: Vec<_> = findings.iter().flat_map(|line| wrapped(line, Some(WIDTH))).collect();
        if lines.len() > free_rows {
            lines = findings.iter().map(|line| truncate_str(line, WIDTH, "…").into_owned()).collect();
        }
        if lines.len() > free_rows {
            let shown = free_rows - 1;
            let omitted = lines.len() - shown;
            lines.truncate(shown);
            lines.push(format!("  and {omitted} more, which `{TOOL} plan` shows"));
        }
        lines
    }

    /// Renders one aligned row for each cluster: its context, stage, provider package and first blocker.
    pub fn to_fleet_table(fleet: &[Self]) -> String {
        let context_width = widest(fleet.iter().map(Self::context_cell));
        let stage_width = widest(fleet.iter().map(|status| status.stage.to_string()));
        let package_width = widest(fleet.iter().map(Self::package_cell));
        let mut text = String::new();
        for status in fleet {
            let row = format!(
                "{:context_width$}  {:stage_width$}  {:package_width$}  {}",
                status.context_cell(),
                status.stage,
                status.package_cell(),
                status.blocker_cell()
            );
            text.push_str(row.trim_end());
            text.push('\n');
        }
        text
    }

    fn context_cell(&self) -> String {
        one_line(self.address.context.as_deref().unwrap_or_default())
    }

    /// The provider's package, without its registry and organisation.
    fn package_cell(&self) -> String {
        self.provider.as_deref().and_then(|package| package.rsplit('/').next()).unwrap_or("-").to_owned()
    }

    fn blocker_cell(&self) -> String {
        match &self.blockers[..] {
            [] => String::new(),
            [only] => format!("{} {only}", paint(RED, "✗")),
            [first, rest @ ..] => format!("{} {first}; {} more", paint(RED, "✗"), rest.len()),
        }
    }
}

/// How many rows of the screen the line takes.
fn rows_of(line: &str) -> usize {
    measure_text_width(line).div_ceil(WIDTH).max(1)
}

fn widest(cells: impl Iterator<Item = String>) -> usize {
    cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
}
