//! Mentions of a kind that goes away: in a policy, an allow-list, a health check, a script or a program.

use std::collections::HashSet;
use std::ops::Range;

use super::lines::{Line, ancestors, has_domain, is_foreign};
use super::text::{Found, Text};
use crate::base::Location;
use crate::change::Rule;
use crate::documents::mentions::{find_word, has_word, names_group};
use crate::findings::Finding;
use crate::rules::{Kind, Pack};

/// A kind that goes away, with each way to name it and what to write for that.
struct Leaving<'a> {
    rule: &'a Rule,
    old: &'a Kind,
    successor: String,
    noun: &'a str,
    /// The first is the kind's own name.
    names: [(String, String); 3],
}

/// What the text's mentions of the group leave open.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    /// Each belongs to an object that was understood. Only what is called a kind counts.
    Little,
    /// Each is an `apiVersion`. Everything but prose counts.
    Some,
    Much,
}

fn leaving(pack: &Pack) -> Vec<Leaving<'_>> {
    let names = |old: &Kind, name: &str, plural: &str, group: &str| {
        let resource = |name: &str, group: &str| format!("{}.{group}", name.to_lowercase());
        [
            (old.name.clone(), name.to_owned()),
            (old.plural.clone(), plural.to_owned()),
            (resource(&old.name, &old.group), resource(name, group)),
        ]
    };
    let of_kind = |old| {
        if let Some(it) = pack.succession_from(old) {
            let names = names(old, &it.new.name, &it.new.plural, &it.new.group);
            return Some(Leaving {
                rule: it.rule,
                old,
                successor: it.new.name.clone(),
                noun: &it.replace.noun,
                names,
            });
        }
        let (rule, rebuild) = pack.rebuild_of(old)?;
        let successor = format!("{} of {}", rebuild.kind, rebuild.api_version);
        let names = names(old, "", "", "").map(|(name, _)| (name, successor.clone()));
        Some(Leaving { rule, old, successor, noun: "resource", names })
    };
    pack.kinds().filter_map(of_kind).collect()
}

pub(super) fn search(text: &Text<'_, '_>) -> Vec<Found> {
    let (lines, leaving) = (&text.lines, leaving(text.context.pack));
    let is_open = |line: &Line<'_>, range: &Range<usize>| !text.known.whole.touches(&line.place(range));
    let mut found = Vec::new();
    for it in leaving.iter().filter(|it| text.kinds.contains(&it.old) || names_group(text.content, it.old)) {
        let doubt_of = |line: &Line<'_>| {
            let at = line.code.rfind(&it.old.group).unwrap_or(line.code.len() - 1);
            match line.code {
                code if !names_group(code, it.old) || !is_open(line, &(at..at + 1)) => Doubt::Little,
                code if has_word(code, "apiVersion") => Doubt::Some,
                _ => Doubt::Much,
            }
        };
        let doubt = lines.iter().map(doubt_of).max().unwrap_or(Doubt::Little);
        let names_successor = |line: &Line<'_>| {
            let mut places = it.names.iter().flat_map(|(_, new)| find_word(line.code, new));
            places.any(|at| is_open(line, &(at..at + 1)))
        };
        let with_successor = (0..lines.len()).filter(|index| names_successor(&lines[*index]));
        let twins: HashSet<_> = with_successor.map(|index| outline(lines, index, &leaving)).collect();
        for (index, line) in lines.iter().enumerate() {
            let mut mentions = it.names.iter().enumerate().flat_map(|(way, (old, new))| {
                find_word(line.code, old).map(move |at| (at..at + old.len(), way == 0, new))
            });
            let mention = mentions.find(|(range, is_name, _)| {
                is_open(line, range)
                    && (!is_name || counts(lines, index, range, doubt))
                    && !has_other_group(line.code, range, it.old)
            });
            let Some((range, _, new)) = mention else { continue };
            if !(text.is_reported[index]
                || is_foreign(lines, index, it.old)
                || twins.contains(&outline(lines, index, &leaving)))
            {
                found.push((line.place(&range), it.finding(new)));
            }
        }
    }
    found
}

/// Whether the name, which is also that of a product, means the kind here.
fn counts(lines: &[Line<'_>], index: usize, range: &Range<usize>, doubt: Doubt) -> bool {
    let (code, in_word) = (lines[index].code, |c: char| c.is_ascii_lowercase());
    let is_called_kind = || {
        let near = ancestors(lines, index).take(2);
        near.map(|at| lines[at].code.to_lowercase())
            .any(|code| has_word(&code, "kind") || has_word(&code, "kinds"))
    };
    let (before, after) = (&code[..range.start], &code[range.end..]);
    // A constructor's call has a word before it too.
    let is_prose = after.strip_prefix(' ').is_some_and(|rest| rest.starts_with(in_word))
        || (before.strip_suffix(' ').is_some_and(|rest| rest.ends_with(in_word)) && !after.starts_with('('));
    doubt == Doubt::Much || (doubt == Doubt::Some && !is_prose) || is_called_kind()
}

/// As in `mysqls.example.org` or `example.org/v1/MySQL`.
fn has_other_group(code: &str, range: &Range<usize>, kind: &Kind) -> bool {
    let is_part = |c: char| c.is_alphanumeric() || "./_-*".contains(c);
    let start = code[..range.start].trim_end_matches(is_part).len();
    let word = &code[start..code.len() - code[range.end..].trim_start_matches(is_part).len()];
    has_domain(word) && !names_group(word, kind)
}

/// A line and those that it is nested in, as they would read with the successors. Where two lines have the same,
/// the same thing is said of both kinds.
fn outline(lines: &[Line<'_>], index: usize, leaving: &[Leaving<'_>]) -> Vec<String> {
    let with_successors = |at: usize| {
        let mut code = lines[at].code.trim_end_matches(',').to_owned();
        for (old, new) in leaving.iter().flat_map(|it| &it.names) {
            for start in find_word(&code, old).collect::<Vec<_>>().into_iter().rev() {
                code.replace_range(start..start + old.len(), new);
            }
        }
        code
    };
    ancestors(lines, index).map(with_successors).collect()
}

impl Leaving<'_> {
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
