//! Finds mentions of a replaced kind in a policy, an allow-list, a health check, a script or a program.
//! The successor is the kind that replaces it. Text is "understood" if conversion has already checked it.

use std::collections::HashSet;
use std::ops::Range;

use super::lines::{Line, ancestors, has_domain, is_foreign};
use super::text::{Found, Text};
use crate::base::Location;
use crate::change::Rule;
use crate::documents::mentions::{find_word, has_word, names_group};
use crate::findings::Finding;
use crate::rules::{Kind, Pack};

/// A kind that is replaced by another, or rebuilt as another.
struct ReplacedKind<'a> {
    rule: &'a Rule,
    old: &'a Kind,
    successor: String,
    noun: &'a str,
    /// Pairs of old and new spelling: the kind's name, its plural, and `name.group`, in that order.
    names: [(String, String); 3],
}

/// How the text mentions the kind's group. That decides which uses of the kind's name are reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum GroupMention {
    /// Nowhere, or only in understood objects. Report the name only under a `kind` or `kinds` key.
    Understood,
    /// Only in an `apiVersion`. Report the name everywhere but in prose.
    ApiVersion,
    /// Anywhere else. Report every use of the name.
    Other,
}

fn replaced_kinds(pack: &Pack) -> Vec<ReplacedKind<'_>> {
    let names = |old: &Kind, name: &str, plural: &str, group: &str| {
        let resource = |name: &str, group: &str| format!("{}.{group}", name.to_lowercase());
        [
            (old.name.clone(), name.to_owned()),
            (old.plural.clone(), plural.to_owned()),
            (resource(&old.name, &old.group), resource(name, group)),
        ]
    };
    let of_kind = |old| {
        if let Some(succession) = pack.succession_from(old) {
            let names = names(old, &succession.new.name, &succession.new.plural, &succession.new.group);
            return Some(ReplacedKind {
                rule: succession.rule,
                old,
                successor: succession.new.name.clone(),
                noun: &succession.replace.noun,
                names,
            });
        }
        let (rule, rebuild) = pack.rebuild_of(old)?;
        let successor = format!("{} of {}", rebuild.kind, rebuild.api_version);
        let names = names(old, "", "", "").map(|(name, _)| (name, successor.clone()));
        Some(ReplacedKind { rule, old, successor, noun: "resource", names })
    };
    pack.kinds().filter_map(of_kind).collect()
}

/// Reports the lines that name a replaced kind. Skips a line if another line in the same nesting is identical but
/// names the successor, as in a list that has both kinds.
pub(super) fn search(text: &Text<'_, '_>) -> Vec<Found> {
    let (lines, replaced_kinds) = (&text.lines, replaced_kinds(text.context.pack));
    let is_unread = |line: &Line<'_>, range: &Range<usize>| !text.known.whole.touches(&line.place(range));
    let mut found = Vec::new();
    for replaced in replaced_kinds
        .iter()
        .filter(|replaced| text.kinds.contains(&replaced.old) || names_group(text.content, replaced.old))
    {
        let group_mention_in = |line: &Line<'_>| {
            let at = line.code.rfind(&replaced.old.group).unwrap_or(line.code.len() - 1);
            match line.code {
                code if !names_group(code, replaced.old) || !is_unread(line, &(at..at + 1)) => {
                    GroupMention::Understood
                }
                code if has_word(code, "apiVersion") => GroupMention::ApiVersion,
                _ => GroupMention::Other,
            }
        };
        let group_mention = lines.iter().map(group_mention_in).max().unwrap_or(GroupMention::Understood);
        let names_successor = |line: &Line<'_>| {
            let mut places = replaced.names.iter().flat_map(|(_, new)| find_word(line.code, new));
            places.any(|at| is_unread(line, &(at..at + 1)))
        };
        let with_successor = (0..lines.len()).filter(|index| names_successor(&lines[*index]));
        let successor_outlines: HashSet<_> =
            with_successor.map(|index| outline(lines, index, &replaced_kinds)).collect();
        for (index, line) in lines.iter().enumerate() {
            let mut mentions = replaced.names.iter().enumerate().flat_map(|(name_index, (old, new))| {
                find_word(line.code, old).map(move |at| (at..at + old.len(), name_index == 0, new))
            });
            let mention = mentions.find(|(range, is_name, _)| {
                is_unread(line, range)
                    && (!is_name || means_kind(lines, index, range, group_mention))
                    && !has_other_group(line.code, range, replaced.old)
            });
            let Some((range, _, new)) = mention else { continue };
            if !(text.is_reported[index]
                || is_foreign(lines, index, replaced.old)
                || successor_outlines.contains(&outline(lines, index, &replaced_kinds)))
            {
                found.push((line.place(&range), replaced.finding(new)));
            }
        }
    }
    found
}

/// Whether the name at `range` means the kind. A name such as MySQL can also mean the product.
fn means_kind(lines: &[Line<'_>], index: usize, range: &Range<usize>, group_mention: GroupMention) -> bool {
    let (code, in_word) = (lines[index].code, |c: char| c.is_ascii_lowercase());
    let is_called_kind = || {
        let near = ancestors(lines, index).take(2);
        near.map(|at| lines[at].code.to_lowercase())
            .any(|code| has_word(&code, "kind") || has_word(&code, "kinds"))
    };
    let (before, after) = (&code[..range.start], &code[range.end..]);
    // A lowercase word on either side suggests prose, except in a call such as `new MySQL(`.
    let is_prose = after.strip_prefix(' ').is_some_and(|rest| rest.starts_with(in_word))
        || (before.strip_suffix(' ').is_some_and(|rest| rest.ends_with(in_word)) && !after.starts_with('('));
    group_mention == GroupMention::Other
        || (group_mention == GroupMention::ApiVersion && !is_prose)
        || is_called_kind()
}

/// Whether the name is qualified by another API group, as in `mysqls.example.org` or `example.org/v1/MySQL`.
fn has_other_group(code: &str, range: &Range<usize>, kind: &Kind) -> bool {
    let is_part = |c: char| c.is_alphanumeric() || "./_-*".contains(c);
    let start = code[..range.start].trim_end_matches(is_part).len();
    let word = &code[start..code.len() - code[range.end..].trim_start_matches(is_part).len()];
    has_domain(word) && !names_group(word, kind)
}

/// The text of a line and its ancestors, with every old name replaced by the successor's. Two lines have equal
/// outlines if they differ only in naming the old kind or its successor.
fn outline(lines: &[Line<'_>], index: usize, replaced_kinds: &[ReplacedKind<'_>]) -> Vec<String> {
    let with_successors = |at: usize| {
        let mut code = lines[at].code.trim_end_matches(',').to_owned();
        for (old, new) in replaced_kinds.iter().flat_map(|replaced| &replaced.names) {
            for start in find_word(&code, old).collect::<Vec<_>>().into_iter().rev() {
                code.replace_range(start..start + old.len(), new);
            }
        }
        code
    };
    ancestors(lines, index).map(with_successors).collect()
}

impl ReplacedKind<'_> {
    fn finding(&self, new: &str) -> Finding {
        let Self { rule, old, successor, noun, .. } = self;
        let message = format!(
            "This names {}, which is replaced by {successor}. It stops applying to a {noun} that has the new kind.",
            old.name
        );
        Finding::error(
            &rule.id,
            Location::default(),
            message,
            format!("Add `{new}` beside it, or write that in its place."),
        )
    }
}
