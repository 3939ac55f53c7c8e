//! `finish`: once nothing needs us any more, take out everything that we put in.
//!
//! That is after `migrate`, or on the old provider after `rollback`.

use std::str::FromStr;

use anyhow::Context;
use futures::TryStreamExt;
use serde_json::{Value, json};

use super::report::{Entry, Report, State};
use super::{Migrator, apps};
use crate::base::names::{ACCEPT, ALLOW_DELETION, KEPT, PREDECESSOR, STAND_IN, TOOL};
use crate::base::{Location, Object, ObjectKey, Versioned, Write, annotation_at};
use crate::bridge::{Crd, unbridged};
use crate::cluster::{ApiError, Collection, FOREIGN_WEBHOOK, Probe, Settled};
use crate::engine::{Finding, Severity, Side};
use crate::handover::{Actor, Handover, Phase, is_usage_copy, keep_marks_patch};
use crate::rules::Kind;

const MARKS: [&str; 4] = [KEPT, PREDECESSOR, ACCEPT, ALLOW_DELETION];
const UNGUARDED: &str = "The provider is not upgraded, and without the chart an upgrade loses values and leaves \
                         databases unmanaged. Install the chart again before you upgrade.";

pub struct Finish {
    pub remove_crds: bool,
    /// The user vouches that no source declares an old form any more.
    pub ignore_sources: bool,
    /// The user vouches for these objects only.
    pub ignored: Vec<Named>,
    pub dry_run: bool,
}

/// An object as a user names it: `KIND/NAME`.
#[derive(Clone)]
pub struct Named {
    kind: String,
    name: String,
}

impl FromStr for Named {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('/').filter(|(kind, name)| !kind.is_empty() && !name.is_empty());
        let (kind, name) = parts.ok_or("write KIND/NAME, such as Instance/web")?;
        Ok(Self { kind: kind.to_owned(), name: name.to_owned() })
    }
}

impl Named {
    fn is(&self, key: &ObjectKey) -> bool {
        self.kind.eq_ignore_ascii_case(&key.kind) && self.name == key.name
    }
}

impl Migrator {
    pub async fn finish(&self, options: Finish) -> anyhow::Result<Report> {
        let (cluster, pack) = (&self.cluster, &self.cluster.pack);
        let mut report = Report::new(pack, &cluster.read_crds().await?);
        let is_old = report.count_on(Side::Before) > 0 && report.count_on(Side::After) == 0;
        let side = if is_old { Side::Before } else { Side::After };
        let caveat = if is_old { format!(" {UNGUARDED}") } else { String::new() };

        let left = self.work_left(side, &options).await?;
        if left.has_work_left() {
            let remedy = if is_old { format!(" with `{TOOL} rollback` or by hand") } else { String::new() };
            return Ok(left.close(format!(
                "nothing was changed. Deal with what is left above{remedy}, then run `{TOOL} finish` again."
            )));
        }
        if options.dry_run {
            return Ok(left.close(format!("nothing is left, so run `{TOOL} finish`.{caveat}")));
        }
        let others = self.releases_of_other_packs().await?.context(
            "these credentials may not list Deployments, so it is unknown whether the chart runs this pack. \
             Nothing was changed. Run `finish` as an administrator",
        )?;
        for succession in pack.successions() {
            self.each(succession.old, cluster.concurrency, &mut report, |old| self.remove_alias(old, side))
                .await?;
        }
        if !report.has_work_left() {
            for kind in pack.kinds() {
                self.crd_on(side, kind).await?;
            }
            // With the webhooks gone, nothing puts back what the following steps take out.
            self.remove_admission(&others).await?;
            self.remove_usage_copies().await?;
            for kind in pack.kinds().filter(|kind| is_old || pack.succession_from(kind).is_none()) {
                self.each(kind, cluster.concurrency, &mut report, |object| self.unmark(object)).await?;
            }
            for kind in pack.kinds() {
                let Some(crd) = self.crd_on(side, kind).await? else { continue };
                // The old provider runs the replaced kinds, even from a CRD that began as a stand-in.
                let is_dead = !is_old && pack.succession_from(kind).is_some();
                report.add(if is_dead && (options.remove_crds || crd.annotation(STAND_IN).is_some()) {
                    self.remove_crd(crd).await?
                } else {
                    self.restore_crd(crd).await?
                });
            }
        }
        let next = if report.has_work_left() {
            format!("run `{TOOL} finish` again.")
        } else {
            format!("uninstall the chart with `helm uninstall`.{caveat}")
        };
        Ok(report.close(next))
    }

    async fn work_left(&self, side: Side, options: &Finish) -> anyhow::Result<Report> {
        let mut survey =
            self.survey(if side == Side::After { Actor::Migrator } else { Actor::Rollback }).await?;
        if side == Side::After && survey.count_on(Side::Before) > 0 {
            survey
                .problems
                .push("The provider is not upgraded yet: only some of its CRDs have changed.".to_owned());
        }
        if side == Side::Before && options.remove_crds {
            let why = "The provider is not upgraded, and runs the kinds that `--remove-crds` would delete. Leave it out.";
            survey.problems.push(why.to_owned());
        }
        let releases = self.cluster.releases().await?;
        for (kind, _) in self.cluster.pack.versioned() {
            let crd = self.cluster.get(&Collection::crds(), &kind.crd_name()).await?.unwrap_or_default();
            // A provider's own conversion webhook outlives the chart.
            let service = &crd["spec"]["conversion"]["webhook"]["clientConfig"]["service"]["name"];
            let is_ours = service.as_str().is_some_and(|name| name.contains(TOOL))
                || releases.as_ref().is_none_or(|all| all.iter().any(|it| *service == it.name));
            if crd["spec"]["conversion"]["strategy"] == "Webhook" && is_ours {
                let name = kind.crd_name();
                survey.problems.push(format!(
                    "{name} still calls the conversion webhook. Replace it with the provider's own CRD."
                ));
            }
        }
        survey.problems.extend(self.chart_keepers().await?);
        let entries = std::mem::take(&mut survey.objects);
        let is_unused = |named: &&Named| !entries.iter().any(|entry| named.is(&entry.key));
        for Named { kind, name } in options.ignored.iter().filter(is_unused) {
            survey
                .notes
                .push(format!("Nothing is reported of {kind} {name:?}, so there is no source to ignore."));
        }
        survey.summary.retain(|state, _| *state == State::Current);
        for mut entry in entries {
            if entry.state == State::Current {
                survey.summary.entry(State::Current).and_modify(|count| *count -= 1);
            }
            if entry.state == State::Forwarding {
                entry = entry.with(vec![still_forwarding()]);
            }
            let mut findings = std::mem::take(&mut entry.findings);
            let is_ignored = options.ignore_sources || options.ignored.iter().any(|it| it.is(&entry.key));
            for declared in
                findings.iter_mut().filter(|it| it.topic.is_about_a_source() && !it.is_error() && !is_ignored)
            {
                declared.severity = Severity::Error;
                declared.fix = format!(
                    "{} If that source is converted already, have it applied once. If it is gone, pass \
                     `--ignore-source-of {}/{}`, or `--ignore-sources` for every object.",
                    declared.fix, entry.key.kind, entry.key.name
                );
            }
            survey.add(entry.with(findings));
        }
        survey.crds.iter_mut().for_each(|crd| crd.probe = Probe::Untested);
        Ok(survey)
    }

    /// The installed CRD. Fails if the provider has changed since the survey, as the bridge is needed then.
    async fn crd_on(&self, side: Side, kind: &Kind) -> anyhow::Result<Option<Value>> {
        let (pack, name) = (&self.cluster.pack, kind.crd_name());
        let Some(crd) = self.cluster.get(&Collection::crds(), &name).await? else { return Ok(None) };
        let read = Crd::read(pack, kind, &crd)?;
        anyhow::ensure!(
            pack.succession_from(kind).is_some() || read.follows_others || read.side == side,
            "the provider changed {name} while `finish` ran. Run `helm upgrade --reuse-values` at once, which brings \
             the webhooks back, and then `{TOOL} plan`"
        );
        Ok(Some(crd))
    }

    /// None when these credentials cannot tell.
    async fn releases_of_other_packs(&self) -> anyhow::Result<Option<Vec<String>>> {
        let releases = self.cluster.releases().await?;
        Ok(releases
            .map(|all| all.into_iter().filter(|it| !it.runs(&self.cluster.pack)).map(|it| it.name).collect()))
    }

    async fn remove_alias(&self, old: Value, side: Side) -> anyhow::Result<Entry> {
        let entry = Entry::new(&old, State::Removed);
        let delete = |old: &Value| match Handover::on(old)?.map(|mark| mark.phase) {
            Some(Phase::Released) => Ok((!old.is_deleting()).then(|| Write::Delete(old.clone()))),
            // It is no alias: the old provider manages it.
            None if side == Side::Before => Ok(None),
            _ => anyhow::bail!("it appeared while `finish` ran, and is not released"),
        };
        Ok(if self.settle(old, delete).await? { entry } else { Entry { state: State::Current, ..entry } })
    }

    async fn remove_admission(&self, other_releases: &[String]) -> anyhow::Result<()> {
        for object in self.admission_objects(other_releases).await? {
            self.delete(object).await?;
        }
        Ok(())
    }

    /// A problem for each delivery tool that would put the webhooks back as soon as they are removed.
    async fn chart_keepers(&self) -> anyhow::Result<Vec<String>> {
        let objects =
            match self.admission_objects(&self.releases_of_other_packs().await?.unwrap_or_default()).await {
                // Removing them fails with the same refusal, and a dry run needs no such right.
                Err(ApiError::Refused { code: 403, .. }) => Vec::new(),
                objects => objects?,
            };
        Ok(apps::keepers(&self.cluster, &objects).await?)
    }

    /// Our webhook configurations and policies.
    async fn admission_objects(&self, other_releases: &[String]) -> Result<Vec<Value>, ApiError> {
        let ours = format!("app.kubernetes.io/name={TOOL}");
        let is_foreign = |name: &str| {
            let release = name.trim_end_matches("-deletion").trim_end_matches("-uninstall");
            other_releases.iter().any(|other| other == release)
        };
        let mut objects = Vec::new();
        for collection in [Collection::webhook_configurations(), Collection::admission_policies()].concat() {
            let listed: Vec<_> = self.cluster.list(collection.clone(), Some(&ours)).try_collect().await?;
            for name in listed.iter().map(Object::name).filter(|name| !is_foreign(name)) {
                // Items of a built-in kind's list do not say their kind.
                objects.extend(self.cluster.get(&collection, name).await?);
            }
        }
        Ok(objects)
    }

    async fn remove_usage_copies(&self) -> anyhow::Result<()> {
        let is_ours =
            |usage: &Value| is_usage_copy(usage) && self.cluster.pack.kind_of(&usage["spec"]["of"]).is_some();
        for copy in self.cluster.usages().await?.into_iter().filter(is_ours) {
            self.delete(copy).await?;
        }
        Ok(())
    }

    /// Whether anything was written.
    async fn settle(
        &self,
        object: Value,
        step: impl Fn(&Value) -> anyhow::Result<Option<Write>>,
    ) -> anyhow::Result<bool> {
        Ok(self.cluster.settle(object, FOREIGN_WEBHOOK, step).await? != Settled::AsItWas)
    }

    async fn delete(&self, object: Value) -> anyhow::Result<bool> {
        self.settle(object, |it| Ok((!it.is_deleting()).then(|| Write::Delete(it.clone())))).await
    }

    async fn unmark(&self, object: Value) -> anyhow::Result<Entry> {
        let entry = Entry::new(&object, State::Current);
        let step = |object: &Value| {
            let mut patch = keep_marks_patch(object, false).unwrap_or_default();
            for mark in MARKS.into_iter().filter(|mark| object.annotation(mark).is_some()) {
                annotation_at(mark).set(&mut patch, Value::Null);
            }
            Ok(if patch.is_null() { Write::disown(object) } else { Some(Write::patch(object, patch)) })
        };
        self.settle(object, step).await?;
        Ok(entry)
    }

    async fn remove_crd(&self, crd: Value) -> anyhow::Result<Entry> {
        let entry = Entry::new(&crd, State::Removed);
        if let Err(error) = self.remove_definition(&crd).await {
            let error = format!(
                "Crossplane would create it again from its ManagedResourceDefinition, which cannot be deleted: \
                 {error:#}. Run `kubectl delete managedresourcedefinition {}`.",
                crd.name()
            );
            return Ok(Entry { state: State::Failed, error: Some(error), ..entry });
        }
        self.delete(crd).await?;
        Ok(entry)
    }

    /// Crossplane 2 writes a CRD from a definition that owns it. Only the active package creates those.
    async fn remove_definition(&self, crd: &Value) -> anyhow::Result<()> {
        let owners = crd.owners().iter();
        for owner in owners.filter(|owner| owner.kind() == "ManagedResourceDefinition") {
            let named = json!({"apiVersion": owner["apiVersion"], "kind": owner.kind(), "metadata": {"name": owner["name"]}});
            let Some(definition) = self.cluster.refresh(&named).await? else { continue };
            self.delete(definition).await?;
        }
        Ok(())
    }

    async fn restore_crd(&self, crd: Value) -> anyhow::Result<Entry> {
        let entry = Entry::new(&crd, State::Restored);
        let step = |crd: &Value| {
            let original = unbridged(crd)?;
            Ok(if crd.annotation(STAND_IN).is_some() {
                Some(Write::patch(crd, json!({"metadata": {"annotations": {STAND_IN: null}}})))
            } else if original != *crd {
                Some(Write::patch(crd, json!({"spec": {"versions": original["spec"]["versions"]}})))
            } else {
                Write::disown(crd)
            })
        };
        Ok(if self.settle(crd, step).await? { entry } else { Entry { state: State::Current, ..entry } })
    }
}

fn still_forwarding() -> Finding {
    let message = "It is still an alias: nothing declares its successor yet.";
    let fix = "Switch its source to the new kind with `convert --write`, and apply that. If it has no source, delete the alias.";
    Finding::error("still-forwarding", Location::from_keys(&["kind"]), message, fix)
}
