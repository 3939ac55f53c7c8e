//! Formats users' values for messages: on one line, shortened, and with sensitive fields hidden.

use std::fmt::Write;

use serde_json::{Map, Value};

use super::sensitive::{HIDDEN, is_sensitive};

const MAX_VALUE_CHARS: usize = 160;
/// Shorter values would match unrelated parts of a message.
const MIN_HIDDEN_BYTES: usize = 4;

/// A value as one line of YAML that can be pasted back into a manifest. Very long ones are cut, and
/// sensitive members are hidden.
pub fn inline(value: &Value) -> String {
    let mut whole = String::new();
    write_flow(&mut whole, value);
    match whole.char_indices().nth(MAX_VALUE_CHARS) {
        Some((end, _)) => format!("{}…", &whole[..end]),
        None => whole,
    }
}

/// Like `inline`, but hides the whole value if its field is sensitive.
pub fn inline_or_hidden(is_sensitive: bool, value: &Value) -> String {
    if is_sensitive { HIDDEN.to_owned() } else { inline(value) }
}

/// The string as a YAML scalar for a message: quoted if it needs that, with control characters escaped, and cut if
/// long.
pub fn escaped_scalar(text: &str) -> String {
    inline(&Value::from(text))
}

/// Appends the value in YAML's flow style, such as `{a: [1, x]}`.
fn write_flow(line: &mut String, value: &Value) {
    match value {
        Value::String(text) => write_scalar(line, text),
        Value::Array(entries) => {
            line.push('[');
            write_separated(line, entries, write_flow);
            line.push(']');
        }
        Value::Object(members) => {
            line.push('{');
            write_separated(line, members, |line, (key, value)| {
                write_scalar(line, key);
                line.push_str(": ");
                if is_sensitive(key) { line.push_str(HIDDEN) } else { write_flow(line, value) }
            });
            line.push('}');
        }
        other => line.push_str(&other.to_string()),
    }
}

fn write_scalar(line: &mut String, text: &str) {
    let needs_no_quotes = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && !is_yaml_keyword(text);
    if needs_no_quotes {
        line.push_str(text);
    } else {
        let quoted = Value::from(text).to_string();
        line.push_str(&one_line(&quoted));
    }
}

/// Whether YAML 1.1, which kubectl reads, takes this unquoted word for a boolean or null.
pub fn is_yaml_keyword(text: &str) -> bool {
    ["y", "n", "yes", "no", "on", "off", "true", "false", "null"]
        .iter()
        .any(|word| word.eq_ignore_ascii_case(text))
}

/// Escapes what would break a line, a header or a terminal.
pub fn one_line(text: &str) -> String {
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return text.to_owned();
    }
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

/// Hides each sensitive string of `object` that appears in `message`, plain or JSON-escaped. This is for messages that
/// another program wrote.
pub fn redact_values_of(object: &Value, message: &str) -> String {
    let mut secrets = Vec::new();
    let in_sensitive_field = false;
    collect_sensitive_strings(object, in_sensitive_field, &mut secrets);
    // Replace the longest first, so that a value which contains another is hidden whole.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));

    let mut redacted = message.to_owned();
    for secret in secrets {
        let quoted = Value::from(secret).to_string();
        let json_escaped = &quoted[1..quoted.len() - 1];
        redacted = redacted.replace(&one_line(secret), HIDDEN).replace(json_escaped, HIDDEN);
    }
    redacted
}

fn collect_sensitive_strings<'a>(value: &'a Value, in_sensitive_field: bool, secrets: &mut Vec<&'a str>) {
    match value {
        Value::String(text) if in_sensitive_field && text.len() >= MIN_HIDDEN_BYTES => {
            secrets.push(text);
        }
        Value::Array(entries) => {
            for entry in entries {
                collect_sensitive_strings(entry, in_sensitive_field, secrets);
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                collect_sensitive_strings(member, in_sensitive_field || is_sensitive(key), secrets);
            }
        }
        _ => {}
    }
}

/// The value with [`HIDDEN`] in place of each sensitive member.
pub fn with_sensitive_hidden(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            let mut redacted = Map::new();
            for (key, member) in members {
                let shown =
                    if is_sensitive(key) { Value::from(HIDDEN) } else { with_sensitive_hidden(member) };
                redacted.insert(key.clone(), shown);
            }
            Value::Object(redacted)
        }
        Value::Array(entries) => entries.iter().map(with_sensitive_hidden).collect(),
        _ => value.clone(),
    }
}

/// The candidate whose name is most like `typed`.
pub fn nearest<'a, T>(
    typed: &str,
    candidates: impl Iterator<Item = &'a T>,
    name: impl Fn(&T) -> &String,
) -> Option<&'a T> {
    candidates
        .min_by_key(|candidate| strsim::osa_distance(&typed.to_lowercase(), &name(candidate).to_lowercase()))
}

/// Joins with commas.
pub fn join<T: std::fmt::Display>(parts: impl IntoIterator<Item = T>) -> String {
    let mut line = String::new();
    write_separated(&mut line, parts, |line, part| line.push_str(&part.to_string()));
    line
}

fn write_separated<T>(line: &mut String, parts: impl IntoIterator<Item = T>, write: impl Fn(&mut String, T)) {
    for (position, part) in parts.into_iter().enumerate() {
        if position > 0 {
            line.push_str(", ");
        }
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
