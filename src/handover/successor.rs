//! What the successor should look like, and the writes that make it so.

use serde_json::{Map, Value, json};

use super::{Handover, Link, World};
use crate::crossplane::{EXTERNAL_NAME, FINALIZER, Managed, PAUSED};
use crate::engine::{self, Finding};
use crate::names::{PREDECESSOR, TOOL};
use crate::object::{LAST_APPLIED, Object, annotate, annotation_at, items};
use crate::path::{FieldPath, Location};
use crate::rules::{Action, Section};
use crate::versioned::Versioned;
use crate::write::{Write, merge_patch};

/// Prefixes of the labels and annotations that stay behind.
const NOT_COPIED: [&str; 17] = [
    // These make a tool prune what its source lacks, and a pruned successor is a deleted resource.
    LAST_APPLIED,
    "app.kubernetes.io/instance",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/installation-id",
    "applyset.kubernetes.io/",
    "kustomize.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/checksum",
    "helm.toolkit.fluxcd.io/name",
    "kapp.k14s.io/",
    "config.k8s.io/owning-inventory",
    // These are the state of the old object itself.
    "crossplane.io/external-",
    "crossplane.io/in-use",
    "upjet.crossplane.io/provider-meta",
    "usage.crossplane.io/",
    PAUSED,
    "linode-migrate/",
];

/// The old object in the successor's terms: labels, annotations, owners and spec.
pub fn desired(world: &World<'_>, mark: &Handover) -> Result<Value, Vec<Finding>> {
    let metadata = &world.old["metadata"];
    // Without status, the result depends on nothing but what the user declared.
    let mut declared = world.old.clone();
    Location::from_keys(&["status"]).remove(&mut declared);
    let mut conversion = engine::convert(world.pack, &declared, &[]);
    if conversion.needs_decision() {
        conversion.findings.retain(Finding::is_error);
        return Err(conversion.findings);
    }
    // No controller reference, so a composite can adopt it; but it still goes when its owner goes.
    let owner = |of: &Value| json!({"apiVersion": of["apiVersion"], "kind": of["kind"], "name": of["name"], "uid": of["uid"]});
    let mut desired = json!({
        "metadata": {
            "labels": copied(&metadata["labels"]),
            "annotations": copied(&metadata["annotations"]),
            "ownerReferences": items(&metadata["ownerReferences"]).iter().map(owner).collect::<Value>(),
        },
        "spec": conversion.object["spec"],
    });
    annotate(&mut desired, PAUSED, mark.user_paused.then_some("true"));
    Ok(desired)
}

fn copied(marks: &Value) -> Map<String, Value> {
    let mut marks = marks.as_object().cloned().unwrap_or_default();
    marks.retain(|key, _| !NOT_COPIED.iter().any(|prefix| key.starts_with(prefix)));
    marks
}

/// In this state a provider can neither create, change nor delete anything, and writes no Secret.
fn inert(mut form: Value, paused: bool) -> Value {
    let spec = json!({
        "managementPolicies": ["Observe"],
        "deletionPolicy": "Orphan",
        "writeConnectionSecretToRef": null,
        "publishConnectionDetailsTo": null,
    });
    json_patch::merge(&mut form, &json!({"spec": spec}));
    annotate(&mut form, PAUSED, paused.then_some("true"));
    form
}

fn link(world: &World<'_>, active: bool, forwarded: &Value) -> String {
    Link { alias_uid: world.old.uid().to_owned(), active, forwarded: forwarded.clone(), ..Link::default() }
        .encode()
}

pub fn create(world: &World<'_>, desired: Value) -> Write {
    let id = world.old.external_name();
    // With no ID there is nothing to observe, and the provider would only report errors.
    let form = inert(desired, id.is_none());
    let new = world.succession.new;
    let mut successor =
        json!({"apiVersion": new.api_version(), "kind": new.name, "metadata": {"name": world.old.name()}});
    json_patch::merge(&mut successor, &form);
    annotate(&mut successor, EXTERNAL_NAME, id);
    annotate(&mut successor, PREDECESSOR, Some(&link(world, false, &form)));
    if id.is_some() {
        // A provider that has to add its finalizer loses its first observation, and makes the next at its poll.
        successor["metadata"]["finalizers"] = json!([FINALIZER]);
    }
    Write::Create(successor)
}

/// A provider looks at the live resource when an annotation changes, and otherwise only every ten minutes.
pub fn ask_again(successor: &Value) -> Option<Write> {
    let link = Link::on(successor).ok()??;
    let link = Link { asked: link.asked.wrapping_add(1), ..link };
    Some(Write::patch(successor, json!({"metadata": {"annotations": {PREDECESSOR: link.encode()}}})))
}

pub fn retire(successor: &Value, earlier: &Link) -> Write {
    let mut patch = merge_patch(successor, &inert(successor.clone(), true));
    annotate(
        &mut patch,
        PREDECESSOR,
        Some(&Link { active: false, retired: true, ..earlier.clone() }.encode()),
    );
    Write::patch(successor, patch)
}

/// Sends what has changed since `earlier`. On an inert successor that includes the policies, which activates it.
pub fn update(world: &World<'_>, successor: &Value, earlier: &Link, desired: &Value) -> Option<Write> {
    let same_alias = earlier.alias_uid == world.old.uid();
    if earlier.active && same_alias && earlier.forwarded == *desired {
        return None;
    }
    let mut patch = merge_patch(&earlier.forwarded, desired);
    if earlier.active && !same_alias {
        // An alias applied anew lacks what the provider had filled in. That is no wish to remove it.
        let with_removals = std::mem::replace(&mut patch, json!({}));
        json_patch::merge(&mut patch, &with_removals);
    }
    for field in inherited(world) {
        let at = |section: Section| section.path().join(field).anchor();
        if at(Section::Desired).get(desired).is_none() {
            // Left to its default, the field would change the live resource.
            let observed = at(Section::Observed).get(successor).filter(|_| !earlier.active);
            let wanted = observed.filter(|_| at(Section::Initial).get(desired).is_none());
            at(Section::Desired).assign(&mut patch, wanted.cloned());
        }
    }
    annotation_at(PREDECESSOR).set(&mut patch, link(world, true, desired).into());
    Some(Write::patch(successor, patch))
}

fn inherited<'a>(world: &World<'a>) -> impl Iterator<Item = &'a FieldPath> {
    world.pack.rules_for(world.succession.old).filter_map(|rule| match &rule.action {
        Action::Inherit(inherit) => Some(&inherit.field),
        _ => None,
    })
}

/// Whether a manifest, a release or a composite names the successor itself. A one-off edit does not count.
pub fn is_declared(successor: &Value) -> bool {
    let declares = |entry: &Value| {
        let manager = crate::object::text(&entry["manager"]);
        entry["operation"] == "Apply" && manager != TOOL && !manager.starts_with("managed.crossplane.io/")
    };
    successor.annotation(LAST_APPLIED).is_some()
        || successor.managers_of(&Section::Desired.path()).any(declares)
}
