//! Showing users' values inside messages.

use serde_json::Value;

const LONGEST_VALUE: usize = 160;

/// A value as one line of YAML that can be pasted back into a manifest. Very long ones are cut.
pub fn inline(value: &Value) -> String {
    let whole = flow(value);
    match whole.char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => format!("{}…", &whole[..end]),
        None => whole,
    }
}

pub fn inline_str(text: &str) -> String {
    inline(&Value::from(text))
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(entries) => format!("[{}]", join(entries.iter().map(flow))),
        Value::Object(members) => {
            format!(
                "{{{}}}",
                join(members.iter().map(|(key, value)| format!("{}: {}", scalar(key), flow(value))))
            )
        }
        other => other.to_string(),
    }
}

fn scalar(text: &str) -> String {
    const NOT_STRINGS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && !NOT_STRINGS.iter().any(|word| word.eq_ignore_ascii_case(text));
    if plain { text.to_owned() } else { one_line(&Value::from(text).to_string()) }
}

/// Escapes what would break a line, a header or a terminal.
pub fn one_line(text: &str) -> String {
    let escape = |c: char| {
        let breaks = c.is_control() || c == '\u{2028}' || c == '\u{2029}';
        if breaks { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }
    };
    text.chars().map(escape).collect()
}

/// Joins with commas.
pub fn join<T: AsRef<str>>(parts: impl IntoIterator<Item = T>) -> String {
    parts.into_iter().map(|part| part.as_ref().to_owned()).collect::<Vec<_>>().join(", ")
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
