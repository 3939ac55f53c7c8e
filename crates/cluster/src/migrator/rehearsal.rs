//! `rehearse`: tests a new provider release in a second cluster. For each database it creates a trial copy (an
//! observe-only object of the new kind, with the same ID), reports what the provider observes, and deletes the copy.
//!
//! The original is the object that is copied. Its ID is its external name. A handover moves a database to an object of
//! the new kind, its successor, and the old object remains as an alias. A `Succession` pairs the old and the new kind.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::{StreamExt, TryStreamExt, stream};
use linode_migrate_core::base::names::{PREDECESSOR, TOOL};
use linode_migrate_core::base::{Location, Managed, Object, inline, join};
use linode_migrate_core::bridge::{CrdSummary, Crds};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::findings::registry::{CANNOT_MANAGE, SPEC_DIFFERS};
use linode_migrate_core::handover::{
    Step, Trial, TrialResult, is_active_successor, is_handed_over, is_trial_copy, predict_next_step, summary,
};
use linode_migrate_core::rules::Succession;
use serde_json::{Value, json};

use super::rehearsed::{Prediction, Rehearsed};
use super::report::{Entry, Report, State};
use super::selection::{Candidates, Matched, Selection};
use super::{Migrator, handovers};
use crate::client::{Cluster, Collection};

/// How many objects the error names, when the second cluster already has some of the names or IDs.
const CLASHES_SHOWN: usize = 5;

pub struct Rehearsal<'a> {
    /// The second cluster, which runs the new provider.
    pub second_cluster: &'a Cluster,
    pub selection: &'a Selection,
    /// The name of the `ProviderConfig` that every copy uses in place of its own.
    pub provider_config: Option<&'a str>,
    pub observe_timeout: Duration,
}

impl Migrator {
    /// The objects of the replaced kinds and their successors that have the selection's labels.
    pub async fn list_database_objects(&self) -> anyhow::Result<Vec<Value>> {
        let mut objects = Vec::new();
        for kind in self.cluster.pack.successions().flat_map(|succession| [succession.old, succession.new]) {
            let listed = self.cluster.list(Collection::of(kind), self.selection.labels.as_deref());
            objects.extend(listed.try_collect::<Vec<_>>().await?);
        }
        Ok(objects)
    }
}

impl Rehearsal<'_> {
    /// Rehearses the selected ones among `objects`, which come from the live cluster or from a backup. It first checks
    /// that the second cluster has the new CRDs and none of these databases, and then rehearses them concurrently.
    pub async fn run(&self, objects: &[Value]) -> anyhow::Result<Report> {
        let pack = &*self.second_cluster.pack;
        let crds = self.second_cluster.read_crds().await?;
        // The report is about the objects, so it says nothing of CRDs.
        let mut report = Report::new(pack, &Crds::default());
        report.crds.clear();
        let originals = self.select_originals(objects, &mut report);
        let trials: Vec<_> = originals
            .iter()
            .map(|&(succession, original)| {
                Ok(Trial { pack, succession, crd: upgraded_crd(&crds, succession)?, original })
            })
            .collect::<anyhow::Result<_>>()?;
        self.check_clashes_and_remove_stale_copies(trials.iter().map(|trial| trial.original)).await?;

        let index = index_by_name_and_id(objects);
        let entries =
            stream::iter(trials).map(|trial| self.rehearse_object(trial, first_handover_step(trial, &index)));
        for entry in entries.buffer_unordered(handovers::MAX_CONCURRENT).collect::<Vec<_>>().await {
            report.add(entry);
        }
        let next = advice(&report, originals.len());
        Ok(report.with_next_step(next))
    }

    /// Picks the object that manages each selected database, and reports the parts of the selection that match nothing.
    fn select_originals<'v>(
        &self,
        objects: &'v [Value],
        report: &mut Report,
    ) -> Vec<(Succession<'_>, &'v Value)> {
        let pack = &*self.second_cluster.pack;
        let mut matched = Matched::default();
        let mut candidates = Candidates::default();
        let mut originals = Vec::new();
        // Skip aliases: their successors have the same databases.
        for object in objects.iter().filter(|object| !is_handed_over(object) && !is_trial_copy(object)) {
            let Some(kind) = pack.kind_of(object) else { continue };
            let Some(succession) = pack.succession_from(kind).or(pack.succession_to(kind)) else { continue };
            candidates.add(object);
            // Skip a successor whose handover is under way: its old object has the same database.
            let is_inactive_successor =
                object.annotation(PREDECESSOR).is_some() && !is_active_successor(object);
            if is_inactive_successor || !self.selection.has_kind(kind) {
                continue;
            }
            let is_selected = self.selection.select_and_record(object, &mut matched);
            if is_selected {
                originals.push((succession, object));
            }
        }
        if !self.selection.is_fully_matched(&matched) {
            report.problems.extend(self.selection.no_match_messages(&matched, &candidates));
        }
        originals
    }

    /// Fails if the second cluster has an object with an original's name or ID, unless that is a trial copy.
    /// Otherwise deletes the trial copies that an interrupted run left there.
    async fn check_clashes_and_remove_stale_copies(
        &self,
        originals: impl Iterator<Item = &Value> + Clone,
    ) -> anyhow::Result<()> {
        let names: HashSet<_> = originals.clone().map(Object::name).collect();
        let ids: HashSet<_> = originals.filter_map(Managed::external_name).collect();
        let mut copies = Vec::new();
        let mut clashes = Vec::new();
        for kind in
            self.second_cluster.pack.successions().flat_map(|succession| [succession.old, succession.new])
        {
            let mut objects = pin!(self.second_cluster.list(Collection::of(kind), None));
            while let Some(object) = objects.try_next().await? {
                if is_trial_copy(&object) {
                    copies.push(object);
                } else if names.contains(object.name())
                    || object.external_name().is_some_and(|id| ids.contains(id))
                {
                    clashes.push(object.key());
                }
            }
        }
        if !clashes.is_empty() {
            bail!(
                "nothing was rehearsed: the second cluster has {} object(s) with one of the names or IDs already, such as \
                 {}. Use a cluster that does not know them",
                clashes.len(),
                join(clashes.iter().take(CLASHES_SHOWN))
            );
        }
        let removals = stream::iter(copies).map(|copy| self.second_cluster.remove_copy(copy));
        removals.buffer_unordered(self.second_cluster.concurrency).try_collect().await
    }

    /// Rehearses one object. `first_step` is how `migrate` would start its handover. It is None for an object of the
    /// new kind, which needs no handover.
    async fn rehearse_object(&self, trial: Trial<'_>, first_step: Option<Step>) -> Entry {
        let original = trial.original;
        let mut observation = match self.observe_copy(trial).await {
            Ok(observation) => observation,
            Err(error) => return Entry::failed(original, format!("{error:#}")),
        };
        // The usual fix is to downgrade the provider, but the live cluster is not upgraded yet.
        for finding in observation.findings.iter_mut().filter(|finding| finding.rule == CANNOT_MANAGE.id) {
            "Do not upgrade to it.".clone_into(&mut finding.fix);
        }
        let prediction = match first_step {
            Some(step) => predict_handover(original, step, &mut observation),
            None => predict_without_handover(&mut observation),
        };
        entry_for(original, observation, prediction)
    }

    /// Creates the trial copy, waits for the provider, and deletes the copy. An object without an ID gets no copy.
    async fn observe_copy(&self, trial: Trial<'_>) -> anyhow::Result<TrialResult> {
        let mut copy = match trial.build_copy(trial.original.name()) {
            Ok(copy) if copy.external_name().is_some() => copy,
            Ok(_) => return Ok(TrialResult::default()),
            Err(findings) => return Ok(TrialResult { findings, ..TrialResult::default() }),
        };
        if let Some(name) = self.provider_config {
            copy["spec"]["providerConfigRef"] = json!({"name": name});
        }
        let copy_with_status =
            self.second_cluster.create_copy_and_await_status(trial, &copy, self.observe_timeout).await?;
        let observation = trial.evaluate(&copy_with_status);
        self.second_cluster
            .remove_copy(copy_with_status)
            .await
            .context("its copy is left, and the next rehearsal removes that")?;
        Ok(observation)
    }
}

fn advice(report: &Report, original_count: usize) -> String {
    if report.findings().any(|finding| finding.rule == CANNOT_MANAGE.id) {
        "do not upgrade to this release of the provider. Rehearse again with the next one.".to_owned()
    } else if report.needs_user_action() {
        format!("deal with each error above, then run `{TOOL} rehearse` again.")
    } else if original_count == 0 {
        "nothing, as there is no object to rehearse.".to_owned()
    } else {
        format!("this release works for these objects. Run `{TOOL} status` on the live cluster.")
    }
}

fn upgraded_crd<'a>(crds: &'a Crds, succession: Succession<'_>) -> anyhow::Result<&'a CrdSummary> {
    match crds.get(succession.new) {
        Some(crd) if crds.is_successor_installed(succession) => Ok(crd),
        _ => bail!("the second cluster does not have the new provider's CRD {}", succession.new.crd_name()),
    }
}

/// For an original of the old kind: adds what would block its handover to `observation`, and predicts the result.
fn predict_handover(original: &Value, first_step: Step, observation: &mut TrialResult) -> Prediction {
    if let Step::Blocked(obstacles) = first_step {
        observation.findings.extend(obstacles);
    }
    if !observation.findings.is_empty() {
        Prediction::Stop
    } else if original.external_name().is_some() {
        Prediction::HandOver
    } else {
        Prediction::Create
    }
}

/// For an original of the new kind. `carried` has the live settings that the spec lacks and the provider would reset.
/// Only a handover copies them into the spec, so each becomes a finding that asks the user to add it.
fn predict_without_handover(observation: &mut TrialResult) -> Prediction {
    for (name, value) in std::mem::take(&mut observation.carried) {
        observation.findings.push(missing_setting_finding(&name, &value));
    }
    Prediction::ConvertFields
}

fn entry_for(original: &Value, observation: TrialResult, prediction: Prediction) -> Entry {
    let TrialResult { observed, carried, findings } = observation;
    let differences = findings.iter().filter(|finding| finding.rule == SPEC_DIFFERS.id);
    let differs = differences.map(|finding| finding.path.clone()).collect();
    let rehearsed = Rehearsed { observed, differs, carried, migrate: prediction };
    let steps = rehearsed.step_descriptions();
    Entry { steps, rehearsal: Some(rehearsed), ..Entry::new(original, State::Pending) }
        .with_findings(findings)
}

/// The object's name and, if it has one, its database's ID.
fn name_and_id(object: &Value) -> impl Iterator<Item = &str> {
    std::iter::once(object.name()).chain(object.external_name())
}

fn index_by_name_and_id(objects: &[Value]) -> HashMap<&str, Vec<&Value>> {
    let mut index: HashMap<&str, Vec<&Value>> = HashMap::new();
    for object in objects {
        for key in name_and_id(object) {
            index.entry(key).or_default().push(object);
        }
    }
    index
}

/// The first step that `migrate` would take on the trial's original. None if that has the new kind already.
fn first_handover_step(trial: Trial<'_>, index: &HashMap<&str, Vec<&Value>>) -> Option<Step> {
    let Trial { pack, succession, original, .. } = trial;
    if !succession.old.is_kind_of(original) {
        return None;
    }
    // `predict_next_step` needs only the objects that share a name or an ID with the original.
    let related: Vec<_> =
        name_and_id(original).flat_map(|key| &index[key]).map(|other| summary(other)).collect();
    Some(predict_next_step(pack, succession, original, &related))
}

fn missing_setting_finding(name: &str, value: &Value) -> Finding {
    let at = Location::from_keys(&["spec", "forProvider", name]);
    let message = format!("{at} is not set, and the provider would reset the value that it observes.");
    SPEC_DIFFERS.finding(at, message, format!("Write `{name}: {}` under forProvider.", inline(value)))
}
