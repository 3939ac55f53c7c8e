//! Builds and renders the table of `status --databases`: one row for each database, with its progress towards the new
//! kind. A handover is that move. A source is whatever keeps applying an object: a manifest, Helm release or composite.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;

use futures::TryStreamExt;
use linode_migrate_core::base::{Managed, Object, ObjectKey, Source, join, one_line};
use linode_migrate_core::findings::{Finding, Topic};
use linode_migrate_core::handover::{helm_release, is_deferred, is_forwarding, is_handed_over};
use linode_migrate_core::rules::{Kind, Succession};
use serde::Serialize;
use serde_json::Value;

use super::Migrator;
use super::markdown::escaped;
use super::report::Report;
use crate::client::ApiError;

const HEADINGS: [&str; 6] = ["Name", "Kind", "ID", "Declared by", "State", "Waits for"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Database {
    name: String,
    /// The kind of the object that manages the database.
    kind: String,
    id: Option<String>,
    declared_by: Option<String>,
    state: Progress,
    waits_for: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Progress {
    NotMoved,
    /// The user has put the handover off.
    Deferred,
    /// The database is handed over, but its source still has the old kind.
    Moved,
    Done,
}

impl Progress {
    /// The progress of the database of `object`, which has `kind`. None for an old object that no longer forwards its
    /// edits: the object of the new kind stands for that database.
    fn of(succession: Succession<'_>, kind: &Kind, object: &Value, findings: &[Finding]) -> Option<Self> {
        if kind == succession.new {
            Some(Self::Done)
        } else if is_forwarding(object) {
            Some(Self::Moved)
        } else if is_handed_over(object) {
            None
        } else if findings.iter().any(|finding| finding.topic == Topic::HandoverDeferred) {
            Some(Self::Deferred)
        } else {
            Some(Self::NotMoved)
        }
    }
}

/// What a database waits for. Findings that the user has to act on take precedence over its next step.
fn waits_for(progress: Progress, findings: &[Finding], has_old_provider: bool) -> Option<String> {
    let for_user = findings.iter().filter(|finding| finding.is_error() || finding.topic.is_about_a_source());
    let rules = join(for_user.map(|finding| &finding.rule));
    if !rules.is_empty() {
        return Some(format!("you: {rules}"));
    }
    let next_step = match progress {
        Progress::NotMoved if has_old_provider => "the provider's upgrade",
        Progress::NotMoved => "migrate",
        Progress::Deferred => "the end of its deferral",
        Progress::Moved => "the new kind in its source",
        Progress::Done => return None,
    };
    Some(next_step.to_owned())
}

/// Names the object's source: its controller, or else its Helm release, or else the field manager that applies it.
fn source_name(object: &Value) -> Option<String> {
    if let Some(owner) = object.controller() {
        return Some(ObjectKey::from(owner).to_string());
    }
    if let Some((namespace, name)) = helm_release(object) {
        return Some(format!("Helm release {namespace}/{name}"));
    }
    Source::all(object).next().map(|source| source.manager().to_owned())
}

impl Migrator {
    /// The table's rows, sorted by name. `report` supplies each object's findings.
    pub(super) async fn databases(&self, report: &Report) -> Result<Vec<Database>, ApiError> {
        let entries: HashMap<_, _> =
            report.objects.iter().map(|entry| ((&*entry.key.kind, &*entry.key.name), entry)).collect();
        let has_old_provider = report.has_old_provider_crds();
        let mut rows = BTreeMap::new();
        for succession in self.cluster.pack.successions() {
            // The old kind comes second, so that its row replaces that of the new-kind object of the same name.
            for kind in [succession.new, succession.old] {
                let mut objects = pin!(self.selected_objects(kind));
                while let Some(object) = objects.try_next().await? {
                    let findings: &[Finding] = match entries.get(&(object.kind(), object.name())) {
                        Some(entry) => &entry.findings,
                        None => &[],
                    };
                    let Some(progress) = Progress::of(succession, kind, &object, findings) else { continue };
                    let managing_kind = if progress == Progress::Moved { succession.new } else { kind };
                    let row = Database {
                        name: object.name().to_owned(),
                        kind: managing_kind.name.clone(),
                        id: object.external_name().map(str::to_owned),
                        declared_by: source_name(&object),
                        state: progress,
                        waits_for: waits_for(progress, findings, has_old_provider),
                    };
                    rows.insert((row.name.clone(), &succession.old.name), row);
                }
            }
        }
        Ok(rows.into_values().collect())
    }

    /// How many of the selected objects still have to be handed over.
    pub async fn count_pending_handovers(&self) -> Result<usize, ApiError> {
        let pack = &*self.cluster.pack;
        let mut count = 0;
        for kind in self.selected_kinds().filter(|kind| pack.succession_from(kind).is_some()) {
            let mut objects = pin!(self.selected_objects(kind));
            while let Some(old) = objects.try_next().await? {
                if !is_handed_over(&old) && !is_deferred(pack, &old) {
                    count += 1;
                }
            }
        }
        Ok(count)
    }
}

impl Database {
    fn cells(&self) -> [String; 6] {
        let state = serde_json::json!(self.state);
        [
            Some(&*self.name),
            Some(&self.kind),
            self.id.as_deref(),
            self.declared_by.as_deref(),
            state.as_str(),
            self.waits_for.as_deref(),
        ]
        .map(|cell| one_line(cell.unwrap_or("-")))
    }

    pub fn to_text(databases: &[Self]) -> String {
        let mut rows = vec![HEADINGS.map(str::to_uppercase)];
        rows.extend(databases.iter().map(Self::cells));
        let widths: Vec<_> = (0..HEADINGS.len())
            .map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0))
            .collect();
        let line = |row: &[String; 6]| {
            let cells: Vec<_> =
                row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
            cells.join("  ").trim_end().to_owned() + "\n"
        };
        rows.iter().map(line).collect()
    }

    pub fn to_markdown(databases: &[Self]) -> String {
        let mut rows = vec![HEADINGS.map(str::to_owned), HEADINGS.map(|_| "---".to_owned())];
        rows.extend(databases.iter().map(|database| database.cells().map(|cell| escaped(&cell))));
        let lines: Vec<_> = rows.iter().map(|cells| format!("| {} |\n", cells.join(" | "))).collect();
        lines.concat()
    }
}
