//! The CRDs of one release of a provider, and what changed between two.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::base::{Object, items, text};
use crate::bridge::unbridged;
use crate::change::Form;
use crate::openapi::{Break, Diff, SchemaChange, compare_schemas, listed, schema_at, storage_version};
use crate::rules::{Kind, Pack};

#[derive(Default)]
pub struct Release {
    crds: BTreeMap<String, Value>,
    /// The names of the CRDs that `narrow` removed because the user does not use them.
    left_out: BTreeSet<String>,
}

impl Release {
    /// Adds a CRD, or the CRDs in a list. Other documents are ignored.
    pub fn add(&mut self, document: &Value) -> Result<(), String> {
        if document.kind().ends_with("List") {
            return items(&document["items"]).iter().try_for_each(|item| self.add(item));
        }
        if document.kind() != "CustomResourceDefinition" {
            return Ok(());
        }
        // A CRD exported from a cluster may have our widened schema (the bridge). Restore the provider's own.
        let crd = unbridged(document).map_err(|error| format!("the mark {error}"))?;
        let kinds: Vec<_> = served(&crd).collect();
        if kinds.is_empty() || !kinds.iter().all(|kind| schema(&crd, &kind.version).is_object()) {
            return Err(format!("the CRD {:?} needs a served version, and a schema for each", crd.name()));
        }
        let kind = &kinds[0];
        let duplicate = self.crds.insert(kind.crd_name(), crd);
        match duplicate {
            Some(other) if other["spec"] != self.crds[&kind.crd_name()]["spec"] => {
                Err(format!("the CRD {} is there twice, with different contents", kind.crd_name()))
            }
            _ => Ok(()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.crds.is_empty()
    }

    /// Removes from this release, and from `next`, each CRD of this release for which `is_used` is false.
    pub fn narrow(&mut self, next: &mut Self, is_used: impl Fn(&Kind) -> bool) {
        let unused = self.crds.extract_if(.., |_, crd| !served(crd).any(|kind| is_used(&kind)));
        self.left_out.extend(unused.map(|(name, _)| name));
        next.crds.retain(|name, _| !self.left_out.contains(name));
    }

    pub(super) fn leaves_out(&self, crd: &str) -> bool {
        self.left_out.contains(crd)
    }

    /// Each served version of the kind's CRD.
    pub(super) fn versions_of(&self, kind: &Kind) -> Vec<Kind> {
        self.crd(kind).into_iter().flat_map(served).collect()
    }

    pub fn crd(&self, kind: &Kind) -> Option<&Value> {
        self.crds.get(&kind.crd_name()).filter(|crd| crd["spec"]["names"]["kind"] == kind.name)
    }

    /// Each served version of each CRD.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.crds.values().flat_map(served)
    }

    pub fn schema(&self, kind: &Kind, version: &str) -> Option<&Value> {
        let crd =
            self.crd(kind).filter(|crd| served(crd).any(|served_kind| served_kind.version == version))?;
        Some(schema(crd, version))
    }

    /// The pack, adjusted to write each single-object field as this release has it: as a list or as an object.
    pub fn shape<'a>(&self, pack: &'a Pack) -> Cow<'a, Pack> {
        pack.with_forms(|kind, path| Form::of(schema_at(self.schema(kind, &kind.version)?, path)))
    }

    /// The version that the users of `kind` have to move to, or can stay on. None if the kind is gone.
    fn version_after(&self, old: &Self, kind: &Kind) -> Option<String> {
        let (was, now) = (old.crd(kind)?, self.crd(kind)?);
        let is_deprecated = |crd: &Value| {
            items(&crd["spec"]["versions"])
                .iter()
                .any(|version| version["name"] == kind.version && version["deprecated"] == true)
        };
        let served: Vec<_> = served(now).map(|served_kind| served_kind.version).collect();
        let stored = served.iter().find(|version| *version == storage_version(now));
        // A version that is no longer the stored one is being phased out, even if it is still served.
        let should_move = storage_version(was) == kind.version || (is_deprecated(now) && !is_deprecated(was));
        let own = served.iter().find(|version| **version == kind.version);
        if should_move { stored.or(own) } else { own.or(stored) }.or(served.last()).cloned()
    }
}

fn served(crd: &Value) -> impl Iterator<Item = Kind> {
    let spec = &crd["spec"];
    let versions = items(&spec["versions"]).iter().filter(|version| version["served"] != false);
    // A v1beta1 CRD may name its only version outside the list.
    let sole_version = if spec["versions"].is_null() { spec.get("version") } else { None };
    let names = versions.map(|version| &version["name"]).chain(sole_version);
    names.map(|version| {
        Kind::new([&spec["group"], version, &spec["names"]["kind"], &spec["names"]["plural"]].map(text))
    })
}

fn schema<'a>(crd: &'a Value, version: &str) -> &'a Value {
    let own = items(&crd["spec"]["versions"])
        .iter()
        .find(|entry| entry["name"] == version)
        .and_then(|entry| entry.get("schema"));
    &own.unwrap_or(&crd["spec"]["validation"])["openAPIV3Schema"]
}

/// Compares each served version in `old` with the version that follows it in `new`. If `pack` lists the kind, the
/// pack chooses that version.
pub fn compare(old: &Release, new: &Release, pack: Option<&Pack>) -> Diff {
    let mut diff = Diff::default();
    for mut kind in old.kinds() {
        let entry = pack.and_then(|pack| listed(pack, &kind));
        let chosen = entry.map(|entry| entry.new_version.as_ref().unwrap_or(&entry.version).clone());
        let chosen = chosen.filter(|version| new.schema(&kind, version).is_some());
        let Some(version) = chosen.or_else(|| new.version_after(old, &kind)) else {
            // Report a removed CRD once, not once for each version.
            if diff.breaks.last().is_none_or(|last| !last.kind.shares_crd(&kind)) {
                diff.breaks.push(Break { kind, path: None, change: SchemaChange::RemovedKind });
            }
            continue;
        };
        kind.new_version = if version == kind.version { None } else { Some(version.clone()) };
        let whole = |change| Break { kind: kind.clone(), path: None, change };
        if new.schema(&kind, &kind.version).is_none() {
            diff.breaks.push(whole(SchemaChange::RemovedVersion));
        }
        let is_cluster_scoped =
            |release: &Release| release.crd(&kind).map(|crd| crd["spec"]["scope"] == "Cluster");
        if is_cluster_scoped(old) != is_cluster_scoped(new) {
            diff.breaks.push(whole(SchemaChange::ChangedScope));
        }
        if let (Some(old), Some(new)) = (old.schema(&kind, &kind.version), new.schema(&kind, &version)) {
            let inside = compare_schemas(&kind, old, new);
            diff.breaks.extend(inside.breaks);
            diff.added.properties += inside.added.properties;
        }
    }
    let (known, mut unknown): (Vec<_>, Vec<_>) = new.kinds().partition(|kind| old.crd(kind).is_some());
    unknown.dedup_by_key(|kind| kind.crd_name());
    diff.added.kinds = unknown.len();
    diff.added.versions = known.iter().filter(|kind| old.schema(kind, &kind.version).is_none()).count();
    diff
}
