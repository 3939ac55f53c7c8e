//! `finish`: once nothing needs us any more, take out everything that we put in.

use std::time::Duration;

use futures::TryStreamExt;
use serde_json::{Value, json};

use super::Migrator;
use super::report::{Entry, Report, State};
use super::sources::STILL_DECLARED;
use crate::cluster::{ApiError, Collection, Probe};
use crate::engine::{Finding, Severity, Side};
use crate::handover::{Actor, Handover, Phase};
use crate::names::{ACCEPT, KEPT, PREDECESSOR, STAND_IN, TOOL};
use crate::object::{Object, annotation_at};
use crate::path::Location;
use crate::schema::unbridged;
use crate::versioned::Versioned;
use crate::write::Write;

const ATTEMPTS: u32 = 50;

#[derive(Clone, Copy)]
pub struct Finish {
    pub remove_crds: bool,
    /// The user vouches that no source declares an old form any more.
    pub ignore_sources: bool,
    pub dry_run: bool,
}

impl Migrator {
    pub async fn finish(&self, options: Finish) -> anyhow::Result<Report> {
        let left = self.work_left(options).await?;
        if left.has_work_left() {
            return Ok(left.close(format!(
                "nothing was changed. Deal with what is left above, then run `{TOOL} finish` again."
            )));
        }
        if options.dry_run {
            return Ok(left.close(format!("nothing is left, so run `{TOOL} finish`.")));
        }
        let (cluster, pack) = (&self.cluster, &self.cluster.pack);
        let mut report = Report::new(pack, &cluster.read_crds().await?);
        for succession in pack.successions() {
            self.each(succession.old, cluster.concurrency, &mut report, |alias| self.remove_alias(alias))
                .await?;
        }
        if !report.has_work_left() {
            // With the webhooks gone, nothing puts back what the following steps take out.
            self.remove_webhooks().await?;
            for kind in pack.kinds().filter(|kind| pack.succession_from(kind).is_none()) {
                self.each(kind, cluster.concurrency, &mut report, |object| self.unmark(object)).await?;
            }
            for kind in pack.kinds() {
                let Some(crd) = cluster.get(&Collection::crds(), &kind.crd_name()).await? else { continue };
                let unwanted = pack.succession_from(kind).is_some()
                    && (options.remove_crds || crd.annotation(STAND_IN).is_some());
                report.add(self.restore_crd(crd, unwanted).await?);
            }
        }
        let next = if report.has_work_left() {
            format!("run `{TOOL} finish` again.")
        } else {
            "uninstall the chart with `helm uninstall`.".to_owned()
        };
        Ok(report.close(next))
    }

    async fn work_left(&self, options: Finish) -> anyhow::Result<Report> {
        let mut survey = self.survey(Actor::Migrator).await?;
        if survey.count_on(Side::Before) > 0 {
            survey.problems.push("The provider is not upgraded yet.".to_owned());
        }
        for kind in self.cluster.pack.kinds() {
            let crd = self.cluster.get(&Collection::crds(), &kind.crd_name()).await?.unwrap_or_default();
            if kind.new_version.is_some() && crd["spec"]["conversion"]["strategy"] == "Webhook" {
                let name = kind.crd_name();
                survey.problems.push(format!(
                    "{name} still calls the conversion webhook. Replace it with the provider's own CRD."
                ));
            }
        }
        let entries = std::mem::take(&mut survey.objects);
        survey.summary.retain(|state, _| *state == State::Current);
        for mut entry in entries {
            if entry.state == State::Current {
                survey.summary.entry(State::Current).and_modify(|count| *count -= 1);
            }
            if entry.state == State::Forwarding {
                entry = entry.with(vec![still_forwarding()]);
            }
            let mut findings = std::mem::take(&mut entry.findings);
            for declared in findings
                .iter_mut()
                .filter(|finding| finding.rule == STILL_DECLARED && !options.ignore_sources)
            {
                declared.severity = Severity::Error;
                declared.fix.push_str(" If that source is gone, pass `--ignore-sources`.");
            }
            survey.add(entry.with(findings));
        }
        survey.crds.iter_mut().for_each(|crd| crd.probe = Probe::Untested);
        Ok(survey)
    }

    /// Writes what `step` asks for until it asks for nothing. Returns whether anything was written.
    async fn settle(
        &self,
        mut object: Value,
        step: impl Fn(&Value) -> anyhow::Result<Option<Write>>,
    ) -> anyhow::Result<bool> {
        for attempt in 0..ATTEMPTS {
            let Some(write) = step(&object)? else { return Ok(attempt > 0) };
            match self.cluster.write(&write).await {
                Ok(_) | Err(ApiError::Outdated(_)) => {}
                Err(error) => return Err(error.into()),
            }
            let Some(now) = self.cluster.refresh(&object).await? else { return Ok(true) };
            if now == object {
                // The API server goes on calling a webhook for a moment after its removal.
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            object = now;
        }
        anyhow::bail!("{} does not change when it is written", object.title())
    }

    async fn remove_alias(&self, alias: Value) -> anyhow::Result<Entry> {
        let entry = Entry::new(&alias, State::Removed);
        let delete = |alias: &Value| match Handover::on(alias)?.map(|mark| mark.phase) {
            Some(Phase::Released) => Ok((!alias.is_deleting()).then(|| Write::Delete(alias.clone()))),
            _ => anyhow::bail!("it appeared while `finish` ran, and is not released"),
        };
        self.settle(alias, delete).await?;
        Ok(entry)
    }

    async fn remove_webhooks(&self) -> anyhow::Result<()> {
        let ours = format!("app.kubernetes.io/name={TOOL}");
        for collection in Collection::webhook_configurations() {
            let listed: Vec<_> = self.cluster.list(collection.clone(), Some(&ours)).try_collect().await?;
            for name in listed.iter().map(Object::name) {
                // Items of a built-in kind's list do not say their kind.
                let Some(configuration) = self.cluster.get(&collection, name).await? else { continue };
                self.settle(configuration, |it| Ok(Some(Write::Delete(it.clone())))).await?;
            }
        }
        Ok(())
    }

    async fn unmark(&self, object: Value) -> anyhow::Result<Entry> {
        let entry = Entry::new(&object, State::Current);
        let step = |object: &Value| {
            let mut patch = json!({});
            for mark in
                [KEPT, PREDECESSOR, ACCEPT].into_iter().filter(|mark| object.annotation(mark).is_some())
            {
                annotation_at(mark).set(&mut patch, Value::Null);
            }
            Ok(if patch == json!({}) { Write::disown(object) } else { Some(Write::patch(object, patch)) })
        };
        self.settle(object, step).await?;
        Ok(entry)
    }

    async fn restore_crd(&self, crd: Value, unwanted: bool) -> anyhow::Result<Entry> {
        let entry = Entry::new(&crd, if unwanted { State::Removed } else { State::Restored });
        let step = |crd: &Value| {
            let original = unbridged(crd)?;
            Ok(if unwanted {
                (!crd.is_deleting()).then(|| Write::Delete(crd.clone()))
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
    Finding::new(Severity::Error, "still-forwarding", Location::from_keys(&["kind"]), message, fix)
}
