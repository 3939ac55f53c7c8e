//! Summarizes the CRDs that a cluster has. Above all, it works out their side: whether they come from the provider
//! before or after the upgrade that the pack (our rules) describes. That takes three steps:
//! 1. `FieldSides` reads the side of each changed field from the schema.
//! 2. `CrdSide` combines those into the side of one CRD.
//! 3. `Crds::side` consults the other CRDs where one CRD alone is inconclusive.
//!
//! The bridge is our widening of a CRD, under which the API server keeps both forms of a field. A rule with `since`
//! describes a change from an intermediate release, which the user's old provider may or may not include.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::Value;

use super::mark::{is_reset_when_omitted, unbridged, uncovered_fields};
use super::side::side_of;
use super::widen::bridged;
use crate::base::names::STAND_IN;
use crate::base::{FieldPath, Object, UnreadableMark};
use crate::change::{FieldChange, JsonType, SchemaEffect, Section, Side};
use crate::engine::{FieldSchema, Target};
use crate::openapi::{
    VersionSchemas, pack_entry_for, property_names, schema_at, schema_at_loosely, storage_version,
    version_schema,
};
use crate::rules::{Fate, Kind, Pack, Succession};

/// A summary of one CRD, for one API version.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts, not one state")]
pub struct CrdSummary {
    pub uid: String,
    pub generation: Option<u64>,
    /// The side of each changed field. Objects are converted to match it.
    pub target: Target,
    /// `After` once the fields have changed, even if the provider has kept a field that the pack removes.
    pub side: Side,
    /// The schema can be the same before and after the upgrade, so `Crds::side` decides from the other CRDs.
    pub is_side_inconclusive: bool,
    /// The CRD stores its objects in another API version that has its own rules, so they are converted there.
    pub is_stored_in_other_version: bool,
    /// A field that the previous upgrade removes. It shows that the installed release is too old for this pack.
    pub field_removed_by_earlier_pack: Option<FieldPath>,
    /// Fields whose schema is neither the old nor the new form. No rule touches them.
    pub fields_without_rule: Vec<FieldPath>,
    /// The CRD has the whole bridge, or needs none.
    pub is_fully_bridged: bool,
    /// The CRD has at least a part of the bridge.
    pub is_partly_or_fully_bridged: bool,
    pub is_terminating: bool,
    /// We created this CRD for a replaced kind, because the cluster never had the provider's own.
    pub is_stand_in: bool,
    /// The properties under `status.atProvider`. Empty when any is allowed.
    pub at_provider_fields: Vec<String>,
    /// The properties under `spec.forProvider`.
    pub for_provider_fields: Vec<String>,
}

impl CrdSummary {
    /// Finds the side of each changed field in the provider's own schema, and from those the side of the CRD. Fails if
    /// the CRD has a bridge record that this release cannot read.
    pub fn read(pack: &Pack, kind: &Kind, crd: &Value) -> Result<Self, UnreadableMark> {
        let original = unbridged(crd)?;
        let schema = version_schema(&original, kind);
        let fields = FieldSides::read(pack, kind, schema);
        let outdated = outdated_field(pack, kind, schema);
        let CrdSide { side, is_inconclusive } = CrdSide::read(pack, kind, crd, &fields, outdated.is_some());

        let FieldSides { mut by_path, matching_neither_side, side_not_visible, .. } = fields;
        for path in side_not_visible {
            by_path.entry(path).or_insert(FieldSchema { side, members: Vec::new(), form: None });
        }
        let fields_without_rule = if outdated.is_some() {
            // This pack does not describe so old a release, so its fields cannot be expected to match.
            Vec::new()
        } else {
            [matching_neither_side, bridged_without_rule(pack, kind, crd, side)].concat()
        };
        Ok(Self {
            uid: crd.uid().to_owned(),
            generation: crd["metadata"]["generation"].as_u64(),
            side,
            is_side_inconclusive: is_inconclusive,
            is_stored_in_other_version: is_stored_in_another_version(pack, kind, crd),
            field_removed_by_earlier_pack: outdated,
            target: Target::Fields(by_path),
            fields_without_rule,
            is_fully_bridged: bridged(pack, kind, crd)? == *crd,
            is_partly_or_fully_bridged: original != *crd,
            is_terminating: crd.is_deleting(),
            is_stand_in: crd.annotation(STAND_IN).is_some(),
            at_provider_fields: property_names(schema_at(schema, &Section::AtProvider.path())),
            for_provider_fields: property_names(schema_at(schema, &Section::ForProvider.path())),
        })
    }
}

/// The fields that the bridge keeps although no rule covers them. Leaves out a setting that it keeps on purpose after a
/// downgrade, so that the next upgrade does not reset it.
fn bridged_without_rule(pack: &Pack, kind: &Kind, crd: &Value, side: Side) -> Vec<FieldPath> {
    let is_kept_on_purpose =
        |path: &FieldPath| side == Side::Before && is_reset_when_omitted(pack, kind, path);
    let paths = uncovered_fields(pack, kind, crd).into_iter().map(|field| field.path);
    paths.filter(|path| !is_kept_on_purpose(path)).collect()
}

/// What a schema shows about the fields that the pack changes.
#[derive(Default)]
struct FieldSides {
    /// The fields whose schema shows a side, by their old path.
    by_path: HashMap<FieldPath, FieldSchema>,
    matching_neither_side: Vec<FieldPath>,
    /// The fields whose schema cannot show a side. They get the side of the whole CRD.
    side_not_visible: Vec<FieldPath>,
    /// Some field proves that the provider is not upgraded.
    shows_old_provider: bool,
}

impl FieldSides {
    /// Empty for a kind that is replaced or gets a new version, because its own schema does not change.
    fn read(pack: &Pack, kind: &Kind, provider_schema: &Value) -> Self {
        let mut fields = Self::default();
        if !matches!(pack.fate(kind), Fate::InPlace) {
            return fields;
        }
        for change in pack.field_changes(kind) {
            let path = change.old;
            let side = side_of(pack, kind, change, provider_schema);
            fields.shows_old_provider |= proves_old_provider(change, side);
            match side {
                Some(side) => {
                    fields.by_path.entry(path.clone()).or_insert(field_schema(change, side, provider_schema));
                }
                // The rule only asks the user to accept a value, so the schema need not show a change.
                None if change.only_asks_for_acceptance() => fields.side_not_visible.push(path.clone()),
                // A release before the rule's `since` may not have had the field yet.
                None if change.rule.since.is_some() => {}
                None => fields.matching_neither_side.push(path.clone()),
            }
        }
        fields
    }
}

/// Whether a field whose schema shows `side` proves that the provider is not upgraded.
fn proves_old_provider(change: FieldChange<'_>, side: Option<Side>) -> bool {
    if change.rule.since.is_some() {
        // The new provider is known to include this change, so the old form rules it out.
        side == Some(Side::Before)
    } else if matches!(change.schema_effect(), SchemaEffect::AddedSingleObject) {
        // The rule is for an added field, which the new release may lack too. Its absence proves nothing.
        false
    } else {
        // Only a change of type counts. The new provider may keep a field that the pack removes.
        change.changes_type() && side != Some(Side::After)
    }
}

fn field_schema(change: FieldChange<'_>, side: Side, provider_schema: &Value) -> FieldSchema {
    let schema = schema_at(provider_schema, change.old);
    // For a list, the members are those of its entries.
    let members = property_names(schema.get("items").unwrap_or(schema));
    let may_be_list_or_object = side == Side::After && change.single_object_form().is_some();
    let form = if may_be_list_or_object { JsonType::of(schema) } else { None };
    FieldSchema { side, members, form }
}

/// The side of a whole CRD.
struct CrdSide {
    side: Side,
    /// The schema can be the same before and after the upgrade, so `side` is only a guess.
    is_inconclusive: bool,
}

impl CrdSide {
    fn read(pack: &Pack, kind: &Kind, crd: &Value, fields: &FieldSides, is_outdated: bool) -> Self {
        if let Fate::NewVersion(new_version) = pack.fate(kind) {
            let side = if storage_version(crd) == new_version { Side::After } else { Side::Before };
            return Self { side, is_inconclusive: false };
        }
        if fields.shows_old_provider || is_outdated {
            return Self { side: Side::Before, is_inconclusive: false };
        }
        let has_changed_field = fields.by_path.values().any(|field| field.side == Side::After);
        let has_no_evidence = fields.by_path.is_empty() && fields.matching_neither_side.is_empty();
        let is_replaced = pack.succession_from(kind).is_some();
        let is_replacement = pack.succession_to(kind).is_some();
        if is_replaced || is_replacement {
            // With no field to judge by, a new kind's CRD shows the upgrade by existing. For a replaced kind,
            // `Crds::side` does not use this value.
            let side = if has_changed_field || has_no_evidence { Side::After } else { Side::Before };
            return Self { side, is_inconclusive: false };
        }
        let side = if has_changed_field { Side::After } else { Side::Before };
        // The user's old release may already include the rules with `since`, so those alone prove no upgrade.
        let is_inconclusive = has_no_evidence || pack.rules_for(kind).all(|rule| rule.since.is_some());
        Self { side, is_inconclusive }
    }
}

/// Whether the CRD stores its objects in another API version than that of `kind`, and that version has its own rules.
fn is_stored_in_another_version(pack: &Pack, kind: &Kind, crd: &Value) -> bool {
    kind.new_version.is_none()
        && pack.versions_of(kind).any(|other| {
            other != kind
                && other.version == storage_version(crd)
                && pack.bridged_fields(other).next().is_some()
        })
}

/// A field that the previous upgrade's pack removes or moves, and that `provider_schema` still has.
fn outdated_field(pack: &Pack, kind: &Kind, provider_schema: &Value) -> Option<FieldPath> {
    let (previous_pack, _release) = pack.earlier()?;
    let mut changes = previous_pack.bridged_fields(pack_entry_for(previous_pack, kind)?);
    changes
        .find(|change| {
            change.removes_old_field() && !schema_at_loosely(provider_schema, change.old).is_null()
        })
        .map(|change| change.old.clone())
}

/// The pack's CRDs that a cluster has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Crds {
    by_kind: HashMap<Kind, CrdSummary>,
    versions: HashMap<Kind, VersionSchemas>,
}

impl Crds {
    pub fn get(&self, kind: &Kind) -> Option<&CrdSummary> {
        self.by_kind.get(kind)
    }

    pub fn set(&mut self, kind: &Kind, crd: Option<CrdSummary>) {
        match crd {
            Some(crd) => self.by_kind.insert(kind.clone(), crd),
            None => self.by_kind.remove(kind),
        };
    }

    /// Both schemas of a kind with a new version, once its CRD has them.
    pub fn versions(&self, kind: &Kind) -> Option<&VersionSchemas> {
        self.versions.get(kind)
    }

    pub fn set_versions(&mut self, kind: &Kind, versions: Option<VersionSchemas>) {
        match versions {
            Some(versions) => self.versions.insert(kind.clone(), versions),
            None => self.versions.remove(kind),
        };
    }

    /// The pack, adjusted to write each single-object field as a list of one or as an object, as these CRDs have it.
    pub fn pack_with_installed_forms<'a>(&self, pack: &'a Pack) -> Cow<'a, Pack> {
        pack.adapted_to_schema_forms(|kind, path| self.get(kind)?.target.form(path))
    }

    /// Whether the provider that replaces the old kind is installed. The old kind's CRD stays after the upgrade, so
    /// only the new kind's CRD shows that.
    pub fn is_successor_installed(&self, succession: Succession<'_>) -> bool {
        self.get(succession.new).is_some_and(|crd| crd.side == Side::After)
    }

    /// Whether the old or the new provider is installed for this kind. None if the kind's CRD is missing.
    pub fn side(&self, pack: &Pack, kind: &Kind) -> Option<Side> {
        let own = self.get(kind)?;
        if let Some(succession) = pack.succession_from(kind) {
            return Some(if self.is_successor_installed(succession) { Side::After } else { Side::Before });
        }
        if !own.is_side_inconclusive {
            return Some(own.side);
        }
        let is_certainly_old = |crd: &CrdSummary| !crd.is_side_inconclusive && crd.side == Side::Before;
        Some(if self.by_kind.values().any(is_certainly_old) { Side::Before } else { Side::After })
    }
}
