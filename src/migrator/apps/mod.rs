//! The Argo CD Applications, and the Flux Kustomizations and `HelmRelease`s, that deliver the affected objects.
//!
//! An object's own marks name its app, so one that is run from another cluster is found too.

mod argo_cd;
mod flux;
mod helm_release;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use futures::{TryStreamExt, future};
use serde_json::{Value, json};

use super::report::{Entry, Report, State};
use super::stage::Stage;
use crate::admission::sources;
use crate::base::names::{PREDECESSOR, TOOL};
use crate::base::{Location, Object, ObjectKey, Versioned, join};
use crate::bridge::Crds;
use crate::cluster::{ApiError, Cluster, Collection};
use crate::engine::{Finding, Severity, Side, Topic};
use crate::handover::{Actor, Handover, Phase, is_handed_over, overrides_argo_cd_mark};
use crate::rules::{Kind, Pack};

const NAMES_SHOWN: usize = 5;
const TOOLS: [&dyn AppKind; 3] = [&argo_cd::ArgoCd, &flux::Flux, &helm_release::HelmRelease];

/// What differs between the kinds of app.
trait AppKind {
    /// The `apiVersion`, kind and plural of its apps.
    fn resource(&self) -> [&'static str; 3];
    /// The name of the app that has applied `object`.
    fn app_of(&self, object: &Value) -> Option<String>;
    /// Whether `app` is the one that `member` knows by that name.
    fn is_app(&self, app: &Value, name: &str, member: &ObjectKey) -> bool;
    /// Whether Git had the object when the app last looked.
    fn declares(&self, app: &Value, object: &ObjectKey) -> bool;
    /// How to stop the app from putting back what is deleted, if it does.
    fn how_to_suspend(&self, app: &Value) -> Option<&'static str>;
    /// What the window will do to the app. It is None if it cannot be read here.
    fn findings(&self, app: Option<&Value>, holdings: &Holdings) -> Vec<Finding>;
}

/// The objects of one app that the window touches.
#[derive(Default)]
struct Holdings {
    /// Any one of its objects.
    member: Option<ObjectKey>,
    /// Their manifests are, or will be, of another form than what is stored.
    converted: Vec<ObjectKey>,
    /// Their manifests set a removed field.
    rejected: Vec<ObjectKey>,
    /// Of a replaced kind, and not handed over.
    replaced: Vec<ObjectKey>,
    /// Protected, with options of the source's own in the place of our keep mark.
    unmarked: Vec<ObjectKey>,
    /// Released aliases, each with the kind of its successor.
    released: Vec<(ObjectKey, String)>,
    successors: Vec<ObjectKey>,
}

/// By the tool's place in [`TOOLS`], and the app's name.
type ByApp<T> = BTreeMap<(usize, String), T>;

pub struct Apps<'a> {
    pack: &'a Pack,
    crds: &'a Crds,
    actor: Actor,
    holdings: RefCell<ByApp<Holdings>>,
}

fn app_of(object: &Value) -> Option<(usize, String)> {
    TOOLS.iter().enumerate().find_map(|(index, tool)| Some((index, tool.app_of(object)?)))
}

impl<'a> Apps<'a> {
    pub fn new(pack: &'a Pack, crds: &'a Crds, actor: Actor) -> Self {
        Self { pack, crds, actor, holdings: RefCell::default() }
    }

    /// Takes note of an object on its way through a survey.
    pub fn noting(&self, kind: &Kind, object: Value) -> Value {
        if let Some(app) = app_of(&object).filter(|_| !object.is_deleting()) {
            self.note(kind, &object, self.holdings.borrow_mut().entry(app).or_default());
        }
        object
    }

    fn note(&self, kind: &Kind, object: &Value, holdings: &mut Holdings) {
        let (pack, goes_forward) = (self.pack, self.actor == Actor::Migrator);
        let add = |list: &mut Vec<ObjectKey>, belongs: bool| list.extend(belongs.then(|| object.key()));
        holdings.member.get_or_insert_with(|| object.key());
        if let Some(succession) = pack.succession_from(kind) {
            add(&mut holdings.replaced, goes_forward && !is_handed_over(object));
            add(&mut holdings.unmarked, goes_forward && overrides_argo_cd_mark(object));
            if Handover::on(object).is_ok_and(|mark| mark.is_some_and(|mark| mark.phase == Phase::Released)) {
                holdings.released.push((object.key(), succession.new.name.clone()));
            }
            return;
        }
        let old_forms = if goes_forward { sources::findings(pack, kind, object) } else { Vec::new() };
        let is_or_will_be_old = !goes_forward || self.crds.side(pack, kind) == Some(Side::Before);
        let is_ahead = is_or_will_be_old && !sources::ahead(pack, kind, object).is_empty();
        add(&mut holdings.converted, is_ahead || !old_forms.is_empty());
        add(&mut holdings.rejected, old_forms.iter().any(|it| it.topic == Topic::StillSet));
        let is_successor = object.annotation(PREDECESSOR).is_some();
        add(&mut holdings.successors, is_successor);
        add(&mut holdings.unmarked, is_successor && overrides_argo_cd_mark(object));
    }

    pub async fn report(self, cluster: &Cluster, report: &mut Report) -> Result<(), ApiError> {
        let holdings = self.holdings.into_inner();
        let members = holdings.iter().filter_map(|(app, held)| Some((app.clone(), held.member.clone()?)));
        let apps = read(cluster, &members.collect(), report).await?;
        for (id @ (index, name), holdings) in &holdings {
            let (tool, app) = (TOOLS[*index], apps.get(id));
            let mut findings = tool.findings(app, holdings);
            findings.extend(declared_aliases(tool, app, holdings));
            if !findings.is_empty() {
                report.add(Entry::new(&stub(tool, name), State::Current).with(findings));
            }
        }
        Ok(())
    }
}

/// A sentence for each app that would put these objects back once they are deleted.
pub async fn keepers(
    cluster: &Cluster,
    objects: &[Value],
    report: &mut Report,
) -> Result<Vec<String>, ApiError> {
    let members = objects.iter().filter_map(|object| Some((app_of(object)?, object.key())));
    let problem = |((index, name), app): ((usize, String), Value)| {
        let (title, remedy) = (stub(TOOLS[index], &name).key(), TOOLS[index].how_to_suspend(&app)?);
        Some(format!("{title} delivers our chart, and would bring the webhooks back. First {remedy}."))
    };
    Ok(read(cluster, &members.collect(), report).await?.into_iter().filter_map(problem).collect())
}

/// Those of the apps that this cluster has, and that these credentials may list.
async fn read(
    cluster: &Cluster,
    members: &ByApp<ObjectKey>,
    report: &mut Report,
) -> Result<ByApp<Value>, ApiError> {
    let mut apps = ByApp::new();
    for (index, tool) in TOOLS.iter().enumerate().filter(|(index, _)| members.keys().any(|id| id.0 == *index))
    {
        let [api_version, kind, plural] = tool.resource();
        let keep = |app: Value| {
            let mut wanted = members.iter().filter(|(id, _)| id.0 == index);
            let found = wanted.find(|((_, name), member)| tool.is_app(&app, name, member));
            apps.extend(found.map(|(id, _)| (id.clone(), app)));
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

fn stub(tool: &dyn AppKind, name: &str) -> Value {
    let [api_version, kind, _] = tool.resource();
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

/// A released alias forwards nothing. One that Git still has would also come back after `finish`, linked to nothing.
fn declared_aliases(tool: &dyn AppKind, app: Option<&Value>, holdings: &Holdings) -> Option<Finding> {
    let is_declared = |(alias, new_kind): &&(ObjectKey, String)| match app {
        Some(app) => tool.declares(app, alias),
        None => !holdings.successors.iter().any(|it| it.name == alias.name && it.kind == *new_kind),
    };
    let aliases: Vec<_> =
        holdings.released.iter().filter(is_declared).map(|(alias, _)| alias.clone()).collect();
    let (verb, otherwise) = match app {
        Some(_) => ("still declares", "To go on with the old kind, sync it once."),
        None => ("cannot be read here, and may still declare", "If Git has neither kind, delete the alias."),
    };
    let message = format!(
        "It {verb} {}. A released alias forwards nothing, and `{TOOL} finish` would remove it.",
        listed(&aliases)?
    );
    let fix = format!("Switch the kind in Git with `convert --write`, or take the manifest out. {otherwise}");
    Some(
        Finding::error("alias-declared", Location::from_keys(&["spec"]), message, fix)
            .on(Topic::StillDeclared),
    )
}

fn warning(rule: &str, at: &[&str], message: String, fix: impl Into<String>) -> Finding {
    Finding::new(Severity::Warning, rule, Location::from_keys(at), message, fix)
}

/// Puts the settings that apps lack ahead of the `next` step, which would otherwise bring the trouble on.
pub fn after_settings(stage: Stage, report: &Report, next: String) -> String {
    let findings = report.objects.iter().flat_map(|entry| &entry.findings);
    let fixes: BTreeSet<_> =
        findings.filter(|it| it.topic == Topic::AppSetting).map(|it| it.fix.as_str()).collect();
    if fixes.is_empty() || stage >= Stage::Migrated || stage == Stage::Downgraded {
        return next;
    }
    format!("first change the Applications above. {} Then {next}", Vec::from_iter(fixes).join(" "))
}

/// The finding for manifests that the new provider's CRDs will not take. `effect` is what that holds up.
fn blocked_by(rejected: &[ObjectKey], effect: &str) -> Option<Finding> {
    let message =
        format!("It sets removed fields on {}, which the upgrade makes invalid. {effect}", listed(rejected)?);
    let fix = "Commit `convert --only fields --write` before the upgrade, or install the chart with `removedFields=convert`.";
    Some(warning("blocks-sync", &["spec"], message, fix))
}

/// None for no object.
fn listed(objects: &[ObjectKey]) -> Option<String> {
    let first = join(objects.iter().take(NAMES_SHOWN));
    match objects.len() {
        0 => None,
        1..=NAMES_SHOWN => Some(first),
        count => Some(format!("{first} and {} more", count - NAMES_SHOWN)),
    }
}
