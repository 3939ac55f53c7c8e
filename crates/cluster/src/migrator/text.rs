//! Renders a `Report` for a terminal. Errors come last, next to the summary. A long plan is shortened to fit.

use anstyle::{AnsiColor, Style};
use linode_migrate_core::base::{join, one_line};
use linode_migrate_core::change::Side;
use linode_migrate_core::findings::{Finding, Severity};

use super::Report;
use super::groups::{Group, by_steps, groups};
use super::report::State;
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

/// Each level leaves out more than the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Brevity {
    Whole,
    /// Notes show their rule and objects, but no message.
    NotesNamed,
    /// Errors that differ only in the values that they quote are grouped.
    ErrorsMerged,
    /// Warnings lose their message too.
    WarningsNamed,
    /// All notes become one line that lists their rules.
    NotesCounted,
}

pub fn paint(style: Style, text: impl std::fmt::Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Wraps `line`, and indents the continuation lines. It never splits a word, which the user may need to copy.
pub fn wrapped(line: &str, width: Option<usize>) -> Vec<String> {
    let indent = " ".repeat((line.len() - line.trim_start().len()).max(2));
    let options = textwrap::Options::new(width.unwrap_or(usize::MAX))
        .subsequent_indent(&indent)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(line, options).into_iter().map(Into::into).collect()
}

impl Report {
    /// Renders the report, with ANSI colours.
    pub fn to_text(&self, layout: Layout) -> String {
        let wrap = |lines: Vec<String>| {
            lines.iter().flat_map(|line| wrapped(line, layout.width)).collect::<Vec<_>>()
        };
        let ending = wrap(self.ending());
        let room = if layout.is_plan { PLAN_LINES.saturating_sub(ending.len() + 1) } else { usize::MAX };
        let mut body = wrap(self.body(Brevity::Whole, layout));
        if body.len() > room {
            let hint =
                wrap(vec!["Shortened to fit. `--format markdown` has every object and finding.".to_owned()]);
            let room = room.saturating_sub(hint.len());
            for brevity in
                [Brevity::NotesNamed, Brevity::ErrorsMerged, Brevity::WarningsNamed, Brevity::NotesCounted]
            {
                if body.len() > room {
                    body = wrap(self.body(brevity, layout));
                }
            }
            // If it is still too long, drop lines from the start, because the errors are at the end. Then drop any
            // indented lines, so that the output does not begin in the middle of a finding.
            let cut = body.len().saturating_sub(room);
            body = hint
                .into_iter()
                .chain(body.into_iter().skip(cut).skip_while(|line| line.starts_with(' ')))
                .collect();
        }
        if !body.is_empty() {
            body.push(String::new());
        }
        self.diffs().into_iter().chain(body).chain(ending).map(|line| line + "\n").collect()
    }

    fn diffs(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (key, diff) in self.objects.iter().filter_map(|entry| Some((&entry.key, entry.diff.as_ref()?))) {
            lines.push(paint(BOLD, key));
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
        let mut lines = Vec::new();
        // Blocked and failed objects are listed below, with their errors. `rehearse` lists their steps here too.
        let is_rehearsal = self.objects.iter().any(|entry| entry.rehearsal.is_some());
        for ((state, steps), objects) in
            by_steps(self).into_iter().filter(|((state, _), _)| *state < State::Blocked || is_rehearsal)
        {
            lines.push(format!("{}: {}", paint(BOLD, state), objects.listed(NAMES_SHOWN)));
            if !steps.is_empty() {
                lines.push(format!("  {}", steps.join("; ")));
            }
            lines.extend(state.meaning().map(|meaning| format!("  {meaning}")));
        }
        let is_named_only = |finding: &Finding| match finding.severity {
            Severity::Note => brevity >= Brevity::NotesNamed,
            Severity::Warning => brevity >= Brevity::WarningsNamed,
            Severity::Error => false,
        };
        let mut groups = groups(self, |finding| !finding.is_error() || brevity >= Brevity::ErrorsMerged);
        if brevity == Brevity::NotesCounted {
            let mut rules: Vec<_> = groups
                .extract_if(.., |group| group.finding.severity == Severity::Note)
                .map(|group| &group.finding.rule)
                .collect();
            rules.dedup();
            if !rules.is_empty() {
                lines.push(format!("{}: {}", paint(CYAN, "notes"), join(rules)));
            }
        }
        for Group { finding, objects, varies } in groups {
            let (style, most) = match finding.severity {
                Severity::Note => (CYAN, NAMES_SHOWN),
                Severity::Warning => (YELLOW, NAMES_SHOWN),
                Severity::Error => (RED, if layout.is_plan { NAMES_SHOWN } else { usize::MAX }),
            };
            let title = paint(style, format_args!("{}[{}]", finding.severity, finding.rule));
            lines.push(format!("{title}: {}", objects.listed(most)));
            let example = if varies && objects.0.len() > 1 { "For the first of them: " } else { "" };
            if !is_named_only(finding) {
                lines.push(format!("  {example}{}", one_line(&finding.to_string())));
            }
        }
        let failures = self.objects.iter().filter_map(|entry| Some((&entry.key, entry.error.as_ref()?)));
        lines.extend(
            failures.map(|(key, error)| format!("{}: {key}: {}", paint(RED, "failed"), one_line(error))),
        );
        lines
    }

    fn ending(&self) -> Vec<String> {
        let notes = self.notes.iter().map(|note| format!("{}: {note}", paint(CYAN, "note")));
        let problems = self.problems.iter().map(|problem| format!("{}: {problem}", paint(RED, "error")));
        notes
            .chain(problems)
            .chain(self.totals())
            .chain([format!("{} {}", paint(BOLD, "Next:"), self.next)])
            .collect()
    }

    pub(super) fn totals(&self) -> Vec<String> {
        let (before, after) = (self.count_on(Side::Before), self.count_on(Side::After));
        let absent = self.crds.len() - before - after;
        let webhook = match self.probe() {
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
