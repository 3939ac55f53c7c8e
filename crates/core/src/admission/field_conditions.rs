//! Builds the CEL match conditions of the webhooks on a kind whose fields change within one API version. A `String`
//! here is CEL source text, and a function's comment says when it is true. CEL cannot know whether the provider is
//! upgraded, so the conditions match both before and after.
//!
//! - To reshape a field is to turn the old map of strings, `{day_of_week: "7"}`, into `[{dayOfWeek: 7}]`.
//! - `pack.bridged_fields` are the removed, moved and retyped fields, for which we widen the CRD to hold both forms.
//! - The sweep converts stored objects by sending empty patches through the webhook, as the field manager `TOOL`.
//! - Our `KEPT` annotation saves the old values that a conversion changed.
//! - A successor is an object of a kind that replaces another. Those that we create have `PREDECESSOR`.

use indexmap::IndexSet;
use serde_json::json;

use super::cel::{
    IS_STATUS, annotation, changes_annotation, field_manager_in, has_field, holds_one_of, is_old_map, or,
    sets_or_changes,
};
use super::guard_conditions::is_guarded_successor_update;
use super::previews::dry_run_managers;
use crate::base::FieldPath;
use crate::base::names::{ACCEPT, KEPT, PREDECESSOR, PROBE, TOOL};
use crate::change::{FieldChange, SchemaEffect};
use crate::engine::{StaleValueCheck, stale_value_checks};
use crate::rules::{Kind, Pack};

/// The mutating webhook's condition: the request may have something to convert, restore or warn about.
pub fn needs_mutation(pack: &Pack, kind: &Kind) -> String {
    let has_reason = or(reasons_to_mutate(pack, kind));
    match is_status_converted_by_sweep(pack, kind) {
        Some(is_converted_already) => format!("!({is_converted_already}) && ({has_reason})"),
        None => has_reason,
    }
}

/// One condition for each reason to call the mutating webhook.
fn reasons_to_mutate(pack: &Pack, kind: &Kind) -> Vec<String> {
    let accept_annotation = FieldPath::from_keys(&["metadata", "annotations", ACCEPT]);
    let mut terms = vec![
        any_changed_field(pack, kind, |change| field_needs_mutation(pack, kind, change)),
        // The sweep, and the dry run that tests whether our server answers.
        field_manager_in(&[TOOL, PROBE]),
        // The user accepts a lossy change, so a value that was blocked may convert now.
        sets_or_changes(&accept_annotation),
    ];
    if pack.succession_to(kind).is_some() {
        // The write may drop the successor's ID or our annotations, which the webhook restores.
        terms.push(updates_object_with_annotation(PREDECESSOR));
    }
    for path in watched_paths_without_old_field(pack, kind) {
        terms.push(format!("!({IS_STATUS}) && {}", sets_or_changes(&path)));
    }
    terms.extend(stale_value_terms(pack, kind));

    let spec_changes: Vec<_> = pack.bridged_fields(kind).filter(|change| !change.old.in_status()).collect();
    if !spec_changes.is_empty() {
        terms.push(is_dry_run_that_changes_owners());
    }
    // `managedFields` shows nothing inside a list. So the webhook has to see each update of a converted object, to
    // notice that its manifest no longer has the old field.
    if spec_changes.iter().any(|change| change.removes_old_field() && change.old.crosses_list()) {
        terms.push(updates_object_with_annotation(KEPT));
    }
    terms
}

/// The request is the sweep's status write that replaces an old map. The sweep has converted that status itself. None
/// if no status field is reshaped.
fn is_status_converted_by_sweep(pack: &Pack, kind: &Kind) -> Option<String> {
    let status_conversions: Vec<_> = pack
        .bridged_fields(kind)
        .filter(|change| change.reshape().is_some() && change.old.in_status())
        .map(|change| replaces_old_map(change.old))
        .collect();
    if status_conversions.is_empty() {
        return None;
    }
    Some(format!("{IS_STATUS} && {} && ({})", field_manager_in(&[TOOL]), or(status_conversions)))
}

/// The request or the stored object may have this field in a form that has to be converted.
fn field_needs_mutation(pack: &Pack, kind: &Kind, change: FieldChange<'_>) -> String {
    let path = change.old;
    if lacks_cel_test_for_old_form(pack, kind, change) {
        sets_or_changes(&pack.stable_ancestor(kind, path))
    } else if change.reshape().is_some() {
        let in_request = or([is_old_map("object", path), sets_or_changes(path)]);
        let in_stored = is_old_map("oldObject", path);
        format!("{in_request} || (oldObject != null && {in_stored})")
    } else {
        let in_request = has_field("object", path.segments());
        let in_stored = has_field("oldObject", path.segments());
        format!("{in_request} || (oldObject != null && {in_stored})")
    }
}

/// The validating webhook's condition. That webhook fails closed, so match as little as possible: writes that the
/// mutating webhook may have missed and, for a successor, creates and the updates that `guards.rs` checks.
pub fn needs_validation(pack: &Pack, kind: &Kind) -> String {
    let missed_mutation = any_changed_field(pack, kind, |change| field_needs_validation(pack, kind, change));
    if pack.succession_to(kind).is_none() {
        return missed_mutation;
    }
    let is_guarded_update = is_guarded_successor_update();
    or(["oldObject == null".to_owned(), format!("!({IS_STATUS}) && ({is_guarded_update})"), missed_mutation])
}

/// The request writes this field, possibly in a form that the mutating webhook should have converted.
fn field_needs_validation(pack: &Pack, kind: &Kind, change: FieldChange<'_>) -> String {
    let path = change.old;
    let is_reshaped = change.reshape().is_some();
    if lacks_cel_test_for_old_form(pack, kind, change) {
        // The provider's status writes must not depend on our server.
        if path.in_status() { "false".to_owned() } else { sets_or_changes(&pack.stable_ancestor(kind, path)) }
    } else if is_reshaped && path.in_status() {
        // Match only the old form: the new provider's own status writes must not depend on us.
        format!("{} && {}", is_old_map("object", path), sets_or_changes(path))
    } else if path.crosses_list() {
        format!("{} && {}", has_field("object", path.segments()), sets_or_changes(&path.before_list()))
    } else if is_reshaped {
        format!("{} && !({})", sets_or_changes(path), is_sweep_that_was_mutated(path))
    } else {
        sets_or_changes(path)
    }
}

/// The request is the sweep's, and the mutating webhook has converted the map at `path`. The sweep's patch is empty, so
/// nothing else can have changed `KEPT` and replaced the map.
fn is_sweep_that_was_mutated(path: &FieldPath) -> String {
    let is_ours = field_manager_in(&[TOOL]);
    format!("oldObject != null && {is_ours} && {} && {}", changes_annotation(KEPT), replaces_old_map(path))
}

/// ORs `per_field` over the changed status fields for a status write, and over the other changed fields otherwise.
fn any_changed_field(pack: &Pack, kind: &Kind, per_field: impl Fn(FieldChange<'_>) -> String) -> String {
    let mut status_terms = IndexSet::new();
    let mut other_terms = IndexSet::new();
    for change in pack.bridged_fields(kind) {
        let terms = if change.old.in_status() { &mut status_terms } else { &mut other_terms };
        terms.insert(per_field(change));
    }
    format!("({IS_STATUS}) ? ({}) : ({})", or(status_terms), or(other_terms))
}

/// Whether no short CEL expression tells the field's old form from its new one. Then the conditions match any change of
/// the field or, if it is inside a list, of that list (its `stable_ancestor`).
fn lacks_cel_test_for_old_form(pack: &Pack, kind: &Kind, change: FieldChange<'_>) -> bool {
    let is_retyped_but_not_reshaped = change.changes_type() && change.reshape().is_none();
    // An enclosing field changes between `[{..}]` and `{..}`, so the field has no fixed path.
    let has_changing_parent = pack.is_below_list_wrapping_field(kind, change.old);
    is_retyped_but_not_reshaped || has_changing_parent
}

/// The stored object has the field as an old map, and the request does not.
fn replaces_old_map(path: &FieldPath) -> String {
    format!("{} && !({})", is_old_map("oldObject", path), is_old_map("object", path))
}

/// The request updates an object that has the annotation `key`, and is not a status write.
fn updates_object_with_annotation(key: &str) -> String {
    format!("!({IS_STATUS}) && oldObject != null && {}.hasValue()", annotation("oldObject", key))
}

/// The request is a dry run of Argo CD or Flux that changes `managedFields`. Its manifest may have switched a field to
/// the other form, which `previews.rs` makes visible in the tool's diff.
fn is_dry_run_that_changes_owners() -> String {
    format!(
        "has(request.dryRun) && request.dryRun && {} && oldObject != null \
         && object.metadata.?managedFields != oldObject.metadata.?managedFields",
        field_manager_in(&dry_run_managers())
    )
}

/// The paths outside status at which a write needs the mutating webhook although it has no old field.
fn watched_paths_without_old_field(pack: &Pack, kind: &Kind) -> IndexSet<FieldPath> {
    pack.field_changes(kind)
        .filter_map(watched_path)
        .filter(|path| !path.in_status() && !path.segments().is_empty())
        .map(|path| pack.stable_ancestor(kind, &path))
        .collect()
}

/// The path to watch for this change, if any.
fn watched_path(change: FieldChange<'_>) -> Option<FieldPath> {
    if change.is_reversible_move() {
        // Under the old provider, a value at the new path is moved back to the old one.
        change.new.cloned()
    } else if matches!(change.schema_effect(), SchemaEffect::Required) {
        // The parent may lack the newly required field, and need a default.
        Some(change.old.parent())
    } else if change.only_asks_for_acceptance() {
        // The rule converts nothing, but its error is clearer than the schema's own.
        Some(change.old.clone())
    } else {
        None
    }
}

/// One term for each field in which a conversion by hand can leave an old value, such as a cluster's name in `region`.
fn stale_value_terms(pack: &Pack, kind: &Kind) -> Vec<String> {
    // Skip the checks of removed fields: the API server prunes those before it calls a webhook.
    let checks = stale_value_checks(pack, kind).into_iter().filter(|check| !check.is_removed_field());
    let mut terms: Vec<_> = checks.map(|check| may_write_stale_value(&check)).collect();
    terms.sort();
    terms.dedup();
    terms
}

/// The request writes what may be an old value into a new field.
fn may_write_stale_value(check: &StaleValueCheck<'_>) -> String {
    let is_written = format!("!({IS_STATUS}) && {}", sets_or_changes(&check.path.before_list()));
    match check.old_values() {
        Some(values) => {
            format!("{is_written} && {}", holds_one_of("object", check.path.segments(), &json!(values)))
        }
        None => is_written,
    }
}
