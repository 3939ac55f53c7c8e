//! Proposes a rule for one breaking schema change. If no conversion is certain, the rule stops the affected objects.

use serde_json::{Map, Value, json};

use super::proposal::{Proposal, Remark, Schemas, Verb};
use super::removals;
use crate::base::{FieldPath, items, text};
use crate::change::values::Limits;
use crate::change::{Form, Section};
use crate::openapi::node::properties;
use crate::openapi::{BY_CEL, Break, SchemaChange, field_at};

/// The rule, and the section (such as `forProvider`) that holds its field. No section means the whole kind.
pub fn propose(schemas: &Schemas<'_>, found: &Break) -> (Option<Section>, Proposal) {
    let path = found.path.clone().unwrap_or_default();
    // A pack cannot name a map's values, a list in a list, or a key with odd characters.
    let is_writable = |at: &FieldPath| at.to_string().parse().as_ref() == Ok(at);
    let nearest = path.ancestors().find(is_writable).unwrap_or_default();
    let Some((section, field)) = Section::split(&nearest).filter(|(_, field)| is_writable(field)) else {
        return (None, whole_kind(found));
    };
    let mut proposal = match &found.change {
        _ if nearest != path => manual_check(&field, found),
        SchemaChange::RemovedProperty { moved_to_status } => {
            removals::propose(schemas, &path, &field, *moved_to_status)
        }
        SchemaChange::Reshaped { from, to } | SchemaChange::Retyped { from, to } => {
            retype(schemas, &path, &field, [*from, *to]).unwrap_or_else(|| manual_check(&field, found))
        }
        SchemaChange::NewlyRequired => require(schemas, &path, &field),
        SchemaChange::Restricted { by } if !by.starts_with(BY_CEL) => {
            limit(field_at(schemas.new, &path), &field).unwrap_or_else(|| manual_check(&field, found))
        }
        SchemaChange::Restricted { .. }
        | SchemaChange::RemovedKind
        | SchemaChange::RemovedVersion
        | SchemaChange::ChangedScope => manual_check(&field, found),
    };
    // A change in status needs no decision, because the provider fills status in again.
    if path.in_status() && matches!(proposal.remark, Remark::Decide(_)) {
        proposal.remark = Remark::None;
    }
    (Some(section), proposal)
}

fn whole_kind(found: &Break) -> Proposal {
    let stop = |why: &str, instead: &str| {
        Proposal::new(Verb::Stop, &FieldPath::default(), why, json!({"instead": instead}))
    };
    match found.change {
        SchemaChange::RemovedKind => stop("the new release has no such kind", "Manage its live resource another way before the upgrade.")
            .deciding("does another kind take over? If it uses the same external name, list it and make this a `replace`."),
        SchemaChange::ChangedScope => stop("its scope has changed", "Create it anew in the other scope, with the same external name.")
            .deciding("how do these objects get into the other scope? No rule can move them."),
        _ => manual_check(&FieldPath::default(), found),
    }
}

/// A `stop` rule, for a change that no other action handles.
fn manual_check(field: &FieldPath, found: &Break) -> Proposal {
    let change = found.to_string();
    let change = Section::ALL
        .iter()
        .fold(change, |text, section| text.replacen(&format!("{}.", section.path()), "", 1));
    let change = change.strip_prefix(' ').map_or_else(|| change.clone(), |rest| format!("the object {rest}"));
    Proposal::new(Verb::Stop, field, change, json!({"instead": "Check it against the new schema."}))
        .deciding("which objects does this break? Say in `instead` what their owners should write.")
}

/// The rule for a field whose type changed. None if no rule could tell an old value from a new one.
fn retype(
    schemas: &Schemas<'_>,
    path: &FieldPath,
    field: &FieldPath,
    [from, to]: [Form; 2],
) -> Option<Proposal> {
    // In these cases a value of the old type looks the same as a value of the new type.
    if to == Form::Any || [from, to].iter().all(|form| matches!(form, Form::Object | Form::Map)) {
        return None;
    }
    let (old, new) = (field_at(schemas.old, path), field_at(schemas.new, path));
    let keys = json!({"from": from, "to": to});
    let is_field = path.without_entry() == *path && from != Form::Any;
    if is_field && from == Form::List && Form::of(&old["items"]) == Some(to) {
        return Some(Proposal::new(Verb::Rewrap, field, "it is no longer a list of one", keys));
    }
    if is_field && to == Form::List && Form::of(&new["items"]) == Some(from) {
        return Some(Proposal::new(Verb::Rewrap, field, "it is a list now", keys));
    }
    let why = format!("its type is now {to}, and was {from}");
    let is_numeric = |form| matches!(form, Form::Number | Form::Integer);
    if from.is_scalar()
        && to.is_scalar()
        && ([from, to].contains(&Form::String) || (is_numeric(from) && is_numeric(to)))
    {
        return Some(Proposal::new(Verb::Retype, field, why, keys));
    }
    let is_plain_map =
        from == Form::Map && old["additionalProperties"]["type"] == "string" && !path.crosses_list();
    if is_plain_map && let Some(shape) = shape(&new["items"]) {
        let reshape =
            Proposal::new(Verb::Reshape, field, "it is now a list of one object", json!({"was": "map"}));
        return Some(Proposal { shape: Some(shape), ..reshape });
    }
    let keys = json!({"from": from, "to": to, "instead": "Write it as the new schema describes it."});
    Some(
        Proposal::new(Verb::Retype, field, why, keys)
            .deciding("how is an old value written now? Say it in `instead`."),
    )
}

/// The members of a `reshape` rule, from the schema of the new list's entry. None unless all are plain strings or
/// numbers. The old map's keys went to Terraform unchanged, so they are in snake case. Any other key stops the object.
fn shape(entry: &Value) -> Option<Value> {
    let member = |(name, schema): (&String, &Value)| {
        let value_type = match Form::of(schema)? {
            Form::String => "string",
            Form::Number | Form::Integer => "number",
            _ => return None,
        };
        if schema.get("enum").is_some() {
            return None;
        }
        let mut member = json!({"type": value_type});
        let old_key = snake_case(name);
        if old_key != *name && entry["properties"][&old_key].is_null() {
            member["oldKey"] = old_key.into();
        }
        Some((name.clone(), member))
    };
    let members: Map<_, _> = properties(entry).map(member).collect::<Option<_>>()?;
    (!members.is_empty()).then(|| members.into())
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

fn require(schemas: &Schemas<'_>, path: &FieldPath, field: &FieldPath) -> Proposal {
    let mut proposal = Proposal::new(Verb::Require, field, "it is required now", json!({}));
    let parent = field_at(schemas.new, &path.parent());
    // The field is not in the schema's `required` list, so a CEL "required parameter" rule demands it.
    if !items(&parent.get("items").unwrap_or(parent)["required"]).iter().any(|key| text(key) == path.leaf()) {
        proposal.keys["parameter"] = true.into();
    }
    // As the default, use the old schema's default, or else the only value of the new `enum`.
    let only = if let [only] = items(&field_at(schemas.new, path)["enum"]) { Some(only) } else { None };
    let Some(default) = field_at(schemas.old, path).get("default").or(only) else {
        return proposal
            .deciding("is one value right for every object that lacks it? Then give it as `default`.");
    };
    proposal.keys["default"] = default.clone();
    proposal
}

/// A `stop` rule for values outside the new limits. None if a pack cannot state them, as with an unsupported regex.
fn limit(schema: &Value, field: &FieldPath) -> Option<Proposal> {
    let limits: Value = Limits::KEYWORDS
        .into_iter()
        .filter_map(|keyword| Some((keyword, schema.get(keyword)?.clone())))
        .collect();
    serde_json::from_value::<Limits>(limits.clone()).ok()?;
    let instead = format!("Write a value within {}.", crate::base::inline(&limits));
    let stop = Proposal::new(
        Verb::Stop,
        field,
        "fewer values are allowed now",
        json!({"unless": limits, "instead": instead}),
    );
    Some(stop.deciding("what do the other values become? Say it in `instead`."))
}
