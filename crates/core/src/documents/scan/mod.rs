//! The scanner: searches text for old kinds and fields, by words and indentation alone. It covers what the parser-based
//! conversion cannot read, such as templates, programs and policies. It never edits, and returns `Remark`s: findings
//! for the user, each with its place in the text. There are three searches:
//!
//! 1. `objects` checks the Kubernetes objects written out in code. Its findings block the conversion of the document
//!    that embeds the code.
//! 2. `field_names` looks for changed fields on the lines that have no finding yet.
//! 3. `kind_names` looks for the names of replaced kinds on those lines.
//!
//! The findings of the last two are errors that the user has to check, but they do not block conversion.

mod enclosing_map;
mod field_names;
mod field_paths;
mod hints;
mod keys;
mod kind_names;
mod lines;
mod objects;
mod text;
mod value_text;

use std::ops::Range;

use self::field_names::FieldNameScanner;
pub use self::hints::{Coverage, ScanHints};
use self::objects::ObjectScanner;
use self::text::{Language, Text};
use super::context::Context;
use super::remark::Remark;
use super::silence::{self, IGNORE};
use crate::findings::Finding;

/// Scans a template, or a program in any language.
pub fn in_code(context: &Context<'_>, text: &str) -> Vec<Remark> {
    let mut remarks = scan(context, text, 0..text.len(), &ScanHints::default(), Language::Code);
    // Drop findings that an ignore comment silences now, or they would block the object that embeds the code.
    silence::take_silenced_in_text(&mut remarks, text);
    remarks
}

/// Scans a short text for objects and field paths only. The scan of the enclosing text looks for old names.
pub fn in_snippet(context: &Context<'_>, text: &str) -> Vec<Remark> {
    scan(context, text, 0..text.len(), &ScanHints::default(), Language::Snippet)
}

pub fn in_hcl(context: &Context<'_>, text: &str, hints: &ScanHints) -> Vec<Remark> {
    scan(context, text, 0..text.len(), hints, Language::Hcl)
}

/// Scans each document of a YAML stream separately.
pub fn in_manifests(context: &Context<'_>, text: &str, hints: &ScanHints) -> Vec<Remark> {
    let mut remarks = Vec::new();
    let mut start = 0;
    for (line_break, _) in text.match_indices("\n---") {
        let end = line_break + 1;
        remarks.extend(scan(context, text, start..end, hints, Language::Yaml));
        start = end;
    }
    remarks.extend(scan(context, text, start..text.len(), hints, Language::Yaml));
    remarks
}

/// Scans `range` of `whole`. `hints` has the parts that conversion has already read or reported.
fn scan(
    context: &Context<'_>,
    whole: &str,
    range: Range<usize>,
    hints: &ScanHints,
    language: Language,
) -> Vec<Remark> {
    if !context.may_have_findings_in(&whole[range.clone()]) {
        return Vec::new();
    }
    let mut text = Text::read(context, whole, range, hints, language);
    let searches_names = language != Language::Snippet;
    let mut objects = ObjectScanner::default();
    let mut field_names = FieldNameScanner::in_text(&text);
    for index in 0..text.lines.len() {
        // In YAML and HCL, the parser-based conversion has checked the objects.
        if language.is_unparsed() {
            let has_finding = objects.scan_line(&text, index);
            text.is_reported[index] |= has_finding;
        }
        if searches_names && !text.is_reported[index] {
            field_names.scan_line(&text, index);
        }
    }
    let mut remarks = objects.remarks;
    if searches_names {
        let name_findings = kind_names::search(&text).into_iter().chain(field_names.findings);
        remarks.extend(name_findings.map(|(range, finding)| non_blocking_error(finding, range)));
    }
    remarks
}

/// A name can match by chance, so the fix also says how to silence the finding.
fn non_blocking_error(mut finding: Finding, range: Range<usize>) -> Remark {
    finding.fix =
        format!("{} If it is right as it is, add the comment `{IGNORE}: {}`.", finding.fix, finding.rule);
    Remark::from(finding).into_error().report_only().at_byte_range(range)
}
