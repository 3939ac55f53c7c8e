//! Finds mentions of a replaced kind in a policy, an allow-list, a health check, a script or a program.
//! The successor is the kind that replaces it. Text is "understood" if conversion has already checked it.

use std::collections::HashSet;
use std::ops::Range;

use super::lines::{Line, ancestors, has_domain, is_foreign};
use super::text::{PlacedFinding, Text};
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
    spellings: [Spelling; 3],
}

/// One way to name the old kind, and what to write in its place.
struct Spelling {
    old: String,
    new: String,
    /// Whether `old` is the kind's bare name. Unlike the other spellings, that may also name a product.
    is_bare_name: bool,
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

/// Reports the lines that name a replaced kind. Skips a line if another line in the same nesting is identical but
/// names the successor, as in a list that has both kinds.
pub(super) fn search(text: &Text<'_, '_>) -> Vec<PlacedFinding> {
    let pack = text.context.pack;
    let lines = &text.lines;
    let replaced_kinds: Vec<_> = pack.kinds().filter_map(|kind| ReplacedKind::of(pack, kind)).collect();
    let mut findings = Vec::new();
    for replaced in &replaced_kinds {
        if !text.kinds.contains(&replaced.old) && !names_group(text.content, replaced.old) {
            continue;
        }
        let group_mentions = lines.iter().map(|line| group_mention_in(text, line, replaced.old));
        let group_mention = group_mentions.max().unwrap_or(GroupMention::Understood);
        let successor_outlines: HashSet<_> = (0..lines.len())
            .filter(|index| names_successor(text, &lines[*index], replaced))
            .map(|index| outline(lines, index, &replaced_kinds))
            .collect();
        for (index, line) in lines.iter().enumerate() {
            let Some((range, spelling)) = first_mention(text, index, replaced, group_mention) else {
                continue;
            };
            let needs_no_finding = text.is_reported[index]
                || is_foreign(lines, index, replaced.old)
                || successor_outlines.contains(&outline(lines, index, &replaced_kinds));
            if !needs_no_finding {
                findings.push((line.place(&range), replaced.finding(&spelling.new)));
            }
        }
    }
    findings
}

fn is_understood(text: &Text<'_, '_>, line: &Line<'_>, range: &Range<usize>) -> bool {
    text.hints.whole.touches(&line.place(range))
}

fn group_mention_in(text: &Text<'_, '_>, line: &Line<'_>, kind: &Kind) -> GroupMention {
    // A wildcard or an import names the group without its literal text. The line's last byte then stands for it.
    let at = line.code.rfind(&kind.group).unwrap_or(line.code.len() - 1);
    if !names_group(line.code, kind) || is_understood(text, line, &(at..at + 1)) {
        GroupMention::Understood
    } else if has_word(line.code, "apiVersion") {
        GroupMention::ApiVersion
    } else {
        GroupMention::Other
    }
}

/// Whether the line names the successor, outside the understood text.
fn names_successor(text: &Text<'_, '_>, line: &Line<'_>, replaced: &ReplacedKind<'_>) -> bool {
    let mut offsets = replaced.spellings.iter().flat_map(|spelling| find_word(line.code, &spelling.new));
    offsets.any(|at| !is_understood(text, line, &(at..at + 1)))
}

/// The first range of line `index` that means the old kind and is not understood, with the spelling that it uses.
fn first_mention<'r>(
    text: &Text<'_, '_>,
    index: usize,
    replaced: &'r ReplacedKind<'_>,
    group_mention: GroupMention,
) -> Option<(Range<usize>, &'r Spelling)> {
    let line = &text.lines[index];
    for spelling in &replaced.spellings {
        for start in find_word(line.code, &spelling.old) {
            let range = start..start + spelling.old.len();
            if is_understood(text, line, &range) {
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
        GroupMention::ApiVersion => !is_prose(lines[index].code, range) || is_called_kind(lines, index),
        GroupMention::Understood => is_called_kind(lines, index),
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
fn is_called_kind(lines: &[Line<'_>], index: usize) -> bool {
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
    has_domain(qualified_name) && !names_group(qualified_name, kind)
}

/// The text of a line and its ancestors, with every old name replaced by the successor's. Two lines have equal
/// outlines if they differ only in naming the old kind or its successor.
fn outline(lines: &[Line<'_>], index: usize, replaced_kinds: &[ReplacedKind<'_>]) -> Vec<String> {
    ancestors(lines, index).map(|at| with_successors(lines[at].code, replaced_kinds)).collect()
}

/// `code` with every old name replaced by the successor's. Drops a final comma, which a list's last entry may lack.
fn with_successors(code: &str, replaced_kinds: &[ReplacedKind<'_>]) -> String {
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

impl<'a> ReplacedKind<'a> {
    /// `None` if `old` is neither replaced nor rebuilt.
    fn of(pack: &'a Pack, old: &'a Kind) -> Option<Self> {
        let spellings = |name: String, plural: String, resource: String| {
            [
                Spelling { old: old.name.clone(), new: name, is_bare_name: true },
                Spelling { old: old.plural.clone(), new: plural, is_bare_name: false },
                Spelling { old: resource_name(old), new: resource, is_bare_name: false },
            ]
        };
        if let Some(succession) = pack.succession_from(old) {
            let new = succession.new;
            return Some(Self {
                rule: succession.rule,
                old,
                successor: new.name.clone(),
                noun: &succession.replace.noun,
                spellings: spellings(new.name.clone(), new.plural.clone(), resource_name(new)),
            });
        }
        // A rebuild rule gives only the new kind's name and `apiVersion`, so those replace every spelling.
        let (rule, rebuild) = pack.rebuild_of(old)?;
        let successor = format!("{} of {}", rebuild.kind, rebuild.api_version);
        Some(Self {
            rule,
            old,
            spellings: spellings(successor.clone(), successor.clone(), successor.clone()),
            successor,
            noun: "resource",
        })
    }

    fn finding(&self, new: &str) -> Finding {
        let Self { rule, old, successor, noun, .. } = self;
        let message = format!(
            "This names {}, which is replaced by {successor}. It stops applying to a {noun} that has the new kind.",
            old.name
        );
        let fix = format!("Add `{new}` beside it, or write that in its place.");
        Finding::error(&rule.id, Location::default(), message, fix)
    }
}
