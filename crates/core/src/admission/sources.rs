//! Finds the sources (whatever keeps applying an object, such as a Helm release) that send a field in a form that the
//! provider does not accept. Converting the stored object does not change its source, so the user has to. The evidence
//! is `managedFields` and kubectl's last-applied annotation.

use serde_json::{Value, json};

use crate::base::{FieldPath, ManagedFields, Method, Object, Source, inline_str, join};
use crate::change::{FieldChange, Form, SchemaEffect, Side};
use crate::engine::{Target, convert, convert_stored, sends_old_field};
use crate::findings::registry::STILL_DECLARED;
use crate::findings::{Finding, Topic};
use crate::rules::{Kind, Pack};

/// One finding for each field that a source still sends in its old form, which the new provider does not accept.
pub fn findings(pack: &Pack, kind: &Kind, object: &Value) -> Vec<Finding> {
    let last_applied = convert(pack, &object.last_applied(), &[]).findings;
    let declared = |change: FieldChange<'_>| {
        let path = change.old;
        let is_reshaped = change.changes_type();
        let owned = path.before_list();
        let appliers = writers(object, &owned).filter(|entry| {
            if is_reshaped {
                sends(Side::Before, change, object, *entry)
            } else {
                // Owning the old field proves that it is sent. Inside a list only the whole list has an owner, so use
                // what the webhook recorded.
                !path.crosses_list() || sends_old_field(object, entry.manager, path)
            }
        });
        let (topic, fix) = if is_reshaped {
            (
                Topic::StillDeclared,
                "It is converted while the webhook runs. After `migrate`, run `convert --write` on the source.",
            )
        } else if change.valid_in_both {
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

/// One finding for each field that a source already sends in its new form, which the old provider cannot decode.
pub fn ahead(pack: &Pack, kind: &Kind, object: &Value) -> Vec<Finding> {
    let last_applied = convert_stored(pack, &object.last_applied(), &Target::All(Side::Before)).findings;
    let declared = |change: FieldChange<'_>| {
        let path = change.old;
        let appliers = writers(object, path).filter(|entry| sends(Side::After, change, object, *entry));
        let fix = "It is converted back while the webhook runs. Revert the source before `finish`.";
        still_declared(path, "new", appliers, &last_applied, fix)
    };
    in_spec(pack, kind).filter(|change| change.changes_type()).filter_map(declared).collect()
}

/// The sources that own `path`, apart from a client-side apply, whose manifest is in the last-applied annotation.
fn writers<'a>(object: &'a Value, path: &'a FieldPath) -> impl Iterator<Item = ManagedFields<'a>> {
    // An earlier replace is ignored once a source applies server-side.
    let is_applied_server_side = Source::all(object).any(|source| source.method == Method::ServerSide);
    let is_current = move |source: &Source<'_>| match source.method {
        Method::ServerSide | Method::ManifestDiff => true,
        Method::Replace => source.is_recurring() && !is_applied_server_side,
        Method::ClientSide | Method::Merge => false,
    };
    Source::all(object).filter(is_current).filter(|source| source.owns(path)).map(|source| source.entry)
}

fn in_spec<'a>(pack: &'a Pack, kind: &'a Kind) -> impl Iterator<Item = FieldChange<'a>> {
    pack.bridged_fields(kind).filter(|change| !change.old.in_status())
}

/// The finding that names who sends `path` in the given `form` ("old" or "new"). None if nobody does.
fn still_declared<'a>(
    path: &FieldPath,
    form: &str,
    sources: impl Iterator<Item = ManagedFields<'a>>,
    last_applied: &[Finding],
    fix: &str,
) -> Option<Finding> {
    let mut declarers: Vec<_> = sources.map(|entry| inline_str(entry.manager)).collect();
    let by_kubectl = last_applied.iter().any(|finding| finding.path.pattern() == *path);
    if by_kubectl {
        declarers.push("the manifest last applied with kubectl".to_owned());
    }
    let message = format!("{path} is still declared in its {form} form by {}.", join(&declarers));
    (!declarers.is_empty()).then(|| STILL_DECLARED.finding(path.anchor(), message, fix))
}

/// Whether the manager of `entry` sends a field whose type changes in the form of `side` (before or after the upgrade).
/// `managedFields` shows the form: a list is owned as a whole, and a map key by key. It cannot tell two scalar types
/// apart, or show what is inside a list.
fn sends(side: Side, change: FieldChange<'_>, object: &Value, entry: ManagedFields<'_>) -> bool {
    let Some(owned) = entry.below(change.old).and_then(Value::as_object) else { return false };
    let mut members = owned.keys().filter_map(|key| key.strip_prefix("f:")).peekable();
    let owns_members = members.peek().is_some();
    let is_filled =
        change.old.anchor().get(object).is_some_and(|value| *value != json!({}) && *value != json!([{}]));
    let owns_whole = is_filled && !owns_members;
    let is_old_key = |key: &str| {
        change.reshape().and_then(|reshape| reshape.shape.member(key)).is_some_and(|(name, _)| name != key)
    };
    let has_members = |form| matches!(form, Form::Object | Form::Map);
    match (side, change.wrapping(), change.schema_effect()) {
        // The new form is an object. So a list is an old form, and so is a map with a key in its old spelling.
        (Side::Before, Some(Form::Object), _) => owns_whole || members.any(is_old_key),
        // The new form is a list, so anything that is owned key by key is an old form.
        (Side::Before, Some(_), _) => owns_members,
        (_, _, SchemaEffect::Type { from: old, to: new }) => {
            let (other_form, form) = side.start_and_end(old, new);
            if has_members(form) { owns_members } else { has_members(other_form) && owns_whole }
        }
        _ => false,
    }
}
