//! Findings for a terminal.

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use linode_migrate_core::base::one_line;
use linode_migrate_core::findings::Severity;
use linode_migrate_core::syntax::Position;
use rayon::prelude::*;

use super::{Report, count};
use crate::examine::LocatedRemark;
use crate::skipped::{Reason, Tally};

pub fn brief(report: &Report) -> String {
    let findings = report.findings.iter().map(|(file, LocatedRemark { remark, excerpt })| {
        let (finding, place) = (&remark.finding, place(file, Some(excerpt.position)));
        format!("{place}: {}[{}]: {} {}", finding.severity, finding.rule, remark.headline(), finding.fix)
    });
    findings.map(|line| one_line(&line) + "\n").chain(unreadable(report)).chain(skipped(report)).collect()
}

pub fn with_excerpts(report: &Report, colour: bool) -> String {
    let findings = report.findings.par_iter().map(|(file, found)| snippet(colour, file, found) + "\n\n");
    let mut text: String = findings.collect();
    text.extend(unreadable(report).chain(skipped(report)).chain([summary(report)]));
    text
}

fn snippet(colour: bool, file: &str, LocatedRemark { remark, excerpt }: &LocatedRemark) -> String {
    let level = match remark.finding.severity {
        Severity::Note => Level::NOTE,
        Severity::Warning => Level::WARNING,
        Severity::Error => Level::ERROR,
    };
    let Position { line, column } = excerpt.position;
    let marked = AnnotationKind::Primary.span(excerpt.marked.clone());
    let code = Snippet::source(&excerpt.line).line_start(line).annotation(marked);
    let headline = one_line(&remark.headline());
    // Avoid a primary title where it looks the same: making it bold and scanning it for special characters takes a
    // quarter of the rendering time.
    let title = if colour || !headline.is_ascii() {
        level.primary_title(headline)
    } else {
        level.secondary_title(headline)
    };
    let (group, renderer) =
        (title.id(&remark.finding.rule), if colour { Renderer::styled() } else { Renderer::plain() });
    let starts_at_line_start = excerpt.line[..excerpt.marked.start].chars().count() + 1 == column;
    // The renderer computes the column from the excerpt. If the start of the line was cut off, give it explicitly.
    let group = if starts_at_line_start {
        group.element(code.path(one_line(file)))
    } else {
        group.element(Origin::path(one_line(file)).line(line).char_column(column)).element(code)
    };
    renderer.render(&[group.element(Level::HELP.message(one_line(&remark.finding.fix)))])
}

fn unreadable(report: &Report) -> impl Iterator<Item = String> {
    let lines = report.unreadable.iter();
    lines.map(|(file, problem)| {
        one_line(&format!("{}: error: {}", place(file, problem.position), problem.cause)) + "\n"
    })
}

fn skipped(report: &Report) -> impl Iterator<Item = String> {
    report.skipped.0.iter().map(|(reason, Tally { count: number, examples })| {
        let what = match reason {
            Reason::Excluded => format!("{} that --exclude names", count(*number, "path")),
            Reason::Ignored => format!("what is listed in {}", count(*number, "ignore file")),
            Reason::Binary => count(*number, "binary file"),
            Reason::Link => count(*number, "symbolic link"),
            Reason::Own => format!("{} of this tool, such as a backup", count(*number, "path")),
            Reason::NotYaml => format!("printing {} in another language than YAML", count(*number, "file")),
        };
        let more = if *number > examples.len() { ", …" } else { "" };
        one_line(&format!("Skipped {what}: {}{more}", examples.join(", "))) + "\n"
    })
}

fn place(file: &str, position: Option<Position>) -> String {
    position.map_or_else(|| file.to_owned(), |Position { line, column }| format!("{file}:{line}:{column}"))
}

fn summary(report: &Report) -> String {
    let fixable = report.findings.iter().filter(|(_, found)| found.remark.fixable).count();
    let mut parts = vec![format!(
        "Checked {}: {}.",
        count(report.files, "file"),
        count(report.findings.len(), "finding")
    )];
    if fixable > 0 {
        parts.push(format!("`convert --write` fixes {fixable}."));
    }
    if report.has_unreadable() {
        parts.push(format!("{} could not be read.", count(report.unreadable.len(), "file")));
    }
    parts.join(" ") + "\n"
}
