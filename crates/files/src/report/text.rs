//! Findings for a terminal.

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use linode_migrate_core::base::one_line;
use linode_migrate_core::findings::{Finding, Severity};
use linode_migrate_core::syntax::Position;
use rayon::prelude::*;

use super::{FileFinding, Report, UnreadableFile, pluralize};
use crate::skipped::{Reason, Tally};

pub fn brief(report: &Report) -> String {
    let mut text: String = report.findings.iter().map(finding_line).collect();
    text.extend(unreadable_and_skipped_lines(report));
    text
}

pub fn with_excerpts(report: &Report, colour: bool) -> String {
    let mut text: String =
        report.findings.par_iter().map(|finding| snippet(finding, colour) + "\n\n").collect();
    text.extend(unreadable_and_skipped_lines(report));
    text.push_str(&summary(report));
    text
}

fn finding_line(finding: &FileFinding) -> String {
    let Finding { severity, rule, fix, .. } = finding.finding();
    let place = file_and_position(&finding.file, Some(finding.excerpt.position));
    one_line(&format!("{place}: {severity}[{rule}]: {} {fix}", finding.headline())) + "\n"
}

/// Renders a finding as a compiler would: its headline, its line with the place marked, and its fix.
fn snippet(finding: &FileFinding, colour: bool) -> String {
    let FileFinding { file, excerpt, .. } = finding;
    let Finding { severity, rule, fix, .. } = finding.finding();
    let level = match severity {
        Severity::Note => Level::NOTE,
        Severity::Warning => Level::WARNING,
        Severity::Error => Level::ERROR,
    };
    let headline = one_line(&finding.headline());
    // The headline is a primary title, which the renderer makes bold and scans for special characters. That takes a
    // quarter of the rendering time. Without colour, and for ASCII text, the cheaper secondary title prints the same.
    let needs_primary_title = colour || !headline.is_ascii();
    let title =
        if needs_primary_title { level.primary_title(headline) } else { level.secondary_title(headline) };
    let title = title.id(rule);

    let Position { line, column } = excerpt.position;
    let marker = AnnotationKind::Primary.span(excerpt.marked.clone());
    let code = Snippet::source(&excerpt.line).line_start(line).annotation(marker);
    // The renderer computes the column from the excerpt. If the start of the line was cut off, give it explicitly.
    let column_in_excerpt = excerpt.line[..excerpt.marked.start].chars().count() + 1;
    let group = if column_in_excerpt == column {
        title.element(code.path(one_line(file)))
    } else {
        title.element(Origin::path(one_line(file)).line(line).char_column(column)).element(code)
    };
    let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
    renderer.render(&[group.element(Level::HELP.message(one_line(fix)))])
}

fn unreadable_and_skipped_lines(report: &Report) -> impl Iterator<Item = String> {
    let skipped_lines = report.skipped.by_reason.iter().map(|(reason, tally)| skipped_line(*reason, tally));
    report.unreadable.iter().map(unreadable_line).chain(skipped_lines)
}

fn unreadable_line(UnreadableFile { file, problem }: &UnreadableFile) -> String {
    one_line(&format!("{}: error: {}", file_and_position(file, problem.position), problem.cause)) + "\n"
}

/// A line such as `Skipped 2 binary files: a.png, b.png`.
fn skipped_line(reason: Reason, tally: &Tally) -> String {
    let what = match reason {
        Reason::Excluded => format!("{} that --exclude names", pluralize(tally.count, "path")),
        Reason::Ignored => format!("what is listed in {}", pluralize(tally.count, "ignore file")),
        Reason::Binary => pluralize(tally.count, "binary file"),
        Reason::Link => pluralize(tally.count, "symbolic link"),
        Reason::Own => format!("{} of this tool, such as a backup", pluralize(tally.count, "path")),
        Reason::NotYaml => {
            format!("printing {} in another language than YAML", pluralize(tally.count, "file"))
        }
    };
    let ellipsis = if tally.count > tally.examples.len() { ", …" } else { "" };
    one_line(&format!("Skipped {what}: {}{ellipsis}", tally.examples.join(", "))) + "\n"
}

fn file_and_position(file: &str, position: Option<Position>) -> String {
    match position {
        Some(Position { line, column }) => format!("{file}:{line}:{column}"),
        None => file.to_owned(),
    }
}

fn summary(report: &Report) -> String {
    let fixable_count = report.findings.iter().filter(|finding| finding.is_fixable()).count();
    let mut sentences = vec![format!(
        "Checked {}: {}.",
        pluralize(report.file_count, "file"),
        pluralize(report.findings.len(), "finding")
    )];
    if fixable_count > 0 {
        sentences.push(format!("`convert --write` fixes {fixable_count}."));
    }
    if report.has_unreadable() {
        sentences.push(format!("{} could not be read.", pluralize(report.unreadable.len(), "file")));
    }
    sentences.join(" ") + "\n"
}
