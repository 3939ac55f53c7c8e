//! Tells, from indentation alone, which kind and API group the map around a line declares. The text search uses that to
//! dismiss a hit: `kind: Bucket` is no concern of ours beside `apiVersion: s3.aws.upbound.io/v1beta1`. Where the map
//! does not say, the hit stands.

use std::sync::LazyLock;

use regex::Regex;

use super::lines::Line;
use crate::documents::mentions::names_group;
use crate::rules::Kind;
use crate::syntax::compile_regex;

/// How many lines to search in each direction for other keys of the same map. It bounds the cost of each hit.
const MAX_SIBLING_DISTANCE: usize = 40;

/// Matches `apiVersion: apps/v1`. Group 1 is `apps`, and group 2 is `v1`. Each can be missing.
static API_VERSION: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"\bapiVersion["']?\s*[:=]\s*["']?(?:([\w.-]+)/)?(v\d)?"#));
/// Matches `kind: Bucket` or `"kind" = "Bucket",`. Group 1 is `Bucket`.
static KIND_KEY: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"^["']?kind["']?\s*[:=]\s*["']?([A-Z]\w*)["',]*$"#));
/// Matches a key that can name an API group, such as `apiVersion:`, `apiGroups:` or `api_group =`.
static GROUP_KEY: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"(?i)\b(?:api_?version|api_?groups?|group)["']?\s*[:=]"#));
/// Matches the end of a name such as `upbound.io`. Only usual endings count, so that `.Values.group` is no domain.
static DOMAIN: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"[a-z0-9]\.(?:io|com|org|net|dev|sh|run|cloud)(?:$|[^a-zA-Z])"));

/// The group in the `apiVersion` of the same map as line `index`. Empty for the core group, `None` if it is missing or
/// computed.
pub fn sibling_api_group<'t>(lines: &[Line<'t>], index: usize) -> Option<&'t str> {
    let captures = siblings(lines, index).find_map(|at| API_VERSION.captures(lines[at].code))?;
    let has_version = captures.get(2).is_some();
    match captures.get(1) {
        Some(group) => Some(group.as_str()),
        None if has_version => Some(""),
        None => None,
    }
}

/// Whether the map that the line belongs to spells out another kind.
pub fn is_in_other_kind(lines: &[Line<'_>], index: usize, kind: &Kind) -> bool {
    let names: Vec<_> = siblings(lines, index).filter_map(|at| KIND_KEY.captures(lines[at].code)).collect();
    !names.is_empty() && names.iter().all(|name| name[1] != kind.name)
}

pub fn has_dns_domain(text: &str) -> bool {
    DOMAIN.is_match(text)
}

/// Whether the map that the line belongs to spells out an API group, and not that of `kind`.
pub fn is_in_other_api_group(lines: &[Line<'_>], index: usize, kind: &Kind) -> bool {
    let group_lines = lines_that_name_groups(lines, line_in_map(lines, index));
    if !group_lines.iter().any(|code| has_dns_domain(code)) {
        return false;
    }
    // The line itself can name the group too, as in `buckets.objectstorage.linode.upbound.io`.
    let names_group_of_kind =
        group_lines.iter().any(|code| names_group(code, kind)) || names_group(lines[index].code, kind);
    !names_group_of_kind
}

/// The index of a key in the line's map. That is the line itself, unless it is a plain list entry such as `- Bucket`.
/// Then it is the key of the list, such as `kinds:`.
fn line_in_map(lines: &[Line<'_>], index: usize) -> usize {
    let line = &lines[index];
    let has_key = line.code.contains([':', '=']);
    let is_list_entry = line.starts_entry || line.code.starts_with(['"', '\'']);
    if is_list_entry && !has_key { line.parent.unwrap_or(index) } else { index }
}

/// In the map of line `index`: each key such as `apiVersion` or `apiGroups`, and the list entries below it.
fn lines_that_name_groups<'t>(lines: &[Line<'t>], index: usize) -> Vec<&'t str> {
    let mut group_lines = Vec::new();
    for key in siblings(lines, index).filter(|at| GROUP_KEY.is_match(lines[*at].code)) {
        group_lines.push(lines[key].code);
        let entries = lines[key + 1..].iter().take_while(|line| line.parent == Some(key));
        group_lines.extend(entries.map(|line| line.code));
    }
    group_lines
}

/// `index`, and then the indices of the other keys of the same map: first upwards, then downwards. Template actions such
/// as `{{ end }}` are passed over, since their indentation means nothing.
fn siblings(lines: &[Line<'_>], index: usize) -> impl Iterator<Item = usize> {
    let this_line = &lines[index];
    let later = (index + 1..lines.len())
        .take(MAX_SIBLING_DISTANCE)
        .filter(|at| !lines[*at].is_action())
        .take_while(|at| !lines[*at].is_past_map(this_line.indent));
    let lines_of_map = [index].into_iter().chain(earlier_lines_of_map(lines, index)).chain(later);
    lines_of_map.filter(|at| lines[*at].indent == this_line.indent)
}

/// The indices above `index`, upwards to the start of its map. A map in a list starts at the line with its dash, which
/// counts as indentation.
fn earlier_lines_of_map(lines: &[Line<'_>], index: usize) -> Vec<usize> {
    let indent = lines[index].indent;
    let mut earlier = Vec::new();
    if lines[index].starts_entry {
        return earlier;
    }
    for at in (0..index).rev().take(MAX_SIBLING_DISTANCE) {
        let line = &lines[at];
        if line.is_action() {
            continue;
        }
        if line.is_document_separator() || line.indent < indent {
            break;
        }
        earlier.push(at);
        if line.indent == indent && line.starts_entry {
            break;
        }
    }
    earlier
}
