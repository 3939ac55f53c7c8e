//! The text that the scanner searches for old kind and field names, with what all of its searches need to know.

use std::ops::Range;

use super::field_paths::{CertainPaths, FieldPathScanner};
use super::hints::ScanHints;
use super::lines::{self, Line};
use crate::documents::Context;
use crate::findings::Finding;
use crate::rules::Kind;

/// A finding, with its range in the whole file or string.
pub type PlacedFinding = (Range<usize>, Finding);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Yaml,
    Hcl,
    /// A template or a program.
    Code,
    /// A line of code, or an HCL heredoc.
    Snippet,
}

impl Language {
    /// Whether no parser has read the text, so that the scanner has to find the objects in it.
    pub fn is_unparsed(self) -> bool {
        matches!(self, Self::Code | Self::Snippet)
    }
}

pub struct Text<'t, 'a> {
    pub context: Context<'a>,
    pub content: &'t str,
    /// Each line's `offset` counts from the start of the whole file or string, not from `content`.
    pub lines: Vec<Line<'t>>,
    /// For each line, whether it has a finding already.
    pub is_reported: Vec<bool>,
    /// The rule pack's kinds that the text names.
    pub named_kinds: Vec<&'a Kind>,
    /// The kinds whose fields the code may read: `named_kinds`, and those that the enclosing Composition composes.
    readable_kinds: Vec<&'a Kind>,
    path_scanner: FieldPathScanner<'t>,
    /// The ranges that the parser-based conversion has already checked or reported.
    pub hints: &'t ScanHints,
}

impl<'t, 'a> Text<'t, 'a> {
    pub fn read(
        context: &Context<'a>,
        whole: &'t str,
        range: Range<usize>,
        hints: &'t ScanHints,
        language: Language,
    ) -> Self {
        let content = &whole[range.clone()];
        let mut lines = lines::read(content);
        for line in &mut lines {
            line.offset += range.start;
        }
        let certain_paths =
            if language == Language::Yaml { CertainPaths::AnySpecPath } else { CertainPaths::AssignedPaths };
        let named_kinds = context.kinds_named_in(content);
        let is_reported = lines
            .iter()
            .map(|line| hints.reported.overlaps(&line.range_in_text(&(0..line.code.len()))))
            .collect();
        let reports_containers = language.is_unparsed();
        Self {
            context: context.with_decisions_in_text(content),
            content,
            is_reported,
            readable_kinds: [&named_kinds[..], &context.composed_kinds].concat(),
            named_kinds,
            path_scanner: FieldPathScanner::in_lines(&lines, certain_paths, reports_containers),
            lines,
            hints,
        }
    }

    /// The findings for paths such as `.spec.forProvider.cluster` on line `index`, with their ranges in that line.
    pub fn path_findings(&self, index: usize) -> Vec<(Range<usize>, Finding)> {
        self.path_scanner.findings_on_line(&self.context, &self.readable_kinds, &self.lines, index)
    }
}
