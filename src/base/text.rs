//! Showing users' values inside messages.

use std::fmt::Write;

use serde_json::Value;

use super::sensitive::{HIDDEN, is_sensitive};

const LONGEST_VALUE: usize = 160;

/// A value as one line of YAML that can be pasted back into a manifest. Very long ones are cut, and
/// sensitive members are hidden.
pub fn inline(value: &Value) -> String {
    let mut whole = String::new();
    flow(&mut whole, value);
    match whole.char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => format!("{}…", &whole[..end]),
        None => whole,
    }
}

/// The value of a field that may itself be sensitive.
pub fn inline_unless(is_sensitive: bool, value: &Value) -> String {
    if is_sensitive { HIDDEN.to_owned() } else { inline(value) }
}

pub fn inline_str(text: &str) -> String {
    inline(&Value::from(text))
}

fn flow(line: &mut String, value: &Value) {
    match value {
        Value::String(text) => scalar(line, text),
        Value::Array(entries) => {
            line.push('[');
            separated(line, entries, flow);
            line.push(']');
        }
        Value::Object(members) => {
            line.push('{');
            separated(line, members, |line, (key, value)| {
                scalar(line, key);
                line.push_str(": ");
                if is_sensitive(key) { line.push_str(HIDDEN) } else { flow(line, value) }
            });
            line.push('}');
        }
        other => line.push_str(&other.to_string()),
    }
}

fn scalar(line: &mut String, text: &str) {
    let plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && !is_keyword(text);
    if plain { line.push_str(text) } else { line.push_str(&one_line(&Value::from(text).to_string())) }
}

/// kubectl reads YAML 1.1, in which more words than `true` and `false` are not strings.
pub fn is_keyword(text: &str) -> bool {
    ["y", "n", "yes", "no", "on", "off", "true", "false", "null"]
        .iter()
        .any(|word| word.eq_ignore_ascii_case(text))
}

/// Escapes what would break a line, a header or a terminal.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || c == '\u{2028}' || c == '\u{2029}' {
            // Writing to a string cannot fail.
            let _ = write!(line, "\\u{:04x}", u32::from(c));
        } else {
            line.push(c);
        }
    }
    line
}

/// Joins with commas.
pub fn join<T: std::fmt::Display>(parts: impl IntoIterator<Item = T>) -> String {
    let mut line = String::new();
    separated(&mut line, parts, |line, part| line.push_str(&part.to_string()));
    line
}

fn separated<T>(line: &mut String, parts: impl IntoIterator<Item = T>, write: impl Fn(&mut String, T)) {
    for (position, part) in parts.into_iter().enumerate() {
        line.push_str(if position == 0 { "" } else { ", " });
        write(line, part);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn inline_values_read_back_as_themselves() {
        let value =
            json!({"a": ["no", "7", "us-east-1", "x: y\n#", "\u{85}\u{1b}[0m", "", 7, null], "on": true});
        let shown = inline(&value);
        assert!(!shown.contains(char::is_control), "{shown}");
        assert_eq!(serde_saphyr::from_str::<Value>(&shown).unwrap(), value);
    }
}
