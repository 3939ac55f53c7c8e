//! What we need to know of the CRDs that a cluster has.

use std::collections::HashMap;

use serde_json::Value;

use super::mark::{held, unbridged};
use super::widen::{bridged, side_of};
use crate::base::names::STAND_IN;
use crate::base::{FieldPath, Object, Unreadable};
use crate::engine::{FieldSchema, Target};
use crate::openapi::{Versions, property_names, root, schema_at, storage_version};
use crate::rules::{Fate, Kind, Pack, Section, Side, Succession};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Crd {
    pub uid: String,
    pub generation: Option<u64>,
    pub target: Target,
    /// `After` once the fields have changed. The provider may keep one that the pack removes.
    pub side: Side,
    /// Fields whose schema is neither the old nor the new form. No rule touches them.
    pub unexpected: Vec<FieldPath>,
    /// Nothing is missing from the bridge; true too where none is needed.
    pub bridged: bool,
    pub terminating: bool,
    pub stand_in: bool,
    /// The properties under `status.atProvider`. Empty when any is allowed.
    pub observed: Vec<String>,
    /// The properties under `spec.forProvider`.
    pub settable: Vec<String>,
}

impl Crd {
    pub fn read(pack: &Pack, kind: &Kind, crd: &Value) -> Result<Self, Unreadable> {
        let original = unbridged(crd)?;
        let root = root(&original, kind);
        let (mut fields, mut unexpected) = (HashMap::new(), Vec::new());
        for (action, path) in pack.covered_fields(kind) {
            match side_of(action, path, root) {
                Some(side) => {
                    let members = property_names(&schema_at(root, path)["items"]);
                    fields.insert(path.clone(), FieldSchema { side, members });
                }
                None => unexpected.push(path.clone()),
            }
        }
        unexpected.extend(held(pack, kind, crd).into_iter().map(|held| held.path));
        let changed = |path: &FieldPath| fields.get(path).is_some_and(|field| field.side == Side::After);
        let mut reshaped = pack.covered_fields(kind).filter(|(action, _)| action.reshaped().is_some());
        let untouched = pack.covered_fields(kind).next().is_none();
        let after = reshaped.all(|(_, path)| changed(path)) && (untouched || fields.keys().any(changed));
        let after =
            if let Fate::NewVersion(new) = pack.fate(kind) { storage_version(crd) == new } else { after };
        Ok(Self {
            uid: crd.uid().to_owned(),
            generation: crd["metadata"]["generation"].as_u64(),
            side: if after { Side::After } else { Side::Before },
            target: Target::Fields(fields),
            unexpected,
            bridged: bridged(pack, kind, crd)? == *crd,
            terminating: crd.is_deleting(),
            stand_in: crd.annotation(STAND_IN).is_some(),
            observed: property_names(schema_at(root, &Section::Observed.path())),
            settable: property_names(schema_at(root, &Section::Desired.path())),
        })
    }
}

/// The pack's CRDs that a cluster has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Crds {
    read: HashMap<Kind, Crd>,
    versions: HashMap<Kind, Versions>,
}

impl Crds {
    pub fn get(&self, kind: &Kind) -> Option<&Crd> {
        self.read.get(kind)
    }

    pub fn set(&mut self, kind: &Kind, crd: Option<Crd>) {
        match crd {
            Some(crd) => self.read.insert(kind.clone(), crd),
            None => self.read.remove(kind),
        };
    }

    /// Both schemas of a kind with a new version, once its CRD has them.
    pub fn versions(&self, kind: &Kind) -> Option<&Versions> {
        self.versions.get(kind)
    }

    pub fn set_versions(&mut self, kind: &Kind, versions: Option<Versions>) {
        self.versions.remove(kind);
        self.versions.extend(versions.map(|versions| (kind.clone(), versions)));
    }

    /// A replaced kind's CRD outlives its controller, so only the successor's schema shows the upgrade.
    pub fn has_replaced(&self, succession: Succession<'_>) -> bool {
        self.get(succession.new).is_some_and(|crd| crd.side == Side::After)
    }

    /// Which provider a kind belongs to, if its CRD is installed.
    pub fn side(&self, pack: &Pack, kind: &Kind) -> Option<Side> {
        let own = self.get(kind)?.side;
        Some(match pack.succession_from(kind) {
            Some(succession) if self.has_replaced(succession) => Side::After,
            Some(_) => Side::Before,
            None => own,
        })
    }
}
