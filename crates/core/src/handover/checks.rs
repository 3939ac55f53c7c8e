//! The checks that block or undo a *handover*: moving a live cloud resource from its old object to the *successor*, the
//! object of the new kind. They report *findings*: problems for the user, each with a fix. They run in this order:
//!
//! 1. [`obstacles`] checks the old object, before the successor is created.
//! 2. [`check_observation`] checks what the provider reports for the successor, while that is still observe-only.
//!
//! `desired` is the old object's metadata and spec, converted to the new kind. A *mark* is a JSON annotation of ours.
//! The *pack* holds the migration rules, and `pack.accepts` says whether the user has waived a finding.

use serde_json::{Value, json};

use super::attachments::{foreign_controller, published_reference};
use super::complaint::ProviderError;
use super::digests::with_digests;
use super::request::{EffectiveRequest, is_equivalent};
use super::{Handover, HandoverInput, is_handed_over, settings};
use crate::base::names::{ACCEPT, HANDOVER, TOOL};
use crate::base::{
    CREATE_PENDING, ConditionStatus, EXTERNAL_NAME, FieldPath, Location, Managed, Object, ObjectKey, PAUSED,
    Versioned, annotation_bytes_over_limit, annotation_location, escaped_scalar, inline, join, text,
};
use crate::change::Section;
use crate::engine::{convert_part, to_old_kind};
use crate::findings::Finding;
use crate::findings::registry::{
    ANNOTATIONS_FULL, BEING_DELETED, CRD_TERMINATING, EXTERNAL_STORE, Entry, ID_DIFFERS, ID_TAKEN,
    NAME_TAKEN, NO_EXTERNAL_NAME, NOT_OBSERVED, OLD_KIND_RULE, SECRET_TAKEN, SPEC_DIFFERS, SUCCESSOR_DELETED,
    SUSPENDED, UNFINISHED_CREATE,
};
use crate::rules::Succession;

/// Annotation space reserved for the pause, the ID, the do-not-prune annotations, and the fixed part of our mark.
const MARK_BYTES: usize = 1024;
/// Space reserved for the annotations that a provider adds to the successor.
const PROVIDER_BYTES: usize = 1024;

/// The reasons why the old object cannot be handed over.
pub fn obstacles(world: &HandoverInput<'_>) -> Vec<Finding> {
    let old = world.old;
    let mut findings = Vec::new();
    if old.annotation(HANDOVER).is_none()
        && let Some(excess) = annotation_bytes_over_limit(old, MARK_BYTES)
    {
        findings.push(annotations_full(old.kind(), excess));
    }
    // A pending deletion is no obstacle if the `recover` command asks for the handover, to save the live resource.
    let is_rescued = matches!(Handover::on(old), Ok(Some(mark)) if mark.rescued);
    if !is_rescued {
        findings.extend(pending_deletions(world));
    }
    findings.extend(check_id_is_known(world));
    findings.extend(check_rivals(world));
    findings.extend(check_admission_rules(world));
    findings.extend(check_secret_controller(world));
    findings.extend(check_store(world));
    findings
}

/// A finding if the provider may have created a live resource whose ID the old object does not have.
fn check_id_is_known(world: &HandoverInput<'_>) -> Option<Finding> {
    let old = world.old;
    let noun = &world.succession.replace.noun;
    if old.has_unfinished_create() {
        let message = format!("The provider began to create the {noun} and did not record how that ended.");
        let fix = format!(
            "If the {noun} exists, set {EXTERNAL_NAME} to its ID. Then remove the annotation {CREATE_PENDING}."
        );
        return Some(UNFINISHED_CREATE.finding(annotation_location(CREATE_PENDING), message, fix));
    }
    if old.external_name().is_none() && old.was_reconciled() {
        let message = format!("It has no external name, but the provider may have created a {noun} for it.");
        let fix = format!(
            "If the {noun} exists, set {EXTERNAL_NAME} to its ID. If not, remove the provider's finalizer and the \
             annotation {CREATE_PENDING}, and one is created."
        );
        return Some(finding_at_external_name(&NO_EXTERNAL_NAME, message, fix));
    }
    None
}

/// A finding if other objects manage the same live resource.
fn check_rivals(world: &HandoverInput<'_>) -> Option<Finding> {
    if world.objects_with_same_id.is_empty() {
        return None;
    }
    let noun = &world.succession.replace.noun;
    let message = format!("The same {noun} is also managed by {}.", join(world.objects_with_same_id));
    Some(finding_at_external_name(
        &ID_TAKEN,
        message,
        "Set `managementPolicies: [Observe]` on all but one of them.",
    ))
}

/// A finding if admission rules name only the old kind, unless the user has accepted that.
fn check_admission_rules(world: &HandoverInput<'_>) -> Option<Finding> {
    if world.admission_rules_for_old_kind.is_empty() || world.pack.accepts(world.old, OLD_KIND_RULE.id) {
        return None;
    }
    let Succession { old: old_kind, new: new_kind, .. } = world.succession;
    let noun = &world.succession.replace.noun;
    let message = format!(
        "These admission rules name {} and not {}, and would stop applying to the {noun}: {}.",
        old_kind.name,
        new_kind.name,
        join(world.admission_rules_for_old_kind)
    );
    let fix = format!(
        "Add {} ({}) to each. If they need not apply, annotate this object `{ACCEPT}: {OLD_KIND_RULE}`.",
        new_kind.name, new_kind.plural
    );
    Some(OLD_KIND_RULE.finding(Location::from_keys(&["kind"]), message, fix))
}

/// A finding if an unrelated object controls the connection Secret.
fn check_secret_controller(world: &HandoverInput<'_>) -> Option<Finding> {
    let owner = foreign_controller(world)?;
    let message = format!(
        "Its connection Secret is controlled by {} {}.",
        escaped_scalar(owner.kind),
        escaped_scalar(owner.name)
    );
    let at = Location::from_keys(&["spec", "writeConnectionSecretToRef"]);
    Some(SECRET_TAKEN.finding(at, message, "Name a Secret of its own."))
}

/// A finding if the connection details are published outside this cluster, unless the user has accepted that.
fn check_store(world: &HandoverInput<'_>) -> Option<Finding> {
    let store = world.store?;
    let is_in_this_cluster = published_reference(world.old, store).is_some();
    if is_in_this_cluster || world.pack.accepts(world.old, EXTERNAL_STORE.id) {
        return None;
    }
    let message = format!(
        "It publishes its connection details through {}, outside this cluster. Only this object's UID may write them there.",
        store.key()
    );
    let fix = format!(
        "Annotate this object `{ACCEPT}: {EXTERNAL_STORE}` and run `migrate`. Then set secret.crossplane.io/owner-uid \
         in the store to the {}'s UID; until then it is not Synced.",
        world.succession.new.name
    );
    let at = Location::from_keys(&["spec", "publishConnectionDetailsTo"]);
    Some(EXTERNAL_STORE.finding(at, message, fix))
}

/// The objects in `all` that manage the same live resource as `old` under another name.
pub fn objects_with_same_id<'a>(old: &Value, all: impl IntoIterator<Item = &'a Value>) -> Vec<ObjectKey> {
    let mut rival_keys = Vec::new();
    for other in all {
        let has_same_id = other.name() != old.name() && other.external_name() == old.external_name();
        if has_same_id && manages_resource(old) && manages_resource(other) && !is_handed_over(other) {
            rival_keys.push(other.key());
        }
    }
    rival_keys
}

/// Whether the object has the ID of a live resource, and may change that resource.
fn manages_resource(object: &Value) -> bool {
    object.external_name().is_some() && !object.is_observe_only()
}

/// How to keep the live resource of an old object that is being deleted.
pub fn recovery_advice(world: &HandoverInput<'_>) -> String {
    format!(
        "To keep the {}, run `{TOOL} recover --kind {} --name {}`. See \"An object is being deleted\" in the runbook.",
        world.succession.replace.noun,
        world.succession.old.name,
        world.old.name()
    )
}

/// A finding if the old object is being deleted, and one if its CRD is.
fn pending_deletions(world: &HandoverInput<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    if world.crd_terminating {
        let message =
            format!("The CRD {} is being deleted, and its objects with it.", world.succession.old.crd_name());
        let fix = format!("Do not downgrade. {}", recovery_advice(world));
        findings.push(finding_at_name(&CRD_TERMINATING, message, fix));
    }
    if world.old.is_deleting() {
        let noun = &world.succession.replace.noun;
        let message = format!("It is being deleted, and only the old provider would delete the {noun}.");
        findings.push(finding_at_name(&BEING_DELETED, message, recovery_advice(world)));
    }
    findings
}

/// Whether the finding only says that a deletion is pending.
pub fn is_about_deletion(finding: &Finding) -> bool {
    [BEING_DELETED.id, CRD_TERMINATING.id].contains(&finding.rule.as_str())
}

fn annotations_full(kind: &str, excess: usize) -> Finding {
    let message =
        format!("The handover's records would not fit on the {kind}: annotations are limited to 256 KiB.");
    let fix = format!("Shorten this object's annotations by {excess} bytes or more.");
    ANNOTATIONS_FULL.finding(Location::from_keys(&["metadata", "annotations"]), message, fix)
}

/// A finding if the successor's annotations, with our mark added, would exceed the API server's size limit.
pub fn check_successor_annotation_size(world: &HandoverInput<'_>, desired: &Value) -> Option<Finding> {
    // The successor's mark stores `desired`, with long values as digests, and the spec of the user's manifest.
    let recorded_bytes = with_digests(desired).to_string().len() + desired["spec"].to_string().len();
    annotation_bytes_over_limit(desired, recorded_bytes + MARK_BYTES + PROVIDER_BYTES)
        .map(|excess| annotations_full(&world.succession.new.name, excess))
}

fn finding_at_external_name(entry: &Entry, message: String, fix: impl Into<String>) -> Finding {
    entry.finding(annotation_location(EXTERNAL_NAME), message, fix)
}

fn finding_at_name(entry: &Entry, message: String, fix: impl Into<String>) -> Finding {
    entry.finding(Location::from_keys(&["metadata", "name"]), message, fix)
}

/// The finding for a new-kind object that has the old object's name, and that we did not create.
pub fn name_taken(world: &HandoverInput<'_>, successor: &Value) -> Finding {
    let message =
        format!("{} exists already, and `migrate` has not made it for this object.", successor.key());
    let fix = format!(
        "Set `managementPolicies: [Observe]` on that object, so that its {} stays, and delete it or apply it under another name.",
        world.succession.replace.noun
    );
    finding_at_name(&NAME_TAKEN, message, fix)
}

pub fn successor_deleted(world: &HandoverInput<'_>) -> Finding {
    let message = format!("The {} was deleted during the handover.", world.succession.new.name);
    let fix = format!(
        "It stays paused. If the {} still exists, remove the annotation {PAUSED} and run the command again.",
        world.succession.replace.noun
    );
    finding_at_name(&SUCCESSOR_DELETED, message, fix)
}

pub fn id_differs(world: &HandoverInput<'_>, successor: &Value) -> Finding {
    let message = format!(
        "Its external name is {}, but that of {} is {}.",
        id_for_message(world.old),
        successor.key(),
        id_for_message(successor)
    );
    finding_at_external_name(&ID_DIFFERS, message, "Give both the ID of the one that is meant.")
}

fn id_for_message(object: &Value) -> String {
    match object.external_name() {
        Some(id) => escaped_scalar(id),
        None => "none".to_owned(),
    }
}

/// The result of checking the observe-only successor.
pub enum Observation {
    /// The handover may go on.
    Confirmed,
    /// Wait for the provider, and check again.
    Pending,
    /// Undo the handover, for these reasons.
    Refuted(Vec<Finding>),
}

/// Checks the provider's report on the successor, in this order:
///
/// 1. The provider has no error, and has observed the live resource with the old object's ID.
/// 2. No operation on the resource is in progress, and the successor is Ready.
/// 3. The provider would change nothing on the resource if it managed it with the spec of `desired`.
///
/// A failure that may be temporary is `Pending` until the timeout expires.
pub fn check_observation(world: &HandoverInput<'_>, successor: &Value, desired: &Value) -> Observation {
    let noun = &world.succession.replace.noun;
    let id = world.old.external_name().unwrap_or_default();
    let pending_until_timeout = |finding| {
        if world.observation_timed_out { Observation::Refuted(vec![finding]) } else { Observation::Pending }
    };
    // A `ProviderError` is the classified error from the `Synced` condition.
    if let Some(complaint) = ProviderError::of(successor) {
        let finding = complaint.finding(world.succession, successor);
        return if complaint.may_be_temporary() {
            pending_until_timeout(finding)
        } else {
            Observation::Refuted(vec![finding])
        };
    }
    let observed = &successor["status"]["atProvider"];
    if successor.condition("Synced").status != ConditionStatus::True || observed["id"] != id {
        let message = format!("The provider has not reported on the {noun} in time.");
        let fix = "Check that the new provider is running, and that its token is not rate-limited. Then run the \
                   command again.";
        return pending_until_timeout(finding_at_external_name(&NOT_OBSERVED, message, fix));
    }
    let wait_for_rest = "Wait until it is at rest, then run the command again.";
    // `settled` names the resource's state field, and the values that mean no operation is in progress.
    if let Some(settled) = &world.succession.replace.settled {
        let state = settled.field.location_before_list().get(observed).unwrap_or(&Value::Null);
        let message = format!("The {noun}'s {} is {}.", settled.field, inline(state));
        // A suspended resource stays so until a person acts, so waiting is pointless.
        if let Some(fix) = settled.suspended.get(text(state)) {
            return Observation::Refuted(vec![finding_at_external_name(&SUSPENDED, message, fix)]);
        }
        if !settled.values.contains(state) {
            return pending_until_timeout(finding_at_external_name(&NOT_OBSERVED, message, wait_for_rest));
        }
    }
    if successor.condition("Ready").status != ConditionStatus::True {
        return pending_until_timeout(finding_at_external_name(
            &NOT_OBSERVED,
            format!("The {noun} is not Ready."),
            wait_for_rest,
        ));
    }
    let mut findings = unwanted_changes(world, successor, desired);
    if !world.old.is_observe_only() {
        findings.extend(settings::unknown_setting_findings(world, successor, desired));
    }
    if findings.is_empty() { Observation::Confirmed } else { Observation::Refuted(findings) }
}

/// A finding for each of the pack's `must_match` fields on which `desired` differs from the live resource. The provider
/// would change such a field as soon as it manages the resource with that spec.
pub fn unwanted_changes(world: &HandoverInput<'_>, successor: &Value, desired: &Value) -> Vec<Finding> {
    if world.old.is_observe_only() || world.pack.accepts(world.old, SPEC_DIFFERS.id) {
        return Vec::new();
    }
    // `desired` has no kind, and the effective request (`forProvider` merged over `initProvider`) needs one.
    let mut desired_object = desired.clone();
    desired_object["apiVersion"] = successor["apiVersion"].clone();
    desired_object["kind"] = successor["kind"].clone();
    let request = EffectiveRequest::of(world.pack, &desired_object);
    // After a provider downgrade, fields in status can have their old type, such as a list in place of an object.
    let converted_successor = convert_part(world.pack, successor, &[]).object;
    let noun = &world.succession.replace.noun;

    let mut findings = Vec::new();
    for field in &world.succession.replace.must_match {
        let Some(wanted) = field.location_before_list().get(&request.settings) else { continue };
        let observed = Section::AtProvider
            .path()
            .join(field)
            .location_before_list()
            .get(&converted_successor)
            .unwrap_or(&Value::Null);
        if observed_matches(wanted, observed) {
            continue;
        }
        let Some(at) = location_in_spec(desired, field) else { continue };
        let message = format!(
            "{at} is {}, but the {noun} has {}, and the provider would change it.",
            inline(wanted),
            inline(observed)
        );
        let fix = format!(
            "Write `{field}: {}` under forProvider, or ask for the change with the annotation `{ACCEPT}: {SPEC_DIFFERS}`.",
            inline_for_users_kind(world, successor, field, observed)
        );
        findings.push(SPEC_DIFFERS.finding(at, message, fix));
    }
    findings
}

/// Where `desired` sets the field: under `forProvider`, or else under `initProvider`.
fn location_in_spec(desired: &Value, field: &FieldPath) -> Option<Location> {
    [Section::ForProvider, Section::InitProvider]
        .into_iter()
        .map(|section| section.path().join(field).location_before_list())
        .find(|at| at.get(desired).is_some())
}

/// Formats `observed`, a value in the new kind's form, as YAML that the user can paste into their own object. For an
/// old-kind object, it puts the value into an empty new-kind object, converts that back, and reads the field again.
fn inline_for_users_kind(
    world: &HandoverInput<'_>,
    successor: &Value,
    field: &FieldPath,
    observed: &Value,
) -> String {
    let at = Section::ForProvider.path().join(field).location_before_list();
    let mut example = json!({"apiVersion": successor["apiVersion"], "kind": successor["kind"]});
    at.set(&mut example, observed.clone());
    // When we only test the provider on a temporary copy, the user's object can have the new kind already.
    if world.succession.old.is_kind_of(world.old) {
        example = to_old_kind(world.pack, world.succession, &example);
    }
    inline(at.get(&example).unwrap_or(observed))
}

/// Whether `observed` matches `wanted`. Keys that only `observed` has are ignored.
fn observed_matches(wanted: &Value, observed: &Value) -> bool {
    match wanted {
        Value::Object(members) => {
            members.iter().all(|(key, member)| observed_matches(member, &observed[key]))
        }
        Value::Array(entries) if entries.iter().any(Value::is_object) => {
            entries.iter().enumerate().all(|(index, entry)| observed_matches(entry, &observed[index]))
        }
        // The provider leaves an empty list out of status.
        Value::Array(entries) if observed.is_null() => entries.is_empty(),
        _ => is_equivalent(Some(wanted), Some(observed)),
    }
}
