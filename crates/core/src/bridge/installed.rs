//! Summarizes the CRDs that a cluster has. A side is before or after the provider upgrade. The bridge is our widening
//! of a CRD, under which the API server keeps both forms of a field. A succession is a kind and the kind that replaces
//! it.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::Value;

use super::mark::{held, is_carried, unbridged};
use super::side::side_of;
use super::widen::bridged;
use crate::base::names::STAND_IN;
use crate::base::{FieldPath, Object, Unreadable};
use crate::change::{Form, SchemaEffect, Section, Side};
use crate::engine::{FieldSchema, Target};
use crate::openapi::{Versions, field_at, listed, property_names, root, schema_at, storage_version};
use crate::rules::{Fate, Kind, Pack, Succession};

#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts, not one state")]
pub struct Crd {
    pub uid: String,
    pub generation: Option<u64>,
    /// The side of each changed field. Objects are converted to match it.
    pub target: Target,
    /// `After` once the fields have changed, even if the provider has kept a field that the pack removes.
    pub side: Side,
    /// The schema can be the same on both sides, so `Crds::side` decides from the other CRDs.
    pub follows_others: bool,
    /// The CRD stores its objects in another API version that has its own rules, so they are converted there.
    pub is_view: bool,
    /// A field that shows that the installed release is so old that it needs the earlier pack.
    pub outdated: Option<FieldPath>,
    /// Fields whose schema is neither the old nor the new form. No rule touches them.
    pub unexpected: Vec<FieldPath>,
    /// The CRD has the whole bridge, or needs none.
    pub bridged: bool,
    /// The CRD has at least a part of the bridge.
    pub is_widened: bool,
    pub terminating: bool,
    /// We created this CRD for a replaced kind, because the cluster never had the provider's own.
    pub stand_in: bool,
    /// The properties under `status.atProvider`. Empty when any is allowed.
    pub observed: Vec<String>,
    /// The properties under `spec.forProvider`.
    pub settable: Vec<String>,
}

impl Crd {
    /// Finds the side of each changed field in the provider's own schema, and from those the side of the CRD. Fails if
    /// the CRD has a bridge record that this release cannot read.
    pub fn read(pack: &Pack, kind: &Kind, crd: &Value) -> Result<Self, Unreadable> {
        let original = unbridged(crd)?;
        let root = root(&original, kind);
        let mut fields = HashMap::new();
        let mut unexpected = Vec::new();
        // The fields whose schema shows no side. They get the side of the whole CRD below.
        let mut sideless = Vec::new();
        // Whether some field proves that the provider is not upgraded. A field that the pack removes usually proves
        // nothing, because the new provider may keep it.
        let mut awaits_upgrade = false;
        let is_in_place = matches!(pack.fate(kind), Fate::InPlace);
        let changes: Vec<_> = if is_in_place { pack.fields_of(kind).collect() } else { Vec::new() };
        for change in changes {
            let (rule, path, side) = (change.rule, change.old, side_of(pack, kind, change, root));
            // `since` is the release that made the change, in a pack that spans several releases.
            awaits_upgrade |= match rule.since {
                Some(_) => side == Some(Side::Before),
                // The rule is for an added field, which the new release may lack too. Its absence proves nothing.
                None if matches!(change.schema_effect(), SchemaEffect::Wrapping) => false,
                None => change.changes_type() && side != Some(Side::After),
            };
            match side {
                Some(side) => {
                    let schema = schema_at(root, path);
                    let members = property_names(schema.get("items").unwrap_or(schema));
                    let is_block = side == Side::After && change.wrapping().is_some();
                    let form = if is_block { Form::of(schema) } else { None };
                    fields.entry(path.clone()).or_insert(FieldSchema { side, members, form });
                }
                None if change.only_stops() => sideless.push(path.clone()),
                // A release before the rule's may not have had the field yet.
                None if rule.since.is_some() => {}
                None => unexpected.push(path.clone()),
            }
        }
        let outdated = outdated(pack, kind, root);
        let shows_nothing = fields.is_empty() && unexpected.is_empty();
        let is_in_succession = pack.succession_from(kind).or(pack.succession_to(kind)).is_some();
        let changed =
            fields.values().any(|field| field.side == Side::After) || (shows_nothing && is_in_succession);
        let (after, follows_others) = match pack.fate(kind) {
            Fate::NewVersion(new) => (storage_version(crd) == new, false),
            _ if awaits_upgrade || outdated.is_some() => (false, false),
            _ => (
                changed,
                !is_in_succession && (shows_nothing || pack.rules_for(kind).all(|rule| rule.since.is_some())),
            ),
        };
        let side = if after { Side::After } else { Side::Before };
        for path in sideless {
            fields.entry(path).or_insert(FieldSchema { side, members: Vec::new(), form: None });
        }
        // Fields that the bridge keeps although no rule covers them are unexpected too. The exception is a successor's
        // setting that is kept through a downgrade.
        let held_open = held(pack, kind, crd).into_iter().map(|held| held.path);
        unexpected.extend(held_open.filter(|path| side == Side::After || !is_carried(pack, kind, path)));
        if outdated.is_some() {
            unexpected.clear();
        }
        let stores_objects = |other: &Kind| {
            other != kind
                && other.version == storage_version(crd)
                && pack.bridged_fields(other).next().is_some()
        };
        Ok(Self {
            uid: crd.uid().to_owned(),
            generation: crd["metadata"]["generation"].as_u64(),
            side,
            follows_others,
            is_view: kind.new_version.is_none() && pack.versions_of(kind).any(stores_objects),
            outdated,
            target: Target::Fields(fields),
            unexpected,
            bridged: bridged(pack, kind, crd)? == *crd,
            is_widened: original != *crd,
            terminating: crd.is_deleting(),
            stand_in: crd.annotation(STAND_IN).is_some(),
            observed: property_names(schema_at(root, &Section::Observed.path())),
            settable: property_names(schema_at(root, &Section::Desired.path())),
        })
    }
}

/// A field that the earlier pack removes or moves, and that the schema `root` still has.
fn outdated(pack: &Pack, kind: &Kind, root: &Value) -> Option<FieldPath> {
    let (earlier, _) = pack.earlier()?;
    let mut changes = earlier.bridged_fields(listed(earlier, kind)?);
    changes
        .find(|change| change.removes_old_field() && !field_at(root, change.old).is_null())
        .map(|change| change.old.clone())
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
        match versions {
            Some(versions) => self.versions.insert(kind.clone(), versions),
            None => self.versions.remove(kind),
        };
    }

    /// The pack, adjusted to write each single-object field as a list of one or as an object, as these CRDs have it.
    pub fn shape<'a>(&self, pack: &'a Pack) -> Cow<'a, Pack> {
        pack.with_forms(|kind, path| self.get(kind)?.target.form(path))
    }

    /// Whether the provider that replaces the old kind is installed. The old kind's CRD stays after the upgrade, so
    /// only the new kind's CRD shows that.
    pub fn has_replaced(&self, succession: Succession<'_>) -> bool {
        self.get(succession.new).is_some_and(|crd| crd.side == Side::After)
    }

    /// Whether the old or the new provider is installed for this kind. None if the kind's CRD is missing.
    pub fn side(&self, pack: &Pack, kind: &Kind) -> Option<Side> {
        let own = self.get(kind)?;
        let is_old = |crd: &Crd| !crd.follows_others && crd.side == Side::Before;
        Some(match pack.succession_from(kind) {
            Some(succession) if self.has_replaced(succession) => Side::After,
            Some(_) => Side::Before,
            None if !own.follows_others => own.side,
            None if self.read.values().any(is_old) => Side::Before,
            None => Side::After,
        })
    }
}
