//! Finds what keeps an old object from being *handed over*: from passing its live cloud resource to the *successor*, an
//! object of the new kind. Start at [`obstacles`]. Each problem is a `Finding`: a message for the user, with a fix.
//!
//! `pack.accepts` says whether the user has waived a finding. `noun` is the word that messages use for the resource.

use serde_json::Value;

use super::attachments::{foreign_controller, published_reference};
use super::digests::with_digests;
use super::{Handover, HandoverInput, is_handed_over};
use crate::base::names::{ACCEPT, HANDOVER, TOOL};
use crate::base::{
    CREATE_PENDING, EXTERNAL_NAME, Location, Managed, Object, ObjectKey, PAUSED, Versioned,
    annotation_bytes_over_limit, annotation_location, escaped_scalar, join,
};
use crate::findings::Finding;
use crate::findings::registry::{
    ANNOTATIONS_FULL, BEING_DELETED, CRD_TERMINATING, EXTERNAL_STORE, Entry, ID_DIFFERS, ID_TAKEN,
    NAME_TAKEN, NO_EXTERNAL_NAME, OLD_KIND_RULE, SECRET_TAKEN, SUCCESSOR_DELETED, UNFINISHED_CREATE,
};
use crate::rules::Succession;

/// Annotation space reserved for the pause, the ID, the do-not-prune annotations, and the fixed part of our own state.
const STATE_BYTES: usize = 1024;
/// Space reserved for the annotations that a provider adds to the successor.
const PROVIDER_BYTES: usize = 1024;

/// The reasons why the old object cannot be handed over.
pub fn obstacles(world: &HandoverInput<'_>) -> Vec<Finding> {
    let old = world.old;
    let mut findings = Vec::new();
    let has_begun = old.annotation(HANDOVER).is_some();
    if !has_begun && let Some(excess) = annotation_bytes_over_limit(old, STATE_BYTES) {
        findings.push(annotations_full(old.kind(), excess));
    }
    // A pending deletion is no obstacle if the `recover` command asks for the handover, to save the live resource.
    let is_rescued = matches!(Handover::on(old), Ok(Some(mark)) if mark.rescued);
    if !is_rescued {
        findings.extend(pending_deletions(world));
    }
    findings.extend(check_id_is_known(world));
    findings.extend(check_id_is_unique(world));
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
fn check_id_is_unique(world: &HandoverInput<'_>) -> Option<Finding> {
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

/// A finding if the successor's annotations, with ours added, would exceed the API server's size limit. `desired` is
/// the old object's metadata and spec, converted to the new kind.
pub fn check_successor_annotation_size(world: &HandoverInput<'_>, desired: &Value) -> Option<Finding> {
    // Our annotation stores `desired`, with long values as digests, and the spec of the user's manifest.
    let recorded_bytes = with_digests(desired).to_string().len() + desired["spec"].to_string().len();
    annotation_bytes_over_limit(desired, recorded_bytes + STATE_BYTES + PROVIDER_BYTES)
        .map(|excess| annotations_full(&world.succession.new.name, excess))
}

pub fn finding_at_external_name(entry: &Entry, message: String, fix: impl Into<String>) -> Finding {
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
