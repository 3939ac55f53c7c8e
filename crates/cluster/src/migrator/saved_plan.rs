//! `plan --from`: plans the migration of objects from a backup against a provider release's CRDs, without a cluster.
//! The pack is the set of conversion rules. A successor is the new-kind object that replaces one of an old kind.

use anyhow::ensure;
use linode_migrate_core::authoring::CrdSet;
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::{Location, Object};
use linode_migrate_core::bridge::{CrdSummary, Crds};
use linode_migrate_core::engine::{Target, convert, convert_stored};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::findings::registry::DOES_NOT_FIT;
use linode_migrate_core::handover::{Actor, is_handed_over, predict_next_step};
use linode_migrate_core::openapi::misfits;
use linode_migrate_core::rules::{Fate, Kind, Pack};
use serde_json::Value;

use super::diff::conversion_diff;
use super::handovers::{self, EntryContext};
use super::plan::{conversion_target, field_conversion_entry};
use super::report::{Entry, Report, State};
use super::selection::{Candidates, Matched, Selection};
use crate::client::DriverOutcome;

pub struct BackupPlanner<'a> {
    /// The pack, already adapted to whether `release` has a nested block as a list of one or as a plain object.
    pub pack: &'a Pack,
    /// The CRDs of the provider release to upgrade to.
    pub release: &'a CrdSet,
    pub selection: &'a Selection,
    pub shows_diffs: bool,
}

impl BackupPlanner<'_> {
    pub fn plan(&self, saved: &[Value]) -> anyhow::Result<Report> {
        let pack = self.pack;
        let mut crds = Crds::default();
        for kind in pack.kinds() {
            let crd = self.release.crd(kind).map(|crd| CrdSummary::read(pack, kind, crd)).transpose()?;
            crds.set(kind, crd);
        }
        let mut report = Report::new(pack, &crds);
        ensure!(
            report.has_new_provider_crds(),
            "the CRDs are not those of the release that the pack {} leads to",
            pack.name
        );
        let mut matched = Matched::default();
        let mut candidates = Candidates::default();
        for object in saved {
            let Some(kind) = pack.kind_of(object) else { continue };
            candidates.add(object);
            let is_selected =
                self.selection.has_kind(kind) && self.selection.select_and_record(object, &mut matched);
            if is_selected {
                report.add(self.predict_entry(kind, object, saved, &crds));
            }
        }
        if !self.selection.is_fully_matched(&matched) {
            report.problems.extend(self.selection.no_match_messages(&matched, &candidates));
        }
        report.notes.push(
            "This is a plan from a backup. The webhook, Compositions and live resources were not looked at."
                .to_owned(),
        );
        let next = if report.needs_user_action() {
            "decide on each error above, then run this again.".to_owned()
        } else {
            format!("the saved objects fit the new CRDs. Run `{TOOL} status` on the cluster.")
        };
        Ok(report.with_next_step(next))
    }

    /// Predicts what `migrate` would do with one object, and checks the converted object against the new schema.
    fn predict_entry(&self, kind: &Kind, object: &Value, saved: &[Value], crds: &Crds) -> Entry {
        let pack = self.pack;
        let target = conversion_target(kind, crds);
        let entry = if let Fate::Replaced(succession) = pack.fate(kind) {
            let step = predict_next_step(pack, succession, object, saved);
            let outcome = DriverOutcome { moves: Vec::new(), step };
            handovers::entry_from_outcome(
                EntryContext { pack, succession, actor: Actor::Migrator },
                object,
                Some(outcome),
            )
        } else {
            field_conversion_entry(pack, kind, object, crds, Actor::Migrator)
                .unwrap_or_else(|error| Entry::failed(object, format!("{error:#}")))
        };
        let schema_findings = match self.converted_object(kind, object, target) {
            Some(converted) if entry.state != State::Blocked => self.schema_findings(kind, &converted),
            _ => Vec::new(),
        };
        let diff = if self.shows_diffs { conversion_diff(pack, kind, object, target) } else { None };
        Entry { diff, ..entry }.with_findings(schema_findings)
    }

    /// The object as `migrate` would store it, or the successor that it would create. None if there is one already.
    fn converted_object(&self, kind: &Kind, object: &Value, target: &Target) -> Option<Value> {
        match self.pack.fate(kind) {
            Fate::InPlace => Some(convert_stored(self.pack, object, target).object),
            Fate::NewVersion(_) => Some(convert(self.pack, object, &[]).object),
            Fate::Replaced(_) if is_handed_over(object) => None,
            Fate::Replaced(_) => {
                let mut successor = convert(self.pack, object, &[]).object;
                // Status is not copied to a successor.
                Location::from_keys(&["status"]).remove(&mut successor);
                Some(successor)
            }
        }
    }

    /// An error for each place where `converted` violates the release's schema, unless the pack has a waiver for it: a
    /// breaking change that the pack's author has chosen to leave without a rule.
    fn schema_findings(&self, original_kind: &Kind, converted: &Value) -> Vec<Finding> {
        let fix = format!(
            "No rule covers that. Run `{TOOL} rules verify` on the two releases, and do not upgrade yet."
        );
        let kind = self.pack.kinds().find(|kind| kind.is_kind_of(converted)).unwrap_or(original_kind);
        let api_version = converted.key().api_version;
        let version = api_version.rsplit('/').next().unwrap_or_default();
        let Some(schema) = self.release.schema(kind, version) else {
            let message = format!("The new CRDs have no {} in this version.", kind.name);
            return vec![DOES_NOT_FIT.finding(Location::from_keys(&["kind"]), message, fix)];
        };
        let crd_name = original_kind.crd_name();
        let mut findings = Vec::new();
        for (at, misfit) in misfits(schema, converted) {
            let is_waived =
                self.pack.waivers.iter().any(|waiver| waiver.covers(&crd_name, Some(&at.pattern())));
            if !is_waived {
                let message = format!("After the upgrade, {at} {misfit}.");
                findings.push(DOES_NOT_FIT.finding(at, message, &fix));
            }
        }
        findings
    }
}
