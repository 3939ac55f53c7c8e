//! Generates the chart's webhook configurations from the rule pack. Their CEL match conditions keep ordinary writes
//! away from the webhook, so those work while it is down. A condition cannot know whether the provider is upgraded. A
//! successor is the new-kind object that takes over from an old one. A mark is a JSON annotation of ours, and the link
//! is the successor's mark. The sweep converts stored objects. Most functions here return CEL source text,
//! and their comments say when that expression is true. A `root` is the CEL variable that a path starts from.

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::marks::IDENTIFIED_BY;
use super::previews::previewers;
use super::review::Hook;
use super::size_limits::{self, Webhook};
use crate::base::names::{ACCEPT, HANDOVER, KEPT, PREDECESSOR, PROBE, TOOL};
use crate::base::{
    CREATE_PENDING, EXTERNAL_NAME, FieldPath, LAST_APPLIED, LOGICAL_NAME, PAUSED, Segment, without_removals,
};
use crate::change::{FieldChange, SchemaEffect};
use crate::engine::{StaleValueCheck, stale_value_checks};
use crate::rules::{Fate, Kind, Pack};

const CRD_GROUP: &str = "apiextensions.k8s.io";
const IS_STATUS: &str = "has(request.subResource) && request.subResource == 'status'";
const WRITES_SPEC: &str = "oldObject == null || object.spec != oldObject.spec";
/// A CRD's name has up to 253 characters, and an expression up to 100,000.
const NAMES_IN_A_CONDITION: usize = 350;
const WRITES: [&str; 2] = ["CREATE", "UPDATE"];

/// The webhooks, and the resources that the chart's roles name.
pub fn for_chart(pack: &Pack) -> Value {
    let (replaced, not_replaced): (Vec<_>, Vec<_>) =
        pack.kinds().partition(|kind| pack.succession_from(kind).is_some());
    let successors: Vec<_> = pack.successions().map(|succession| succession.new).collect();
    let versioned: Vec<_> = pack.versioned().map(|(kind, _)| kind).collect();
    let bridged: Vec<_> = pack.in_place().collect();

    let mut mutating_by_kind = Vec::new();
    let mut validating_by_kind = Vec::new();
    for kind in versioned.iter().chain(&bridged).chain(&replaced) {
        mutating_by_kind.push(mutating_webhook(pack, kind));
        validating_by_kind.push(validating_webhook(pack, kind));
    }

    let mut mutating = crd_webhooks("bridge", &bridged, &WRITES);
    mutating.extend(size_limits::fit(mutating_by_kind));
    mutating.push(composition_webhook());
    mutating.push(provider_webhook(pack));

    let mut validating = crd_webhooks("guard", &[&replaced[..], &successors].concat(), &["DELETE"]);
    validating.extend(size_limits::fit(validating_by_kind));

    json!({
        "inPlace": resources(pack, &not_replaced),
        "replaced": resources(pack, &replaced),
        "successors": resources(pack, &successors),
        "versioned": resources(pack, &versioned),
        "mutating": mutating,
        "validating": validating,
    })
}

/// The group and plural of each kind, without duplicates. A replaced kind also gets the noun for its live resource.
fn resources(pack: &Pack, kinds: &[&Kind]) -> Value {
    let mut entries = IndexSet::new();
    for kind in kinds {
        let noun = pack.succession_from(kind).map(|succession| &succession.replace.noun);
        entries.insert(without_removals(&json!({"group": kind.group, "plural": kind.plural, "noun": noun})));
    }
    entries.into_iter().collect()
}

fn mutating_webhook(pack: &Pack, kind: &Kind) -> Webhook {
    let condition = match pack.fate(kind) {
        Fate::NewVersion(_) => field_manager_in(&[PROBE]),
        Fate::InPlace => needs_mutation(pack, kind),
        Fate::Replaced(_) => format!("!({})", field_manager_in(&[TOOL])),
    };
    Webhook {
        config: webhook(pack, kind, Hook::Mutate, &condition),
        fallback_condition: has_fallback(pack, kind).then(|| "true".to_owned()),
    }
}

fn validating_webhook(pack: &Pack, kind: &Kind) -> Webhook {
    let condition = match pack.fate(kind) {
        Fate::NewVersion(_) => WRITES_SPEC.to_owned(),
        Fate::InPlace => needs_validation(pack, kind),
        Fate::Replaced(_) => or([WRITES_SPEC.to_owned(), changes_identity(), drops_mark_or_pause()]),
    };
    Webhook {
        config: webhook(pack, kind, Hook::Validate, &condition),
        fallback_condition: has_fallback(pack, kind).then(|| format!("!({IS_STATUS}) && ({WRITES_SPEC})")),
    }
}

/// Whether a short, general condition may replace the kind's own if the configuration gets too large. A successor's
/// condition guards databases, so it has no such fallback.
fn has_fallback(pack: &Pack, kind: &Kind) -> bool {
    matches!(pack.fate(kind), Fate::InPlace) && pack.succession_to(kind).is_none()
}

fn composition_webhook() -> Value {
    json!({
        "name": format!("compositions.crossplane.{TOOL}"),
        "failurePolicy": "Ignore",
        "rules": [{"apiGroups": ["apiextensions.crossplane.io"], "apiVersions": ["v1"], "resources": ["compositions"], "operations": WRITES}],
        "matchConditions": [{"name": "spec-is-written", "expression": WRITES_SPEC}],
    })
}

fn provider_webhook(pack: &Pack) -> Value {
    json!({
        "name": format!("providers.crossplane.{TOOL}"),
        "failurePolicy": "Ignore",
        "rules": [{"apiGroups": ["pkg.crossplane.io"], "apiVersions": ["v1"], "resources": ["providers"], "operations": ["UPDATE"]}],
        "matchConditions": [{"name": "package-changes", "expression": changes_package(pack)}],
    })
}

/// The request changes the package of the provider that the pack is for.
fn changes_package(pack: &Pack) -> String {
    let new = "object.spec[?'package'].orValue('')";
    let old = "oldObject.spec[?'package'].orValue('')";
    let provider = json!(pack.provider());
    format!("{new} != {old} && ({new}.contains({provider}) || {old}.contains({provider}))")
}

/// The webhooks on the CRDs of `kinds`: one for each `NAMES_IN_A_CONDITION` names, and always at least one.
fn crd_webhooks(name: &str, kinds: &[&Kind], operations: &[&str]) -> Vec<Value> {
    let unique_names: IndexSet<_> = kinds.iter().map(|kind| kind.crd_name()).collect();
    let crd_names: Vec<_> = unique_names.into_iter().collect();
    let mut chunks = crd_names.chunks(NAMES_IN_A_CONDITION);
    let first_chunk = chunks.next().unwrap_or_default();
    let mut webhooks = vec![crd_webhook(name, first_chunk, operations)];
    for (chunk, number) in chunks.zip(2..) {
        webhooks.push(crd_webhook(&format!("{name}-{number}"), chunk, operations));
    }
    webhooks
}

fn crd_webhook(name: &str, crd_names: &[String], operations: &[&str]) -> Value {
    json!({
        "name": format!("{name}.crds.{TOOL}"),
        "failurePolicy": "Fail",
        "rules": [{"apiGroups": [CRD_GROUP], "apiVersions": ["v1"], "resources": ["customresourcedefinitions"], "operations": operations}],
        // A deletion of a collection has no name in its request.
        "matchConditions": [{"name": "affected", "expression": format!("(object == null ? oldObject : object).metadata.name in {}", json!(crd_names))}],
    })
}

fn webhook(pack: &Pack, kind: &Kind, hook: Hook, expression: &str) -> Value {
    let mut webhook = json!({
        "name": format!("{}.{TOOL}", kind.crd_name()),
        "failurePolicy": if hook == Hook::Mutate { "Ignore" } else { "Fail" },
        "rules": [{"apiGroups": [kind.group], "apiVersions": [kind.version], "resources": [kind.plural], "operations": WRITES}],
        "matchConditions": [{"name": "affected", "expression": expression}],
    });
    if pack.versions_of(kind).count() > 1 {
        // Each version has its own rules, and must not get the others' requests as well.
        webhook["name"] = format!("{}.{}.{TOOL}", kind.version, kind.crd_name()).into();
        webhook["matchPolicy"] = "Exact".into();
    }
    match (pack.fate(kind), hook) {
        // Match the old version only, so that writes to the new version never depend on us.
        (Fate::NewVersion(_), _) => webhook["matchPolicy"] = "Exact".into(),
        (Fate::InPlace, _) => {
            webhook["rules"][0]["resources"] = json!([kind.plural, format!("{}/status", kind.plural)]);
        }
        (Fate::Replaced(_), Hook::Mutate) => {
            webhook["rules"][0]["operations"] = json!(["CREATE", "UPDATE", "DELETE"]);
        }
        (Fate::Replaced(_), Hook::Validate) => {}
    }
    webhook
}

/// The mutating hook's condition for a kind whose fields change in place: the request may have something to convert,
/// restore or warn about.
fn needs_mutation(pack: &Pack, kind: &Kind) -> String {
    let accept_annotation = FieldPath::from_keys(&["metadata", "annotations", ACCEPT]);
    let mut terms = vec![
        by_section(pack, kind, |change| field_needs_mutation(pack, kind, change)),
        field_manager_in(&[TOOL, PROBE]),
        sets_or_changes(&accept_annotation),
    ];
    if pack.succession_to(kind).is_some() {
        terms.push(updates_marked_object(PREDECESSOR));
    }
    for path in unbridged_fields(pack, kind) {
        terms.push(format!("!({IS_STATUS}) && {}", sets_or_changes(&path)));
    }
    terms.extend(stale_value_terms(pack, kind));

    let spec_changes: Vec<_> = pack.bridged_fields(kind).filter(|change| !change.old.in_status()).collect();
    if !spec_changes.is_empty() {
        terms.push(is_preview_with_other_owners());
    }
    // Only the webhook can see that a source has stopped sending an old field inside a list.
    if spec_changes.iter().any(|change| change.removes_old_field() && change.old.crosses_list()) {
        terms.push(updates_marked_object(KEPT));
    }

    let status_conversions: Vec<_> = pack
        .bridged_fields(kind)
        .filter(|change| change.reshape().is_some() && change.old.in_status())
        .map(|change| is_converted(change.old))
        .collect();
    if status_conversions.is_empty() {
        return or(terms);
    }
    // Exclude the sweep's status write that replaces an old map: the sweep has converted that status itself.
    let is_swept_status =
        format!("{IS_STATUS} && {} && ({})", field_manager_in(&[TOOL]), or(status_conversions));
    format!("!({is_swept_status}) && ({})", or(terms))
}

/// The request or the stored object may have this field in a form that has to be converted.
fn field_needs_mutation(pack: &Pack, kind: &Kind, change: FieldChange<'_>) -> String {
    let path = change.old;
    if has_no_simple_test(pack, kind, change) {
        sets_or_changes(&pack.stable_ancestor(kind, path))
    } else if change.reshape().is_some() {
        let in_request = or([is_old_map("object", path), sets_or_changes(path)]);
        let in_stored = is_old_map("oldObject", path);
        format!("{in_request} || (oldObject != null && {in_stored})")
    } else {
        let in_request = has("object", path.segments());
        let in_stored = has("oldObject", path.segments());
        format!("{in_request} || (oldObject != null && {in_stored})")
    }
}

/// The request updates an object that has the annotation `mark`, and is not a status write.
fn updates_marked_object(mark: &str) -> String {
    format!("!({IS_STATUS}) && oldObject != null && {}.hasValue()", annotation("oldObject", mark))
}

/// The request is a dry run of Argo CD or Flux that changes the field owners. `previews` may annotate the answer.
fn is_preview_with_other_owners() -> String {
    format!(
        "has(request.dryRun) && request.dryRun && {} && oldObject != null \
         && object.metadata.?managedFields != oldObject.metadata.?managedFields",
        field_manager_in(&previewers())
    )
}

/// One term for each field in which a conversion by hand can leave an old value.
fn stale_value_terms(pack: &Pack, kind: &Kind) -> Vec<String> {
    // Skip the checks of removed fields: the API server prunes those before it calls a webhook.
    let checks = stale_value_checks(pack, kind).into_iter().filter(|check| !check.is_removed());
    let mut terms: Vec<_> = checks.map(|check| may_be_stale(&check)).collect();
    terms.sort();
    terms.dedup();
    terms
}

/// The stored object has the field as an old map, and the request does not.
fn is_converted(path: &FieldPath) -> String {
    format!("{} && !({})", is_old_map("oldObject", path), is_old_map("object", path))
}

/// Whether no short CEL expression tells the field's old form from its new one. Then every write to it is reviewed.
fn has_no_simple_test(pack: &Pack, kind: &Kind, change: FieldChange<'_>) -> bool {
    (change.changes_type() && change.reshape().is_none()) || pack.is_inside_rewrapped(kind, change.old)
}

/// The paths that need mutation although their CRD schema is not widened: a write there may need a default, a value
/// moved back to its old path, or a clearer error than the schema's own.
fn unbridged_fields(pack: &Pack, kind: &Kind) -> IndexSet<FieldPath> {
    pack.fields_of(kind)
        .filter_map(unbridged_path)
        .filter(|path| !path.in_status() && !path.segments().is_empty())
        .map(|path| pack.stable_ancestor(kind, &path))
        .collect()
}

/// The path that `unbridged_fields` has to watch for this change, if any.
fn unbridged_path(change: FieldChange<'_>) -> Option<FieldPath> {
    if change.moves_back() {
        change.new.cloned()
    } else if matches!(change.schema_effect(), SchemaEffect::Required) {
        Some(change.old.parent())
    } else if change.only_stops() {
        Some(change.old.clone())
    } else {
        None
    }
}

/// The request writes what may be an old value into a new field.
fn may_be_stale(check: &StaleValueCheck<'_>) -> String {
    let is_written = format!("!({IS_STATUS}) && {}", sets_or_changes(&check.path.before_list()));
    match check.old_values() {
        Some(values) => {
            format!("{is_written} && {}", holds_one_of("object", check.path.segments(), &json!(values)))
        }
        None => is_written,
    }
}

/// The field has one of `values`. Inside a list, any entry counts.
fn holds_one_of(root: &str, segments: &[Segment], values: &Value) -> String {
    match segments.iter().position(|segment| *segment == Segment::Each) {
        Some(list_index) => {
            let inner = holds_one_of("entry", &segments[list_index + 1..], values);
            format!("{}.orValue([]).exists(entry, {inner})", access(root, segments))
        }
        None => format!("{}.orValue('') in {values}", access(root, segments)),
    }
}

/// The validating hook's condition for a kind whose fields change in place. That hook fails closed, so the condition
/// matches only writes that mutation may have missed and, for a successor, writes that `guards` has to check.
fn needs_validation(pack: &Pack, kind: &Kind) -> String {
    let missed_mutation = by_section(pack, kind, |change| field_needs_validation(pack, kind, change));
    if pack.succession_to(kind).is_none() {
        return missed_mutation;
    }
    let is_guarded_update = or([
        takes_over_inactive_successor(),
        leaves_observe_only(),
        changes_identity(),
        drops_link(),
        is_unrecorded_apply(),
    ]);
    or(["oldObject == null".to_owned(), format!("!({IS_STATUS}) && ({is_guarded_update})"), missed_mutation])
}

/// The request writes this field in what may be a form that mutation should have converted.
fn field_needs_validation(pack: &Pack, kind: &Kind, change: FieldChange<'_>) -> String {
    let path = change.old;
    let is_reshaped = change.reshape().is_some();
    if has_no_simple_test(pack, kind, change) {
        if path.in_status() { "false".to_owned() } else { sets_or_changes(&pack.stable_ancestor(kind, path)) }
    } else if is_reshaped && path.in_status() {
        // Match only the old form: the new provider's own status writes must not depend on us.
        format!("{} && {}", is_old_map("object", path), sets_or_changes(path))
    } else if path.crosses_list() {
        format!("{} && {}", has("object", path.segments()), sets_or_changes(&path.before_list()))
    } else if is_reshaped {
        // A sweep's patch is empty, so a change of the `kept` annotation shows that mutation ran.
        let changes_kept = changes_annotation(KEPT);
        let is_ours = field_manager_in(&[TOOL]);
        let is_mutated_sweep =
            format!("oldObject != null && {is_ours} && {changes_kept} && {}", is_converted(path));
        format!("{} && !({is_mutated_sweep})", sets_or_changes(path))
    } else {
        sets_or_changes(path)
    }
}

/// The request applies an inactive (and so observe-only) successor, or changes its spec or owners. Its labels and the
/// provider's annotations may change without a review.
fn takes_over_inactive_successor() -> String {
    let is_inactive = format!("{}.contains('\"active\":false')", link("oldObject"));
    let takes_over = or([
        "object.spec != oldObject.spec".to_owned(),
        format!("{}.hasValue()", annotation("object", LAST_APPLIED)),
        "object.metadata.?managedFields.orValue([]).exists(entry, entry.operation == 'Apply')".to_owned(),
        "object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences".to_owned(),
    ]);
    format!("{is_inactive} && ({takes_over})")
}

fn leaves_observe_only() -> String {
    let policies = FieldPath::from_keys(&["spec", "managementPolicies"]);
    let old = access("oldObject", policies.segments());
    let new = access("object", policies.segments());
    format!("{old}.orValue([]) == ['Observe'] && {old} != {new}")
}

/// The request changes the spec and drops the link. Mutation would have restored the link after such a replace.
fn drops_link() -> String {
    format!("{} != '' && {} == '' && object.spec != oldObject.spec", link("oldObject"), link("object"))
}

/// The request is the first apply to a successor, and the link does not record it. Mutation would have done that.
fn is_unrecorded_apply() -> String {
    let new_link = link("object");
    let is_first_apply = format!("{} && !{}", is_applied("object"), is_applied("oldObject"));
    format!("{new_link} != '' && !{new_link}.contains('\"declared\":true') && {is_first_apply}")
}

/// Someone other than the provider has applied the object, client-side or server-side.
fn is_applied(root: &str) -> String {
    format!(
        "({}.hasValue() || {root}.metadata.?managedFields.orValue([]).exists(entry, entry.operation == 'Apply' \
         && !entry.manager.startsWith('managed.crossplane.io/')))",
        annotation(root, LAST_APPLIED)
    )
}

/// The text of the link, or the empty string.
fn link(root: &str) -> String {
    format!("{}.orValue('')", annotation(root, PREDECESSOR))
}

/// The request removes our mark or the pause from an old object that has the mark.
fn drops_mark_or_pause() -> String {
    let old_mark = annotation("oldObject", HANDOVER);
    let new_mark = annotation("object", HANDOVER);
    let pause = annotation("object", PAUSED);
    format!("{old_mark}.hasValue() && !({new_mark}.hasValue() && {pause}.orValue('') == 'true')")
}

/// The request sets or changes the external name, removes it from a marked object, or changes the logical name. The
/// provider's write of an ID that it has just created is excluded, because it must work while the webhook is down.
fn changes_identity() -> String {
    let old_id = annotation("oldObject", EXTERNAL_NAME);
    let new_id = annotation("object", EXTERNAL_NAME);
    let create_pending = annotation("oldObject", CREATE_PENDING);
    let ends_create = format!("{create_pending}.hasValue() && !{old_id}.hasValue()");
    let takes_id = format!("{new_id}.hasValue() && {new_id} != {old_id} && !({ends_create})");

    let is_marked = or(IDENTIFIED_BY.map(|mark| format!("{}.hasValue()", annotation("oldObject", mark))));
    let drops_id = format!("{old_id}.orValue('') != '' && !({new_id}.orValue('') != '') && ({is_marked})");
    or([takes_id, drops_id, changes_annotation(LOGICAL_NAME)])
}

fn changes_annotation(key: &str) -> String {
    format!("{} != {}", annotation("object", key), annotation("oldObject", key))
}

fn annotation(root: &str, key: &str) -> String {
    access(root, FieldPath::from_keys(&["metadata", "annotations", key]).segments())
}

/// ORs `per_field` over the changed status fields for a status write, and over the other changed fields otherwise.
fn by_section(pack: &Pack, kind: &Kind, per_field: impl Fn(FieldChange<'_>) -> String) -> String {
    let mut status_terms = IndexSet::new();
    let mut other_terms = IndexSet::new();
    for change in pack.bridged_fields(kind) {
        let terms = if change.old.in_status() { &mut status_terms } else { &mut other_terms };
        terms.insert(per_field(change));
    }
    format!("({IS_STATUS}) ? ({}) : ({})", or(status_terms), or(other_terms))
}

fn or(terms: impl IntoIterator<Item = String>) -> String {
    let terms: Vec<_> = terms.into_iter().map(|term| format!("({term})")).collect();
    if terms.is_empty() { "false".to_owned() } else { terms.join(" || ") }
}

fn field_manager_in(managers: &[&str]) -> String {
    format!(
        "has(request.options) && has(request.options.fieldManager) && request.options.fieldManager in {}",
        json!(managers)
    )
}

/// A CEL optional for the path up to its first list. It uses indexing, because a key may be a reserved word of CEL.
fn access(root: &str, segments: &[Segment]) -> String {
    let keys = segments.iter().map_while(|segment| match segment {
        Segment::Key(key) => Some(format!("[?'{key}']")),
        Segment::Each => None,
    });
    format!("{root}{}", keys.collect::<String>())
}

/// The field is set. Inside a list, any entry counts.
fn has(root: &str, segments: &[Segment]) -> String {
    match segments.iter().position(|segment| *segment == Segment::Each) {
        Some(list_index) => {
            format!(
                "{}.orValue([]).exists(entry, {})",
                access(root, segments),
                has("entry", &segments[list_index + 1..])
            )
        }
        None => format!("{}.hasValue()", access(root, segments)),
    }
}

/// The field is set, and is neither a list nor an object with a non-string value. An old map has only string values.
fn is_old_map(root: &str, path: &FieldPath) -> String {
    let value = format!("{}.orValue(dyn([]))", access(root, path.segments()));
    format!(
        "(type({value}) != list && [{value}].all(field, type(field) != map || field.all(key, type(field[key]) == string)))"
    )
}

/// The request sets the field, or changes it.
fn sets_or_changes(path: &FieldPath) -> String {
    let new = access("object", path.segments());
    let old = access("oldObject", path.segments());
    format!("{new}.hasValue() && (oldObject == null || {new} != {old})")
}
