//! Finds mentions of a replaced kind in a policy, an allow-list, a health check, a script or a program. For example, a
//! policy with `kinds: [MySQL]` stops applying once the databases have the successor, the new kind `MySQLv2`.
//!
//! Two things are not reported: text that the parser-based conversion has already checked, and a name that probably
//! means something else, such as MySQL the product or another API group's kind.

use std::collections::HashSet;
use std::ops::Range;

use super::enclosing_map::{has_dns_domain, is_in_other_api_group};
use super::lines::{Line, ancestors};
use super::text::{PlacedFinding, Text};
use crate::base::Location;
use crate::change::Rule;
use crate::documents::mentions::{find_word, has_word, names_group};
use crate::findings::Finding;
use crate::rules::{Kind, Pack};

/// A kind that gives way to another: by a `replace` rule, or by a rule that rebuilds its objects as another kind.
struct ReplacedKind<'a> {
    rule: &'a Rule,
    old: &'a Kind,
    successor: String,
    /// What the message calls an object of the kind, such as "database".
    noun: &'a str,
    /// The bare name (`MySQL`), the plural (`mysqls`) and the resource name (`mysql.GROUP`).
    spellings: [Spelling; 3],
}

/// One way to name the old kind, and what to write in its place.
struct Spelling {
    old: String,
    new: String,
    /// Whether `old` is the kind's bare name. Unlike the other spellings, that may also name a product.
    is_bare_name: bool,
}

/// How the text mentions the kind's API group. The stronger the mention, the more uses of the kind's bare name are
/// taken to mean the kind. The variants go from weakest to strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum GroupMention {
    /// Nowhere, or only in already checked text. Report the name only under a `kind` or `kinds` key.
    Absent,
    /// Only in an `apiVersion`. Report the name everywhere but in prose.
    ApiVersion,
    /// Anywhere else. Report every use of the name.
    Other,
}

pub(super) fn search(text: &Text<'_, '_>) -> Vec<PlacedFinding> {
    let pack = text.context.pack;
    let replaced_kinds: Vec<_> = pack.kinds().filter_map(|kind| ReplacedKind::of(pack, kind)).collect();
    let mut findings = Vec::new();
    for replaced in &replaced_kinds {
        if text.named_kinds.contains(&replaced.old) || names_group(text.content, replaced.old) {
            findings.extend(search_for_kind(text, replaced, &replaced_kinds));
        }
    }
    findings
}

/// Reports each line that names `replaced`, unless the text also has that line with the successor's name, under the
/// same parents. So `- MySQL` is not reported in a list that also has `- MySQLv2`.
fn search_for_kind(
    text: &Text<'_, '_>,
    replaced: &ReplacedKind<'_>,
    all_replaced: &[ReplacedKind<'_>],
) -> Vec<PlacedFinding> {
    let lines = &text.lines;
    let group_mentions = lines.iter().map(|line| group_mention_in(text, line, replaced.old));
    let strongest_mention = group_mentions.max().unwrap_or(GroupMention::Absent);
    let successor_lines: HashSet<_> = (0..lines.len())
        .filter(|index| names_successor(text, &lines[*index], replaced))
        .map(|index| renamed_line_and_parents(lines, index, all_replaced))
        .collect();
    let is_also_written_for_successor =
        |index: usize| successor_lines.contains(&renamed_line_and_parents(lines, index, all_replaced));

    let mut findings = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        if let Some((range, spelling)) = first_old_name(text, index, replaced, strongest_mention)
            && !text.is_reported[index]
            && !is_in_other_api_group(lines, index, replaced.old)
            && !is_also_written_for_successor(index)
        {
            findings.push((line.range_in_text(&range), replaced.finding(&spelling.new)));
        }
    }
    findings
}

fn is_already_checked(text: &Text<'_, '_>, line: &Line<'_>, range: &Range<usize>) -> bool {
    text.hints.checked_for_kinds.overlaps(&line.range_in_text(range))
}

fn group_mention_in(text: &Text<'_, '_>, line: &Line<'_>, kind: &Kind) -> GroupMention {
    // A wildcard such as `*.linode.upbound.io`, or an import path, names the group without its literal text. The line's
    // last byte then stands for the mention.
    let mention_at = line.code.rfind(&kind.group).unwrap_or(line.code.len() - 1);
    if !names_group(line.code, kind) || is_already_checked(text, line, &(mention_at..mention_at + 1)) {
        GroupMention::Absent
    } else if has_word(line.code, "apiVersion") {
        GroupMention::ApiVersion
    } else {
        GroupMention::Other
    }
}

/// Whether the line names the successor, outside the already checked text.
fn names_successor(text: &Text<'_, '_>, line: &Line<'_>, replaced: &ReplacedKind<'_>) -> bool {
    let mut offsets = replaced.spellings.iter().flat_map(|spelling| find_word(line.code, &spelling.new));
    offsets.any(|at| !is_already_checked(text, line, &(at..at + 1)))
}

/// The first range of line `index` that means the old kind and is not already checked, with its spelling.
fn first_old_name<'r>(
    text: &Text<'_, '_>,
    index: usize,
    replaced: &'r ReplacedKind<'_>,
    group_mention: GroupMention,
) -> Option<(Range<usize>, &'r Spelling)> {
    let line = &text.lines[index];
    for spelling in &replaced.spellings {
        for start in find_word(line.code, &spelling.old) {
            let range = start..start + spelling.old.len();
            if is_already_checked(text, line, &range) {
                continue;
            }
            let is_kind = !spelling.is_bare_name || means_kind(&text.lines, index, &range, group_mention);
            if is_kind && !has_other_group(line.code, &range, replaced.old) {
                return Some((range, spelling));
            }
        }
    }
    None
}

/// Whether the name at `range` means the kind. A name such as MySQL can also mean the product.
fn means_kind(lines: &[Line<'_>], index: usize, range: &Range<usize>, group_mention: GroupMention) -> bool {
    match group_mention {
        GroupMention::Other => true,
        GroupMention::ApiVersion => !is_prose(lines[index].code, range) || is_under_kind_key(lines, index),
        GroupMention::Absent => is_under_kind_key(lines, index),
    }
}

/// Whether a lowercase word stands beside the name at `range`. The `new` in a call such as `new MySQL(` does not count.
fn is_prose(code: &str, range: &Range<usize>) -> bool {
    let before = &code[..range.start];
    let after = &code[range.end..];
    let is_lowercase = |c: char| c.is_ascii_lowercase();
    let has_word_before = before.strip_suffix(' ').is_some_and(|rest| rest.ends_with(is_lowercase));
    let has_word_after = after.strip_prefix(' ').is_some_and(|rest| rest.starts_with(is_lowercase));
    let is_call = after.starts_with('(');
    has_word_after || (has_word_before && !is_call)
}

/// Whether line `index` or its parent has the word `kind` or `kinds`.
fn is_under_kind_key(lines: &[Line<'_>], index: usize) -> bool {
    ancestors(lines, index).take(2).any(|at| {
        let code = lines[at].code.to_lowercase();
        has_word(&code, "kind") || has_word(&code, "kinds")
    })
}

/// Whether the name is qualified by another API group, as in `mysqls.example.org` or `example.org/v1/MySQL`.
fn has_other_group(code: &str, range: &Range<usize>, kind: &Kind) -> bool {
    let is_part = |c: char| c.is_alphanumeric() || "./_-*".contains(c);
    let start = code[..range.start].trim_end_matches(is_part).len();
    let end = code.len() - code[range.end..].trim_start_matches(is_part).len();
    let qualified_name = &code[start..end];
    has_dns_domain(qualified_name) && !names_group(qualified_name, kind)
}

/// The text of a line and its parents, with new names. In a list under `kinds:`, both `- MySQL` and `- MySQLv2` give
/// `["MySQLv2", "kinds:"]`.
fn renamed_line_and_parents(
    lines: &[Line<'_>],
    index: usize,
    replaced_kinds: &[ReplacedKind<'_>],
) -> Vec<String> {
    ancestors(lines, index).map(|at| with_new_names(lines[at].code, replaced_kinds)).collect()
}

/// `code` with every old name replaced by the successor's. Drops a final comma, which a list's last entry may lack.
fn with_new_names(code: &str, replaced_kinds: &[ReplacedKind<'_>]) -> String {
    let mut code = code.trim_end_matches(',').to_owned();
    for Spelling { old, new, .. } in replaced_kinds.iter().flat_map(|replaced| &replaced.spellings) {
        let starts: Vec<_> = find_word(&code, old).collect();
        // Replace from the end, so that the earlier offsets stay valid.
        for start in starts.into_iter().rev() {
            code.replace_range(start..start + old.len(), new);
        }
    }
    code
}

/// The name by which `kubectl` and policies know a kind, such as `mysql.database.linode.upbound.io`.
fn resource_name(kind: &Kind) -> String {
    format!("{}.{}", kind.name.to_lowercase(), kind.group)
}

fn spellings(old: &Kind, new_name: String, new_plural: String, new_resource: String) -> [Spelling; 3] {
    [
        Spelling { old: old.name.clone(), new: new_name, is_bare_name: true },
        Spelling { old: old.plural.clone(), new: new_plural, is_bare_name: false },
        Spelling { old: resource_name(old), new: new_resource, is_bare_name: false },
    ]
}

impl<'a> ReplacedKind<'a> {
    /// `None` if `old` is neither replaced nor rebuilt.
    fn of(pack: &'a Pack, old: &'a Kind) -> Option<Self> {
        if let Some(succession) = pack.succession_from(old) {
            let new = succession.new;
            return Some(Self {
                rule: succession.rule,
                old,
                successor: new.name.clone(),
                noun: &succession.replace.noun,
                spellings: spellings(old, new.name.clone(), new.plural.clone(), resource_name(new)),
            });
        }
        // A rebuild rule gives only the new kind's name and `apiVersion`, so those replace every spelling.
        let (rule, rebuild) = pack.rebuild_of(old)?;
        let successor = format!("{} of {}", rebuild.kind, rebuild.api_version);
        Some(Self {
            rule,
            old,
            spellings: spellings(old, successor.clone(), successor.clone(), successor.clone()),
            successor,
            noun: "resource",
        })
    }

    fn finding(&self, new_spelling: &str) -> Finding {
        let Self { rule, old, successor, noun, .. } = self;
        let message = format!(
            "This names {}, which is replaced by {successor}. It stops applying to a {noun} that has the new kind.",
            old.name
        );
        let fix = format!("Add `{new_spelling}` beside it, or write that in its place.");
        Finding::error(&rule.id, Location::default(), message, fix)
    }
}
