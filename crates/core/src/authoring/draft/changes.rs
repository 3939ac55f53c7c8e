//! Proposes a rule for one breaking schema change. If no conversion is certain, the rule stops the affected objects.

use serde_json::{Map, Value, json};

use super::proposal::{Proposal, Remark, Schemas, Verb};
use super::removals;
use crate::base::{FieldPath, inline, items, text};
use crate::change::values::Limits;
use crate::change::{Form, Section};
use crate::openapi::node::properties;
use crate::openapi::{BY_CEL, Break, SchemaChange, field_at};

/// Returns the section (such as `forProvider`) that holds the changed field, and the rule for it. No section means
/// that the rule is for the whole kind.
pub fn propose(schemas: &Schemas<'_>, breakage: &Break) -> (Option<Section>, Proposal) {
    let path = breakage.path.clone().unwrap_or_default();
    let nameable_ancestor = path.ancestors().find(is_nameable).unwrap_or_default();
    let Some((section, field)) = Section::split(&nameable_ancestor).filter(|(_, field)| is_nameable(field))
    else {
        return (None, whole_kind(breakage));
    };
    // If a pack cannot name the changed field, all it can do is stop the objects that set the field's ancestor.
    let specific = if nameable_ancestor == path {
        specific_rule(schemas, &breakage.change, &path, &field)
    } else {
        None
    };
    let mut proposal = specific.unwrap_or_else(|| manual_check(&field, breakage));
    // A change in status needs no decision, because the provider fills status in again.
    if path.in_status() && matches!(proposal.remark, Remark::Decide(_)) {
        proposal.remark = Remark::None;
    }
    (Some(section), proposal)
}

/// Whether a pack can write `path`. It cannot name a map's values, a list in a list, or a key with odd characters.
fn is_nameable(path: &FieldPath) -> bool {
    path.to_string().parse::<FieldPath>().is_ok_and(|parsed| parsed == *path)
}

/// The rule that is made for this sort of change, if there is one. `path` starts at the object's root, and `field` at
/// its section.
fn specific_rule(
    schemas: &Schemas<'_>,
    change: &SchemaChange,
    path: &FieldPath,
    field: &FieldPath,
) -> Option<Proposal> {
    match change {
        SchemaChange::RemovedProperty { moved_to_status } => {
            Some(removals::propose(schemas, path, field, *moved_to_status))
        }
        SchemaChange::Reshaped { from, to } | SchemaChange::Retyped { from, to } => {
            retype(schemas, path, field, *from, *to)
        }
        SchemaChange::NewlyRequired => Some(require(schemas, path, field)),
        SchemaChange::Restricted { by } if !by.starts_with(BY_CEL) => {
            limit(field_at(schemas.new, path), field)
        }
        SchemaChange::Restricted { .. }
        | SchemaChange::RemovedKind
        | SchemaChange::RemovedVersion
        | SchemaChange::ChangedScope => None,
    }
}

/// A `stop` rule for every object of the kind.
fn whole_kind(breakage: &Break) -> Proposal {
    let no_field = FieldPath::default();
    match breakage.change {
        SchemaChange::RemovedKind => {
            let keys = json!({"instead": "Manage its live resource another way before the upgrade."});
            Proposal::new(Verb::Stop, &no_field, "the new release has no such kind", keys).deciding(
                "does another kind take over? If it uses the same external name, list it and make this a `replace`.",
            )
        }
        SchemaChange::ChangedScope => {
            let keys = json!({"instead": "Create it anew in the other scope, with the same external name."});
            Proposal::new(Verb::Stop, &no_field, "its scope has changed", keys)
                .deciding("how do these objects get into the other scope? No rule can move them.")
        }
        _ => manual_check(&no_field, breakage),
    }
}

/// A `stop` rule, for a change that no other action handles.
fn manual_check(field: &FieldPath, breakage: &Break) -> Proposal {
    // The reason is the break's description without the section's path, so that sections can share the rule.
    let mut why = breakage.to_string();
    for section in Section::MANAGED {
        why = why.replacen(&format!("{}.", section.path()), "", 1);
    }
    // A description starts with the path, which is empty for a change at the object's root.
    if why.starts_with(' ') {
        why.insert_str(0, "the object");
    }
    Proposal::new(Verb::Stop, field, why, json!({"instead": "Check it against the new schema."}))
        .deciding("which objects does this break? Say in `instead` what their owners should write.")
}

/// The rule for a field whose type changed. None if no rule could tell an old value from a new one.
fn retype(
    schemas: &Schemas<'_>,
    path: &FieldPath,
    field: &FieldPath,
    from: Form,
    to: Form,
) -> Option<Proposal> {
    let has_members = |form: Form| matches!(form, Form::Object | Form::Map);
    let types_look_alike = to == Form::Any || (has_members(from) && has_members(to));
    if types_look_alike {
        return None;
    }
    let old_schema = field_at(schemas.old, path);
    let new_schema = field_at(schemas.new, path);
    let keys = json!({"from": from, "to": to});

    // A pack can add or remove a list only around a whole field of a known type.
    let is_list_entry = path.without_entry() != *path;
    if !is_list_entry && from != Form::Any {
        if from == Form::List && Form::of(&old_schema["items"]) == Some(to) {
            return Some(Proposal::new(Verb::Rewrap, field, "it is no longer a list of one", keys));
        }
        if to == Form::List && Form::of(&new_schema["items"]) == Some(from) {
            return Some(Proposal::new(Verb::Rewrap, field, "it is a list now", keys));
        }
    }
    let why = format!("its type is now {to}, and was {from}");
    if are_convertible_scalars(from, to) {
        return Some(Proposal::new(Verb::Retype, field, why, keys));
    }
    let is_string_map = from == Form::Map && old_schema["additionalProperties"]["type"] == "string";
    if is_string_map
        && !path.crosses_list()
        && let Some(members) = shape_members(&new_schema["items"])
    {
        let reshape =
            Proposal::new(Verb::Reshape, field, "it is now a list of one object", json!({"was": "map"}));
        return Some(Proposal { shape: Some(members), ..reshape });
    }
    let manual_keys = json!({"from": from, "to": to, "instead": "Write it as the new schema describes it."});
    let manual_retype = Proposal::new(Verb::Retype, field, why, manual_keys);
    Some(manual_retype.deciding("how is an old value written now? Say it in `instead`."))
}

/// Whether `retype` converts between the two types: a string and any other scalar, or two numeric types.
fn are_convertible_scalars(from: Form, to: Form) -> bool {
    match (from, to) {
        (Form::String, other) | (other, Form::String) => other.is_scalar(),
        (Form::Number | Form::Integer, Form::Number | Form::Integer) => true,
        _ => false,
    }
}

/// The members of a `reshape` rule, from the schema of the new list's entry. None unless all are plain strings or
/// numbers. The old map's keys went to Terraform unchanged, so they are in snake case. Any other key stops the object.
fn shape_members(entry_schema: &Value) -> Option<Value> {
    let mut members = Map::new();
    for (name, schema) in properties(entry_schema) {
        let value_type = match Form::of(schema) {
            Some(Form::String) => "string",
            Some(Form::Number | Form::Integer) => "number",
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

/// The rule for a field that the new schema requires.
fn require(schemas: &Schemas<'_>, path: &FieldPath, field: &FieldPath) -> Proposal {
    let mut proposal = Proposal::new(Verb::Require, field, "it is required now", json!({}));
    let parent = field_at(schemas.new, &path.parent());
    let required_keys = items(&parent.get("items").unwrap_or(parent)["required"]);
    let is_in_required_list = required_keys.iter().any(|key| text(key) == path.leaf());
    // If the `required` list lacks the field, then a CEL "required parameter" rule demands it.
    if !is_in_required_list {
        proposal.keys["parameter"] = true.into();
    }
    let sole_allowed_value = match items(&field_at(schemas.new, path)["enum"]) {
        [value] => Some(value),
        _ => None,
    };
    let Some(default) = field_at(schemas.old, path).get("default").or(sole_allowed_value) else {
        return proposal
            .deciding("is one value right for every object that lacks it? Then give it as `default`.");
    };
    proposal.keys["default"] = default.clone();
    proposal
}

/// A `stop` rule for values outside the new limits. None if a pack cannot state them, as with an unsupported regex.
fn limit(schema: &Value, field: &FieldPath) -> Option<Proposal> {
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
    let keys = json!({"unless": limits, "instead": instead});
    let stop = Proposal::new(Verb::Stop, field, "fewer values are allowed now", keys);
    Some(stop.deciding("what do the other values become? Say it in `instead`."))
}
