//! Runs the conversion engine on a managed resource from a file, where variables or patches may supply some values.

use serde_json::Value;

use super::paths::{self, key};
use super::{Context, Remark, effect, variables};
use crate::base::{Location, Object, Part, inline_str};
use crate::change::SchemaEffect;
use crate::engine::{self, Conversion};
use crate::findings::registry::MISSPELLED_KIND;
use crate::findings::{Finding, Topic};
use crate::rules::{Kind, Pack};

pub fn convert(context: &Context<'_>, kind: &Kind, object: &mut Value) -> Vec<Remark> {
    convert_by(engine::convert, context, kind, object)
}

type EngineCall = fn(&Pack, &Value, &[String]) -> Conversion;

/// Takes the variables out of `object`, converts it with `convert`, and puts the variables back.
fn convert_by(convert: EngineCall, context: &Context<'_>, kind: &Kind, object: &mut Value) -> Vec<Remark> {
    let aside = variables::set_aside(context, kind, object);
    // Mistakes of an earlier conversion by hand, such as an old value in a new field. They are only reported.
    let stale = engine::stale_values(context.pack, aside.with_defaults.as_ref().unwrap_or(object));
    let conversion = convert(context.pack, object, &context.accepted);
    *object = conversion.object;
    let mut remarks: Vec<_> =
        aside.findings.into_iter().chain(conversion.findings).map(Remark::from).collect();
    if !aside.values.is_empty() {
        let supplied: Vec<_> = aside.values.iter().map(|(at, _)| at.parts().to_vec()).collect();
        drop_findings_for_supplied(context, kind, object, &supplied, &mut remarks);
    }
    for (at, value) in aside.values {
        at.set(object, value);
    }
    remarks.extend(stale.into_iter().map(|finding| Remark::from(finding).aside()));
    remarks
}

/// Reports a misspelled or unknown kind. No rule matches a kind such as `Mysql`, so nothing else would report it.
pub fn misspelled_kind(context: &Context<'_>, object: &Value) -> Option<Finding> {
    let written = object.kind().trim_matches(|c: char| !c.is_alphanumeric());
    let is_meant = |kind: &&Kind| kind.group == object.group() && kind.name.eq_ignore_ascii_case(written);
    let Some(meant) = context.pack.kinds_like(written).find(is_meant) else {
        return context.unknown_kind(object.group(), object.kind());
    };
    // The kind is spelled correctly, and the object is in an API version that needs no rules.
    if context.pack.kinds_like(written).any(|kind| kind.is_kind_of(object)) {
        return None;
    }
    let message = format!("{} has no kind {}.", meant.group, inline_str(object.kind()));
    let fix = format!("Write `kind: {}`, and run again.", meant.name);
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
    let names = |path: &[Part]| paths::location(path).pattern().keys().map(str::to_owned).collect::<Vec<_>>();
    for change in context.pack.fields_of(kind) {
        if matches!(change.schema_effect(), SchemaEffect::Required) {
            let field = change.old.keys().map(str::to_owned).collect::<Vec<_>>();
            if supplied.iter().any(|path| names(path).ends_with(&field)) {
                remarks.retain(|Remark { finding, .. }| {
                    finding.rule != change.rule.id
                        || !finding.is_error()
                        || !names(finding.path.parts()).ends_with(&field)
                });
            }
        }
        let Some(reshape) = change.reshape() else { continue };
        let list = change.old.anchor();
        let has_member = |name: &String| {
            let at = reshape.entry_at(&list).key(name);
            at.get(converted).is_some() || supplied.iter().any(|path| path.ends_with(at.parts()))
        };
        if reshape.shape.members.keys().all(has_member) {
            remarks.retain(|Remark { finding, .. }| {
                finding.topic != Topic::Incomplete || !finding.path.parts().ends_with(list.parts())
            });
        }
    }
}

/// Converts an object that holds nothing but `value` at `path`. Findings about the kind are left out,
/// as are those about what such an object lacks.
pub fn probe(context: &Context<'_>, kind: &Kind, path: &[Part], value: Value) -> (Value, Vec<Remark>) {
    let mut object = paths::of_kind(kind, path, value);
    let mut remarks = convert_by(engine::convert_part, context, kind, &mut object);
    remarks.retain(|Remark { finding, .. }| {
        finding.path.parts() != [key("kind")]
            && finding.path.parts() != [key("apiVersion")]
            && finding.topic != Topic::NoIdentity
            && finding.topic != Topic::Incomplete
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
    let (object, remarks) = probe(context, kind, path, value.clone());
    if let Some(error) = remarks.into_iter().find(Remark::blocks) {
        return Err(error.finding);
    }
    let new_path =
        effect::of(context.pack, kind, path).map_or_else(|| path.to_vec(), |effect| effect.new_path);
    let converted = paths::unnest(&new_path, &object);
    Ok(if converted.is_null() { value } else { converted }.clone())
}
