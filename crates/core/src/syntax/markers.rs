//! Detects values that another tool fills in: variables in a string, and markers.
//! A marker is a YAML comment that sets a value: ytt's `#@`, or a setter of kpt or Flux.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::edit::{Form, Node};
use super::pattern;

pub static MARKER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?m)(?:^|[ \t])#(?:@|\s*kpt-set:|\s*\{"\$)[^\r\n]*"#));

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$[{(]|\$[A-Z_]{2}|\{[{%]|<%|\(@="));

/// A marker is appended to a value only below these keys. Elsewhere the value may be a name or a path, which must
/// stay as written. A null is replaced by its marker under any key.
const SETTINGS_KEYS: [&str; 3] = ["forProvider", "initProvider", "value"];

pub fn is_variable(text: &str) -> bool {
    (text.contains(['$', '{', '<', '@']) && VARIABLE.is_match(text)) || are_in(text)
}

/// Whether the text has any marker.
pub fn are_in(text: &str) -> bool {
    text.contains('#') && MARKER.is_match(text)
}

/// Appends each marker comment to its scalar's value, so that later code treats the value as a variable.
pub fn include_in_values(text: &str, node: &Node, value: &mut Value, is_setting: bool) {
    for (index, entry) in node.entries().iter().enumerate() {
        let member = match entry.name() {
            Some(name) => value.get_mut(name),
            None => value.get_mut(index),
        };
        let Some(member) = member else { continue };
        let is_setting = is_setting || entry.name().is_some_and(|name| SETTINGS_KEYS.contains(&name));
        if !matches!(entry.value.form, Form::Scalar) {
            include_in_values(text, &entry.value, member, is_setting);
            continue;
        }
        let rest = text[entry.value.range.end..].trim_start_matches([' ', '\t', ',']);
        if !rest.starts_with('#') {
            continue;
        }
        let Some(marker) = MARKER.find(rest) else { continue };
        match member {
            // The marker is not the comment directly after this value.
            _ if marker.start() > 0 => {}
            Value::Null => *member = marker.as_str().into(),
            Value::String(written) if is_setting => *member = format!("{written} {}", marker.as_str()).into(),
            _ if is_setting => *member = format!("{member} {}", marker.as_str()).into(),
            _ => {}
        }
    }
}

/// Each marker with the key that it applies to: the key on its own line, or on the next line that is not a comment.
pub fn bindings(text: &str) -> Vec<(&str, &str)> {
    let (mut bindings, mut waiting) = (Vec::new(), Vec::new());
    for line in text.lines().map(str::trim) {
        waiting.extend(MARKER.find(line).map(|marker| marker.as_str().trim()));
        if !line.is_empty() && !line.starts_with('#') {
            let key = line.split_once(':').map_or("", |(key, _)| key);
            bindings.extend(waiting.drain(..).map(|marker| (marker, key)));
        }
    }
    bindings.extend(waiting.into_iter().map(|marker| (marker, "")));
    bindings
}
