//! Renders a `Report` for a terminal: the diffs, a body of changed objects and their findings, and a footer. Errors
//! come last in the body, next to the footer's totals. A long plan is shortened to fit.

use anstyle::{AnsiColor, Style};
use indexmap::IndexSet;
use linode_migrate_core::base::{join, one_line};
use linode_migrate_core::change::Side;
use linode_migrate_core::findings::{Finding, Severity};

use super::Report;
use super::groups::{Group, group_by_state_and_steps, group_findings};
use crate::client::Probe;

pub const BOLD: Style = Style::new().bold();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const GREEN: Style = AnsiColor::Green.on_default();
const CYAN: Style = AnsiColor::Cyan.on_default();

/// The maximum length of a plan, not counting diffs.
const PLAN_LINES: usize = 50;
const NAMES_SHOWN: usize = 4;

#[derive(Clone, Copy)]
pub struct Layout {
    /// The terminal's width. With None, no line is wrapped.
    pub width: Option<usize>,
    /// A plan is shortened to `PLAN_LINES`. The report of a real run is its only record, so it keeps every error.
    pub is_plan: bool,
}

/// How far the findings are shortened. Each level includes the cuts of those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Brevity {
    Whole,
    /// A finding of severity `Note` shows only its rule and its objects.
    NoNoteMessages,
    /// Errors that differ only in the values that they quote are grouped.
    ErrorsMerged,
    NoWarningMessages,
    /// The findings of severity `Note` become one line: `notes: RULE, RULE`.
    NotesOnOneLine,
}

pub fn paint(style: Style, text: impl std::fmt::Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Wraps `line`, and indents the continuation lines. It never splits a word, which the user may need to copy.
pub fn wrapped(line: &str, width: Option<usize>) -> Vec<String> {
    let own_indent = line.len() - line.trim_start().len();
    let indent = " ".repeat(own_indent.max(2));
    let options = textwrap::Options::new(width.unwrap_or(usize::MAX))
        .subsequent_indent(&indent)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(line, options).into_iter().map(Into::into).collect()
}

impl Layout {
    fn wrap(self, lines: &[String]) -> Vec<String> {
        lines.iter().flat_map(|line| wrapped(line, self.width)).collect()
    }
}

impl Brevity {
    fn shows_message_of(self, severity: Severity) -> bool {
        match severity {
            Severity::Note => self < Self::NoNoteMessages,
            Severity::Warning => self < Self::NoWarningMessages,
            Severity::Error => true,
        }
    }

    /// Whether findings that differ only in the values that they quote are shown as one.
    fn merges_similar(self, finding: &Finding) -> bool {
        !finding.is_error() || self >= Self::ErrorsMerged
    }
}

impl Report {
    /// Renders the report, with ANSI colours.
    pub fn to_text(&self, layout: Layout) -> String {
        let footer = layout.wrap(&self.footer());
        let max_body_lines =
            if layout.is_plan { PLAN_LINES.saturating_sub(footer.len() + 1) } else { usize::MAX };
        let mut body = self.body_within(max_body_lines, layout);
        if !body.is_empty() {
            body.push(String::new());
        }
        self.diffs().into_iter().chain(body).chain(footer).map(|line| line + "\n").collect()
    }

    /// The wrapped body. If it has more than `max_lines`, it is shortened and starts with a hint that says so.
    fn body_within(&self, max_lines: usize, layout: Layout) -> Vec<String> {
        let mut body = layout.wrap(&self.body(Brevity::Whole, layout));
        if body.len() <= max_lines {
            return body;
        }
        let hint =
            wrapped("Shortened to fit. `--format markdown` has every object and finding.", layout.width);
        let room = max_lines.saturating_sub(hint.len());
        for brevity in [
            Brevity::NoNoteMessages,
            Brevity::ErrorsMerged,
            Brevity::NoWarningMessages,
            Brevity::NotesOnOneLine,
        ] {
            if body.len() > room {
                body = layout.wrap(&self.body(brevity, layout));
            }
        }
        // If it is still too long, drop lines from the start, because the errors are at the end. Then drop any
        // indented lines, so that the output does not begin in the middle of a finding.
        let excess = body.len().saturating_sub(room);
        let tail = body.into_iter().skip(excess).skip_while(|line| line.starts_with(' '));
        hint.into_iter().chain(tail).collect()
    }

    fn diffs(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for entry in &self.objects {
            let Some(diff) = &entry.diff else { continue };
            lines.push(paint(BOLD, &entry.key));
            lines.extend(diff.lines().map(|line| match line.chars().next() {
                Some('-') => paint(AnsiColor::Red.on_default(), line),
                Some('+') => paint(GREEN, line),
                Some('@') => paint(CYAN, line),
                _ => line.to_owned(),
            }));
            lines.push(String::new());
        }
        lines
    }

    fn body(&self, brevity: Brevity, layout: Layout) -> Vec<String> {
        let mut lines = self.step_lines();
        lines.extend(self.finding_lines(brevity, layout));
        for (key, error) in self.failures() {
            lines.push(format!("{}: {key}: {}", paint(RED, "failed"), one_line(error)));
        }
        lines
    }

    /// Lists the objects that change, grouped by their state and steps.
    fn step_lines(&self) -> Vec<String> {
        let is_rehearsal = self.objects.iter().any(|entry| entry.rehearsal.is_some());
        let mut lines = Vec::new();
        for ((state, steps), objects) in group_by_state_and_steps(self) {
            // Blocked and failed objects are listed later, with their errors. Only `rehearse` shows their steps too.
            if state.is_blocked_or_failed() && !is_rehearsal {
                continue;
            }
            lines.push(format!("{}: {}", paint(BOLD, state), objects.names_up_to(NAMES_SHOWN)));
            if !steps.is_empty() {
                lines.push(format!("  {}", steps.join("; ")));
            }
            if let Some(meaning) = state.meaning() {
                lines.push(format!("  {meaning}"));
            }
        }
        lines
    }

    /// Lists each group of similar findings with its objects, the errors last.
    fn finding_lines(&self, brevity: Brevity, layout: Layout) -> Vec<String> {
        let mut lines = Vec::new();
        let mut groups = group_findings(self, |finding| brevity.merges_similar(finding));
        if brevity == Brevity::NotesOnOneLine {
            let note_groups = groups.extract_if(.., |group| group.finding.severity == Severity::Note);
            let distinct_rules: IndexSet<_> = note_groups.map(|group| &group.finding.rule).collect();
            if !distinct_rules.is_empty() {
                lines.push(format!("{}: {}", paint(CYAN, "notes"), join(distinct_rules)));
            }
        }
        for group in &groups {
            lines.push(heading_line(group, layout));
            if brevity.shows_message_of(group.finding.severity) {
                lines.push(message_line(group));
            }
        }
        lines
    }

    /// The remarks and problems that concern no single object, the totals and the next step. It is never shortened.
    fn footer(&self) -> Vec<String> {
        let mut lines = Vec::new();
        lines.extend(self.notes.iter().map(|note| format!("{}: {note}", paint(CYAN, "note"))));
        lines.extend(self.problems.iter().map(|problem| format!("{}: {problem}", paint(RED, "error"))));
        lines.extend(self.totals());
        lines.push(format!("{} {}", paint(BOLD, "Next:"), self.next));
        lines
    }

    pub(super) fn totals(&self) -> Vec<String> {
        let before = self.count_crds_on(Side::Before);
        let after = self.count_crds_on(Side::After);
        let absent = self.crds.len() - before - after;
        let webhook = match self.worst_probe() {
            Probe::Untested => None,
            Probe::Live => Some("ready"),
            Probe::NotPermitted => Some("unknown, as these credentials may not make a dry run"),
            Probe::Obstructed(_) => Some("unknown, as something else refuses our dry runs"),
            Probe::NotBridged => Some("not ready, as the CRDs do not take both forms yet"),
            Probe::WebhookSilent => Some("not installed, or not reachable"),
        };
        let counts = join(self.summary.iter().map(|(state, count)| format!("{count} {state}")));
        let mut totals = Vec::new();
        if !self.crds.is_empty() {
            totals.push(format!(
                "CRDs: {before} of the old provider, {after} of the new, {absent} not installed."
            ));
        }
        if let Some(state) = webhook {
            totals.push(format!("Webhook: {state}."));
        }
        totals.push(format!("Objects: {}.", if counts.is_empty() { "none" } else { &counts }));
        totals
    }
}

/// Such as `error[RULE]: Instance "a", "b" and 3 more`.
fn heading_line(Group { finding, objects, .. }: &Group<'_>, layout: Layout) -> String {
    let style = match finding.severity {
        Severity::Note => CYAN,
        Severity::Warning => YELLOW,
        Severity::Error => RED,
    };
    let names_every_object = finding.severity == Severity::Error && !layout.is_plan;
    let max_names = if names_every_object { usize::MAX } else { NAMES_SHOWN };
    let title = paint(style, format_args!("{}[{}]", finding.severity, finding.rule));
    format!("{title}: {}", objects.names_up_to(max_names))
}

fn message_line(group: &Group<'_>) -> String {
    let fits_only_first_object = group.has_differing_texts && group.objects.keys.len() > 1;
    let prefix = if fits_only_first_object { "For the first of them: " } else { "" };
    format!("  {prefix}{}", one_line(&group.finding.to_string()))
}
