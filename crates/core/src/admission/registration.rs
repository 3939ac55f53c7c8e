//! Generates the Helm chart's webhook configurations from the rule pack (the rules for one provider upgrade).
//!
//! Each kind in the pack gets a mutating webhook, which fails open, and a validating webhook, which fails closed. Their
//! CEL match conditions keep ordinary writes away from our server, so those work while it is down. More webhooks cover
//! the provider's CRDs, Compositions and the `Provider` object.
//!
//! The upgrade does one of three things to a kind, its `Fate`: it changes the fields in place, adds a new API version,
//! or replaces the kind with another, its successor.

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::cel::{IS_STATUS, WRITES_SPEC, field_manager_in};
use super::review::Hook;
use super::size_limits::{self, Webhook};
use super::{field_conditions, guard_conditions};
use crate::base::names::{PROBE, TOOL};
use crate::base::without_removals;
use crate::rules::{Fate, Kind, Pack};

const CRD_GROUP: &str = "apiextensions.k8s.io";
/// A CRD's name has up to 253 characters, and an expression up to 100,000.
const MAX_CRD_NAMES_PER_CONDITION: usize = 350;
const WRITES: [&str; 2] = ["CREATE", "UPDATE"];

/// The JSON that the chart's templates read: the webhooks, and the lists of resources for its RBAC rules.
pub fn chart_config(pack: &Pack) -> Value {
    let (replaced, not_replaced): (Vec<_>, Vec<_>) =
        pack.kinds().partition(|kind| pack.succession_from(kind).is_some());
    let successors: Vec<_> = pack.successions().map(|succession| succession.new).collect();
    let with_new_version: Vec<_> = pack.kinds_with_new_version().map(|(kind, _)| kind).collect();
    let in_place: Vec<_> = pack.kinds_changed_in_place().collect();

    let mut mutating_by_kind = Vec::new();
    let mut validating_by_kind = Vec::new();
    for kind in with_new_version.iter().chain(&in_place).chain(&replaced) {
        mutating_by_kind.push(mutating_webhook(pack, kind));
        validating_by_kind.push(validating_webhook(pack, kind));
    }

    // On CRD writes, widen the schema so that the API server keeps both the old and the new form of each field.
    let mut mutating = crd_webhooks("bridge", &in_place, &WRITES);
    mutating.extend(size_limits::shrink_to_fit(mutating_by_kind));
    mutating.push(composition_webhook());
    mutating.push(provider_webhook(pack));

    // Deleting a CRD deletes its objects without admission, so review the deletion of the CRD itself.
    let mut validating = crd_webhooks("guard", &[&replaced[..], &successors].concat(), &["DELETE"]);
    validating.extend(size_limits::shrink_to_fit(validating_by_kind));

    json!({
        "inPlace": rbac_resources(pack, &not_replaced),
        "replaced": rbac_resources(pack, &replaced),
        "successors": rbac_resources(pack, &successors),
        "versioned": rbac_resources(pack, &with_new_version),
        "mutating": mutating,
        "validating": validating,
    })
}

/// The group and plural of each kind, without duplicates. A replaced kind also gets the `noun` by which messages call
/// its cloud resource, such as "database".
fn rbac_resources(pack: &Pack, kinds: &[&Kind]) -> Value {
    let mut entries = IndexSet::new();
    for kind in kinds {
        let noun = pack.succession_from(kind).map(|succession| &succession.replace.noun);
        entries.insert(without_removals(&json!({"group": kind.group, "plural": kind.plural, "noun": noun})));
    }
    entries.into_iter().collect()
}

fn mutating_webhook(pack: &Pack, kind: &Kind) -> Webhook {
    let condition = match pack.fate(kind) {
        // The conversion webhook converts these. Match only the dry run that tests whether our server answers.
        Fate::NewVersion(_) => field_manager_in(&[PROBE]),
        Fate::InPlace => field_conditions::needs_mutation(pack, kind),
        // Every write but our own, which need no correction.
        Fate::Replaced(_) => format!("!({})", field_manager_in(&[TOOL])),
    };
    Webhook {
        config: kind_webhook(pack, kind, Hook::Mutate, &condition),
        fallback_condition: has_fallback(pack, kind).then(|| "true".to_owned()),
    }
}

fn validating_webhook(pack: &Pack, kind: &Kind) -> Webhook {
    let condition = match pack.fate(kind) {
        Fate::NewVersion(_) => WRITES_SPEC.to_owned(),
        Fate::InPlace => field_conditions::needs_validation(pack, kind),
        Fate::Replaced(_) => guard_conditions::is_guarded_old_kind_write(),
    };
    Webhook {
        config: kind_webhook(pack, kind, Hook::Validate, &condition),
        fallback_condition: has_fallback(pack, kind).then(|| format!("!({IS_STATUS}) && ({WRITES_SPEC})")),
    }
}

/// Whether `size_limits` may replace the kind's match condition with a shorter one that matches more requests. A
/// successor's condition protects databases, so it is never replaced.
fn has_fallback(pack: &Pack, kind: &Kind) -> bool {
    matches!(pack.fate(kind), Fate::InPlace) && pack.succession_to(kind).is_none()
}

fn composition_webhook() -> Value {
    json!({
        "name": format!("compositions.crossplane.{TOOL}"),
        "failurePolicy": "Ignore",
        "rules": [{
            "apiGroups": ["apiextensions.crossplane.io"],
            "apiVersions": ["v1"],
            "resources": ["compositions"],
            "operations": WRITES,
        }],
        "matchConditions": [{"name": "spec-is-written", "expression": WRITES_SPEC}],
    })
}

fn provider_webhook(pack: &Pack) -> Value {
    json!({
        "name": format!("providers.crossplane.{TOOL}"),
        "failurePolicy": "Ignore",
        "rules": [{
            "apiGroups": ["pkg.crossplane.io"],
            "apiVersions": ["v1"],
            "resources": ["providers"],
            "operations": ["UPDATE"],
        }],
        "matchConditions": [{"name": "package-changes", "expression": changes_package(pack)}],
    })
}

/// CEL that is true if the request changes the package of the provider that the pack is for.
fn changes_package(pack: &Pack) -> String {
    let new = "object.spec[?'package'].orValue('')";
    let old = "oldObject.spec[?'package'].orValue('')";
    let provider = json!(pack.provider());
    format!("{new} != {old} && ({new}.contains({provider}) || {old}.contains({provider}))")
}

/// The webhooks on the CRDs of `kinds`. A long list of CRD names is split over several. There is always at least one.
fn crd_webhooks(name: &str, kinds: &[&Kind], operations: &[&str]) -> Vec<Value> {
    let unique_names: IndexSet<_> = kinds.iter().map(|kind| kind.crd_name()).collect();
    let crd_names: Vec<_> = unique_names.into_iter().collect();
    let mut chunks = crd_names.chunks(MAX_CRD_NAMES_PER_CONDITION);
    let first_chunk = chunks.next().unwrap_or_default();
    let mut webhooks = vec![crd_webhook(name, first_chunk, operations)];
    for (chunk, number) in chunks.zip(2..) {
        webhooks.push(crd_webhook(&format!("{name}-{number}"), chunk, operations));
    }
    webhooks
}

fn crd_webhook(name: &str, crd_names: &[String], operations: &[&str]) -> Value {
    // Read the name from the object, because the deletion of a collection has no name in its request.
    let has_listed_name =
        format!("(object == null ? oldObject : object).metadata.name in {}", json!(crd_names));
    json!({
        "name": format!("{name}.crds.{TOOL}"),
        "failurePolicy": "Fail",
        "rules": [{
            "apiGroups": [CRD_GROUP],
            "apiVersions": ["v1"],
            "resources": ["customresourcedefinitions"],
            "operations": operations,
        }],
        "matchConditions": [{"name": "affected", "expression": has_listed_name}],
    })
}

/// One webhook on the objects of `kind`, with the CEL `expression` as its match condition.
fn kind_webhook(pack: &Pack, kind: &Kind, hook: Hook, expression: &str) -> Value {
    let fate = pack.fate(kind);
    let has_several_versions = pack.versions_of(kind).count() > 1;
    let name = if has_several_versions {
        format!("{}.{}.{TOOL}", kind.version, kind.crd_name())
    } else {
        format!("{}.{TOOL}", kind.crd_name())
    };
    let resources = match fate {
        // Fields change under `status` too.
        Fate::InPlace => json!([kind.plural, format!("{}/status", kind.plural)]),
        Fate::NewVersion(_) | Fate::Replaced(_) => json!([kind.plural]),
    };
    let warns_of_deletion = matches!(fate, Fate::Replaced(_)) && hook == Hook::Mutate;
    let operations = if warns_of_deletion { json!(["CREATE", "UPDATE", "DELETE"]) } else { json!(WRITES) };
    let mut webhook = json!({
        "name": name,
        "failurePolicy": if hook == Hook::Mutate { "Ignore" } else { "Fail" },
        "rules": [{
            "apiGroups": [kind.group],
            "apiVersions": [kind.version],
            "resources": resources,
            "operations": operations,
        }],
        "matchConditions": [{"name": "affected", "expression": expression}],
    });
    // Keep out requests for other versions: those have their own rules or, for a new version, must never depend on us.
    if has_several_versions || matches!(fate, Fate::NewVersion(_)) {
        webhook["matchPolicy"] = "Exact".into();
    }
    webhook
}
