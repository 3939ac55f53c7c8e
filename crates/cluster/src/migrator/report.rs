//! The `Report` of what a command found and did, with an `Entry` per object. Its JSON form is a stable interface: only
//! add to it.
//!
//! A finding is a note, warning or error about one object. The pack is the set of conversion rules. The bridge is our
//! widening of the CRDs, so that they accept old and new fields. A CRD's side is the provider that it belongs to, the
//! old (`Before`) or the new (`After`). A probe is a dry run that tests the bridge and the webhook. A source is
//! whatever keeps applying an object: a manifest, a Helm release or a composite.

use std::collections::BTreeMap;
use std::fmt;

use linode_migrate_core::base::{Object, ObjectKey, text};
use linode_migrate_core::bridge::Crds;
use linode_migrate_core::change::Side;
use linode_migrate_core::findings::{Finding, Topic};
use linode_migrate_core::rules::{Kind, Pack};
use serde::Serialize;
use serde_json::{Value, json};

use super::rehearsed::Rehearsed;
use crate::client::Probe;

/// An object's outcome. Reports list the objects in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    /// There is nothing to do.
    Current,
    Converted,
    /// An old-kind object whose database has moved to the new kind. Its edits are forwarded to the new object.
    Forwarding,
    /// An old-kind object that forwards nothing any more: a source declares the new object, or the new object is gone.
    Released,
    /// `rollback` has taken it back, `recover` has saved its database, or `finish` has taken the bridge out of this
    /// CRD.
    Restored,
    Removed,
    /// The command would change it, or has not finished with it.
    Pending,
    /// It has a finding that is an error.
    Blocked,
    Failed,
}

impl State {
    pub(super) fn is_blocked_or_failed(self) -> bool {
        matches!(self, Self::Blocked | Self::Failed)
    }

    pub(super) fn has_work_left(self) -> bool {
        self == Self::Pending || self.is_blocked_or_failed()
    }

    /// An explanation for the user, for the states whose name is not enough.
    pub(super) fn meaning(self) -> Option<&'static str> {
        match self {
            Self::Forwarding => Some(
                "Moved to the new kind. Edits of the old object are passed on until its source has that kind.",
            ),
            Self::Released => Some("Its source has the new kind now. `finish` deletes only the old object."),
            _ => None,
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(text(&json!(self)))
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    #[serde(flatten)]
    pub key: ObjectKey,
    pub state: State,
    /// What was done, or what comes next.
    pub steps: Vec<String>,
    pub findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The object before and after, when that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rehearsal: Option<Rehearsed>,
}

impl Entry {
    pub fn new(object: &Value, state: State) -> Self {
        Self {
            key: object.key(),
            state,
            steps: Vec::new(),
            findings: Vec::new(),
            error: None,
            diff: None,
            rehearsal: None,
        }
    }

    /// The entry of an object on which the work ended with `error`.
    pub fn failed(object: &Value, error: String) -> Self {
        Self { error: Some(error), ..Self::new(object, State::Failed) }
    }

    /// Adds findings without duplicates, and sets the state to `Blocked` if one is an error. A finding's `fix` is
    /// written for a manifest, so two sorts get another one here: those under `status`, and those about a replaced
    /// kind.
    pub fn with_findings(mut self, findings: Vec<Finding>) -> Self {
        if findings.iter().any(Finding::is_error) {
            self.state = State::Blocked;
        }
        for mut finding in findings {
            if finding.path.in_status() {
                "It needs no edit: only the provider writes status.".clone_into(&mut finding.fix);
            } else if finding.topic == Topic::Replaced {
                "Change the kind in its source only after `migrate`, with `convert --write`."
                    .clone_into(&mut finding.fix);
            }
            if !self.findings.contains(&finding) {
                self.findings.push(finding);
            }
        }
        self
    }
}

#[derive(Debug, Serialize)]
pub struct CrdState {
    pub name: String,
    /// Null when the CRD is not installed.
    pub side: Option<Side>,
    pub probe: Probe,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts about the cluster")]
pub struct Report {
    format_version: u32,
    pub pack: String,
    pub crds: Vec<CrdState>,
    /// What blocks more than one object.
    pub problems: Vec<String>,
    /// Remarks that block nothing, mostly about checks that could not be made.
    pub notes: Vec<String>,
    /// The objects that have a finding or are not `Current`. `summary` counts the others too.
    pub objects: Vec<Entry>,
    pub summary: BTreeMap<State, usize>,
    pub next: String,
    /// Nothing is missing from the bridge in any installed CRD.
    #[serde(skip)]
    pub(super) has_whole_bridge: bool,
    /// Some part of the bridge is in some CRD.
    #[serde(skip)]
    pub(super) has_any_of_bridge: bool,
    /// The installed provider is too old for this pack, and has to be upgraded to an intermediate release first.
    #[serde(skip)]
    pub(super) needs_intermediate_release: bool,
    /// How many stored objects the installed provider cannot decode. They keep it from starting.
    #[serde(skip)]
    pub(super) undecodable_count: usize,
    /// This release of the provider fails to decode what it reads from the cloud, so it can manage no database.
    #[serde(skip)]
    pub(super) provider_cannot_read_databases: bool,
    /// The `notes` that `note_forbidden_check` added, which block `finish`. A 403 on admission rules or roles is
    /// not among them.
    #[serde(skip)]
    pub(super) forbidden_checks: Vec<String>,
}

impl Report {
    /// A report without objects. It has the state of each CRD, and the problems that the CRDs alone show.
    pub(super) fn new(pack: &Pack, crds: &Crds) -> Self {
        let crds_to_bridge = || pack.kinds_changed_in_place().filter_map(|kind| crds.get(kind));
        let unprobed_state = |kind: &Kind| CrdState {
            name: kind.crd_name(),
            side: crds.side(pack, kind),
            probe: Probe::Untested,
        };
        let too_old = provider_too_old_problem(pack, crds);
        Self {
            format_version: 1,
            pack: pack.name.clone(),
            crds: pack.kinds().map(unprobed_state).collect(),
            has_whole_bridge: crds_to_bridge().all(|crd| crd.is_fully_bridged),
            has_any_of_bridge: crds_to_bridge().any(|crd| crd.is_partly_or_fully_bridged),
            needs_intermediate_release: too_old.is_some(),
            problems: too_old.into_iter().chain(unexpected_schema_problems(pack, crds)).collect(),
            ..Self::default()
        }
    }

    /// Counts the entry in `summary`, and keeps it in `objects` unless there is nothing to say about it.
    pub(super) fn add(&mut self, entry: Entry) {
        *self.summary.entry(entry.state).or_default() += 1;
        if entry.state != State::Current || !entry.findings.is_empty() {
            self.objects.push(entry);
        }
    }

    /// Adds findings to an object that `summary` has counted already, and moves it to the count of its new state.
    /// `entry_if_unlisted` is used if the object was counted without being put in `objects`.
    pub(super) fn add_findings(&mut self, entry_if_unlisted: Entry, findings: Vec<Finding>) {
        if findings.is_empty() {
            return;
        }
        let entry = match self.objects.iter().position(|listed| listed.key == entry_if_unlisted.key) {
            Some(index) => self.objects.swap_remove(index),
            None => entry_if_unlisted,
        };
        if let Some(count) = self.summary.get_mut(&entry.state) {
            *count -= 1;
        }
        self.summary.retain(|_, count| *count > 0);
        self.add(entry.with_findings(findings));
    }

    /// Replaces each entry of `objects` with the result of `change`, and updates `summary` to the new states.
    pub(super) fn map_entries(&mut self, change: impl Fn(Entry) -> Entry) {
        let entries = std::mem::take(&mut self.objects);
        // `add` counts each entry again. Keep only the count of the `Current` objects that are not in `objects`.
        self.summary.retain(|state, _| *state == State::Current);
        for entry in entries {
            if entry.state == State::Current {
                self.summary.entry(State::Current).and_modify(|count| *count -= 1);
            }
            self.add(change(entry));
        }
        self.summary.retain(|_, count| *count > 0);
    }

    /// Adds a note, once, that a check was skipped for lack of RBAC permission. Such a note blocks `finish`.
    pub(super) fn note_forbidden_check(&mut self, note: &str) {
        if !self.notes.iter().any(|existing| existing == note) {
            self.notes.push(note.to_owned());
            self.forbidden_checks.push(note.to_owned());
        }
    }

    pub(super) fn turn_forbidden_checks_into_problems(&mut self) {
        let forbidden_checks = std::mem::take(&mut self.forbidden_checks);
        self.notes.retain(|note| !forbidden_checks.contains(note));
        self.problems.extend(forbidden_checks);
    }

    /// Reports every CRD as not probed, so that the text has no `Webhook:` line.
    pub(super) fn omit_probe_results(&mut self) {
        for crd in &mut self.crds {
            crd.probe = Probe::Untested;
        }
    }

    /// Records the result of the probe on one CRD.
    pub(super) fn record_probe(&mut self, crd_name: &str, probe: &Probe) {
        if let Probe::Obstructed(reason) = probe {
            self.notes.push(format!("The webhook could not be tried on {crd_name}: {reason}"));
        }
        for crd in self.crds.iter_mut().filter(|crd| crd.name == crd_name) {
            crd.probe = probe.clone();
        }
    }

    /// Completes the report: sorts the objects, and sets the advice on what to do next.
    pub(super) fn with_next_step(mut self, next: impl Into<String>) -> Self {
        self.sort_objects();
        self.next = next.into();
        self
    }

    pub(super) fn sort_objects(&mut self) {
        self.objects
            .sort_by(|a, b| (a.state, &a.key.kind, &a.key.name).cmp(&(b.state, &b.key.kind, &b.key.name)));
    }

    pub(super) fn has_object_in(&self, state: State) -> bool {
        self.summary.contains_key(&state)
    }

    /// The findings of all objects.
    pub(super) fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.objects.iter().flat_map(|entry| &entry.findings)
    }

    /// Each object on which the work failed, with its error.
    pub(super) fn failures(&self) -> impl Iterator<Item = (&ObjectKey, &str)> {
        self.objects.iter().filter_map(|entry| entry.error.as_deref().map(|error| (&entry.key, error)))
    }

    pub(super) fn has_finding_on(&self, topic: Topic) -> bool {
        self.findings().any(|finding| finding.topic == topic)
    }

    /// Whether some source still has to be converted or corrected.
    pub(super) fn has_unconverted_sources(&self) -> bool {
        self.has_object_in(State::Forwarding)
            || self.findings().any(|finding| finding.topic.is_about_a_source())
    }

    /// The number of installed CRDs on `side`.
    pub(super) fn count_crds_on(&self, side: Side) -> usize {
        self.crds.iter().filter(|crd| crd.side == Some(side)).count()
    }

    pub(super) fn has_old_provider_crds(&self) -> bool {
        self.count_crds_on(Side::Before) > 0
    }

    pub(super) fn has_new_provider_crds(&self) -> bool {
        self.count_crds_on(Side::After) > 0
    }

    /// The worst result among the CRDs' probes.
    pub(super) fn worst_probe(&self) -> Probe {
        self.crds.iter().map(|crd| crd.probe.clone()).max().unwrap_or(Probe::Untested)
    }

    pub fn needs_user_action(&self) -> bool {
        self.has_object_in(State::Blocked) || self.has_object_in(State::Failed) || !self.problems.is_empty()
    }

    pub fn has_work_left(&self) -> bool {
        self.needs_user_action() || self.has_object_in(State::Pending)
    }
}

/// A pack can follow an earlier one, for the provider's previous breaking upgrade. This is the problem for a cluster
/// that has skipped that upgrade: one of its CRDs still has a field that the earlier pack removes.
fn provider_too_old_problem(pack: &Pack, crds: &Crds) -> Option<String> {
    let (earlier_pack, release) = pack.earlier()?;
    pack.kinds().find_map(|kind| {
        let path = crds.get(kind)?.field_removed_by_earlier_pack.as_ref()?;
        Some(format!(
            "The provider must first go through {release}: {} still has {path}. Make that upgrade with the \
             chart and these commands on the pack {}. Without it, such fields lose their values.",
            kind.crd_name(),
            earlier_pack.name
        ))
    })
}

fn unexpected_schema_problems(pack: &Pack, crds: &Crds) -> Vec<String> {
    let mut problems = Vec::new();
    for kind in pack.kinds() {
        let Some(crd) = crds.get(kind) else { continue };
        for path in &crd.fields_without_rule {
            let name = kind.crd_name();
            problems.push(format!(
                "{name}: {path} has a schema that the rules do not expect, and is left alone."
            ));
        }
    }
    problems
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Entry, Report, State};

    #[test]
    fn a_state_that_no_object_has_any_more_leaves_the_summary() {
        let mut report = Report::default();
        report.objects.push(Entry::new(&json!({"kind": "MySQL", "metadata": {"name": "a"}}), State::Current));
        report.summary.insert(State::Current, 1);
        report.map_entries(|entry| Entry { state: State::Blocked, ..entry });
        assert_eq!(report.summary, [(State::Blocked, 1)].into());
    }
}
