//! The CRDs of one release of a provider, and what changed between two.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::base::{Object, items, text};
use crate::bridge::unbridged;
use crate::openapi::{Break, Change, Diff, compare_schemas, storage_version};
use crate::rules::Kind;

#[derive(Default)]
pub struct Release(BTreeMap<String, Value>);

impl Release {
    /// Takes a CRD, or the CRDs in a list. Other documents are passed over.
    pub fn add(&mut self, document: &Value) -> Result<(), String> {
        if document.kind().ends_with("List") {
            return items(&document["items"]).iter().try_for_each(|item| self.add(item));
        }
        if document.kind() != "CustomResourceDefinition" {
            return Ok(());
        }
        // An export from a cluster has the bridge in it.
        let crd = unbridged(document).map_err(|error| format!("the mark {error}"))?;
        let kinds: Vec<_> = served(&crd).collect();
        let Some(kind) =
            kinds.first().filter(|_| kinds.iter().all(|kind| schema(&crd, &kind.version).is_object()))
        else {
            return Err(format!("the CRD {:?} needs a served version, and a schema for each", crd.name()));
        };
        match self.0.insert(kind.crd_name(), crd.clone()) {
            Some(other) if other["spec"] != crd["spec"] => {
                Err(format!("the CRD {} is there twice, with different contents", kind.crd_name()))
            }
            _ => Ok(()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn crd(&self, kind: &Kind) -> Option<&Value> {
        self.0.get(&kind.crd_name()).filter(|crd| crd["spec"]["names"]["kind"] == kind.name)
    }

    /// Each served version of each CRD.
    pub(super) fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.0.values().flat_map(served)
    }

    pub fn schema(&self, kind: &Kind, version: &str) -> Option<&Value> {
        let crd = self.crd(kind).filter(|crd| served(crd).any(|it| it.version == version))?;
        Some(schema(crd, version))
    }

    /// The version that stands for `kind` here: its own if that is served, else the stored one.
    pub(super) fn version_for<'a>(&'a self, kind: &'a Kind) -> Option<&'a str> {
        self.schema(kind, &kind.version)
            .map(|_| &*kind.version)
            .or_else(|| self.crd(kind).map(storage_version))
    }
}

fn served(crd: &Value) -> impl Iterator<Item = Kind> {
    let spec = &crd["spec"];
    let versions = items(&spec["versions"]).iter().filter(|version| version["served"] != false);
    // A v1beta1 CRD may name its only version outside the list.
    let names =
        versions.map(|it| &it["name"]).chain(spec.get("version").filter(|_| spec["versions"].is_null()));
    names.map(|version| {
        Kind::new([&spec["group"], version, &spec["names"]["kind"], &spec["names"]["plural"]].map(text))
    })
}

fn schema<'a>(crd: &'a Value, version: &str) -> &'a Value {
    let own = items(&crd["spec"]["versions"])
        .iter()
        .find(|it| it["name"] == version)
        .and_then(|it| it.get("schema"));
    &own.unwrap_or(&crd["spec"]["validation"])["openAPIV3Schema"]
}

pub fn compare(old: &Release, new: &Release) -> Diff {
    let mut diff = Diff::default();
    for kind in old.kinds() {
        let whole = |change| Break { kind: kind.clone(), path: None, change };
        let Some(version) = new.version_for(&kind) else {
            if diff.breaks.last().is_none_or(|last| last.kind.crd_name() != kind.crd_name()) {
                diff.breaks.push(whole(Change::RemovedKind));
            }
            continue;
        };
        if version != kind.version {
            diff.breaks.push(whole(Change::RemovedVersion));
        }
        let is_global = |release: &Release| release.crd(&kind).map(|crd| crd["spec"]["scope"] == "Cluster");
        if is_global(old) != is_global(new) {
            diff.breaks.push(whole(Change::ChangedScope));
        }
        if let (Some(old), Some(new)) = (old.schema(&kind, &kind.version), new.schema(&kind, version)) {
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
