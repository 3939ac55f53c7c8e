//! Classifies the value that follows a key in unparsed code: a literal, a list, an object, or a computed value.
//! An action is a template directive such as `{{ ... }}`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::lines::Line;
use crate::change::Form;
use crate::documents::mentions::has_word;
use crate::syntax::pattern;

static LITERAL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^(?:"([^"{$\\]*)"|'([^'{$]*)'|([\w./-]+))\s*(?:$|[,})])"#));

pub struct ValueText<'s> {
    /// The text after the key's `:` or `=`, on the same line.
    pub rest: &'s str,
    pub line: &'s Line<'s>,
    /// All lines after `line`.
    pub next: &'s [Line<'s>],
    pub has_quoted_key: bool,
}

impl ValueText<'_> {
    pub fn literal(&self) -> Option<Value> {
        let found = LITERAL.captures(self.rest)?;
        let Some(bare) = found.get(3) else {
            return found.get(1).or(found.get(2)).map(|text| text.as_str().into());
        };
        // After `=` or a quoted key, a bare word is a variable.
        let is_yaml = !self.has_quoted_key && !self.line.code.contains('=');
        serde_json::from_str(bare.as_str()).ok().or_else(|| is_yaml.then(|| bare.as_str().into()))
    }

    /// Whether the value is piped through one of our helper templates, which convert it during rendering.
    pub fn is_converted(&self) -> bool {
        let is_printed_below =
            |line: &Line<'_>| line.is_action() && !line.starts_entry && line.calls_helper();
        let mut below = self.next.iter().take_while(|line| line.is_action());
        if self.rest.is_empty() { below.any(is_printed_below) } else { self.line.calls_helper() }
    }

    /// The literal, or the strings in an action, such as the one after `default`.
    pub fn possible_values(&self) -> Vec<Value> {
        let action = self
            .rest
            .trim_start_matches(['"', '\''])
            .strip_prefix("{{")
            .and_then(|rest| rest.split("}}").next());
        let quoted = action.into_iter().flat_map(|action| action.split('"').skip(1).step_by(2));
        self.literal().into_iter().chain(quoted.map(Value::from)).collect()
    }

    /// Whether the value is written out in `form`: as a list, or else as an object.
    pub fn has_form(&self, form: Form) -> bool {
        if form == Form::List { self.is_list() } else { !self.is_list() && !self.is_computed() }
    }

    fn is_list(&self) -> bool {
        let first = self.next.iter().find(|line| !line.is_action());
        self.rest.starts_with('[')
            || (self.rest.is_empty()
                && first.is_some_and(|line| line.starts_entry && line.indent > self.line.indent))
    }

    /// For a field that takes a map or a list: whether an expression or an action produces its content.
    pub fn is_computed(&self) -> bool {
        if !self.rest.is_empty() {
            return self.rest.starts_with("{{") || !self.rest.contains(['{', '[']);
        }
        let mut inside =
            self.next.iter().take_while(|line| line.is_action() || line.indent > self.line.indent);
        let depth = self.next.iter().find(|line| !line.is_action()).map_or(0, |line| line.indent);
        // An action below a nested key supplies that nested key's value, so it does not count.
        let mut fills_other = false;
        inside.any(|line| {
            if !line.is_action() {
                fills_other = line.indent > depth || line.code.ends_with(':');
            }
            !fills_other
                && line.is_action()
                && !line.calls_helper()
                && ["toYaml", "toJson", "include", "template", "tpl"]
                    .iter()
                    .any(|word| has_word(line.code, word))
        })
    }
}
