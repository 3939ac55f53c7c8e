//! `plan --from`: plans the migration of objects from a backup against a provider release's CRDs, without a cluster.
//! The pack is the set of conversion rules. A successor is the new-kind object that replaces one of an old kind.

use anyhow::ensure;
use linode_migrate_core::authoring::Release;
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::{Location, Object};
use linode_migrate_core::bridge::{Crd, Crds};
use linode_migrate_core::change::Side;
use linode_migrate_core::engine::{convert, convert_stored};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::findings::registry::DOES_NOT_FIT;
use linode_migrate_core::handover::{Actor, is_handed_over, predict_next_step};
use linode_migrate_core::openapi::misfits;
use linode_migrate_core::rules::{Fate, Kind, Pack};
use serde_json::Value;

use super::diff::diff;
use super::handovers::{self, Case};
use super::plan::{installed_target, preview_fields};
use super::report::{Entry, Report, State};
use super::selection::{Candidates, Matched, Selection};
use crate::client::DriverOutcome;

pub struct SavedPlan<'a> {
    /// The pack, already adapted to whether `release` has lists or plain objects.
    pub pack: &'a Pack,
    pub release: &'a Release,
    pub selection: &'a Selection,
    pub shows_diffs: bool,
}

impl SavedPlan<'_> {
    pub fn plan(&self, saved: &[Value]) -> anyhow::Result<Report> {
        let (pack, mut crds) = (self.pack, Crds::default());
        for kind in pack.kinds() {
            crds.set(kind, self.release.crd(kind).map(|crd| Crd::read(pack, kind, crd)).transpose()?);
        }
        let mut report = Report::new(pack, &crds);
        ensure!(
            report.count_on(Side::After) > 0,
            "the CRDs are not those of the release that the pack {} leads to",
            pack.name
        );
        let (mut matched, mut all) = (Matched::default(), Candidates::default());
        for (kind, object) in saved.iter().filter_map(|object| Some((pack.kind_of(object)?, object))) {
            all.add(object);
            if self.selection.has_kind(kind) && self.selection.selects(object, &mut matched) {
                report.add(self.entry(kind, object, saved, &crds));
            }
        }
        if !self.selection.is_met(&matched) {
            report.problems.extend(self.selection.misses(&matched, &all));
        }
        report.notes.push(
            "This is a plan from a backup. The webhook, Compositions and live resources were not looked at."
                .to_owned(),
        );
        let next = if report.needs_a_person() {
            "decide on each error above, then run this again.".to_owned()
        } else {
            format!("the saved objects fit the new CRDs. Run `{TOOL} status` on the cluster.")
        };
        Ok(report.with_next_step(next))
    }

    /// Predicts what `migrate` would do with one object, and checks the converted object against the new schema.
    fn entry(&self, kind: &Kind, object: &Value, saved: &[Value], crds: &Crds) -> Entry {
        let (pack, target) = (self.pack, installed_target(kind, crds));
        let (entry, converted) = match pack.fate(kind) {
            Fate::Replaced(succession) => {
                let ending = DriverOutcome {
                    actions: Vec::new(),
                    step: predict_next_step(pack, succession, object, saved),
                };
                let entry =
                    handovers::entry(Case { pack, succession, actor: Actor::Migrator }, object, Some(ending));
                let mut successor = convert(pack, object, &[]).object;
                // Status is not copied to a successor.
                Location::from_keys(&["status"]).remove(&mut successor);
                (entry, (!is_handed_over(object)).then_some(successor))
            }
            fate => {
                let failed =
                    |error| Entry { error: Some(format!("{error:#}")), ..Entry::new(object, State::Failed) };
                let entry = preview_fields(pack, kind, object, crds, Actor::Migrator).unwrap_or_else(failed);
                let is_in_place = matches!(fate, Fate::InPlace);
                let converted = if is_in_place {
                    convert_stored(pack, object, target)
                } else {
                    convert(pack, object, &[])
                };
                (entry, Some(converted.object))
            }
        };
        let misfits = match converted {
            Some(converted) if entry.state != State::Blocked => self.misfits(kind, &converted),
            _ => Vec::new(),
        };
        let diff = if self.shows_diffs { diff(pack, kind, object, target) } else { None };
        Entry { diff, ..entry }.with(misfits)
    }

    /// A finding for each place where `converted` violates the release's schema, unless the pack waives it.
    fn misfits(&self, original_kind: &Kind, converted: &Value) -> Vec<Finding> {
        let fix = format!(
            "No rule covers that. Run `{TOOL} rules verify` on the two releases, and do not upgrade yet."
        );
        let finding = |at, message| DOES_NOT_FIT.finding(at, message, &fix);
        let kind = self.pack.kinds().find(|kind| kind.is_kind_of(converted)).unwrap_or(original_kind);
        let version = converted.key().api_version;
        let Some(schema) = self.release.schema(kind, version.rsplit('/').next().unwrap_or_default()) else {
            return vec![finding(
                Location::from_keys(&["kind"]),
                format!("The new CRDs have no {} in this version.", kind.name),
            )];
        };
        let is_waived = |at: &Location| {
            self.pack
                .waivers
                .iter()
                .any(|waiver| waiver.covers(&original_kind.crd_name(), Some(&at.pattern())))
        };
        let unfit = misfits(schema, converted).into_iter().filter(|(at, _)| !is_waived(at));
        unfit.map(|(at, misfit)| finding(at.clone(), format!("After the upgrade, {at} {misfit}."))).collect()
    }
}
