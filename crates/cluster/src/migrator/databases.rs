//! Builds and renders the table of `status --databases`: one row for each database, with its progress towards the new
//! kind. A handover is that move. A source is whatever keeps applying an object: a manifest, Helm release or composite.

use std::collections::{BTreeMap, HashMap};

use futures::{TryStreamExt, future};
use linode_migrate_core::base::{Managed, Object, ObjectKey, Source, join, one_line};
use linode_migrate_core::change::Side;
use linode_migrate_core::findings::{Finding, Topic};
use linode_migrate_core::handover::{helm_release, is_deferred, is_forwarding, is_handed_over};
use serde::Serialize;
use serde_json::Value;

use super::Migrator;
use super::markdown::escaped;
use super::report::{Entry, Report};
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
    Deferred,
    /// The database is handed over, but its source still has the old kind.
    Moved,
    Done,
}

/// Names the object's source: its controller, or else its Helm release, or else the field manager that applies it.
fn declarer(object: &Value) -> Option<String> {
    let owner = object.controller().map(|owner| ObjectKey::from(owner).to_string());
    let release = || helm_release(object).map(|(namespace, name)| format!("Helm release {namespace}/{name}"));
    owner.or_else(release).or_else(|| Some(Source::all(object).next()?.manager().to_owned()))
}

impl Migrator {
    pub(super) async fn databases(&self, report: &Report) -> Result<Vec<Database>, ApiError> {
        let entries: HashMap<_, _> =
            report.objects.iter().map(|entry| ((&*entry.key.kind, &*entry.key.name), entry)).collect();
        let move_needs = if report.count_on(Side::Before) > 0 { "the provider's upgrade" } else { "migrate" };
        let mut rows = BTreeMap::new();
        for succession in self.cluster.pack.successions() {
            // The old kind comes second, so that its row replaces that of the new-kind object of the same name.
            for kind in [succession.new, succession.old] {
                let add = |object: Value| {
                    let findings = entries
                        .get(&(object.kind(), object.name()))
                        .map_or(&[][..], |entry: &&Entry| &entry.findings);
                    let (state, step) = match &object {
                        _ if kind == succession.new => (Progress::Done, None),
                        old if is_forwarding(old) => (Progress::Moved, Some("the new kind in its source")),
                        old if is_handed_over(old) => return future::ok(()),
                        _ if findings.iter().any(|finding| finding.topic == Topic::Deferred) => {
                            (Progress::Deferred, Some("the end of its deferral"))
                        }
                        _ => (Progress::NotMoved, Some(move_needs)),
                    };
                    let needs_user =
                        |finding: &&Finding| finding.is_error() || finding.topic.is_about_a_source();
                    let rules = join(findings.iter().filter(needs_user).map(|finding| &finding.rule));
                    let row = Database {
                        name: object.name().to_owned(),
                        kind: if state == Progress::Moved { &succession.new.name } else { &kind.name }
                            .clone(),
                        id: object.external_name().map(str::to_owned),
                        declared_by: declarer(&object),
                        state,
                        waits_for: if rules.is_empty() {
                            step.map(str::to_owned)
                        } else {
                            Some(format!("you: {rules}"))
                        },
                    };
                    rows.insert((row.name.clone(), &succession.old.name), row);
                    future::ok(())
                };
                self.objects(kind).try_for_each(add).await?;
            }
        }
        Ok(rows.into_values().collect())
    }

    /// How many of the selected objects still have to be handed over.
    pub async fn count_unmoved(&self) -> Result<usize, ApiError> {
        let (pack, mut count) = (&*self.cluster.pack, 0);
        for kind in self.kinds().filter(|kind| pack.succession_from(kind).is_some()) {
            let is_unmoved = |old: &Value| !is_handed_over(old) && !is_deferred(pack, old);
            count = self
                .objects(kind)
                .try_fold(count, |count, old| future::ok(count + usize::from(is_unmoved(&old))))
                .await?;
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

    pub fn to_text(rows: &[Self]) -> String {
        let rows: Vec<_> =
            [HEADINGS.map(str::to_uppercase)].into_iter().chain(rows.iter().map(Self::cells)).collect();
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

    pub fn to_markdown(rows: &[Self]) -> String {
        let head = [HEADINGS.map(str::to_owned), HEADINGS.map(|_| "---".to_owned())];
        let rows = head.into_iter().chain(rows.iter().map(|row| row.cells().map(|cell| escaped(&cell))));
        rows.flat_map(|cells| ["| ".to_owned(), cells.join(" | "), " |\n".to_owned()]).collect()
    }
}
