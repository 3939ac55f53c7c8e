//! Detects values that another tool fills in: variables in a string, and markers. A marker is a YAML comment that sets
//! a value: `#@ data.values.region` (ytt), `# kpt-set: ${region}` (kpt) or `# {"$imagepolicy": ...}` (Flux).

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::compile_regex;
use super::edit::{Node, NodeKind};

pub static MARKER: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"(?m)(?:^|[ \t])#(?:@|\s*kpt-set:|\s*\{"\$)[^\r\n]*"#));

/// The start of a variable or a template action: `${`, `$(`, `$NAME`, `{{`, `{%`, `<%` or `(@=`.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"\$[{(]|\$[A-Z_]{2}|\{[{%]|<%|\(@="));

/// A marker is appended to a value only at or below these keys. Elsewhere the value may be a name or a path, which
/// must stay as written. A null is replaced by its marker under any key.
const SETTINGS_KEYS: [&str; 3] = ["forProvider", "initProvider", "value"];

/// What a marker applies to on a line without a key, or at the end of the text.
const NO_KEY: &str = "";

/// Whether another tool fills in all or part of the text.
pub fn is_variable(text: &str) -> bool {
    // Searching for the characters is faster than the pattern, and rules out most texts.
    let has_variable = text.contains(['$', '{', '<', '@']) && VARIABLE.is_match(text);
    has_variable || has_marker(text)
}

pub fn has_marker(text: &str) -> bool {
    text.contains('#') && MARKER.is_match(text)
}

/// Appends markers to their scalars in `document`, so that later code treats those as variables: `a: 1 #@ x` gives the
/// string `1 #@ x`. `SETTINGS_KEYS` says which scalars get one. `root` is the syntax tree of `document` in `text`.
pub fn append_to_values(text: &str, root: &Node, document: &mut Value) {
    append_below(text, root, document, false);
}

fn append_below(text: &str, node: &Node, value: &mut Value, is_below_settings_key: bool) {
    for (index, entry) in node.entries().iter().enumerate() {
        let member = match entry.name() {
            Some(name) => value.get_mut(name),
            None => value.get_mut(index),
        };
        let Some(member) = member else { continue };
        let is_setting =
            is_below_settings_key || entry.name().is_some_and(|name| SETTINGS_KEYS.contains(&name));
        if !matches!(entry.value.kind, NodeKind::Scalar) {
            append_below(text, &entry.value, member, is_setting);
            continue;
        }
        let Some(marker) = marker_after(text, entry.value.range.end) else { continue };
        if member.is_null() {
            *member = marker.into();
        } else if is_setting {
            let with_marker = match member.as_str() {
                Some(string) => format!("{string} {marker}"),
                None => format!("{member} {marker}"),
            };
            *member = with_marker.into();
        }
    }
}

/// The comment directly after the value that ends at `offset`, if that comment is a marker.
fn marker_after(text: &str, offset: usize) -> Option<&str> {
    let rest = text[offset..].trim_start_matches([' ', '\t', ',']);
    if !rest.starts_with('#') {
        return None;
    }
    let marker = MARKER.find(rest)?;
    (marker.start() == 0).then_some(marker.as_str())
}

/// Each marker with the key that it applies to: the key on its own line, or on the next line that is not a comment.
/// Comparing the result before and after an edit shows whether the edit moved a marker to another key.
pub fn markers_with_keys(text: &str) -> Vec<(&str, &str)> {
    let mut pairs = Vec::new();
    let mut unbound_markers = Vec::new();
    for line in text.lines().map(str::trim) {
        if let Some(marker) = MARKER.find(line) {
            unbound_markers.push(marker.as_str().trim());
        }
        if !line.is_empty() && !line.starts_with('#') {
            let key = line.split_once(':').map_or(NO_KEY, |(key, _)| key);
            pairs.extend(unbound_markers.drain(..).map(|marker| (marker, key)));
        }
    }
    pairs.extend(unbound_markers.into_iter().map(|marker| (marker, NO_KEY)));
    pairs
}
