//! Tests whether a text, in any language, mentions the rule pack's kinds or API groups. It searches without parsing.

use std::sync::LazyLock;

use memchr::memmem;
use regex::Regex;

use crate::rules::{Kind, Pack};
use crate::syntax::{is_variable, pattern};

static API_VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\bapiVersion["']?\s*[:=][^\r\n,]*"#));
static ANY_GROUP: LazyLock<Regex> = LazyLock::new(|| pattern(r#"apiGroups"?:[\s\[-]*["']\*"#));

pub fn contains(text: &str, part: &str) -> bool {
    memmem::find(text.as_bytes(), part.as_bytes()).is_some()
}

/// The offsets of `word` as a whole word. An underscore ends a word, as in Argo CD's `GROUP_KIND`.
pub fn find_word<'t>(text: &'t str, word: &'t str) -> impl Iterator<Item = usize> + 't {
    let in_word = char::is_alphanumeric;
    let starts = text.match_indices(word).map(|(at, _)| at);
    starts.filter(move |at| !text[..*at].ends_with(in_word) && !text[at + word.len()..].starts_with(in_word))
}

pub fn has_word(text: &str, word: &str) -> bool {
    find_word(text, word).next().is_some()
}

/// Whether the text may hold a managed resource's `forProvider` or `initProvider`, or a path into one.
pub fn may_have_resource_section(text: &str) -> bool {
    contains(text, "forProvider") || contains(text, "initProvider")
}

/// The second DNS label of the kind's group, such as `linode`. Every spelling of the group contains it.
fn vendor(kind: &Kind) -> &str {
    kind.group.split('.').nth(1).unwrap_or(&kind.group)
}

/// The kind's group in the other scope. In Crossplane 2, the namespaced group has an extra label `m`.
fn other_scope_group(kind: &Kind) -> String {
    let (plain, namespaced) = (format!(".{}.", vendor(kind)), format!(".{}.m.", vendor(kind)));
    let (from, to) = if kind.group.contains(&namespaced) { (namespaced, plain) } else { (plain, namespaced) };
    kind.group.replacen(&from, &to, 1)
}

/// Whether the text names the kind's group: literally, by a wildcard, or as separate labels in a KCL or Go import.
pub fn names_group(text: &str, kind: &Kind) -> bool {
    if contains(text, &kind.group) {
        return true;
    }
    let mut labels = kind.group.split('.');
    let (Some(first), Some(second), third) = (labels.next(), labels.next(), labels.next()) else {
        return false;
    };
    let in_pieces = |word: &str| {
        has_word(word, first)
            && has_word(word, second)
            && (has_word(word, &kind.version) || third.is_some_and(|third| has_word(word, third)))
            && !word.contains(&other_scope_group(kind))
    };
    // Skip matches inside the word that was just checked. One word can be the whole text, which would be quadratic.
    let mut searched = 0;
    let word_at = |at: usize| {
        if at < searched {
            return None;
        }
        let is_end = |c: char| c.is_whitespace() || "\"',".contains(c);
        let start = text[..at].trim_end_matches(|c| !is_end(c)).len();
        searched = text[at..].find(is_end).map_or(text.len(), |length| at + length);
        Some(&text[start..searched])
    };
    let parent = &kind.group[first.len()..];
    let is_wildcard = |word: &str| word.split_once(parent).is_some_and(|(before, _)| before.ends_with('*'));
    let mut words = memmem::find_iter(text.as_bytes(), second).filter_map(word_at);
    words.any(|word| in_pieces(word) || is_wildcard(word))
}

pub fn names_any_group<'p>(pack: &'p Pack, text: &str) -> bool {
    // A cheap check that rules out most texts. Consecutive groups usually share a vendor, so its result is cached.
    let mut cached = ("", false);
    let has_vendor = |kind: &&'p Kind| {
        if cached.0 != vendor(kind) {
            cached = (vendor(kind), contains(text, vendor(kind)));
        }
        cached.1
    };
    let candidates: Vec<_> = pack.groups().filter(has_vendor).collect();
    candidates.iter().any(|kind| contains(text, &kind.group))
        || candidates.iter().any(|kind| names_group(text, kind))
}

/// The kinds that a text names together with their group, or with a computed `apiVersion`.
pub fn kinds_in<'a>(pack: &'a Pack, text: &str) -> Vec<&'a Kind> {
    let has_computed_group = may_have_resource_section(text)
        && API_VERSION.find_iter(text).any(|found| is_variable(found.as_str()));
    if !has_computed_group && !names_any_group(pack, text) {
        return Vec::new();
    }
    let is_named = |kind: &&Kind| {
        (has_computed_group && declares(text, kind))
            || ((has_word(text, &kind.name) || has_word(text, &kind.plural)) && names_group(text, kind))
    };
    pack.kinds().filter(is_named).collect()
}

/// A quick filter: false if the text, read without other files, can have no finding.
pub fn is_relevant(pack: &Pack, text: &str) -> bool {
    let grants_all_groups = || {
        contains(text, "apiGroups")
            && pack.successions().any(|succession| has_word(text, &succession.old.plural))
            && ANY_GROUP.is_match(text)
    };
    names_any_group(pack, text)
        || (may_have_resource_section(text) && !kinds_in(pack, text).is_empty())
        || grants_all_groups()
}

/// Whether the text has `kind: NAME` with this kind's name, with or without quotes.
fn declares(text: &str, kind: &Kind) -> bool {
    let follows_key = |at| text[..at].trim_end_matches([' ', '"', '\'', ':']).ends_with("kind");
    find_word(text, &kind.name).any(follows_key)
}

/// Whether the text declares a kind with the same name as one of the pack's kinds, in any group.
pub fn declares_namesake(pack: &Pack, text: &str) -> bool {
    pack.kinds().any(|kind| declares(text, kind))
}
