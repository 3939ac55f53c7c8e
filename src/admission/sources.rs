//! Who still declares an old form. Converting the stored object does not change its source.

use serde_json::{Value, json};

use crate::base::{FieldPath, Location, Method, Object, Source, inline_str, join, owned_below, text};
use crate::engine::{Finding, Severity, Side, Target, Topic, convert, convert_stored, sends_old_field};
use crate::rules::{Action, Form, Kind, Pack};

pub fn declared(at: Location, message: String, fix: &str) -> Finding {
    Finding::new(Severity::Warning, "still-declared", at, message, fix).on(Topic::StillDeclared)
}

/// Sources that the new provider takes only through the webhook.
pub fn findings(pack: &Pack, kind: &Kind, object: &Value) -> Vec<Finding> {
    let last_applied = convert(pack, &object.last_applied(), &[]).findings;
    let declared = |(action, path): (&Action, &FieldPath)| {
        let is_reshaped = action.changes_type();
        let owned = path.before_list();
        let appliers = writers(object, &owned).filter(|entry| {
            if is_reshaped {
                sends(Side::Before, action, path, object, entry)
            } else {
                !path.crosses_list() || sends_old_field(object, text(&entry["manager"]), path)
            }
        });
        let (topic, fix) = if is_reshaped {
            (
                Topic::StillDeclared,
                "It is converted while the webhook runs. After `migrate`, run `convert --write` on the source.",
            )
        } else if action.suits_both() {
            (
                Topic::StillSet,
                "After the upgrade that apply is rejected. Run `convert --only fields --write` on the source, or \
                 install the chart with `removedFields=convert`.",
            )
        } else {
            (
                Topic::StillSet,
                "After the upgrade that apply is rejected. Install the chart with `removedFields=convert`, and after \
                 `migrate` run `convert --write` on the source.",
            )
        };
        Some(still_declared(path, "old", appliers, &last_applied, fix)?.on(topic))
    };
    in_spec(pack, kind).filter_map(declared).collect()
}

/// Sources that are converted already, and that the old provider takes only through the webhook.
pub fn ahead(pack: &Pack, kind: &Kind, object: &Value) -> Vec<Finding> {
    let last_applied = convert_stored(pack, &object.last_applied(), &Target::All(Side::Before)).findings;
    let declared = |(action, path): (&Action, &FieldPath)| {
        let appliers = writers(object, path).filter(|entry| sends(Side::After, action, path, object, entry));
        let fix = "It is converted back while the webhook runs. Revert the source before `finish`.";
        still_declared(path, "new", appliers, &last_applied, fix)
    };
    in_spec(pack, kind).filter(|(action, _)| action.changes_type()).filter_map(declared).collect()
}

/// The sources that own `path`, apart from a client-side apply, which leaves its manifest.
fn writers<'a>(object: &'a Value, path: &'a FieldPath) -> impl Iterator<Item = &'a Value> {
    // An earlier replace counts no more once the same tool applies.
    let applies = Source::all(object).any(|source| source.method == Method::ServerSide);
    let is_current = move |source: &Source<'_>| match source.method {
        Method::ServerSide | Method::ManifestDiff => true,
        Method::Replace => source.is_recurring() && !applies,
        Method::ClientSide | Method::Merge => false,
    };
    Source::all(object).filter(is_current).filter(|source| source.owns(path)).map(|source| source.entry)
}

fn in_spec<'a>(pack: &'a Pack, kind: &'a Kind) -> impl Iterator<Item = (&'a Action, &'a FieldPath)> {
    pack.covered_fields(kind).filter(|(_, path)| !path.anchor().in_status())
}

fn still_declared<'a>(
    path: &FieldPath,
    form: &str,
    sources: impl Iterator<Item = &'a Value>,
    last_applied: &[Finding],
    fix: &str,
) -> Option<Finding> {
    let mut who: Vec<_> = sources.map(|entry| inline_str(text(&entry["manager"]))).collect();
    let by_kubectl = last_applied.iter().any(|finding| finding.path.pattern() == *path);
    who.extend(by_kubectl.then(|| "the manifest last applied with kubectl".to_owned()));
    let message = format!("{path} is still declared in its {form} form by {}.", join(&who));
    (!who.is_empty()).then(|| declared(path.anchor(), message, fix))
}

/// Whether a manager sends a field with two types in the form of `side`. A list is owned whole, and a map by its
/// members. Nothing shows which of two scalars was sent, or what is inside a list.
fn sends(side: Side, action: &Action, path: &FieldPath, object: &Value, entry: &Value) -> bool {
    let (old, new) = action.retyped().map_or((Form::Map, Form::List), |it| (it.from, it.to));
    let (other, form) = side.towards(old, new);
    let Some(owned) = owned_below(entry, path).and_then(Value::as_object) else { return false };
    let owns_members = owned.keys().any(|key| key.starts_with("f:"));
    let has_members = |form| matches!(form, Form::Object | Form::Map);
    let is_filled = path.anchor().get(object).is_some_and(|it| *it != json!({}) && *it != json!([{}]));
    if has_members(form) { owns_members } else { has_members(other) && is_filled && !owns_members }
}
