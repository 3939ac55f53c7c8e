//! Hides passwords and other sensitive values in messages and in quoted lines of files. A field is sensitive if its
//! name has one of the endings below, or if a rule *pack* (the migration rules) has registered the name.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{PoisonError, RwLock};

use super::path::{Location, Part};

pub const HIDDEN: &str = "<hidden>";

/// The endings that make a field name sensitive, compared without case and punctuation. So `root_pass` and
/// `rootPassword` are sensitive, and `passwordSecretRef` is not.
const SENSITIVE_SUFFIXES: [&str; 20] = [
    "accesskey",
    "apikey",
    "connectionstring",
    "content",
    "contentbase64",
    "credential",
    "credentials",
    "kubeconfig",
    "licensekey",
    "pass",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "secretkey",
    "sslkey",
    "stackscriptdata",
    "token",
    "userdata",
];

/// The field names that rule packs declare sensitive. The set is global, so that code which formats a message or a log
/// line needs no access to the pack.
static REGISTERED_NAMES: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

pub fn register_sensitive_name(name: &str) {
    REGISTERED_NAMES.write().unwrap_or_else(PoisonError::into_inner).insert(name.to_owned());
}

pub fn is_sensitive(name: &str) -> bool {
    let mut letters = name.to_ascii_lowercase();
    letters.retain(|c| c.is_ascii_alphanumeric());
    SENSITIVE_SUFFIXES.iter().any(|ending| letters.ends_with(ending))
        || REGISTERED_NAMES.read().unwrap_or_else(PoisonError::into_inner).contains(name)
}

/// Whether the location is a sensitive field, or is inside one.
pub fn is_sensitive_at(at: &Location) -> bool {
    at.parts().iter().any(|part| matches!(part, Part::Key(key) if is_sensitive(key)))
}

/// Hides the values that an API server's error message quotes, each of which can be the whole object: `Invalid value:
/// 7: too low` becomes `Invalid value: <hidden>: too low`.
pub fn redact_api_error(message: &str) -> String {
    const LEAD_INS: [&str; 5] =
        ["Invalid value: ", "Unsupported value: ", "Duplicate value: ", "Not found: ", ", got "];
    let mut values = Vec::new();
    for lead_in in LEAD_INS {
        for (at, _) in message.match_indices(lead_in) {
            let start = at + lead_in.len();
            values.push(start..start + value_length(&message[start..], b":,"));
        }
    }
    values.sort_by_key(|value| value.start);
    redacted_excerpt(message, 0..message.len(), &values)
}

/// The byte ranges of the values of sensitive fields in one line of YAML, JSON, HCL or code. For
/// `{password: a b, size: 1}` that is the range of `a b`. Each `:` or `=` is taken to follow a field's name.
pub fn sensitive_value_ranges(line: &str) -> Vec<Range<usize>> {
    let mut values: Vec<Range<usize>> = Vec::new();
    let first_bracket = line.find(['{', '[', '(']).unwrap_or(line.len());
    let patches_sensitive_field = has_sensitive_patch_path(line);
    for (separator, _) in line.match_indices([':', '=']) {
        let is_inside_earlier_value = values.last().is_some_and(|earlier| separator < earlier.end);
        let name = trailing_name(&line[..separator]);
        if is_inside_earlier_value || !has_sensitive_value(name, patches_sensitive_field) {
            continue;
        }
        let rest = line[separator + 1..].trim_start();
        let start = line.len() - rest.len();
        let is_after_bracket = first_bracket < separator;
        let end = if is_after_bracket { start + value_length(rest, b",") } else { line.len() };
        if start < end {
            values.push(start..end);
        }
    }
    values
}

fn has_sensitive_value(name: &str, patches_sensitive_field: bool) -> bool {
    // The keys under a Secret's `data` can have any name, so a map on this line is hidden whole.
    let is_secret_data = ["data", "stringData"].contains(&name);
    is_sensitive(name) || is_secret_data || (patches_sensitive_field && name == "value")
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-".contains(c)
}

/// The field name at the end of `text`, without the quotes and spaces that follow the name.
fn trailing_name(text: &str) -> &str {
    let trimmed = text.trim_end_matches([' ', '"', '\'', '\\']);
    let name_start = trimmed.trim_end_matches(is_name_character).len();
    &trimmed[name_start..]
}

/// Whether the line looks like a JSON Patch operation on a sensitive field, such as `path: /spec/password`.
fn has_sensitive_patch_path(line: &str) -> bool {
    let after_slashes = line.split('/').skip(1);
    let mut names = after_slashes.filter_map(|rest| rest.split(|c: char| !is_name_character(c)).next());
    line.contains("path") && names.any(is_sensitive)
}

/// The byte range `excerpt` of `text`, with [`HIDDEN`] in place of each range in `values`. The ranges must be sorted by
/// their start. They may overlap, and may start before the excerpt or end after it.
pub fn redacted_excerpt(text: &str, excerpt: Range<usize>, values: &[Range<usize>]) -> String {
    let mut result = String::new();
    // The text before this position has been copied or hidden.
    let mut position = excerpt.start;
    for value in values.iter().take_while(|value| value.start < excerpt.end) {
        // Skip a range that is covered already. `max` and `min` cut a range to what is left of the excerpt.
        if position < value.end && position < excerpt.end {
            result.push_str(&text[position..value.start.max(position)]);
            result.push_str(HIDDEN);
            position = value.end.min(excerpt.end);
        }
    }
    result + &text[position..excerpt.end]
}

/// The length in bytes of the value that starts `text`. The value ends at the first of `terminators`, or closing
/// bracket, that is outside its own quotes and brackets. In `[1, "]"], b: 2` with a comma, the value is `[1, "]"]`.
fn value_length(text: &str, terminators: &[u8]) -> usize {
    let mut open_brackets = 0_usize;
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            // This is JSON inside a string, with escaped quotes. Its end is uncertain, so take the rest of the text.
            b'\\' => break,
            b'"' | b'\'' => skip_past_closing_quote(&mut bytes, byte),
            b'{' | b'[' => open_brackets += 1,
            b'}' | b']' if open_brackets == 0 => return at,
            b'}' | b']' => open_brackets -= 1,
            _ if open_brackets == 0 && terminators.contains(&byte) => return at,
            _ => {}
        }
    }
    text.len()
}

fn skip_past_closing_quote(bytes: &mut impl Iterator<Item = (usize, u8)>, quote: u8) {
    while let Some((_, byte)) = bytes.next() {
        if byte == quote {
            return;
        }
        let escapes_next_byte = byte == b'\\' && quote == b'"';
        if escapes_next_byte {
            bytes.next();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::base::redact_values_of;

    #[test]
    fn a_line_keeps_everything_but_its_sensitive_values() {
        for (line, shown) in [
            ("  root_pass: a, b # c", "  root_pass: <hidden>"),
            (
                "{secretKey: a b, cluster: x, content: 'it''s, }'}",
                "{secretKey: <hidden>, cluster: x, content: <hidden>}",
            ),
            (
                r#"{"accessKey":"a\",b","data":{"x":["é"]},"n":1}"#,
                r#"{"accessKey":<hidden>,"data":<hidden>,"n":1}"#,
            ),
            (r#""{\"content\":\"a,b\"}""#, r#""{\"content\":<hidden>"#),
            (r#"x = { SECRET_KEY = "a", cluster = "x" }"#, r#"x = { SECRET_KEY = <hidden>, cluster = "x" }"#),
            (
                "{metadata: {}, passwordSecretRef: {key: a}, password:",
                "{metadata: {}, passwordSecretRef: {key: a}, password:",
            ),
        ] {
            assert_eq!(redacted_excerpt(line, 0..line.len(), &sensitive_value_ranges(line)), shown);
        }
    }

    #[test]
    fn an_api_error_keeps_its_reason_and_loses_its_values() {
        for (message, shown) in [
            (
                r#"patch: Invalid value: "{\"a\":\"b: c\"}": strict decoding error: unknown field "spec.x""#,
                r#"patch: Invalid value: <hidden>: strict decoding error: unknown field "spec.x""#,
            ),
            (
                r#"[a: Duplicate value: map[string]interface {}{"k":"v"}, b: Invalid value: 7: too low]"#,
                "[a: Duplicate value: <hidden>, b: Invalid value: <hidden>: too low]",
            ),
            (".spec.x: expected list, got &{map[k:v]}", ".spec.x: expected list, got <hidden>"),
        ] {
            assert_eq!(redact_api_error(message), shown);
        }
        let object =
            json!({"spec": {"label": "shop", "content": "a\"b\nc", "users": [{"password": "hunter2"}]}});
        assert_eq!(
            redact_values_of(&object, r#"shop: hunter2 is weak, and so is "a\"b\nc""#),
            r#"shop: <hidden> is weak, and so is "<hidden>""#
        );
    }
}
