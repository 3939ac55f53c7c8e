//! Reports the Compositions that use old kinds or fields, and the composites that are pinned to such a
//! `CompositionRevision` and so would not pick up a converted Composition.

use std::collections::HashMap;

use futures::{TryStreamExt, future};
use linode_migrate_core::base::{CompositeSettings, Location, Object, inline_str, text};
use linode_migrate_core::documents;
use linode_migrate_core::findings::registry::STILL_DECLARED;
use linode_migrate_core::findings::{Finding, Severity};
use linode_migrate_core::rules::{Pack, Stage};
use serde_json::Value;

use super::Migrator;
use super::report::{Entry, Report, State};
use crate::client::{ApiError, Collection};

impl Migrator {
    pub(super) async fn survey_compositions(&self, pack: &Pack, report: &mut Report) -> anyhow::Result<()> {
        match self.old_compositions(pack).await {
            Ok(entries) => entries.into_iter().for_each(|entry| report.add(entry)),
            Err(ApiError::Refused { code: 403, .. }) => {
                report.unchecked("Compositions", "list them or their composites");
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    async fn old_compositions(&self, pack: &Pack) -> Result<Vec<Entry>, ApiError> {
        let with_findings = |plural| {
            self.cluster.list(Collection::of_crossplane(plural), None).try_filter_map(|object| {
                let findings = documents::findings(pack, &object);
                future::ok((!findings.is_empty()).then_some((object, findings)))
            })
        };
        let fields_only = &pack.only(Stage::Fields);
        let composition = |(object, mut findings): (Value, Vec<Finding>)| {
            for finding in &mut findings {
                // Cap it at a warning: the cluster's objects are converted whatever their Composition says.
                finding.severity = finding.severity.min(Severity::Warning);
            }
            let fix = if documents::findings(fields_only, &object).is_empty() {
                "Nothing to do until `migrate` has run. Then run `convert --write` on its source."
            } else {
                "Run `convert --only fields --write` on its source before the upgrade, and `convert --write` after `migrate`."
            };
            findings.push(still_declared("It composes old kinds or fields.".to_owned(), fix));
            Entry::new(&object, State::Current).with(findings)
        };
        let mut entries: Vec<_> = with_findings("compositions").map_ok(composition).try_collect().await?;

        // The names of the revisions with old kinds or fields, by their composite's `apiVersion` and kind.
        let mut old_revisions: HashMap<(String, String), Vec<String>> = HashMap::new();
        let note = |(revision, _): (Value, _)| {
            let [api_version, kind] =
                ["apiVersion", "kind"].map(|key| text(&revision["spec"]["compositeTypeRef"][key]).to_owned());
            old_revisions.entry((api_version, kind)).or_default().push(revision.name().into());
            future::ok(())
        };
        with_findings("compositionrevisions").try_for_each(note).await?;
        for ((api_version, kind), revisions) in old_revisions {
            let Some(composites) = self.cluster.discover(&api_version, &kind).await? else { continue };
            let pinned = self
                .cluster
                .list(composites, None)
                .try_filter_map(|composite| future::ok(pinned(&composite, &revisions)));
            entries.extend(pinned.try_collect::<Vec<_>>().await?);
        }
        Ok(entries)
    }
}

fn pinned(composite: &Value, old_revisions: &[String]) -> Option<Entry> {
    let settings = CompositeSettings::of(composite);
    let revision = settings.revision?;
    (settings.is_pinned && old_revisions.iter().any(|old| old == revision)).then(|| {
        let message = format!(
            "It is pinned to the CompositionRevision {}, which composes old kinds or fields.",
            inline_str(revision)
        );
        let fix = "Once the Composition is converted, point `compositionRevisionRef` at its new revision.";
        Entry::new(composite, State::Current).with(vec![still_declared(message, fix)])
    })
}

fn still_declared(message: String, fix: &str) -> Finding {
    STILL_DECLARED.finding(Location::from_keys(&["spec"]), message, fix)
}
