//! Reports how the upgrade affects apps: the Argo CD Applications, Flux Kustomizations and `HelmRelease`s that apply
//! the objects. An app is found by its objects' tracking labels or annotations, even if it runs in another cluster.
//! An alias is an old-kind object whose database has moved to a new-kind object, its successor. An alias is released
//! once it no longer forwards edits to the successor.

mod app;
mod argo_cd;
mod flux;
mod holdings;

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

use self::app::{App, AppKind, AppName, AppResource};
use self::holdings::{Holdings, ReleasedAlias, listed};
use super::report::{Entry, Report, State};
use super::stage::Stage;
use crate::client::{ApiError, Cluster, Collection};

type ByApp<T> = BTreeMap<AppName, T>;

/// Collects each app's affected objects (its `Holdings`) while a command lists the objects.
pub struct Apps<'a> {
    pack: &'a Pack,
    crds: &'a Crds,
    actor: Actor,
    holdings: RefCell<ByApp<Holdings>>,
}

impl<'a> Apps<'a> {
    pub fn new(pack: &'a Pack, crds: &'a Crds, actor: Actor) -> Self {
        Self { pack, crds, actor, holdings: RefCell::default() }
    }

    /// Adds a surveyed object to the holdings of its app, if it has one.
    pub fn record(&self, kind: &Kind, object: &Value) {
        if !object.is_deleting()
            && let Some(app) = AppName::of(object)
        {
            self.classify(kind, object, self.holdings.borrow_mut().entry(app).or_default());
        }
    }

    /// Adds the object to each list of `holdings` that applies to it.
    fn classify(&self, kind: &Kind, object: &Value, holdings: &mut Holdings) {
        let pack = self.pack;
        let is_migrating = self.actor == Actor::Migrator;

        holdings.member.get_or_insert_with(|| object.key());
        if let Some(succession) = pack.succession_from(kind) {
            if is_migrating && !is_handed_over(object) {
                holdings.replaced.push(object.key());
            }
            if is_migrating && overrides_argo_cd_exemption(object) {
                holdings.not_exempt.push(object.key());
            }
            if matches!(Handover::on(object), Ok(Some(mark)) if mark.phase == Phase::Released) {
                let successor_kind = succession.new.name.clone();
                holdings.released.push(ReleasedAlias { key: object.key(), successor_kind });
            }
            return;
        }
        let old_form_findings = if is_migrating { sources::findings(pack, kind, object) } else { Vec::new() };
        let provider_is_or_will_be_old = !is_migrating || self.crds.side(pack, kind) == Some(Side::Before);
        // The manifest already has the new form, and the provider is old or is about to be downgraded.
        let is_ahead =
            provider_is_or_will_be_old && !sources::new_form_findings(pack, kind, object).is_empty();
        if is_ahead || !old_form_findings.is_empty() {
            holdings.converted.push(object.key());
        }
        if old_form_findings.iter().any(|finding| finding.topic == Topic::StillSet) {
            holdings.rejected.push(object.key());
        }
        let is_successor = object.annotation(PREDECESSOR).is_some();
        if is_successor {
            holdings.successors.push(object.key());
        }
        if is_successor && overrides_argo_cd_exemption(object) {
            holdings.not_exempt.push(object.key());
        }
    }

    /// Reads the recorded apps, and adds an entry for each one that has findings.
    pub async fn report(self, cluster: &Cluster, report: &mut Report) -> Result<(), ApiError> {
        let holdings_by_app = self.holdings.into_inner();
        let mut members = ByApp::new();
        for (name, holdings) in &holdings_by_app {
            if let Some(member) = &holdings.member {
                members.insert(name.clone(), member.clone());
            }
        }
        let apps = read_apps(cluster, &members, report).await?;
        for (name, holdings) in &holdings_by_app {
            let app = apps.get(name);
            let mut findings = name.findings(app, holdings);
            findings.extend(declared_aliases(app, holdings));
            if !findings.is_empty() {
                report.add(Entry::new(&json!(name.key()), State::Current).with(findings));
            }
        }
        Ok(())
    }
}

/// A sentence for each app that would put these objects back once they are deleted.
pub async fn that_would_recreate(
    cluster: &Cluster,
    objects: &[Value],
    report: &mut Report,
) -> Result<Vec<String>, ApiError> {
    let mut members = ByApp::new();
    for object in objects {
        if let Some(name) = AppName::of(object) {
            members.insert(name, object.key());
        }
    }
    let mut problems = Vec::new();
    for (name, app) in read_apps(cluster, &members, report).await? {
        if let Some(remedy) = app.how_to_suspend() {
            let key = name.key();
            problems.push(format!(
                "{key} delivers our chart, and would bring the webhooks back. First {remedy}."
            ));
        }
    }
    Ok(problems)
}

/// Reads the apps named in `members`, which gives one object of each. It omits an app that is not in this cluster, or
/// that these credentials may not list.
async fn read_apps(
    cluster: &Cluster,
    members: &ByApp<ObjectKey>,
    report: &mut Report,
) -> Result<ByApp<App>, ApiError> {
    let mut apps = ByApp::new();
    for app_kind in AppKind::ALL {
        let wanted: Vec<_> = members.iter().filter(|(name, _)| name.kind == app_kind).collect();
        if wanted.is_empty() {
            continue;
        }
        let AppResource { api_version, kind, plural } = app_kind.resource();
        let keep_if_wanted = |listed: Value| {
            for &(name, member) in &wanted {
                if let Some(app) = name.parse(&listed, member) {
                    apps.insert(name.clone(), app);
                    break;
                }
            }
            future::ok(())
        };
        let collection = Collection::new(api_version, None, plural);
        match cluster.list(collection, None).try_for_each(keep_if_wanted).await {
            Err(ApiError::Refused { code: 403, .. }) => report.note_missing_right(&format!(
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
fn declared_aliases(app: Option<&App>, holdings: &Holdings) -> Option<Finding> {
    let is_in_git = |alias: &ReleasedAlias| match app {
        Some(app) => app.declares(&alias.key),
        None => !holdings.has_successor_of(alias),
    };
    let aliases: Vec<_> =
        holdings.released.iter().filter(|alias| is_in_git(alias)).map(|alias| alias.key.clone()).collect();
    if aliases.is_empty() {
        return None;
    }
    let names = listed(&aliases);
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

/// Prefixes the `next` step with the settings that apps lack, as they must be changed before it.
pub fn after_settings(stage: Stage, report: &Report, next: String) -> String {
    let fixes: BTreeSet<_> = report
        .findings()
        .filter(|finding| finding.topic == Topic::AppSetting)
        .map(|finding| finding.fix.as_str())
        .collect();
    let is_migration_ahead = stage < Stage::Migrated && stage != Stage::Downgraded;
    if fixes.is_empty() || !is_migration_ahead {
        return next;
    }
    format!("first change the Applications above. {} Then {next}", Vec::from_iter(fixes).join(" "))
}
