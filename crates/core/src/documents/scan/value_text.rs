//! Classifies the value that follows a key in unparsed code: a literal, a list, an object, or a computed value.
//! An action is a template directive such as `{{ ... }}`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::lines::Line;
use crate::change::JsonType;
use crate::documents::mentions::has_word;
use crate::syntax::compile_regex;

/// A literal scalar. Its text is group 1 in double quotes, group 2 in single quotes, and group 3 without quotes.
static LITERAL: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"^(?:"([^"{$\\]*)"|'([^'{$]*)'|([\w./-]+))\s*(?:$|[,})])"#));

/// The template functions that can print a whole map or list.
const COLLECTION_PRINTERS: [&str; 5] = ["toYaml", "toJson", "include", "template", "tpl"];

/// The value of the key on `line`. It may continue on `later_lines`, which reach to the end of the text.
pub struct ValueText<'s> {
    /// The text after the key's `:` or `=`, on the same line.
    pub after_key: &'s str,
    pub line: &'s Line<'s>,
    pub later_lines: &'s [Line<'s>],
    pub has_quoted_key: bool,
}

impl ValueText<'_> {
    /// The value, if it is a literal scalar.
    pub fn literal(&self) -> Option<Value> {
        let captures = LITERAL.captures(self.after_key)?;
        if let Some(quoted) = captures.get(1).or(captures.get(2)) {
            return Some(quoted.as_str().into());
        }
        let bare_word = captures.get(3)?.as_str();
        // A number, a boolean or null.
        if let Ok(value) = serde_json::from_str::<Value>(bare_word) {
            return Some(value);
        }
        // In YAML any other bare word is a string. After `=` or a quoted key, it is a variable.
        let is_yaml = !self.has_quoted_key && !self.line.code.contains('=');
        is_yaml.then(|| bare_word.into())
    }

    /// Whether the value is piped through one of our helper templates, which convert it during rendering.
    pub fn is_piped_through_helper(&self) -> bool {
        if !self.after_key.is_empty() {
            return self.line.calls_helper();
        }
        let mut actions_below = self.later_lines.iter().take_while(|line| line.is_action());
        actions_below.any(|line| !line.starts_entry && line.calls_helper())
    }

    /// The literal, or the strings in an action: `"weekly"` for `{{ .frequency | default "weekly" }}`.
    pub fn possible_values(&self) -> Vec<Value> {
        let mut values: Vec<Value> = self.literal().into_iter().collect();
        if let Some(after_braces) = self.after_key.trim_start_matches(['"', '\'']).strip_prefix("{{") {
            let action = after_braces.split("}}").next().unwrap_or_default();
            // Every second piece lies between two quotes.
            values.extend(action.split('"').skip(1).step_by(2).map(Value::from));
        }
        values
    }

    /// Whether the value is written out in `form`: as a list, or else as an object.
    pub fn has_form(&self, form: JsonType) -> bool {
        if form == JsonType::List { self.is_list() } else { !self.is_list() && !self.is_computed() }
    }

    fn is_list(&self) -> bool {
        if !self.after_key.is_empty() {
            return self.after_key.starts_with('[');
        }
        let next_line = self.later_lines.iter().find(|line| !line.is_action());
        next_line.is_some_and(|line| line.starts_entry && line.indent > self.line.indent)
    }

    /// For a field that takes a map or a list: whether an expression or an action produces its content.
    pub fn is_computed(&self) -> bool {
        if !self.after_key.is_empty() {
            // Anything without a bracket, such as a variable or a call, is no map or list that is written out.
            return self.after_key.starts_with("{{") || !self.after_key.contains(['{', '[']);
        }
        // The value is on the lines below. Look for an action that prints members of the value itself:
        //
        //   forProvider:
        //     {{ toYaml .settings }}    counts
        //     tags:
        //       {{ toYaml .tags }}      does not count, because it prints the value of the nested key `tags`
        let member_indent =
            self.later_lines.iter().find(|line| !line.is_action()).map_or(0, |line| line.indent);
        let mut is_below_nested_key = false;
        for line in self.later_lines {
            if line.is_action() {
                if !is_below_nested_key && prints_unconverted_collection(line) {
                    return true;
                }
            } else if line.indent > self.line.indent {
                is_below_nested_key = line.indent > member_indent || line.code.ends_with(':');
            } else {
                break;
            }
        }
        false
    }
}

/// Whether an action may print a map or a list that none of our helpers converts.
fn prints_unconverted_collection(action: &Line<'_>) -> bool {
    !action.calls_helper() && COLLECTION_PRINTERS.iter().any(|function| has_word(action.code, function))
}
