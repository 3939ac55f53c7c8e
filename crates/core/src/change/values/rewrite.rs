//! Applies a `rewrite` rule: rewrites a string by a regular expression, as in `mysql/8.0.30` -> `mysql/8`, where the
//! new provider release spells it differently. Each edit or failure is reported as a finding (a message to the user).

use std::collections::HashSet;

use serde_json::Value;

use super::{Converter, Pass, SchemaEffect};
use crate::base::{Location, Part, Segment};
use crate::change::Pattern;
use crate::findings::Severity;

#[derive(Clone, Debug)]
pub struct Rewrite {
    pub pattern: Pattern,
    /// The replacement, which can refer to the pattern's groups as `${1}`.
    pub to: String,
    /// If set, a spec value that does not match is an error. The text describes a valid value for the message.
    pub expected: Option<String>,
    /// An old value that matches, for the objects that `rules verify` generates.
    pub example: Option<String>,
}

impl Rewrite {
    /// The new spelling of `old`. None if `old` does not match the pattern.
    pub fn respell(&self, old: &Value) -> Option<Value> {
        let Pattern(regex) = &self.pattern;
        match old.as_str() {
            Some(text) if regex.is_match(text) => Some(regex.replace(text, &self.to).into()),
            _ => None,
        }
    }
}

impl Converter for Rewrite {
    fn forward(&self, pass: &mut Pass<'_>) {
        let mut has_rewritten = false;
        // Skip the values for which an earlier rule has reported an error.
        let errors = pass.findings.iter().filter(|finding| finding.is_error());
        let error_locations: HashSet<_> = errors.map(|finding| finding.path.clone()).collect();
        for (at, old) in pass.field_values() {
            if error_locations.contains(&at) {
                continue;
            }
            let finding = match (self.respell(&old), &self.expected) {
                (Some(new), _) if new != old => {
                    let fix = format!(
                        "Replace {} with {}.",
                        yaml_line(pass, &at, &old),
                        yaml_line(pass, &at, &new)
                    );
                    at.set(pass.object, new);
                    has_rewritten = true;
                    let message = format!("{at} is written differently: {}.", pass.change.rule.why);
                    pass.new_finding(Severity::Note, at, message, fix)
                }
                (None, Some(expected)) if !at.in_status() && !old.is_null() => {
                    let message = format!("{at} is {}, which cannot be converted.", pass.quote_value(&old));
                    pass.new_finding(Severity::Error, at, message, format!("Write {expected}."))
                }
                _ => continue,
            };
            pass.add_finding(&old, finding);
        }
        let is_list_entry = pass.source_path().segments().last() == Some(&Segment::Each);
        if has_rewritten && is_list_entry {
            dedup_lists(pass);
        }
    }

    fn schema_effect(&self) -> SchemaEffect<'_> {
        SchemaEffect::FewerValues
    }
}

/// Quotes `value` for a message: as `key: value` in a map, and alone in a list.
fn yaml_line(pass: &Pass<'_>, at: &Location, value: &Value) -> String {
    match at.parts().last() {
        Some(Part::Key(key)) => format!("`{key}: {}`", pass.quote_value(value)),
        _ => format!("`{}`", pass.quote_value(value)),
    }
}

/// Removes duplicate list entries. Rewriting can make two entries equal, which the API server refuses in a set.
fn dedup_lists(pass: &mut Pass<'_>) {
    let lists: Vec<_> = pass.source_path().parent().find(pass.object).into_iter().map(|(at, _)| at).collect();
    for at in lists {
        if let Some(Value::Array(entries)) = at.get_mut(pass.object) {
            let mut seen = HashSet::new();
            entries.retain(|entry| seen.insert(entry.to_string()));
        }
    }
}
