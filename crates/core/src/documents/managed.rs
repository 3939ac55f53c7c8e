//! Runs the conversion engine on a managed resource from a file. Unlike one in a cluster, it may be incomplete: it can
//! have variables such as `${NAME}`, or lack fields that patches fill in. Such fields are called "supplied" here.
//! Also converts partial objects and single values, for patches.

use serde_json::Value;

use super::paths::{self, key};
use super::variables::{self, SetAside};
use super::{Context, Remark, effect};
use crate::base::{Location, Object, Part, escaped_scalar};
use crate::change::values::Reshape;
use crate::change::{FieldChange, SchemaEffect};
use crate::engine::{self, Conversion};
use crate::findings::registry::MISSPELLED_KIND;
use crate::findings::{Finding, Topic};
use crate::rules::{Kind, Pack};

/// Converts `object` in place. The caller must discard the result if a remark blocks the conversion.
pub fn convert(context: &Context<'_>, kind: &Kind, object: &mut Value) -> Vec<Remark> {
    convert_without_variables(engine::convert, context, kind, object)
}

type EngineCall = fn(&Pack, &Value, &[String]) -> Conversion;

/// Takes the variables out of `object`, because the engine would reject them as invalid values. Then converts it with
/// `run_engine`, drops the findings that say that those fields are missing, and puts the variables back.
fn convert_without_variables(
    run_engine: EngineCall,
    context: &Context<'_>,
    kind: &Kind,
    object: &mut Value,
) -> Vec<Remark> {
    let SetAside { findings: variable_findings, values: variable_values, with_defaults } =
        variables::set_aside(context, kind, object);
    // Mistakes of an earlier conversion by hand, such as an old value in a new field. They are only reported.
    let stale_findings = engine::stale_values(context.pack, with_defaults.as_ref().unwrap_or(object));
    let conversion = run_engine(context.pack, object, &context.accepted);
    *object = conversion.object;
    let mut remarks: Vec<_> =
        variable_findings.into_iter().chain(conversion.findings).map(Remark::from).collect();
    if !variable_values.is_empty() {
        let supplied: Vec<_> = variable_values.iter().map(|(at, _)| at.parts().to_vec()).collect();
        drop_findings_for_supplied(context, kind, object, &supplied, &mut remarks);
    }
    for (at, value) in variable_values {
        at.set(object, value);
    }
    remarks.extend(stale_findings.into_iter().map(|finding| Remark::from(finding).report_only()));
    remarks
}

/// Reports a misspelled or unknown kind. No rule matches a kind such as `Mysql`, so nothing else would report it.
pub fn misspelled_kind(context: &Context<'_>, object: &Value) -> Option<Finding> {
    let name = object.kind().trim_matches(|c: char| !c.is_alphanumeric());
    let intended_kind = context
        .pack
        .kinds_named_ignoring_case(name)
        .find(|kind| kind.group == object.group() && kind.name.eq_ignore_ascii_case(name));
    let Some(intended_kind) = intended_kind else {
        return context.unknown_kind_finding(object.group(), object.kind());
    };
    // The kind is spelled correctly, and the object is in an API version that needs no rules.
    if context.pack.kinds_named_ignoring_case(name).any(|kind| kind.is_kind_of(object)) {
        return None;
    }
    let message = format!("{} has no kind {}.", intended_kind.group, escaped_scalar(object.kind()));
    let fix = format!("Write `kind: {}`, and run again.", intended_kind.name);
    Some(MISSPELLED_KIND.finding(Location::from_keys(&["kind"]), message, fix))
}

/// Drops the findings about missing fields that patches or expressions fill in at `supplied`.
pub fn drop_findings_for_supplied(
    context: &Context<'_>,
    kind: &Kind,
    converted: &Value,
    supplied: &[Vec<Part>],
    remarks: &mut Vec<Remark>,
) {
    for change in context.pack.field_changes(kind) {
        if matches!(change.schema_effect(), SchemaEffect::Required) {
            drop_required_if_supplied(change, supplied, remarks);
        }
        // A reshaped field becomes a typed object. The engine reports it as `MissingMembers` if it lacks members.
        if let Some(reshape) = change.reshape() {
            let field = change.old.location_before_list();
            if has_all_members(reshape, &field, converted, supplied) {
                remarks.retain(|Remark { finding, .. }| {
                    let is_about_field = finding.path.parts().ends_with(field.parts());
                    !(is_about_field && finding.topic == Topic::MissingMembers)
                });
            }
        }
    }
}

/// Drops the error about the field that `change` requires, if one of the `supplied` paths leads to that field.
fn drop_required_if_supplied(change: FieldChange<'_>, supplied: &[Vec<Part>], remarks: &mut Vec<Remark>) {
    let field_keys: Vec<_> = change.old.keys().collect();
    if !supplied.iter().any(|path| ends_with_keys(path, &field_keys)) {
        return;
    }
    remarks.retain(|Remark { finding, .. }| {
        let is_rule_error = finding.rule == change.rule.id && finding.is_error();
        !(is_rule_error && ends_with_keys(finding.path.parts(), &field_keys))
    });
}

/// Whether `path`, without its list indices, ends with `keys`.
fn ends_with_keys(path: &[Part], keys: &[&str]) -> bool {
    let pattern = paths::location(path).pattern();
    let path_keys: Vec<_> = pattern.keys().collect();
    path_keys.ends_with(keys)
}

/// Whether each member of the reshaped `field` is in the `converted` object, or at one of the `supplied` paths.
fn has_all_members(reshape: &Reshape, field: &Location, converted: &Value, supplied: &[Vec<Part>]) -> bool {
    reshape.shape.members.keys().all(|name| {
        let at = reshape.members_location(field).key(name);
        at.get(converted).is_some() || supplied.iter().any(|path| path.ends_with(at.parts()))
    })
}

/// Builds an object of `kind` that holds nothing but `value` at `path`, converts it, and returns it with its remarks.
/// Leaves out the remarks about a change of kind or version, and those about a missing ID or missing members.
pub fn convert_minimal_object(
    context: &Context<'_>,
    kind: &Kind,
    path: &[Part],
    value: Value,
) -> (Value, Vec<Remark>) {
    let mut object = paths::minimal_object(kind, path, value);
    let mut remarks = convert_without_variables(engine::convert_part, context, kind, &mut object);
    remarks.retain(|Remark { finding, .. }| {
        finding.path.parts() != [key("kind")]
            && finding.path.parts() != [key("apiVersion")]
            && finding.topic != Topic::NoExternalName
            && finding.topic != Topic::MissingMembers
    });
    (object, remarks)
}

/// Converts one `value` as if it were at `path` in an object of `kind`. Fails with the first blocking finding.
pub fn convert_value(
    context: &Context<'_>,
    kind: &Kind,
    path: &[Part],
    value: &Value,
) -> Result<Value, Finding> {
    let (object, remarks) = convert_minimal_object(context, kind, path, value.clone());
    if let Some(error) = remarks.into_iter().find(Remark::blocks_conversion) {
        return Err(error.finding);
    }
    let converted = match effect::on_path(context.pack, kind, path) {
        Some(effect) => paths::unnest(&effect.new_path, &object),
        None => paths::unnest(path, &object),
    };
    // If the rules remove the field, there is no new form, and the value stays as it is.
    if converted.is_null() { Ok(value.clone()) } else { Ok(converted.clone()) }
}
