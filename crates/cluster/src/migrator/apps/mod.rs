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

use self::app::{App, AppKind, AppName};
use self::holdings::{Holdings, listed};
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
        let (pack, goes_forward) = (self.pack, self.actor == Actor::Migrator);

        holdings.member.get_or_insert_with(|| object.key());
        if let Some(succession) = pack.succession_from(kind) {
            if goes_forward && !is_handed_over(object) {
                holdings.replaced.push(object.key());
            }
            if goes_forward && overrides_argo_cd_exemption(object) {
                holdings.not_exempt.push(object.key());
            }
            if Handover::on(object).is_ok_and(|mark| mark.is_some_and(|mark| mark.phase == Phase::Released)) {
                holdings.released.push((object.key(), succession.new.name.clone()));
            }
            return;
        }
        let old_forms = if goes_forward { sources::findings(pack, kind, object) } else { Vec::new() };
        let is_or_will_be_old = !goes_forward || self.crds.side(pack, kind) == Some(Side::Before);
        // The manifest already has the new form, and the provider is old or is about to be downgraded.
        let is_ahead = is_or_will_be_old && !sources::ahead(pack, kind, object).is_empty();
        if is_ahead || !old_forms.is_empty() {
            holdings.converted.push(object.key());
        }
        if old_forms.iter().any(|finding| finding.topic == Topic::StillSet) {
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
        let holdings = self.holdings.into_inner();
        let members = holdings.iter().filter_map(|(app, held)| Some((app.clone(), held.member.clone()?)));
        let apps = read(cluster, &members.collect(), report).await?;
        for (name, holdings) in &holdings {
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
    let members = objects.iter().filter_map(|object| Some((AppName::of(object)?, object.key())));
    let problem = |(name, app): (AppName, App)| {
        let (title, remedy) = (name.key(), app.how_to_suspend()?);
        Some(format!("{title} delivers our chart, and would bring the webhooks back. First {remedy}."))
    };
    Ok(read(cluster, &members.collect(), report).await?.into_iter().filter_map(problem).collect())
}

/// Reads the apps named in `members`, which gives one object of each. It omits an app that is not in this cluster, or
/// that these credentials may not list.
async fn read(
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
        let [api_version, kind, plural] = app_kind.resource();
        let keep = |listed: Value| {
            apps.extend(
                wanted
                    .iter()
                    .find_map(|(name, member)| Some(((*name).clone(), name.parse(&listed, member)?))),
            );
            future::ok(())
        };
        match cluster.list(Collection::new(api_version, None, plural), None).try_for_each(keep).await {
            Err(ApiError::Refused { code: 403, .. }) => {
                report.unchecked(&format!("{kind}s"), &format!("list {plural} in all namespaces"));
            }
            listed => listed?,
        }
    }
    Ok(apps)
}

/// Reports the released aliases that Git still has. Their edits have no effect, and after `finish` the app would
/// create them again with no link to a successor. If the app cannot be read, an alias counts as still in Git unless
/// the app has also applied its successor.
fn declared_aliases(app: Option<&App>, holdings: &Holdings) -> Option<Finding> {
    let is_declared = |(alias, new_kind): &&(ObjectKey, String)| match app {
        Some(app) => app.declares(alias),
        None => !holdings
            .successors
            .iter()
            .any(|successor| successor.name == alias.name && successor.kind == *new_kind),
    };
    let aliases: Vec<_> =
        holdings.released.iter().filter(is_declared).map(|(alias, _)| alias.clone()).collect();
    let (verb, otherwise) = match app {
        Some(_) => ("still declares", "To go on with the old kind, sync it once."),
        None => {
            ("cannot be read here, and may still declare", "If Git has neither kind, delete the old object.")
        }
    };
    let message = format!(
        "It {verb} {}. Edits of that old object have no effect any more, and `{TOOL} finish` would remove it.",
        listed(&aliases)?
    );
    let fix = format!("Switch the kind in Git with `convert --write`, or take the manifest out. {otherwise}");
    Some(ALIAS_DECLARED.finding(Location::from_keys(&["spec"]), message, fix))
}

/// Prefixes the `next` step with the settings that apps lack, as they must be changed before it.
pub fn after_settings(stage: Stage, report: &Report, next: String) -> String {
    let findings = report.objects.iter().flat_map(|entry| &entry.findings);
    let fixes: BTreeSet<_> = findings
        .filter(|finding| finding.topic == Topic::AppSetting)
        .map(|finding| finding.fix.as_str())
        .collect();
    if fixes.is_empty() || stage >= Stage::Migrated || stage == Stage::Downgraded {
        return next;
    }
    format!("first change the Applications above. {} Then {next}", Vec::from_iter(fixes).join(" "))
}
