//! Reports how the upgrade affects apps: the Argo CD Applications, Flux Kustomizations and `HelmRelease`s that apply
//! the objects. An app is found by its objects' tracking labels or annotations, even if it runs in another cluster.
//! `Apps::record` files each listed object under its app, and `Apps::add_findings_to` then reads the apps and reports.
//!
//! A handover moves a database to a new-kind object, its successor. The old-kind object remains as an alias. An alias
//! is released once it no longer forwards edits to the successor.

mod affected;
mod app;
mod argo_cd;
mod flux;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use futures::{TryStreamExt, future};
use linode_migrate_core::admission::sources;
use linode_migrate_core::base::names::{PREDECESSOR, TOOL};
use linode_migrate_core::base::{Location, Object, ObjectKey, Versioned};
use linode_migrate_core::bridge::Crds;
use linode_migrate_core::change::Side;
use linode_migrate_core::findings::registry::ALIAS_DECLARED;
use linode_migrate_core::findings::{Finding, Topic};
use linode_migrate_core::handover::{Actor, Handover, Phase, is_handed_over, overrides_argo_cd_exemption};
use linode_migrate_core::rules::{Kind, Pack};
use serde_json::{Value, json};

use self::affected::{AffectedObjects, ReleasedAlias, short_list};
use self::app::{App, AppKind, AppName, AppResource};
use super::report::{Entry, Report, State};
use super::stage::Stage;
use crate::client::{ApiError, Cluster, Collection};

type ByApp<T> = BTreeMap<AppName, T>;

/// Collects each app's affected objects while a command lists the objects.
pub struct Apps<'a> {
    pack: &'a Pack,
    crds: &'a Crds,
    actor: Actor,
    affected: RefCell<ByApp<AffectedObjects>>,
}

impl<'a> Apps<'a> {
    pub fn new(pack: &'a Pack, crds: &'a Crds, actor: Actor) -> Self {
        Self { pack, crds, actor, affected: RefCell::default() }
    }

    /// Adds the object to the affected objects of its app, if it has one.
    pub fn record(&self, kind: &Kind, object: &Value) {
        if object.is_deleting() {
            return;
        }
        let Some(app) = AppName::of(object) else { return };
        let mut affected_by_app = self.affected.borrow_mut();
        let affected = affected_by_app.entry(app).or_default();
        affected.sample_object.get_or_insert_with(|| object.key());
        if let Some(succession) = self.pack.succession_from(kind) {
            self.record_old_kind_object(succession.new, object, affected);
        } else {
            self.record_field_differences(kind, object, affected);
            record_if_successor(object, affected);
        }
    }

    /// Whether the report is about `migrate`. Otherwise it is about `rollback`.
    fn is_for_migrate(&self) -> bool {
        self.actor == Actor::Migrator
    }

    fn record_old_kind_object(&self, new_kind: &Kind, object: &Value, affected: &mut AffectedObjects) {
        if self.is_for_migrate() && !is_handed_over(object) {
            affected.awaiting_handover.push(object.key());
        }
        if self.is_for_migrate() && overrides_argo_cd_exemption(object) {
            affected.without_prune_exemption.push(object.key());
        }
        if matches!(Handover::on(object), Ok(Some(mark)) if mark.phase == Phase::Released) {
            let successor_kind = new_kind.name.clone();
            affected.released_aliases.push(ReleasedAlias { key: object.key(), successor_kind });
        }
    }

    /// Records an object whose manifest is written for the other version of the provider. Our webhook converts such
    /// fields, so the stored object differs from Git.
    fn record_field_differences(&self, kind: &Kind, object: &Value, affected: &mut AffectedObjects) {
        let pack = self.pack;
        let old_field_findings =
            if self.is_for_migrate() { sources::old_form_findings(pack, kind, object) } else { Vec::new() };
        let is_manifest_too_old = !old_field_findings.is_empty();
        let provider_is_or_will_be_old =
            !self.is_for_migrate() || self.crds.side(pack, kind) == Some(Side::Before);
        let is_manifest_too_new =
            provider_is_or_will_be_old && !sources::new_form_findings(pack, kind, object).is_empty();
        if is_manifest_too_old || is_manifest_too_new {
            affected.differing_from_git.push(object.key());
        }
        if old_field_findings.iter().any(|finding| finding.topic == Topic::SourceSetsRemovedField) {
            affected.with_removed_fields.push(object.key());
        }
    }

    /// Reads the recorded apps, and adds an entry for each one that has findings.
    pub async fn add_findings_to(self, cluster: &Cluster, report: &mut Report) -> Result<(), ApiError> {
        let affected_by_app = self.affected.into_inner();
        let mut sample_objects = ByApp::new();
        for (name, affected) in &affected_by_app {
            if let Some(sample_object) = &affected.sample_object {
                sample_objects.insert(name.clone(), sample_object.clone());
            }
        }
        let apps = read_apps(cluster, &sample_objects, report).await?;
        for (name, affected) in &affected_by_app {
            let app = apps.get(name);
            let mut findings = name.findings(app, affected);
            findings.extend(aliases_still_in_git_finding(app, affected));
            if !findings.is_empty() {
                report.add(Entry::new(&json!(name.key()), State::Current).with_findings(findings));
            }
        }
        Ok(())
    }
}

fn record_if_successor(object: &Value, affected: &mut AffectedObjects) {
    if object.annotation(PREDECESSOR).is_some() {
        affected.successors.push(object.key());
        if overrides_argo_cd_exemption(object) {
            affected.without_prune_exemption.push(object.key());
        }
    }
}

/// A sentence for each app that would put these objects back once they are deleted.
pub async fn self_healing_problems(
    cluster: &Cluster,
    objects: &[Value],
    report: &mut Report,
) -> Result<Vec<String>, ApiError> {
    let mut sample_objects = ByApp::new();
    for object in objects {
        if let Some(name) = AppName::of(object) {
            sample_objects.insert(name, object.key());
        }
    }
    let mut problems = Vec::new();
    for (name, app) in read_apps(cluster, &sample_objects, report).await? {
        if let Some(remedy) = app.how_to_suspend() {
            let key = name.key();
            problems.push(format!(
                "{key} delivers our chart, and would bring the webhooks back. First {remedy}."
            ));
        }
    }
    Ok(problems)
}

/// Reads the named apps. Each comes with one of its objects, to tell apart Argo CD Applications of the same name. It
/// omits an app that is not in this cluster, or that these credentials may not list.
async fn read_apps(
    cluster: &Cluster,
    sample_objects: &ByApp<ObjectKey>,
    report: &mut Report,
) -> Result<ByApp<App>, ApiError> {
    let mut apps = ByApp::new();
    for app_kind in AppKind::ALL {
        let wanted: Vec<_> = sample_objects.iter().filter(|(name, _)| name.kind == app_kind).collect();
        if wanted.is_empty() {
            continue;
        }
        let AppResource { api_version, kind, plural } = app_kind.resource();
        let keep_if_wanted = |listed: Value| {
            for &(name, sample_object) in &wanted {
                if let Some(app) = name.parse(&listed, sample_object) {
                    apps.insert(name.clone(), app);
                    break;
                }
            }
            future::ok(())
        };
        let collection = Collection::new(api_version, None, plural);
        match cluster.list(collection, None).try_for_each(keep_if_wanted).await {
            Err(ApiError::Refused { code: 403, .. }) => report.note_forbidden_check(&format!(
                "{kind}s were not checked: these credentials may not list {plural} in all namespaces."
            )),
            result => result?,
        }
    }
    Ok(apps)
}

/// Reports the released aliases that Git still has. Their edits have no effect, and after `finish` the app would
/// create them again with no link to a successor. If the app cannot be read, an alias counts as still in Git unless
/// the app has also applied its successor.
fn aliases_still_in_git_finding(app: Option<&App>, affected: &AffectedObjects) -> Option<Finding> {
    let is_in_git = |alias: &ReleasedAlias| match app {
        Some(app) => app.declares(&alias.key),
        None => !affected.has_successor_of(alias),
    };
    let aliases: Vec<_> = affected
        .released_aliases
        .iter()
        .filter(|alias| is_in_git(alias))
        .map(|alias| alias.key.clone())
        .collect();
    if aliases.is_empty() {
        return None;
    }
    let names = short_list(&aliases);
    let (observation, alternative) = match app {
        Some(_) => (format!("It still declares {names}."), "To go on with the old kind, sync it once."),
        None => (
            format!("It cannot be read here, and may still declare {names}."),
            "If Git has neither kind, delete the old object.",
        ),
    };
    let message = format!(
        "{observation} Edits of that old object have no effect any more, and `{TOOL} finish` would remove it."
    );
    let fix =
        format!("Switch the kind in Git with `convert --write`, or take the manifest out. {alternative}");
    Some(ALIAS_DECLARED.finding(Location::from_keys(&["spec"]), message, fix))
}

/// Starts the advice `next` with the fixes for settings that apps lack, such as an Argo CD retry policy. Those matter
/// only while the migration is still to come.
pub fn prepend_app_fixes(stage: Stage, report: &Report, next: String) -> String {
    let fixes: BTreeSet<_> = report
        .findings()
        .filter(|finding| finding.topic == Topic::AppSetting)
        .map(|finding| finding.fix.as_str())
        .collect();
    let is_migration_ahead = !stage.is_past_migration() && stage != Stage::Downgraded;
    if fixes.is_empty() || !is_migration_ahead {
        return next;
    }
    format!("first change the Applications above. {} Then {next}", Vec::from_iter(fixes).join(" "))
}
