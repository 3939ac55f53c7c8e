//! Finds the sources (whatever keeps applying an object, such as a Helm release) that send a field in a form that the
//! provider does not accept. Converting the stored object does not change its source, so the user has to fix that.
//!
//! A form is the field's shape before or after the upgrade, such as the map `{day_of_week: "7"}` or the list
//! `[{dayOfWeek: 7}]`. The stored value is already converted, so the evidence of what was sent is `managedFields` and
//! kubectl's last-applied annotation.

use serde_json::{Value, json};

use crate::base::{FieldPath, ManagedFields, Method, Object, Source, escaped_scalar, join};
use crate::change::{FieldChange, JsonType, SchemaEffect, Side};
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
        Ownership::read(change.old, object, entry).is_some_and(|owned| owned.shows_old_type(change))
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
        let senders = owning_sources(object, path).filter(|entry| {
            Ownership::read(path, object, *entry).is_some_and(|owned| owned.shows_new_type(change))
        });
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
        // `ManifestDiff` is Helm without server-side apply.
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

/// How one manager owns a field, which shows the type that it sent. A list is owned as a whole, `"f:updates": {}`, and
/// a map key by key, `"f:updates": {"f:day_of_week": {}}`. Two scalar types look the same.
struct Ownership<'a> {
    keys: Vec<&'a str>,
    is_whole: bool,
}

impl<'a> Ownership<'a> {
    /// None if `entry` does not own the field at `path`.
    fn read(path: &FieldPath, object: &Value, entry: ManagedFields<'a>) -> Option<Self> {
        let owned_fields = entry.below(path)?.as_object()?;
        let keys: Vec<_> = owned_fields.keys().filter_map(|key| key.strip_prefix("f:")).collect();
        // An empty map has no keys to own either, so only a filled value shows that it was sent as a whole.
        let stored_value = path.location_before_list().get(object);
        let is_filled = stored_value.is_some_and(|value| *value != json!({}) && *value != json!([{}]));
        Some(Self { is_whole: is_filled && keys.is_empty(), keys })
    }

    fn shows_old_type(&self, change: FieldChange<'_>) -> bool {
        match (change.single_object_form(), change.schema_effect()) {
            // The field becomes an object. So a list is old, and so is a map with a key in its old spelling.
            (Some(JsonType::Object), _) => {
                self.is_whole || self.keys.iter().any(|key| is_old_spelling(change, key))
            }
            // The field becomes a list of one object. So anything that is owned key by key is old.
            (Some(_), _) => !self.keys.is_empty(),
            (None, SchemaEffect::Type { from: old, to: new }) => self.shows_rather_than(old, new),
            (None, _) => false,
        }
    }

    fn shows_new_type(&self, change: FieldChange<'_>) -> bool {
        let SchemaEffect::Type { from: old, to: new } = change.schema_effect() else { return false };
        self.shows_rather_than(new, old)
    }

    /// Whether the manager sent `form` and not `other`. False if both are owned as a whole, and so look the same.
    fn shows_rather_than(&self, form: JsonType, other: JsonType) -> bool {
        if has_keys(form) { !self.keys.is_empty() } else { has_keys(other) && self.is_whole }
    }
}

/// Whether `key` is a member of the old map that has another name in the new form.
fn is_old_spelling(change: FieldChange<'_>, key: &str) -> bool {
    let member = change.reshape().and_then(|reshape| reshape.shape.member(key));
    member.is_some_and(|(new_name, _)| new_name != key)
}

fn has_keys(form: JsonType) -> bool {
    matches!(form, JsonType::Object | JsonType::Map)
}
