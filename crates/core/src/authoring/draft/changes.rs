//! Proposes a rule for one breaking schema change, for a draft of a rule pack (a YAML file of conversion rules). If no
//! conversion is certain, it proposes a `stop` rule, which reports the affected objects as errors, and a question for
//! the pack's author. A proposal's `settings` are the YAML keys of its action, which `rules/actions.rs` describes.
//!
//! For `spec.forProvider.a.b`, the section is `spec.forProvider`, and the `path_in_section` is `a.b`.

use serde_json::{Map, Value, json};

use super::proposal::{Action, AuthorComment, Proposal, Schemas};
use super::removals;
use crate::base::{FieldPath, inline, items, text};
use crate::change::values::Limits;
use crate::change::{JsonType, Section};
use crate::openapi::node::properties;
use crate::openapi::{Break, CEL_RESTRICTION_PREFIX, SchemaChange, schema_at_loosely};

/// Returns the section (such as `forProvider`) that holds the changed field, and the rule for it. No section means
/// that the rule is for the whole kind.
pub fn propose(schemas: &Schemas<'_>, breakage: &Break) -> (Option<Section>, Proposal) {
    let path = breakage.path.clone().unwrap_or_default();
    // The rule is for `path` itself or, if a pack cannot express that, for its nearest ancestor that it can.
    let rule_path = path.ancestors().find(is_valid_in_pack).unwrap_or_default();
    let Some((section, path_in_section)) =
        Section::split(&rule_path).filter(|(_, path_in_section)| is_valid_in_pack(path_in_section))
    else {
        return (None, stop_rule_for_kind(breakage));
    };
    // A rule for an ancestor cannot convert the field. It can only stop the objects that set the ancestor.
    let specific = if rule_path == path {
        specific_rule(schemas, &breakage.change, &path, &path_in_section)
    } else {
        None
    };
    let mut proposal = specific.unwrap_or_else(|| generic_stop_rule(&path_in_section, breakage));
    // A change in status needs no question for the author, because the provider fills status in again.
    if path.in_status() && matches!(proposal.comment, AuthorComment::Decide(_)) {
        proposal.comment = AuthorComment::None;
    }
    (Some(section), proposal)
}

/// Whether a pack's path syntax can express `path`. It has no way to name a map's values, a list directly in a list,
/// or a key with special characters.
fn is_valid_in_pack(path: &FieldPath) -> bool {
    path.to_string().parse::<FieldPath>().is_ok_and(|parsed| parsed == *path)
}

/// The rule that is made for this sort of change, if there is one. `path` starts at the object's root.
fn specific_rule(
    schemas: &Schemas<'_>,
    change: &SchemaChange,
    path: &FieldPath,
    path_in_section: &FieldPath,
) -> Option<Proposal> {
    match change {
        SchemaChange::RemovedProperty { moved_to_status } => {
            Some(removals::propose(schemas, path, path_in_section, *moved_to_status))
        }
        SchemaChange::Reshaped { from, to } | SchemaChange::Retyped { from, to } => {
            let old_schema = schema_at_loosely(schemas.old, path);
            let new_schema = schema_at_loosely(schemas.new, path);
            RetypedField { path, path_in_section, from: *from, to: *to, old_schema, new_schema }.rule()
        }
        SchemaChange::NewlyRequired => Some(require_rule(schemas, path, path_in_section)),
        // A rule can repeat schema keywords such as `maximum`, but not a CEL expression.
        SchemaChange::Restricted { by } if !by.starts_with(CEL_RESTRICTION_PREFIX) => {
            stop_rule_for_limits(schema_at_loosely(schemas.new, path), path_in_section)
        }
        SchemaChange::Restricted { .. }
        | SchemaChange::RemovedKind
        | SchemaChange::RemovedVersion
        | SchemaChange::ChangedScope => None,
    }
}

fn stop_rule_for_kind(breakage: &Break) -> Proposal {
    let no_field = FieldPath::default();
    match breakage.change {
        SchemaChange::RemovedKind => {
            let settings = json!({"instead": "Manage its live resource another way before the upgrade."});
            let stop = Proposal::new(Action::Stop, &no_field, "the new release has no such kind", settings);
            stop.with_question_for_author(
                "does another kind take over? If it uses the same external name, list it and make this a `replace`.",
            )
        }
        SchemaChange::ChangedScope => {
            let settings =
                json!({"instead": "Create it anew in the other scope, with the same external name."});
            Proposal::new(Action::Stop, &no_field, "its scope has changed", settings)
                .with_question_for_author(
                    "how do these objects get into the other scope? No rule can move them.",
                )
        }
        _ => generic_stop_rule(&no_field, breakage),
    }
}

/// A `stop` rule, for a change that no other action handles.
fn generic_stop_rule(path_in_section: &FieldPath, breakage: &Break) -> Proposal {
    // The reason is the change's description, with `spec.forProvider.a` shortened to `a`. Each section then gets an
    // equal proposal, and these merge into one rule.
    let mut why = breakage.to_string();
    for section in Section::MANAGED {
        why = why.replacen(&format!("{}.", section.path()), "", 1);
    }
    // A description starts with the path, which is empty for a change at the object's root.
    if why.starts_with(' ') {
        why.insert_str(0, "the object");
    }
    Proposal::new(Action::Stop, path_in_section, why, json!({"instead": "Check it against the new schema."}))
        .with_question_for_author(
            "which objects does this break? Say in `instead` what their owners should write.",
        )
}

struct RetypedField<'a> {
    path: &'a FieldPath,
    path_in_section: &'a FieldPath,
    from: JsonType,
    to: JsonType,
    old_schema: &'a Value,
    new_schema: &'a Value,
}

impl RetypedField<'_> {
    /// None if no rule could tell an old value from a new one.
    fn rule(&self) -> Option<Proposal> {
        let has_members = |form: JsonType| matches!(form, JsonType::Object | JsonType::Map);
        let types_look_alike = self.to == JsonType::Any || (has_members(self.from) && has_members(self.to));
        if types_look_alike {
            return None;
        }
        let converting_rule = self.list_rule().or_else(|| self.scalar_rule()).or_else(|| self.reshape_rule());
        Some(converting_rule.unwrap_or_else(|| self.manual_rule()))
    }

    /// For `[a]` <-> `a`. A pack can add or remove a list only around a whole field of a known type.
    fn list_rule(&self) -> Option<Proposal> {
        let Self { path, from, to, .. } = *self;
        let is_list_entry = path.without_trailing_list_entries() != *path;
        if is_list_entry || from == JsonType::Any {
            return None;
        }
        let why = if from == JsonType::List && JsonType::of(&self.old_schema["items"]) == Some(to) {
            "it is no longer a list of one"
        } else if to == JsonType::List && JsonType::of(&self.new_schema["items"]) == Some(from) {
            "it is a list now"
        } else {
            return None;
        };
        Some(Proposal::new(
            Action::AddOrRemoveList,
            self.path_in_section,
            why,
            json!({"from": from, "to": to}),
        ))
    }

    /// For `"3"` <-> `3`.
    fn scalar_rule(&self) -> Option<Proposal> {
        are_convertible_scalars(self.from, self.to).then(|| self.retype_rule())
    }

    /// For `{day_of_week: "1"}` -> `[{dayOfWeek: 1}]`.
    fn reshape_rule(&self) -> Option<Proposal> {
        let is_string_map =
            self.from == JsonType::Map && self.old_schema["additionalProperties"]["type"] == "string";
        if !is_string_map || self.path.crosses_list() {
            return None;
        }
        let members = shape_members(&self.new_schema["items"])?;
        let why = "it is now a list of one object";
        let reshape = Proposal::new(Action::Reshape, self.path_in_section, why, json!({"was": "map"}));
        Some(Proposal { shape: Some(members), ..reshape })
    }

    /// With `instead`, a `retype` rule converts nothing, and tells the user what to write.
    fn manual_rule(&self) -> Proposal {
        let mut proposal = self.retype_rule();
        proposal.settings["instead"] = "Write it as the new schema describes it.".into();
        proposal.with_question_for_author("how is an old value written now? Say it in `instead`.")
    }

    fn retype_rule(&self) -> Proposal {
        let Self { path_in_section, from, to, .. } = *self;
        let why = format!("its type is now {to}, and was {from}");
        Proposal::new(Action::Retype, path_in_section, why, json!({"from": from, "to": to}))
    }
}

/// Whether a `retype` rule converts between the two types: a string and any other scalar, or two numeric types.
fn are_convertible_scalars(from: JsonType, to: JsonType) -> bool {
    match (from, to) {
        (JsonType::String, other) | (other, JsonType::String) => other.is_scalar(),
        (JsonType::Number | JsonType::Integer, JsonType::Number | JsonType::Integer) => true,
        _ => false,
    }
}

/// The members of a `reshape` rule, from the schema of the new list's entry: for example,
/// `{dayOfWeek: {type: number, oldKey: day_of_week}}`. None unless all are strings or numbers without an `enum`.
/// The provider passed the old map's keys to Terraform unchanged, so they are in snake case.
fn shape_members(entry_schema: &Value) -> Option<Value> {
    let mut members = Map::new();
    for (name, schema) in properties(entry_schema) {
        let value_type = match JsonType::of(schema) {
            Some(JsonType::String) => "string",
            Some(JsonType::Number | JsonType::Integer) => "number",
            _ => return None,
        };
        if schema.get("enum").is_some() {
            return None;
        }
        let mut member = json!({"type": value_type});
        let old_key = snake_case(name);
        if old_key != *name && entry_schema["properties"][&old_key].is_null() {
            member["oldKey"] = old_key.into();
        }
        members.insert(name.clone(), member);
    }
    if members.is_empty() { None } else { Some(Value::Object(members)) }
}

fn snake_case(name: &str) -> String {
    let mut result = String::new();
    for c in name.chars() {
        if c.is_ascii_uppercase() {
            result.push('_');
        }
        result.push(c.to_ascii_lowercase());
    }
    result
}

fn require_rule(schemas: &Schemas<'_>, path: &FieldPath, path_in_section: &FieldPath) -> Proposal {
    let mut proposal = Proposal::new(Action::Require, path_in_section, "it is required now", json!({}));
    let parent = schema_at_loosely(schemas.new, &path.parent());
    let required_keys = items(&parent.get("items").unwrap_or(parent)["required"]);
    let is_in_required_list = required_keys.iter().any(|key| text(key) == path.leaf());
    // If the `required` list lacks the field, then the provider's CEL "required parameter" check demands it. That check
    // also accepts the field in `initProvider`, and `parameter: true` makes the rule do the same.
    if !is_in_required_list {
        proposal.settings["parameter"] = true.into();
    }
    let sole_allowed_value = match items(&schema_at_loosely(schemas.new, path)["enum"]) {
        [value] => Some(value),
        _ => None,
    };
    let Some(default) = schema_at_loosely(schemas.old, path).get("default").or(sole_allowed_value) else {
        return proposal.with_question_for_author(
            "is one value right for every object that lacks it? Then give it as `default`.",
        );
    };
    proposal.settings["default"] = default.clone();
    proposal
}

/// A `stop` rule for values outside the new limits. None if a pack cannot state them, as with an unsupported regex.
fn stop_rule_for_limits(schema: &Value, path_in_section: &FieldPath) -> Option<Proposal> {
    let mut limits = json!({});
    for keyword in Limits::KEYWORDS {
        if let Some(value) = schema.get(keyword) {
            limits[keyword] = value.clone();
        }
    }
    if serde_json::from_value::<Limits>(limits.clone()).is_err() {
        return None;
    }
    let instead = format!("Write a value within {}.", inline(&limits));
    let settings = json!({"unless": limits, "instead": instead});
    let stop = Proposal::new(Action::Stop, path_in_section, "fewer values are allowed now", settings);
    Some(stop.with_question_for_author("what do the other values become? Say it in `instead`."))
}
