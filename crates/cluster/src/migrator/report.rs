//! The `Report` of what a command found and did. Its JSON form is a stable interface: only add to it.
//! The bridge is our widening of the CRDs, so that they accept old and new fields. A CRD's side is the provider that it
//! belongs to, the old (`Before`) or the new (`After`). A probe is a dry run that tests the bridge and the webhook.
//! A source is whatever keeps applying an object: a manifest, a Helm release or a composite.

use std::collections::BTreeMap;
use std::fmt;

use linode_migrate_core::base::{Object, ObjectKey, text};
use linode_migrate_core::bridge::Crds;
use linode_migrate_core::change::Side;
use linode_migrate_core::findings::{Finding, Topic};
use linode_migrate_core::rules::Pack;
use serde::Serialize;
use serde_json::{Value, json};

use super::rehearsed::Rehearsed;
use crate::client::Probe;

/// An object's outcome. The order matters: from `Pending` on, there is work left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    /// There is nothing to do.
    Current,
    Converted,
    /// An old-kind object whose database has moved to the new kind. Its edits are forwarded to the new object.
    Forwarding,
    /// An old-kind object that forwards nothing any more, because a source declares the new object or that is gone.
    Released,
    Restored,
    Removed,
    /// It will change.
    Pending,
    /// It needs a decision.
    Blocked,
    Failed,
}

impl State {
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

    /// Adds findings without duplicates, and blocks the object if one is an error. A finding in `status` or about a
    /// replaced kind gets a fix that suits a stored object.
    pub fn with(mut self, findings: Vec<Finding>) -> Self {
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
    pub(super) is_bridged: bool,
    /// Some part of the bridge is in some CRD.
    #[serde(skip)]
    pub(super) is_widened: bool,
    /// The provider has to go through a later release first.
    #[serde(skip)]
    pub(super) is_outdated: bool,
    /// How many objects keep the provider from starting.
    #[serde(skip)]
    pub(super) undecodable: usize,
    /// This release of the provider fails to decode the live resources.
    #[serde(skip)]
    pub(super) provider_cannot_manage: bool,
    /// The notes on checks that were not permitted.
    #[serde(skip)]
    pub(super) missing_rights: Vec<String>,
}

impl Report {
    pub(super) fn new(pack: &Pack, crds: &Crds) -> Self {
        let mut report = Self { format_version: 1, pack: pack.name.clone(), ..Self::default() };
        report.is_bridged = pack.in_place().filter_map(|kind| crds.get(kind)).all(|crd| crd.is_fully_bridged);
        report.is_widened = pack.in_place().filter_map(|kind| crds.get(kind)).any(|crd| crd.is_widened);
        let outdated_field = pack.kinds().find_map(|kind| {
            let path = crds.get(kind)?.outdated_field.as_ref()?;
            Some((kind, path))
        });
        if let Some((kind, path)) = outdated_field
            && let Some((earlier_pack, release)) = pack.earlier()
        {
            report.is_outdated = true;
            report.problems.push(format!(
                "The provider must first go through {release}: {} still has {path}. Make that upgrade with the \
                 chart and these commands on the pack {}. Without it, such fields lose their values.",
                kind.crd_name(),
                earlier_pack.name
            ));
        }
        for kind in pack.kinds() {
            let name = kind.crd_name();
            for path in crds.get(kind).into_iter().flat_map(|crd| &crd.unexpected) {
                report.problems.push(format!(
                    "{name}: {path} has a schema that the rules do not expect, and is left alone."
                ));
            }
            report.crds.push(CrdState { name, side: crds.side(pack, kind), probe: Probe::Untested });
        }
        report
    }

    pub(super) fn add(&mut self, entry: Entry) {
        *self.summary.entry(entry.state).or_default() += 1;
        if entry.state != State::Current || !entry.findings.is_empty() {
            self.objects.push(entry);
        }
    }

    /// Adds findings to an object that `summary` has counted already, and moves it to the count of its new state.
    pub(super) fn add_findings(&mut self, entry: Entry, findings: Vec<Finding>) {
        if findings.is_empty() {
            return;
        }
        let entry = match self.objects.iter().position(|listed| listed.key == entry.key) {
            Some(index) => self.objects.swap_remove(index),
            None => entry,
        };
        if let Some(count) = self.summary.get_mut(&entry.state) {
            *count -= 1;
        }
        self.summary.retain(|_, count| *count > 0);
        self.add(entry.with(findings));
    }

    /// Adds a note, once, about a check that these credentials may not make. Such a note blocks `finish`.
    pub(super) fn note_missing_right(&mut self, note: &str) {
        if !self.notes.iter().any(|existing| existing == note) {
            self.notes.push(note.to_owned());
            self.missing_rights.push(note.to_owned());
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

    pub(super) fn has(&self, state: State) -> bool {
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
    pub(super) fn has_old_sources(&self) -> bool {
        self.has(State::Forwarding) || self.findings().any(|finding| finding.topic.is_about_a_source())
    }

    /// The number of installed CRDs on `side`.
    pub(super) fn count_on(&self, side: Side) -> usize {
        self.crds.iter().filter(|crd| crd.side == Some(side)).count()
    }

    /// The worst result among the CRDs' probes.
    pub(super) fn probe(&self) -> Probe {
        self.crds.iter().map(|crd| crd.probe.clone()).max().unwrap_or(Probe::Untested)
    }

    pub fn needs_a_person(&self) -> bool {
        self.has(State::Blocked) || self.has(State::Failed) || !self.problems.is_empty()
    }

    pub fn has_work_left(&self) -> bool {
        self.needs_a_person() || self.has(State::Pending)
    }
}
