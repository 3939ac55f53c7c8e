//! Joins the entries of an edited map or list, and preserves the commas, comments and line breaks between them.

use std::ops::Range;

use super::node::{Entry, Layout, Node};
use super::plan::Pairing;
use super::print::{Style, Syntax};

/// The text from one entry's end to the next one's start.
#[derive(Clone, Copy, Default)]
struct Gap<'t> {
    comma: &'t str,
    /// The rest of the previous entry's line.
    comment: &'t str,
    /// The line breaks, comment lines and indentation before the next entry.
    lead: &'t str,
}

impl<'t> Gap<'t> {
    fn split(text: &'t str) -> Self {
        let after_comma = text.trim_start().strip_prefix(',').unwrap_or(text);
        let comma = &text[..text.len() - after_comma.len()];
        // Without a line break there is no comment, and all the rest leads up to the next entry.
        let comment_len = after_comma.find(['\r', '\n']).unwrap_or(0);
        let (comment, lead) = after_comma.split_at(comment_len);
        Self { comma, comment, lead }
    }
}

/// The gaps around `entries`: one before each, and one after the last. `inside` is their range, without brackets.
fn gaps_around<'t>(text: &'t str, entries: &[Entry], inside: &Range<usize>) -> Vec<Gap<'t>> {
    let start_of = |index: usize| entries.get(index).map_or(inside.end, |entry| entry.range.start);
    // No entry precedes the first gap, so it has no comma and no comment.
    let first_lead = text.get(inside.start..start_of(0)).unwrap_or_default();
    let mut gaps = vec![Gap { lead: first_lead, ..Gap::default() }];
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
    separator: String,
}

impl<'t> Punctuation<'t> {
    pub fn of(text: &'t str, node: &Node, layout: Layout, style: Style, column: usize) -> Self {
        let inside = match layout {
            Layout::Block => node.range.clone(),
            Layout::Bracketed => node.range.start + 1..node.range.end - 1,
        };
        let gaps = gaps_around(text, node.entries(), &inside);
        // Between brackets, an added entry gets its own line only if the last entry has one.
        let last_lead = gaps[node.entries().len().saturating_sub(1)].lead;
        let separator = match (layout, last_lead.rsplit_once(['\r', '\n'])) {
            (Layout::Block, _) => style.new_line(column),
            (Layout::Bracketed, Some((_, indent))) => format!("{}{indent}", style.line_end),
            (Layout::Bracketed, None) => " ".to_owned(),
        };
        let opening_bracket = &text[node.range.start..inside.start];
        let closing_bracket = &text[inside.end..node.range.end];
        Self { style, layout, opening_bracket, closing_bracket, gaps, separator }
    }

    /// The collection's text, given each pairing with the text of its entry.
    pub fn join(&self, entries: &[(Pairing<'_>, String)]) -> String {
        let mut text = self.opening_bracket.to_owned();
        // Keep the comments above a dropped entry, because they may also describe the entries after it.
        let mut dropped_comments = String::new();
        // The gap after the entry that was written last. None until one is written.
        let mut previous_gap: Option<Gap<'_>> = None;
        for (pairing, entry_text) in entries {
            let (own_lead, gap_after) = match *pairing {
                Pairing::Drop { index } => {
                    dropped_comments += self.gaps[index].lead.trim_end();
                    continue;
                }
                // An entry was added before the original first entry, which now needs a separator.
                Pairing::Keep { index: 0, .. } if previous_gap.is_some() => {
                    (self.separator.as_str(), self.gaps[1])
                }
                Pairing::Keep { index, .. } => (self.gaps[index].lead, self.gaps[index + 1]),
                Pairing::Add { .. } => (self.separator.as_str(), Gap::default()),
            };
            let lead = std::mem::take(&mut dropped_comments) + own_lead;
            match previous_gap {
                Some(gap) => text.extend([self.comma(gap, &lead, pairing), gap.comment, &lead]),
                None => text += self.lead_of_first(&lead),
            }
            text += entry_text;
            previous_gap = Some(gap_after);
        }
        // The last entry gets a trailing comma only if the original last entry had one.
        let closing_gap = self.gaps[self.gaps.len() - 1];
        if let Some(gap) = previous_gap {
            text.extend([closing_gap.comma, gap.comment]);
        }
        text.extend([dropped_comments.as_str(), closing_gap.lead, self.closing_bracket]);
        text
    }

    /// The text to put before the first entry of the result. `lead` is what that entry would have after another.
    fn lead_of_first<'s>(&'s self, lead: &'s str) -> &'s str {
        let has_comments = !lead.trim().is_empty();
        if !has_comments {
            return self.gaps[0].lead;
        }
        // A block's range starts after the line break and the indentation of its first line.
        if self.layout == Layout::Block { lead.trim_start() } else { lead }
    }

    /// The comma to put before `next`: the existing one, a new one, or none where a line break is enough.
    fn comma(&self, before: Gap<'t>, lead: &str, next: &Pairing<'_>) -> &'t str {
        let in_map = matches!(next, Pairing::Keep { key: Some(_), .. } | Pairing::Add { key: Some(_), .. });
        let line_break_separates = self.layout == Layout::Block
            || (self.style.syntax == Syntax::Hcl && in_map && lead.contains('\n'));
        if line_break_separates || !before.comma.is_empty() { before.comma } else { "," }
    }
}
