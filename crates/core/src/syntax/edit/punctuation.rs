//! Joins the entries of an edited map or list, and preserves the commas, comments and line breaks between them.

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
        let line = &after_comma[..after_comma.find(['\r', '\n']).unwrap_or_default()];
        let comma = &text[..text.len() - after_comma.len()];
        Self { comma, comment: line, lead: &after_comma[line.len()..] }
    }
}

pub struct Punctuation<'t> {
    style: Style,
    layout: Layout,
    brackets: (&'t str, &'t str),
    /// One before each entry, and one after the last.
    gaps: Vec<Gap<'t>>,
    /// The whitespace to put before an added entry.
    separator: String,
}

impl<'t> Punctuation<'t> {
    pub fn of(text: &'t str, node: &Node, layout: Layout, style: Style, column: usize) -> Self {
        let bracket = usize::from(layout == Layout::Bracketed);
        let (start, end) = (node.range.start + bracket, node.range.end - bracket);
        let ranges = || node.entries().iter().map(|Entry { range, .. }| range);
        let starts = [start].into_iter().chain(ranges().map(|range| range.end));
        let ends = ranges().map(|range| range.start).chain([end]);
        let between = starts.zip(ends).map(|(from, to)| text.get(from..to).unwrap_or_default());
        let gaps: Vec<_> = between
            .enumerate()
            .map(|(index, lead)| if index == 0 { Gap { lead, ..Gap::default() } } else { Gap::split(lead) })
            .collect();
        let last_lead = gaps[gaps.len().saturating_sub(2)].lead;
        let separator = match (layout, last_lead.rsplit_once(['\r', '\n'])) {
            (Layout::Block, _) => style.new_line(column),
            (Layout::Bracketed, Some((_, indent))) => format!("{}{indent}", style.line_end),
            (Layout::Bracketed, None) => " ".to_owned(),
        };
        let brackets = (&text[node.range.start..start], &text[end..node.range.end]);
        Self { style, layout, brackets, gaps, separator }
    }

    /// The collection's text, given each step with the text of its entry.
    pub fn join(&self, steps: &[(Pairing<'_>, String)]) -> String {
        let mut text = String::new();
        // Keep the comments above a dropped entry, because they may also describe the entries after it.
        let mut dropped_comments = String::new();
        let mut previous_gap: Option<Gap<'_>> = None;
        for (step, entry) in steps {
            let (lead, after) = match *step {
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
            let lead = std::mem::take(&mut dropped_comments) + lead;
            match previous_gap {
                Some(before) => text.extend([self.comma(before, &lead, step), before.comment, &lead]),
                // `None` means that this is the first entry of the result.
                None if lead.trim().is_empty() => text += self.gaps[0].lead,
                None if self.layout == Layout::Block => text += lead.trim_start(),
                None => text += &lead,
            }
            text += entry;
            previous_gap = Some(after);
        }
        let last = self.gaps[self.gaps.len() - 1];
        if let Some(before) = previous_gap {
            text.extend([last.comma, before.comment]);
        }
        [self.brackets.0, &text, &dropped_comments, last.lead, self.brackets.1].concat()
    }

    /// The comma to put before `next`: the existing one, a new one, or none where a line break is enough.
    fn comma(&self, before: Gap<'t>, lead: &str, next: &Pairing<'_>) -> &'t str {
        let in_map = matches!(next, Pairing::Keep { key: Some(_), .. } | Pairing::Add { key: Some(_), .. });
        let line_break_separates = self.layout == Layout::Block
            || (self.style.syntax == Syntax::Hcl && in_map && lead.contains('\n'));
        if line_break_separates || !before.comma.is_empty() { before.comma } else { "," }
    }
}
