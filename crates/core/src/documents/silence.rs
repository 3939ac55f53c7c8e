//! Applies `linode-migrate/ignore: RULE` comments, which silence the named rules on one line.

use super::mentions::contains;
use super::remark::Remark;
use crate::syntax::ParsedYaml;

pub const IGNORE: &str = "linode-migrate/ignore";

/// Whether an ignore comment silences `rule` at `offset`. The comment is on the same line, or alone on the line above.
fn is_silenced_at(text: &str, offset: usize, rule: &str) -> bool {
    let line_start = text[..text.floor_char_boundary(offset)].rfind('\n').map_or(0, |at| at + 1);
    let own_line = text[line_start..].lines().next().unwrap_or_default();
    if lists_rule(own_line, rule) {
        return true;
    }
    let line_above = text[..line_start].lines().next_back().unwrap_or_default();
    is_only_ignore_comment(line_above) && lists_rule(line_above, rule)
}

/// Whether the line has an ignore comment whose comma-separated list includes `rule`.
fn lists_rule(line: &str, rule: &str) -> bool {
    let Some((_, list)) = line.split_once(IGNORE) else { return false };
    // An id may be followed by a reason, or by the end of the comment, such as `*/`.
    let mut ids = list.trim_start_matches(':').split(',').filter_map(|entry| entry.split_whitespace().next());
    ids.any(|id| id.trim_end_matches(|c: char| !c.is_alphanumeric()) == rule)
}

fn is_only_ignore_comment(line: &str) -> bool {
    line.split_once(IGNORE).is_some_and(|(before, _)| !before.contains(char::is_alphanumeric))
}

/// Removes and returns the silenced remarks. Each remark is located by its byte range in `text`.
pub fn take_silenced_in_text(remarks: &mut Vec<Remark>, text: &str) -> Vec<Remark> {
    take_silenced_by_offset(remarks, text, |remark| remark.byte_range.as_ref().map_or(0, |range| range.start))
}

/// Removes and returns the silenced remarks. Each remark is located by its path in the document of that index.
pub fn take_silenced(remarks: &mut Vec<Remark>, parsed: &ParsedYaml, document: usize) -> Vec<Remark> {
    take_silenced_by_offset(remarks, &parsed.text, |remark| {
        parsed.highlight_range(document, &remark.finding.path, remark.byte_range.as_ref()).start
    })
}

fn take_silenced_by_offset(
    remarks: &mut Vec<Remark>,
    text: &str,
    offset: impl Fn(&Remark) -> usize,
) -> Vec<Remark> {
    if remarks.is_empty() || !contains(text, IGNORE) {
        return Vec::new();
    }
    remarks.extract_if(.., |remark| is_silenced_at(text, offset(remark), &remark.finding.rule)).collect()
}

/// Leaves the remark's change to the user. An object converts whole or not at all, so this is needed for its other
/// changes once a comment silences one.
pub fn make_manual(remark: &mut Remark) {
    if !remark.finding.is_error() {
        remark.make_manual("A comment silences another change here, so `convert` makes none.");
    }
}

pub fn is_rule_silenced_in(text: &str, rule: &str) -> bool {
    text.match_indices(IGNORE).any(|(offset, _)| is_silenced_at(text, offset, rule))
}
