//! The text that the scanner searches for old forms: its lines, and the kinds that it names.

use std::ops::Range;

use super::field_paths::{Certainty, FieldPaths};
use super::known::ScanHints;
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
    pub kinds: Vec<&'a Kind>,
    /// The kinds whose fields the code may read: `kinds`, and those that the enclosing Composition composes.
    pub readable_kinds: Vec<&'a Kind>,
    pub paths: FieldPaths<'t>,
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
        let certainty = if language == Language::Yaml { Certainty::OfSpec } else { Certainty::OfWrites };
        let kinds = context.kinds_named_in(content);
        let is_reported =
            lines.iter().map(|line| hints.reported.touches(&line.place(&(0..line.code.len())))).collect();
        let reports_holders = language.is_unparsed();
        Self {
            context: context.for_text(content),
            content,
            is_reported,
            readable_kinds: [&kinds[..], &context.composed_kinds].concat(),
            kinds,
            paths: FieldPaths::in_lines(&lines, certainty, reports_holders),
            lines,
            hints,
        }
    }
}
