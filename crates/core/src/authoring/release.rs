//! `CrdSet` holds the CRDs of one release of a provider. `compare` lists the breaks between two releases: the changes
//! that can invalidate an object. A `Kind` here is one served version of one CRD, and a pack holds conversion rules.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::base::{Object, items, text};
use crate::bridge::unbridged;
use crate::change::JsonType;
use crate::openapi::{
    Break, Diff, SchemaChange, compare_schemas, pack_entry_for, schema_at, storage_version,
};
use crate::rules::{Kind, Pack};

#[derive(Default)]
pub struct CrdSet {
    crds: BTreeMap<String, Value>,
    /// The names of the CRDs that `remove_unused_crds` removed because the user does not use them.
    unused_crds: BTreeSet<String>,
}

impl CrdSet {
    /// Adds a CRD, or the CRDs in a list. Other documents are ignored.
    pub fn add(&mut self, document: &Value) -> Result<(), String> {
        if document.kind().ends_with("List") {
            return items(&document["items"]).iter().try_for_each(|item| self.add(item));
        }
        if document.kind() != "CustomResourceDefinition" {
            return Ok(());
        }
        // A CRD exported from a cluster may have been widened by us (the bridge). Restore the provider's schema from
        // the record that we left in the CRD (the mark).
        let crd = unbridged(document).map_err(|error| format!("the mark {error}"))?;
        let kinds: Vec<_> = served_kinds(&crd).collect();
        if kinds.is_empty() || !kinds.iter().all(|kind| version_schema(&crd, &kind.version).is_object()) {
            return Err(format!("the CRD {:?} needs a served version, and a schema for each", crd.name()));
        }
        let name = kinds[0].crd_name();
        let earlier_crd = self.crds.insert(name.clone(), crd);
        if earlier_crd.is_some_and(|earlier_crd| earlier_crd["spec"] != self.crds[&name]["spec"]) {
            return Err(format!("the CRD {name} is there twice, with different contents"));
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.crds.is_empty()
    }

    /// Removes from this release, and from `next`, each CRD of this release for which `is_used` is false.
    pub fn remove_unused_crds(&mut self, next: &mut Self, is_used: impl Fn(&Kind) -> bool) {
        let is_unused = |crd: &Value| !served_kinds(crd).any(|kind| is_used(&kind));
        for (name, _) in self.crds.extract_if(.., |_, crd| is_unused(crd)) {
            self.unused_crds.insert(name);
        }
        next.crds.retain(|name, _| !self.unused_crds.contains(name));
    }

    pub(super) fn is_removed_as_unused(&self, crd: &str) -> bool {
        self.unused_crds.contains(crd)
    }

    /// Each served version of the kind's CRD.
    pub(super) fn versions_of(&self, kind: &Kind) -> Vec<Kind> {
        self.crd(kind).into_iter().flat_map(served_kinds).collect()
    }

    pub fn crd(&self, kind: &Kind) -> Option<&Value> {
        self.crds.get(&kind.crd_name()).filter(|crd| crd["spec"]["names"]["kind"] == kind.name)
    }

    /// Each served version of each CRD.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.crds.values().flat_map(served_kinds)
    }

    /// The schema of `version` in the kind's CRD. None unless this release serves that version.
    pub fn schema(&self, kind: &Kind, version: &str) -> Option<&Value> {
        let crd = self.crd(kind)?;
        let is_served = served_kinds(crd).any(|served_kind| served_kind.version == version);
        is_served.then(|| version_schema(crd, version))
    }

    /// The pack, adjusted to write each single-object field as this release has it: as a list or as an object.
    pub fn adapt_pack_to_crds<'a>(&self, pack: &'a Pack) -> Cow<'a, Pack> {
        pack.adapted_to_schema_forms(|kind, path| {
            JsonType::of(schema_at(self.schema(kind, &kind.version)?, path))
        })
    }

    /// Whether the kind is cluster-scoped. None if this release lacks the kind.
    fn is_cluster_scoped(&self, kind: &Kind) -> Option<bool> {
        self.crd(kind).map(|crd| crd["spec"]["scope"] == "Cluster")
    }
}

/// One `Kind` for each version that the CRD serves.
fn served_kinds(crd: &Value) -> impl Iterator<Item = Kind> {
    let spec = &crd["spec"];
    let versions = items(&spec["versions"]).iter().filter(|version| version["served"] != false);
    // A v1beta1 CRD may name its only version outside the list.
    let sole_version = if spec["versions"].is_null() { spec.get("version") } else { None };
    let version_names = versions.map(|version| &version["name"]).chain(sole_version);
    version_names.map(move |version| Kind {
        group: text(&spec["group"]).to_owned(),
        version: text(version).to_owned(),
        name: text(&spec["names"]["kind"]).to_owned(),
        plural: text(&spec["names"]["plural"]).to_owned(),
        new_version: None,
    })
}

fn is_deprecated(crd: &Value, version: &str) -> bool {
    items(&crd["spec"]["versions"])
        .iter()
        .any(|entry| entry["name"] == version && entry["deprecated"] == true)
}

/// The schema of one version of the CRD. A v1beta1 CRD may have one schema for all versions, under `validation`.
fn version_schema<'a>(crd: &'a Value, version: &str) -> &'a Value {
    let entry = items(&crd["spec"]["versions"]).iter().find(|entry| entry["name"] == version);
    let validation = entry.and_then(|entry| entry.get("schema")).unwrap_or(&crd["spec"]["validation"]);
    &validation["openAPIV3Schema"]
}

/// Compares each served version in `old` with the version that follows it in `new`. If `pack` lists the kind, the
/// pack chooses that version.
pub fn compare(old: &CrdSet, new: &CrdSet, pack: Option<&Pack>) -> Diff {
    let mut diff = Diff::default();
    for kind in old.kinds() {
        match version_to_compare(old, new, pack, &kind) {
            Some(next_version) => compare_versions(old, new, kind, &next_version, &mut diff),
            None => report_removed_crd(kind, &mut diff),
        }
    }
    // Additions break nothing, and are only counted.
    let (in_old_crds, in_added_crds): (Vec<_>, Vec<_>) =
        new.kinds().partition(|kind| old.crd(kind).is_some());
    let added_crds: BTreeSet<String> = in_added_crds.iter().map(Kind::crd_name).collect();
    diff.added.kinds = added_crds.len();
    diff.added.versions = in_old_crds.iter().filter(|kind| old.schema(kind, &kind.version).is_none()).count();
    diff
}

/// Adds to `diff` what changes between `kind` in `old` and its `next_version` in `new`.
fn compare_versions(old: &CrdSet, new: &CrdSet, kind: Kind, next_version: &str, diff: &mut Diff) {
    let new_version = (next_version != kind.version).then(|| next_version.to_owned());
    let kind = Kind { new_version, ..kind };
    let break_of_whole_crd = |change| Break { kind: kind.clone(), path: None, change };
    if new.schema(&kind, &kind.version).is_none() {
        diff.breaks.push(break_of_whole_crd(SchemaChange::RemovedVersion));
    }
    if old.is_cluster_scoped(&kind) != new.is_cluster_scoped(&kind) {
        diff.breaks.push(break_of_whole_crd(SchemaChange::ChangedScope));
    }
    if let Some(old_schema) = old.schema(&kind, &kind.version)
        && let Some(new_schema) = new.schema(&kind, next_version)
    {
        let schema_diff = compare_schemas(&kind, old_schema, new_schema);
        diff.breaks.extend(schema_diff.breaks);
        diff.added.properties += schema_diff.added.properties;
    }
}

/// Reports a removed CRD once, not once for each version. This relies on a CRD's versions being compared in a row.
fn report_removed_crd(kind: Kind, diff: &mut Diff) {
    let is_reported = diff.breaks.last().is_some_and(|last| last.kind.shares_crd(&kind));
    if !is_reported {
        diff.breaks.push(Break { kind, path: None, change: SchemaChange::RemovedKind });
    }
}

/// The version in `new` to compare `kind` with. It is the pack's choice if `new` serves that. None if the kind is gone.
fn version_to_compare(old: &CrdSet, new: &CrdSet, pack: Option<&Pack>, kind: &Kind) -> Option<String> {
    if let Some(entry) = pack.and_then(|pack| pack_entry_for(pack, kind)) {
        let version = entry.new_version.as_ref().unwrap_or(&entry.version);
        if new.schema(kind, version).is_some() {
            return Some(version.clone());
        }
    }
    likely_next_version(old, new, kind)
}

/// The API version in `new` that users of `kind`, a version in `old`, end up on. None if the kind is gone.
fn likely_next_version(old: &CrdSet, new: &CrdSet, kind: &Kind) -> Option<String> {
    let old_crd = old.crd(kind)?;
    let new_crd = new.crd(kind)?;
    let served_versions: Vec<_> = served_kinds(new_crd).map(|served_kind| served_kind.version).collect();
    let new_storage_version = served_versions.iter().find(|version| *version == storage_version(new_crd));
    let same_version = served_versions.iter().find(|version| **version == kind.version);

    // Users normally stay on their version. They move to the new storage version if theirs is being phased out,
    // even if it is still served: it was the storage version until now, or `new` deprecates it.
    let was_storage_version = storage_version(old_crd) == kind.version;
    let is_newly_deprecated = is_deprecated(new_crd, &kind.version) && !is_deprecated(old_crd, &kind.version);
    let preferred_version = if was_storage_version || is_newly_deprecated {
        new_storage_version.or(same_version)
    } else {
        same_version.or(new_storage_version)
    };
    preferred_version.or(served_versions.last()).cloned()
}
