//! Applies `linode-migrate/ignore: RULE` comments, which silence the named rules on one line.

use super::mentions::contains;
use super::remark::Remark;
use crate::syntax::ParsedYaml;

pub const IGNORE: &str = "linode-migrate/ignore";

/// Whether the comment names `rule` on the line of `offset`, or by itself on the line above.
fn covers(text: &str, offset: usize, rule: &str) -> bool {
    let start = text[..text.floor_char_boundary(offset)].rfind('\n').map_or(0, |at| at + 1);
    let names_rule = |line: &str, must_be_alone: bool| {
        let Some((code, rest)) = line.split_once(IGNORE) else { return false };
        let ids = rest.trim_start_matches(':').split(',').map(|part| part.split_whitespace().next());
        let mut ids = ids.flatten().map(|id| id.trim_end_matches(|c: char| !c.is_alphanumeric()));
        !(must_be_alone && code.contains(char::is_alphanumeric)) && ids.any(|id| id == rule)
    };
    text[start..].lines().next().is_some_and(|line| names_rule(line, false))
        || text[..start].lines().next_back().is_some_and(|line| names_rule(line, true))
}

/// Removes and returns the silenced remarks. Each remark is located by its byte range in `text`.
pub fn take_from_code(remarks: &mut Vec<Remark>, text: &str) -> Vec<Remark> {
    take_by(remarks, text, |remark| remark.within.as_ref().map_or(0, |range| range.start))
}

/// Removes and returns the silenced remarks. Each remark is located by its path in the document of that index.
pub fn take(remarks: &mut Vec<Remark>, parsed: &ParsedYaml, document: usize) -> Vec<Remark> {
    take_by(remarks, &parsed.text, |remark| {
        parsed.place(document, &remark.finding.path, remark.within.as_ref()).start
    })
}

fn take_by(remarks: &mut Vec<Remark>, text: &str, offset: impl Fn(&Remark) -> usize) -> Vec<Remark> {
    if remarks.is_empty() || !contains(text, IGNORE) {
        return Vec::new();
    }
    remarks.extract_if(.., |remark| covers(text, offset(remark), &remark.finding.rule)).collect()
}

/// An object converts whole or not at all, so silencing one change makes its other changes manual.
pub fn make_manual(remark: &mut Remark) {
    if !remark.finding.is_error() {
        remark.make_manual("A comment silences another change here, so `convert` makes none.");
    }
}

/// Whether a comment anywhere in the text silences `rule`.
pub fn names_rule(text: &str, rule: &str) -> bool {
    text.match_indices(IGNORE).any(|(offset, _)| covers(text, offset, rule))
}
