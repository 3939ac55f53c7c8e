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
    before_next: &'t str,
}

impl<'t> Gap<'t> {
    fn split(text: &'t str) -> Self {
        let after_comma = text.trim_start().strip_prefix(',').unwrap_or(text);
        let comma = &text[..text.len() - after_comma.len()];
        // Without a line break there is no comment, and all the rest leads up to the next entry.
        let comment_len = after_comma.find(['\r', '\n']).unwrap_or(0);
        let (comment, before_next) = after_comma.split_at(comment_len);
        Self { comma, comment, before_next }
    }
}

/// The gaps around `entries`: one before each, and one after the last. `inside` is their range, without brackets.
fn gaps_around<'t>(text: &'t str, entries: &[Entry], inside: &Range<usize>) -> Vec<Gap<'t>> {
    let start_of = |index: usize| entries.get(index).map_or(inside.end, |entry| entry.range.start);
    // No entry precedes the first gap, so it has no comma and no comment.
    let before_first = text.get(inside.start..start_of(0)).unwrap_or_default();
    let mut gaps = vec![Gap { before_next: before_first, ..Gap::default() }];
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
    /// The whitespace to put before an added entry.
    new_entry_prefix: String,
}

impl<'t> Punctuation<'t> {
    pub fn of(text: &'t str, node: &Node, layout: Layout, style: Style, column: usize) -> Self {
        let inside = match layout {
            Layout::Block => node.range.clone(),
            Layout::Bracketed => node.range.start + 1..node.range.end - 1,
        };
        let gaps = gaps_around(text, node.entries(), &inside);
        // Between brackets, an added entry gets its own line only if the last entry has one.
        let before_last = gaps[node.entries().len().saturating_sub(1)].before_next;
        let new_entry_prefix = match (layout, before_last.rsplit_once(['\r', '\n'])) {
            (Layout::Block, _) => style.new_line(column),
            (Layout::Bracketed, Some((_, indent))) => format!("{}{indent}", style.line_end),
            (Layout::Bracketed, None) => " ".to_owned(),
        };
        let opening_bracket = &text[node.range.start..inside.start];
        let closing_bracket = &text[inside.end..node.range.end];
        Self { style, layout, opening_bracket, closing_bracket, gaps, new_entry_prefix }
    }

    /// The collection's text, given each entry's edit with its new text.
    pub fn join(&self, entries: &[(EntryEdit<'_>, String)]) -> String {
        let mut text = self.opening_bracket.to_owned();
        // Keep the comments above a dropped entry, because they may also describe the entries after it.
        let mut dropped_comments = String::new();
        // The gap after the entry that was written last. None until one is written.
        let mut previous_gap: Option<Gap<'_>> = None;
        for (edit, entry_text) in entries {
            let (own_prefix, gap_after) = match *edit {
                EntryEdit::Drop { index } => {
                    dropped_comments += self.gaps[index].before_next.trim_end();
                    continue;
                }
                // An entry was added before the original first entry, which now needs a line break or a space.
                EntryEdit::Keep { index: 0, .. } if previous_gap.is_some() => {
                    (self.new_entry_prefix.as_str(), self.gaps[1])
                }
                EntryEdit::Keep { index, .. } => (self.gaps[index].before_next, self.gaps[index + 1]),
                EntryEdit::Add { .. } => (self.new_entry_prefix.as_str(), Gap::default()),
            };
            let prefix = std::mem::take(&mut dropped_comments) + own_prefix;
            match previous_gap {
                Some(gap) => text.extend([self.comma_between(gap, &prefix, edit), gap.comment, &prefix]),
                None => text += self.prefix_of_first_entry(&prefix),
            }
            text += entry_text;
            previous_gap = Some(gap_after);
        }
        // The last entry gets a trailing comma only if the original last entry had one.
        let closing_gap = self.gaps[self.gaps.len() - 1];
        if let Some(gap) = previous_gap {
            text.extend([closing_gap.comma, gap.comment]);
        }
        text.extend([dropped_comments.as_str(), closing_gap.before_next, self.closing_bracket]);
        text
    }

    /// The text to put before the first entry of the result. `prefix` is what that entry would have after another
    /// entry. It is used only if it has comments. Otherwise the collection starts as the original did.
    fn prefix_of_first_entry<'s>(&'s self, prefix: &'s str) -> &'s str {
        let has_comments = !prefix.trim().is_empty();
        if !has_comments {
            return self.gaps[0].before_next;
        }
        // The line break and indentation before a block's first line are outside its range, and stay in the text.
        if self.layout == Layout::Block { prefix.trim_start() } else { prefix }
    }

    /// The comma to put before `next`: the existing one, a new one, or none where a line break is enough.
    fn comma_between(&self, gap: Gap<'t>, prefix: &str, next: &EntryEdit<'_>) -> &'t str {
        let in_map =
            matches!(next, EntryEdit::Keep { key: Some(_), .. } | EntryEdit::Add { key: Some(_), .. });
        let line_break_separates = self.layout == Layout::Block
            || (self.style.syntax == Syntax::Hcl && in_map && prefix.contains('\n'));
        if line_break_separates || !gap.comma.is_empty() { gap.comma } else { "," }
    }
}
