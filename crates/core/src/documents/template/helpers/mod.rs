//! Generates helpers: named Go templates that apply a conversion rule during rendering. Each takes what an action
//! (`{{ ... }}`) would have printed, and prints the converted form, or fails the rendering if it cannot convert it:
//!
//! ```text
//! {{ "us-east-1" | include "linode-migrate.bucket.cluster" }}    prints    us-east
//! ```
//!
//! Helpers use only functions that both Helm and function-go-templating have. Their bodies are built as lists of
//! actions without the braces, by `scalar` for a single value and by `collection` for a map or a list.

mod collection;
mod scalar;

use indexmap::IndexMap;
use serde_json::Value;

use crate::base::names::HELPER_PREFIX;
use crate::base::{FieldPath, Part, is_sensitive_at};
use crate::change::{FieldChange, Section};
use crate::documents::{Context, paths};
use crate::rules::Kind;

const HEADER: &str =
    "{{/* Written by linode-migrate. These convert the values that the old provider took. */}}\n";
/// A Go template expression for a helper's input as a string. Null becomes the empty string.
const INPUT_AS_TEXT: &str = r#"ternary "" (toString .) (kindIs "invalid" .)"#;

#[derive(Clone, Default)]
pub struct Helpers {
    /// The actions of each helper, by the helper's name.
    bodies: IndexMap<String, Vec<String>>,
}

pub struct Helper {
    pub name: String,
    /// Whether the output is a number, which the caller must not quote.
    pub prints_number: bool,
}

impl Helpers {
    pub fn is_called_in(text: &str) -> bool {
        text.contains(&format!("include \"{HELPER_PREFIX}"))
    }

    pub fn is_empty(&self) -> bool {
        self.bodies.is_empty()
    }

    pub fn extend(&mut self, other: Self) {
        self.bodies.extend(other.bodies);
    }

    /// Returns `text` followed by the helper definitions that it does not contain yet.
    pub fn appended_to(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (name, actions) in &self.bodies {
            let opening = ["{{- define ", &go_string(name), " }}"].concat();
            if text.contains(&opening) {
                continue;
            }
            if !text.contains(HEADER.trim_end()) {
                if !text.is_empty() && !text.ends_with('\n') {
                    text.push('\n');
                }
                text.push_str(HEADER);
            }
            text.extend(["\n", &opening, "\n", &body_text(actions), "{{- end }}\n"]);
        }
        text
    }

    /// Defines the helper for the value at `path`, and the helpers that it calls. `None` if a rule for that value
    /// cannot be written as a template.
    pub(super) fn define_for_path(
        &mut self,
        context: &Context<'_>,
        kind: &Kind,
        path: &[Part],
    ) -> Option<Helper> {
        let field = paths::location(path).pattern();
        HelperWriter { context, kind, helpers: self }.define_helper(&field)
    }
}

/// Puts each action in braces on a line of its own, indented by its nesting:
///
/// ```text
/// ["if $a", "$a", "end"]    gives    {{- if $a }}
///                                      {{- $a }}
///                                    {{- end }}
/// ```
fn body_text(actions: &[String]) -> String {
    let mut text = String::new();
    let mut depth = 1;
    for action in actions {
        let keyword = action.split(' ').next().unwrap_or_default();
        if matches!(keyword, "else" | "end") {
            depth -= 1;
        }
        let margin = "  ".repeat(depth);
        let indented_action = action.replace('\n', &format!("\n{margin}  "));
        text.extend([margin.as_str(), "{{- ", &indented_action, " }}\n"]);
        if matches!(keyword, "if" | "else" | "with" | "range") {
            depth += 1;
        }
    }
    text
}

/// Adds helpers for the fields of one kind to `helpers`.
struct HelperWriter<'w, 'a> {
    context: &'w Context<'a>,
    kind: &'w Kind,
    helpers: &'w mut Helpers,
}

impl<'a> HelperWriter<'_, 'a> {
    /// Defines the sort of helper that `field` needs: one for a part of a reshaped field, for a scalar, or for a map or
    /// a list with changed fields in it.
    fn define_helper(&mut self, field: &FieldPath) -> Option<Helper> {
        // A reshape rule turns a field such as `updates` into one object with typed members, maybe in a list of one.
        // `field` may lie inside that field.
        for change in self.applicable_changes() {
            if let Some(reshape) = change.reshape()
                && let Some(inner_path) = field.below(change.old)
            {
                // No key follows `updates`, so `field` is the list's entry, `updates[]`.
                if inner_path.leaf().is_empty() {
                    return Some(self.define_entry_helper(field, change.old, &reshape.shape));
                }
                // `field` is one member, such as `updates[].dayOfWeek`.
                let (name, member) = reshape.shape.member(inner_path.leaf())?;
                return Some(self.define_member_helper(change.old, &reshape.shape, name, member));
            }
        }
        let has_scalar_rule =
            self.applicable_changes().any(|change| change.old == field && change.reshape().is_none());
        if has_scalar_rule { self.define_scalar_helper(field) } else { self.define_collection_helper(field) }
    }

    /// The field changes that helpers apply: those outside `status` that convert an existing value.
    fn applicable_changes(&self) -> impl Iterator<Item = FieldChange<'a>> + use<'a> {
        // Skip rules from earlier releases (`since`): most users never had those forms.
        self.context.pack.field_changes(self.kind).filter(|change| {
            !change.old.in_status()
                && change.rule.since.is_none()
                && change.conversion.converter().reads_value()
        })
    }

    /// A helper's name, such as `linode-migrate.mysql.updates`. `forProvider` and `initProvider` share their helpers.
    fn helper_name(&self, field: &FieldPath) -> String {
        let below_section = [Section::ForProvider, Section::InitProvider]
            .iter()
            .find_map(|section| field.below(&section.path()));
        let path = below_section.as_ref().unwrap_or(field).to_string().replace("[]", ".entry");
        format!("{HELPER_PREFIX}{}.{path}", self.kind.name.to_lowercase())
    }

    /// Stores `body` as the helper for `field`, and returns the helper's name.
    fn store_helper(&mut self, field: &FieldPath, body: Vec<String>) -> String {
        let name = self.helper_name(field);
        self.helpers.bodies.insert(name.clone(), body);
        name
    }
}

/// Quotes `text` as a Go string literal. Go accepts JSON's escapes.
pub fn go_string(text: &str) -> String {
    Value::from(text).to_string()
}

fn to_actions<const N: usize>(texts: [&str; N]) -> Vec<String> {
    texts.map(str::to_owned).into()
}

/// The actions that fail the rendering if `condition` holds. The message is `FIELD: "VALUE" PROBLEM. FIX`, with the
/// value taken from `$value`. A sensitive field's value is not shown.
fn fail_if(condition: &str, field: &FieldPath, problem: &str, fix: &str) -> Vec<String> {
    let start = go_string(&format!("{}: ", field.leaf()));
    let value =
        if is_sensitive_at(&field.location_before_list()) { r#""its value""# } else { "(quote $value)" };
    let end = go_string(&format!(" {problem}. {fix}"));
    to_actions([&format!("if {condition}"), &format!("fail (print {start} {value} {end})"), "end"])
}
