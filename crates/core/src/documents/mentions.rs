//! Tests whether a text, in any language, mentions the kinds or API groups that the pack (the conversion rules) covers.
//! It searches without parsing.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem;
use regex::Regex;

use crate::rules::{Kind, Pack};
use crate::syntax::{compile_regex, is_variable};

static API_VERSION: LazyLock<Regex> = LazyLock::new(|| compile_regex(r#"\bapiVersion["']?\s*[:=][^\r\n,]*"#));
static ANY_GROUP: LazyLock<Regex> = LazyLock::new(|| compile_regex(r#"apiGroups"?:[\s\[-]*["']\*"#));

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
    let cluster_scoped = format!(".{}.", vendor(kind));
    let namespaced = format!(".{}.m.", vendor(kind));
    if kind.group.contains(&namespaced) {
        kind.group.replacen(&namespaced, &cluster_scoped, 1)
    } else {
        kind.group.replacen(&cluster_scoped, &namespaced, 1)
    }
}

/// Whether the text names the kind's group. For `database.linode.upbound.io`, any of these counts:
/// - the literal name;
/// - a wildcard, `*.linode.upbound.io`;
/// - its labels in one token, as in the KCL or Go import `provider-linode/apis/database/v1alpha1`.
pub fn names_group(text: &str, kind: &Kind) -> bool {
    if contains(text, &kind.group) {
        return true;
    }
    let mut labels = kind.group.split('.');
    let (Some(service), Some(vendor_label)) = (labels.next(), labels.next()) else { return false };
    let third_label = labels.next();
    let parent_domain = &kind.group[service.len()..];
    let mut checked_to = 0;
    for offset in memmem::find_iter(text.as_bytes(), vendor_label) {
        // Skip matches inside the token that was just checked. A token can be the whole text, which would be quadratic.
        if offset < checked_to {
            continue;
        }
        let range = token_around(text, offset);
        checked_to = range.end;
        let token = &text[range];
        // Two labels could meet by chance, so an import must also have the version or the third label.
        let is_import = has_word(token, service)
            && has_word(token, vendor_label)
            && (has_word(token, &kind.version) || third_label.is_some_and(|label| has_word(token, label)));
        // `database.linode.m.upbound.io` has all of those labels too, and is a different group.
        if is_import && !token.contains(&other_scope_group(kind)) {
            return true;
        }
        let is_wildcard = token.split_once(parent_domain).is_some_and(|(before, _)| before.ends_with('*'));
        if is_wildcard {
            return true;
        }
    }
    false
}

/// The range around `offset` that has no whitespace, quote or comma.
fn token_around(text: &str, offset: usize) -> Range<usize> {
    let is_delimiter = |c: char| c.is_whitespace() || "\"',".contains(c);
    let start = text[..offset].trim_end_matches(|c| !is_delimiter(c)).len();
    let end = text[offset..].find(is_delimiter).map_or(text.len(), |length| offset + length);
    start..end
}

pub fn names_any_group(pack: &Pack, text: &str) -> bool {
    // Searching for the vendor is cheap, and rules out most texts. Consecutive groups usually share a vendor, so the
    // last result is reused.
    let mut last_vendor = "";
    let mut has_vendor = false;
    let mut candidates = Vec::new();
    for kind in pack.one_kind_per_api_version() {
        if vendor(kind) != last_vendor {
            last_vendor = vendor(kind);
            has_vendor = contains(text, last_vendor);
        }
        if has_vendor {
            candidates.push(kind);
        }
    }
    // Try the literal names of all groups before the slower search of `names_group`.
    candidates.iter().any(|kind| contains(text, &kind.group))
        || candidates.iter().any(|kind| names_group(text, kind))
}

/// The kinds that a text names together with their group, or with a computed `apiVersion`.
pub fn kinds_in<'a>(pack: &'a Pack, text: &str) -> Vec<&'a Kind> {
    // With `apiVersion: {{ .Values.api }}`, the group is unknown, so `kind: NAME` alone has to count.
    let has_computed_group = may_have_resource_section(text)
        && API_VERSION.find_iter(text).any(|api_version| is_variable(api_version.as_str()));
    if !has_computed_group && !names_any_group(pack, text) {
        return Vec::new();
    }
    pack.kinds()
        .filter(|kind| (has_computed_group && has_kind_line(text, kind)) || names_with_group(text, kind))
        .collect()
}

fn names_with_group(text: &str, kind: &Kind) -> bool {
    let has_name = has_word(text, &kind.name) || has_word(text, &kind.plural);
    has_name && names_group(text, kind)
}

/// A quick filter: false if the text, read without other files, can have no finding.
pub fn may_need_conversion(pack: &Pack, text: &str) -> bool {
    names_any_group(pack, text)
        || (may_have_resource_section(text) && !kinds_in(pack, text).is_empty())
        || may_grant_old_kind_in_any_group(pack, text)
}

/// Whether the text may hold an RBAC rule that grants a replaced kind with `apiGroups: ["*"]`.
fn may_grant_old_kind_in_any_group(pack: &Pack, text: &str) -> bool {
    contains(text, "apiGroups")
        && pack.successions().any(|succession| has_word(text, &succession.old.plural))
        && ANY_GROUP.is_match(text)
}

/// Whether the text has `kind: NAME` with this kind's name, with or without quotes.
fn has_kind_line(text: &str, kind: &Kind) -> bool {
    let follows_key = |at| text[..at].trim_end_matches([' ', '"', '\'', ':']).ends_with("kind");
    find_word(text, &kind.name).any(follows_key)
}

/// Whether the text declares a kind with the same name as one of the pack's kinds, in any group.
pub fn declares_kind_of_same_name(pack: &Pack, text: &str) -> bool {
    pack.kinds().any(|kind| has_kind_line(text, kind))
}
