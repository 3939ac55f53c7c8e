//! Joins the entries of an edited map or list, and preserves the commas, comments and line breaks between them.
//!
//! `Punctuation::of` records the gaps between the entries in the original text. `join` writes each kept entry with the
//! comment lines above it and the comment at the end of its line. A block is a YAML collection without brackets.

use std::ops::Range;

use super::node::{Entry, Layout, Node};
use super::plan::EntryEdit;
use super::print::{Style, Syntax};

/// The text from one entry's end to the next one's start. In `a, # one\n  b` its three parts are `,`, ` # one` and
/// `\n  `. The first two belong to the previous entry, and the third to the next.
#[derive(Clone, Copy, Default)]
struct Gap<'t> {
    comma: &'t str,
    /// The rest of the previous entry's line.
    comment: &'t str,
    /// The line breaks, comment lines and indentation before the next entry.
    lead_in: &'t str,
}

impl<'t> Gap<'t> {
    fn split(text: &'t str) -> Self {
        let after_comma = text.trim_start().strip_prefix(',').unwrap_or(text);
        let comma = &text[..text.len() - after_comma.len()];
        // Without a line break there is no comment, and all the rest leads up to the next entry.
        let comment_len = after_comma.find(['\r', '\n']).unwrap_or(0);
        let (comment, lead_in) = after_comma.split_at(comment_len);
        Self { comma, comment, lead_in }
    }
}

/// The gaps around `entries`: one before each, and one after the last. `inside` is their range, without brackets.
fn gaps_around<'t>(text: &'t str, entries: &[Entry], inside: &Range<usize>) -> Vec<Gap<'t>> {
    let start_of = |index: usize| entries.get(index).map_or(inside.end, |entry| entry.range.start);
    // No entry precedes the first gap, so it has no comma and no comment.
    let before_first = text.get(inside.start..start_of(0)).unwrap_or_default();
    let mut gaps = vec![Gap { lead_in: before_first, ..Gap::default() }];
    for (index, entry) in entries.iter().enumerate() {
        let between = text.get(entry.range.end..start_of(index + 1)).unwrap_or_default();
        gaps.push(Gap::split(between));
    }
    gaps
}

pub struct Punctuation<'t> {
    style: Style,
    layout: Layout,
    /// Both brackets are empty for a block.
    opening_bracket: &'t str,
    closing_bracket: &'t str,
    /// One before each entry, and one after the last.
    gaps: Vec<Gap<'t>>,
    new_entry_lead_in: String,
}

impl<'t> Punctuation<'t> {
    pub fn of(text: &'t str, node: &Node, layout: Layout, style: Style, column: usize) -> Self {
        let inside = match layout {
            Layout::Block => node.range.clone(),
            Layout::Bracketed => node.range.start + 1..node.range.end - 1,
        };
        let gaps = gaps_around(text, node.entries(), &inside);
        // Between brackets, an added entry gets its own line only if the last entry has one.
        let before_last = gaps[node.entries().len().saturating_sub(1)].lead_in;
        let new_entry_lead_in = match (layout, before_last.rsplit_once(['\r', '\n'])) {
            (Layout::Block, _) => style.new_line(column),
            (Layout::Bracketed, Some((_, indent))) => format!("{}{indent}", style.line_end),
            (Layout::Bracketed, None) => " ".to_owned(),
        };
        let opening_bracket = &text[node.range.start..inside.start];
        let closing_bracket = &text[inside.end..node.range.end];
        Self { style, layout, opening_bracket, closing_bracket, gaps, new_entry_lead_in }
    }

    /// The collection's text, given each entry's edit with its new text.
    pub fn join(&self, entries: &[(EntryEdit<'_>, String)]) -> String {
        let mut text = self.opening_bracket.to_owned();
        // Keep the comments above a dropped entry, because they may also describe the entries after it.
        let mut dropped_comments = String::new();
        // The gap after the entry that was written last. None until one is written.
        let mut previous_gap: Option<Gap<'_>> = None;
        for (edit, entry_text) in entries {
            let is_first = previous_gap.is_none();
            let (own_lead_in, gap_after) = match *edit {
                EntryEdit::Keep { index, .. } => {
                    (self.lead_in_of_kept(index, is_first), self.gap_after(index))
                }
                EntryEdit::Add { .. } => (self.new_entry_lead_in.as_str(), Gap::default()),
                EntryEdit::Drop { index } => {
                    dropped_comments += self.gap_before(index).lead_in.trim_end();
                    continue;
                }
            };
            let lead_in = std::mem::take(&mut dropped_comments) + own_lead_in;
            match previous_gap {
                Some(gap) => text.extend([self.comma_between(gap, &lead_in, edit), gap.comment, &lead_in]),
                None => text += self.lead_in_of_first(&lead_in),
            }
            text += entry_text;
            previous_gap = Some(gap_after);
        }
        // The last entry gets a trailing comma only if the original last entry had one.
        let closing_gap = self.gaps[self.gaps.len() - 1];
        if let Some(gap) = previous_gap {
            text.extend([closing_gap.comma, gap.comment]);
        }
        text.extend([dropped_comments.as_str(), closing_gap.lead_in, self.closing_bracket]);
        text
    }

    fn gap_before(&self, index: usize) -> Gap<'t> {
        self.gaps[index]
    }

    fn gap_after(&self, index: usize) -> Gap<'t> {
        self.gaps[index + 1]
    }

    /// A kept entry keeps its lead-in. But the original first entry needs a line break or a space if it is no longer
    /// the first.
    fn lead_in_of_kept(&self, index: usize, is_first: bool) -> &str {
        if index == 0 && !is_first { self.new_entry_lead_in.as_str() } else { self.gap_before(index).lead_in }
    }

    /// The result starts as the original did, unless its first entry's own `lead_in` has comments to keep.
    fn lead_in_of_first<'s>(&'s self, lead_in: &'s str) -> &'s str {
        let has_comments = !lead_in.trim().is_empty();
        if !has_comments {
            return self.gap_before(0).lead_in;
        }
        // The line break and indentation before a block's first line are outside its range, and stay in the text.
        if self.layout == Layout::Block { lead_in.trim_start() } else { lead_in }
    }

    /// The comma to put before `next`: the existing one, a new one, or none where a line break is enough.
    fn comma_between(&self, gap: Gap<'t>, lead_in: &str, next: &EntryEdit<'_>) -> &'t str {
        let in_map =
            matches!(next, EntryEdit::Keep { key: Some(_), .. } | EntryEdit::Add { key: Some(_), .. });
        let line_break_separates = self.layout == Layout::Block
            || (self.style.syntax == Syntax::Hcl && in_map && lead_in.contains('\n'));
        if line_break_separates || !gap.comma.is_empty() { gap.comma } else { "," }
    }
}
