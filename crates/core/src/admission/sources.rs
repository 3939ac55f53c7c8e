//! Finds the sources (whatever keeps applying an object, such as a Helm release) that send a field in a form that the
//! provider does not accept. Converting the stored object does not change its source, so each one is reported as a
//! finding (a problem with its fix) for the user.
//!
//! A form is the field's shape before or after the upgrade, such as the map `{day_of_week: "7"}` or the list
//! `[{dayOfWeek: 7}]`. The stored value is already converted, so the evidence of what was sent is `managedFields` and
//! kubectl's last-applied annotation.

use serde_json::{Value, json};

use crate::base::{FieldPath, ManagedFields, Method, Object, Source, escaped_scalar, join};
use crate::change::{FieldChange, Form, SchemaEffect, Side};
use crate::engine::{Target, convert, convert_stored, sends_old_field};
use crate::findings::registry::STILL_DECLARED;
use crate::findings::{Finding, Topic};
use crate::rules::{Kind, Pack};

/// One finding for each field that a source still sends in its old form, which the new provider does not accept.
pub fn old_form_findings(pack: &Pack, kind: &Kind, object: &Value) -> Vec<Finding> {
    // If converting the last applied manifest gives a finding at a field, the manifest has that field's old form.
    let last_applied_findings = convert(pack, &object.last_applied(), &[]).findings;
    let mut findings = Vec::new();
    for change in changes_in_spec(pack, kind) {
        let path = change.old;
        let owned_path = path.before_list();
        let senders =
            owning_sources(object, &owned_path).filter(|entry| sends_old_form(change, object, *entry));
        let names = sender_names(path, senders, &last_applied_findings);
        if names.is_empty() {
            continue;
        }
        let message = format!("{path} is still declared in its old form by {}.", join(&names));
        let topic =
            if change.changes_type() { Topic::SourceSendsOldType } else { Topic::SourceSetsRemovedField };
        findings.push(
            STILL_DECLARED
                .finding(path.location_before_list(), message, fix_for_old_form(change))
                .with_topic(topic),
        );
    }
    findings
}

/// Whether the manager of `entry`, which owns the field or the list around it, sends the field in its old form.
fn sends_old_form(change: FieldChange<'_>, object: &Value, entry: ManagedFields<'_>) -> bool {
    if change.changes_type() {
        sends_form_of(Side::Before, change, object, entry)
    } else if change.old.crosses_list() {
        // Only the whole list has an owner, so use what the webhook recorded.
        sends_old_field(object, entry.manager, change.old)
    } else {
        // Owning the old field proves that it is sent.
        true
    }
}

fn fix_for_old_form(change: FieldChange<'_>) -> &'static str {
    if change.changes_type() {
        "It is converted while the webhook runs. After `migrate`, run `convert --write` on the source."
    } else if change.valid_in_both {
        "After the upgrade that apply is rejected. Run `convert --only fields --write` on the source, or \
         install the chart with `removedFields=convert`."
    } else {
        "After the upgrade that apply is rejected. Install the chart with `removedFields=convert`, and after \
         `migrate` run `convert --write` on the source."
    }
}

/// One finding for each field that a source already sends in its new form, which the old provider cannot decode.
pub fn new_form_findings(pack: &Pack, kind: &Kind, object: &Value) -> Vec<Finding> {
    let last_applied_findings =
        convert_stored(pack, &object.last_applied(), &Target::All(Side::Before)).findings;
    let mut findings = Vec::new();
    for change in changes_in_spec(pack, kind).filter(|change| change.changes_type()) {
        let path = change.old;
        let senders =
            owning_sources(object, path).filter(|entry| sends_form_of(Side::After, change, object, *entry));
        let names = sender_names(path, senders, &last_applied_findings);
        if names.is_empty() {
            continue;
        }
        let message = format!("{path} is still declared in its new form by {}.", join(&names));
        let fix = "It is converted back while the webhook runs. Revert the source before `finish`.";
        findings.push(STILL_DECLARED.finding(path.location_before_list(), message, fix));
    }
    findings
}

/// The `managedFields` entries of the sources that own `path` and will write it again. A client-side apply is left out,
/// because the callers read its manifest from the last-applied annotation.
fn owning_sources<'a>(object: &'a Value, path: &'a FieldPath) -> impl Iterator<Item = ManagedFields<'a>> {
    // An earlier replace is ignored once a source applies server-side.
    let is_applied_server_side = Source::all(object).any(|source| source.method == Method::ServerSide);
    let is_current = move |source: &Source<'_>| match source.method {
        Method::ServerSide | Method::ManifestDiff => true,
        Method::Replace => source.is_recurring() && !is_applied_server_side,
        Method::ClientSide | Method::Merge => false,
    };
    Source::all(object).filter(is_current).filter(|source| source.owns(path)).map(|source| source.entry)
}

fn changes_in_spec<'a>(pack: &'a Pack, kind: &'a Kind) -> impl Iterator<Item = FieldChange<'a>> {
    pack.bridged_fields(kind).filter(|change| !change.old.in_status())
}

/// How a message names those who send `path`: the managers of `senders`, and kubectl's last applied manifest if
/// converting that manifest gave a finding at `path`.
fn sender_names<'a>(
    path: &FieldPath,
    senders: impl Iterator<Item = ManagedFields<'a>>,
    last_applied_findings: &[Finding],
) -> Vec<String> {
    let mut names: Vec<_> = senders.map(|entry| escaped_scalar(entry.manager)).collect();
    if last_applied_findings.iter().any(|finding| finding.path.pattern() == *path) {
        names.push("the manifest last applied with kubectl".to_owned());
    }
    names
}

/// For a field whose type changes: whether the manager of `entry` sends the form of `side` (before or after the
/// upgrade).
///
/// `managedFields` shows the form. A list is owned as a whole, `"f:updates": {}`, and a map key by key, `"f:updates":
/// {"f:day_of_week": {}}`. It cannot tell two scalar types apart, or show what is inside a list.
fn sends_form_of(side: Side, change: FieldChange<'_>, object: &Value, entry: ManagedFields<'_>) -> bool {
    let Some(owned_fields) = entry.below(change.old).and_then(Value::as_object) else { return false };
    let mut owned_keys = owned_fields.keys().filter_map(|key| key.strip_prefix("f:")).peekable();
    let owns_members = owned_keys.peek().is_some();
    // An empty map has no members to own either, so only a filled value shows that it was sent as a whole.
    let is_filled = change
        .old
        .location_before_list()
        .get(object)
        .is_some_and(|value| *value != json!({}) && *value != json!([{}]));
    let owns_whole = is_filled && !owns_members;
    // Set if the new field holds one object: whether as a plain object or as a list of one.
    let new_single_object_form = change.single_object_form();
    match (side, new_single_object_form, change.schema_effect()) {
        // The new form is an object. So a list is an old form, and so is a map with a key in its old spelling.
        (Side::Before, Some(Form::Object), _) => {
            owns_whole || owned_keys.any(|key| is_old_spelling(change, key))
        }
        // The new form is a list, so anything that is owned key by key is an old form.
        (Side::Before, Some(_), _) => owns_members,
        // Otherwise compare the ownership with that of the type which `side` has.
        (_, _, SchemaEffect::Type { from: old, to: new }) => {
            let (other_form, form) = side.from_and_to(old, new);
            // If neither form has members, both are owned as a whole and look the same.
            if has_members(form) { owns_members } else { has_members(other_form) && owns_whole }
        }
        _ => false,
    }
}

/// Whether `key` is a member of the old map that has another name in the new form.
fn is_old_spelling(change: FieldChange<'_>, key: &str) -> bool {
    let member = change.reshape().and_then(|reshape| reshape.shape.member(key));
    member.is_some_and(|(new_name, _)| new_name != key)
}

fn has_members(form: Form) -> bool {
    matches!(form, Form::Object | Form::Map)
}
