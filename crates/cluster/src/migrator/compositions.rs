//! Reports the Compositions that use old kinds or fields, and the composites that are pinned to such a
//! `CompositionRevision` and so would not pick up a converted Composition.

use std::collections::HashMap;
use std::pin::pin;

use futures::TryStreamExt;
use linode_migrate_core::base::{CompositeSettings, Location, Object, escaped_scalar, text};
use linode_migrate_core::documents;
use linode_migrate_core::findings::registry::STILL_DECLARED;
use linode_migrate_core::findings::{Finding, Severity};
use linode_migrate_core::rules::{Pack, Stage};
use serde_json::Value;

use super::Migrator;
use super::report::{Entry, Report, State};
use crate::client::{ApiError, Collection};

/// The type of composite that a `CompositionRevision` is for.
#[derive(PartialEq, Eq, Hash)]
struct CompositeType {
    api_version: String,
    kind: String,
}

impl Migrator {
    pub(super) async fn report_outdated_compositions(
        &self,
        pack: &Pack,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        match self.outdated_entries(pack).await {
            Ok(entries) => {
                for entry in entries {
                    report.add(entry);
                }
            }
            Err(ApiError::Refused { code: 403, .. }) => report.note_forbidden_check(
                "Compositions were not checked: these credentials may not list them or their composites.",
            ),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// An entry for each Composition with old kinds or fields, and then for each composite that is pinned to one.
    async fn outdated_entries(&self, pack: &Pack) -> Result<Vec<Entry>, ApiError> {
        let field_rules = pack.for_stage(Stage::Fields);
        let mut entries = Vec::new();
        let mut compositions = pin!(self.cluster.list(Collection::of_crossplane("compositions"), None));
        while let Some(composition) = compositions.try_next().await? {
            entries.extend(composition_entry(pack, &field_rules, &composition));
        }
        for (CompositeType { api_version, kind }, revisions) in self.outdated_revisions(pack).await? {
            let Some(collection) = self.cluster.discover(&api_version, &kind).await? else { continue };
            let mut composites = pin!(self.cluster.list(collection, None));
            while let Some(composite) = composites.try_next().await? {
                entries.extend(pinned_entry(&composite, &revisions));
            }
        }
        Ok(entries)
    }

    /// The names of the `CompositionRevision`s with old kinds or fields.
    async fn outdated_revisions(&self, pack: &Pack) -> Result<HashMap<CompositeType, Vec<String>>, ApiError> {
        let mut names: HashMap<CompositeType, Vec<String>> = HashMap::new();
        let mut revisions = pin!(self.cluster.list(Collection::of_crossplane("compositionrevisions"), None));
        while let Some(revision) = revisions.try_next().await? {
            if documents::findings(pack, &revision).is_empty() {
                continue;
            }
            let type_ref = &revision["spec"]["compositeTypeRef"];
            let composite_type = CompositeType {
                api_version: text(&type_ref["apiVersion"]).to_owned(),
                kind: text(&type_ref["kind"]).to_owned(),
            };
            names.entry(composite_type).or_default().push(revision.name().to_owned());
        }
        Ok(names)
    }
}

/// The entry for a Composition, if it has old kinds or fields. `pack` has all the conversion rules, and `field_rules`
/// only those that can be applied before the upgrade, so none that changes a kind.
fn composition_entry(pack: &Pack, field_rules: &Pack, composition: &Value) -> Option<Entry> {
    let mut findings = documents::findings(pack, composition);
    if findings.is_empty() {
        return None;
    }
    for finding in &mut findings {
        // Cap each finding at a warning: the cluster's objects are converted whatever their Composition says.
        finding.severity = finding.severity.min(Severity::Warning);
    }
    let fix = if documents::findings(field_rules, composition).is_empty() {
        "Nothing to do until `migrate` has run. Then run `convert --write` on its source."
    } else {
        "Run `convert --only fields --write` on its source before the upgrade, and `convert --write` after `migrate`."
    };
    findings.push(still_declared("It composes old kinds or fields.".to_owned(), fix));
    Some(Entry::new(composition, State::Current).with_findings(findings))
}

/// The entry for a composite, if it is pinned to one of `outdated_revisions`.
fn pinned_entry(composite: &Value, outdated_revisions: &[String]) -> Option<Entry> {
    let settings = CompositeSettings::of(composite);
    let revision = settings.revision?;
    if !settings.is_pinned || !outdated_revisions.iter().any(|old| old == revision) {
        return None;
    }
    let message = format!(
        "It is pinned to the CompositionRevision {}, which composes old kinds or fields.",
        escaped_scalar(revision)
    );
    let fix = "Once the Composition is converted, point `compositionRevisionRef` at its new revision.";
    Some(Entry::new(composite, State::Current).with_findings(vec![still_declared(message, fix)]))
}

fn still_declared(message: String, fix: &str) -> Finding {
    STILL_DECLARED.finding(Location::from_keys(&["spec"]), message, fix)
}
