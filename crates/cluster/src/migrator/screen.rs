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
        let mut head = vec![
            format!("Cluster   {}", self.place),
            format!(
                "Provider  {}",
                self.provider.as_deref().unwrap_or("unknown: no Provider object could be read")
            ),
            format!("Stage     {}", paint(BOLD, self.stage)),
        ];
        if let Some(Job { name, state, log_command }) = &self.job {
            let state = if *state == JobState::Running { "is running" } else { "has failed" };
            head.extend([format!("Job       {name} {state}. Its log:"), format!("          {log_command}")]);
        }
        head.push(String::new());
        head.extend(self.milestones.iter().map(|Milestone { what, done }| match done {
            true => format!("{} {what}", paint(GREEN, "✓")),
            false => format!("· {what}"),
        }));
        let mut foot = vec![String::new()];
        if let Some(next) = &self.next {
            let advice = format!("{} {}", paint(BOLD, "Next:"), next.why);
            foot.extend(advice.lines().flat_map(|line| wrapped(line, Some(WIDTH))));
            foot.extend(
                next.command.iter().flat_map(|command| command.lines()).map(|line| format!("  {line}")),
            );
        }
        let rows = |line: &String| measure_text_width(line).div_ceil(WIDTH).max(1);
        let room = HEIGHT.saturating_sub(head.iter().chain(&foot).map(rows).sum::<usize>() + 1).max(1);

        let blockers = self.blockers.iter().map(|line| format!("{} {line}", paint(RED, "✗")));
        let warnings = self.warnings.iter().map(|line| format!("{} {line}", paint(YELLOW, "!")));
        let whole: Vec<_> = blockers.chain(warnings).collect();
        // Wrap the findings. If they do not fit, cut each to one line. If they still do not fit, omit the last ones.
        let mut findings: Vec<_> = whole.iter().flat_map(|line| wrapped(line, Some(WIDTH))).collect();
        if findings.len() > room {
            findings = whole.iter().map(|line| truncate_str(line, WIDTH, "…").into_owned()).collect();
        }
        if findings.len() > room {
            let more = findings.split_off(room - 1).len();
            findings.push(format!("  and {more} more, which `{TOOL} plan` shows"));
        }
        if !findings.is_empty() {
            head.push(String::new());
        }
        [head, findings, foot].concat().into_iter().map(|line| line + "\n").collect()
    }

    /// Renders one aligned row for each cluster: its context, stage, provider package and first blocker.
    pub fn to_lines(fleet: &[Self]) -> String {
        let name = |status: &Self| one_line(status.place.context.as_deref().unwrap_or_default());
        let widest = |cell: &dyn Fn(&Self) -> String| {
            fleet.iter().map(|status| cell(status).chars().count()).max().unwrap_or(0)
        };
        let version = |status: &Self| {
            status
                .provider
                .as_deref()
                .and_then(|package| package.rsplit('/').next())
                .unwrap_or("-")
                .to_owned()
        };
        let (names, stages, versions) =
            (widest(&name), widest(&|status| status.stage.to_string()), widest(&version));
        let line = |status: &Self| {
            let remark = match &status.blockers[..] {
                [] => String::new(),
                [only] => format!("{} {only}", paint(RED, "✗")),
                [first, rest @ ..] => format!("{} {first}; {} more", paint(RED, "✗"), rest.len()),
            };
            let cells = format!(
                "{:names$}  {:stages$}  {:versions$}  {remark}",
                name(status),
                status.stage,
                version(status)
            );
            cells.trim_end().to_owned() + "\n"
        };
        fleet.iter().map(line).collect()
    }
}
