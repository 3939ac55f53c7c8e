//! What we need to know of the CRDs that a cluster has.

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
    pub target: Target,
    /// `After` once the fields have changed. The provider may keep one that the pack removes.
    pub side: Side,
    /// Its schema can be the same before and after, so the other CRDs tell which provider it belongs to.
    pub follows_others: bool,
    /// Its objects are stored in another version that has rules, and are handled there.
    pub is_view: bool,
    /// A field that shows that the installed release is so old that it needs the earlier pack.
    pub outdated: Option<FieldPath>,
    /// Fields whose schema is neither the old nor the new form. No rule touches them.
    pub unexpected: Vec<FieldPath>,
    /// Nothing is missing from the bridge; true too where none is needed.
    pub bridged: bool,
    /// Some part of the bridge is in it.
    pub is_widened: bool,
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
        let (mut fields, mut unexpected, mut sideless) = (HashMap::new(), Vec::new(), Vec::new());
        // Whether some field proves that the provider is not upgraded. Most removed fields do not, as it may keep them.
        let mut awaits_upgrade = false;
        let is_in_place = matches!(pack.fate(kind), Fate::InPlace);
        let changes: Vec<_> = if is_in_place { pack.fields_of(kind).collect() } else { Vec::new() };
        for change in changes {
            let (rule, path, side) = (change.rule, change.old, side_of(pack, kind, change, root));
            awaits_upgrade |= match rule.since {
                Some(_) => side == Some(Side::Before),
                // The new release may lack a new field after all.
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

fn outdated(pack: &Pack, kind: &Kind, root: &Value) -> Option<FieldPath> {
    let (earlier, _) = pack.earlier()?;
    let mut changes = earlier.bridged_fields(listed(earlier, kind)?);
    changes
        .find(|change| change.vacates() && !field_at(root, change.old).is_null())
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

    /// The pack that writes lists and objects as these CRDs have them.
    pub fn shape<'a>(&self, pack: &'a Pack) -> Cow<'a, Pack> {
        pack.with_forms(|kind, path| self.get(kind)?.target.form(path))
    }

    /// A replaced kind's CRD outlives its controller, so only the successor's schema shows the upgrade.
    pub fn has_replaced(&self, succession: Succession<'_>) -> bool {
        self.get(succession.new).is_some_and(|crd| crd.side == Side::After)
    }

    /// Which provider a kind belongs to, if its CRD is installed.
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
