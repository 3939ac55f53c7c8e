//! Removes what this tool added to a cluster, for `finish`, in an order that is safe to interrupt at any point.
//!
//! An alias is an old-kind object whose database has moved to a new-kind object, its successor. The bridge is our
//! widening of the provider's CRDs, so that they accept old and new fields. A stand-in is our own CRD for an old kind
//! that the cluster lacked.

use std::pin::pin;

use futures::TryStreamExt;
use linode_migrate_core::base::names::{
    ACCEPT, ALLOW_DELETION, HELM_MANIFEST, KEPT, PREDECESSOR, STAND_IN, TOOL,
};
use linode_migrate_core::base::{Managed, Object, Versioned, Write, annotation_location};
use linode_migrate_core::bridge::{CrdSummary, Crds, unbridged};
use linode_migrate_core::change::Side;
use linode_migrate_core::handover::{Handover, Phase, is_usage_copy, prune_exemptions_patch};
use linode_migrate_core::rules::{Kind, Pack};
use serde_json::{Value, json};

use super::Migrator;
use super::chart_objects::{deletion_policy_objects, uninstall_policy_objects, webhook_configurations};
use super::report::{Entry, Report, State};
use super::trial::TRIAL_COPY_NAME;
use crate::client::{ApiError, Collection, Settled, UNDONE_WRITE_ADVICE};

const OUR_ANNOTATIONS: [&str; 5] = [KEPT, PREDECESSOR, HELM_MANIFEST, ACCEPT, ALLOW_DELETION];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InstalledProvider {
    /// At least one CRD is the old provider's, and none is the new provider's.
    Old,
    /// Any other case. That includes a partial upgrade, which `finish` rejects in its checks.
    Upgraded,
}

impl InstalledProvider {
    pub(super) fn detect(pack: &Pack, crds: &Crds) -> Self {
        let has_crd_on = |side: Side| pack.kinds().any(|kind| crds.side(pack, kind) == Some(side));
        if has_crd_on(Side::Before) && !has_crd_on(Side::After) { Self::Old } else { Self::Upgraded }
    }

    fn crd_side(self) -> Side {
        match self {
            Self::Old => Side::Before,
            Self::Upgraded => Side::After,
        }
    }
}

impl Migrator {
    /// Stops early, with the reason in `report`, if an alias or a CRD cannot be deleted.
    pub(super) async fn remove_everything(
        &self,
        provider: InstalledProvider,
        removes_crds: bool,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let pack = &self.cluster.pack;
        self.delete_aliases_and_trial_copies(provider, report).await?;
        if report.has_work_left() {
            return Ok(());
        }
        // Check the provider once more while the webhooks still exist.
        for kind in pack.kinds() {
            self.get_crd_or_fail_if_provider_changed(provider, kind).await?;
        }
        let admission_objects = self.our_admission_objects().await?.unwrap_or_default();
        self.mark_as_finishing(&admission_objects).await?;
        // The webhooks would restore what the following steps remove.
        self.delete_each(webhook_configurations(&admission_objects)).await?;

        // The obsolete CRDs go before the deletion policy. While an old kind is served, a rollback of a manifest to it
        // succeeds and prunes the successor, and with it the database. Only that policy prevents this.
        let is_obsolete =
            |kind: &Kind| provider == InstalledProvider::Upgraded && pack.succession_from(kind).is_some();
        let (obsolete_kinds, remaining_kinds): (Vec<&Kind>, Vec<&Kind>) =
            pack.kinds().partition(|kind| is_obsolete(kind));
        self.delete_obsolete_crds(&obsolete_kinds, provider, removes_crds, report).await?;
        if report.has_work_left() {
            return Ok(());
        }
        self.delete_each(deletion_policy_objects(&admission_objects)).await?;

        self.remove_leftovers(&remaining_kinds, report).await?;
        self.restore_crds(&remaining_kinds, provider, report).await?;
        if !report.has_work_left() {
            self.delete_each(uninstall_policy_objects(&admission_objects)).await?;
            self.await_uninstall_allowed().await?;
        }
        Ok(())
    }

    /// A trial copy is the observe-only object on which `migrate` tested the provider.
    async fn delete_aliases_and_trial_copies(
        &self,
        provider: InstalledProvider,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let at_once = self.cluster.concurrency;
        for succession in self.cluster.pack.successions() {
            self.remove_trial_copy(succession).await?;
            self.for_each_selected(succession.old, at_once, report, |old| self.remove_alias(old, provider))
                .await?;
        }
        Ok(())
    }

    /// Always deletes our stand-ins, and the old provider's own CRDs only if `removes_crds`.
    async fn delete_obsolete_crds(
        &self,
        kinds: &[&Kind],
        provider: InstalledProvider,
        removes_crds: bool,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        for kind in kinds {
            let Some(crd) = self.get_crd_or_fail_if_provider_changed(provider, kind).await? else { continue };
            if removes_crds || crd.annotation(STAND_IN).is_some() {
                report.add(self.remove_crd(kind, crd).await?);
            }
        }
        Ok(())
    }

    async fn remove_leftovers(&self, kinds: &[&Kind], report: &mut Report) -> anyhow::Result<()> {
        let at_once = self.cluster.concurrency;
        self.remove_usage_copies().await?;
        for kind in kinds {
            self.for_each_selected(kind, at_once, report, |object| self.remove_annotations(object)).await?;
        }
        self.give_up_secret_field_ownership().await?;
        self.delete_events().await?;
        self.delete_hook_jobs().await
    }

    /// On the old provider, `kinds` can include those of stand-ins. They stay installed, because that provider
    /// reconciles their objects.
    async fn restore_crds(
        &self,
        kinds: &[&Kind],
        provider: InstalledProvider,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        for kind in kinds {
            if let Some(crd) = self.get_crd_or_fail_if_provider_changed(provider, kind).await? {
                report.add(self.restore_crd(crd).await?);
            }
        }
        Ok(())
    }

    async fn delete_each(&self, objects: impl Iterator<Item = &Value>) -> anyhow::Result<()> {
        for object in objects {
            let latest = self.cluster.get_live(object).await?.unwrap_or_else(|| object.clone());
            self.delete(latest).await?;
        }
        Ok(())
    }

    /// Removes our name from the field managers of the connection Secrets.
    async fn give_up_secret_field_ownership(&self) -> anyhow::Result<()> {
        let cluster = &self.cluster;
        let mut secrets = pin!(cluster.connection_secrets());
        while let Some(listed) = secrets.try_next().await? {
            let secret = metadata_with_kind("v1", "Secret", &listed);
            let Some(write) = Write::give_up_field_ownership(&secret) else { continue };
            // Ignore a conflict: the provider has just written the Secret, and our `managedFields` entry is harmless.
            if let Err(error @ (ApiError::Refused { .. } | ApiError::Unavailable(_))) =
                cluster.write(&write).await
            {
                return Err(error.into());
            }
        }
        Ok(())
    }

    /// Deletes the Events that we recorded, and those about trial copies.
    async fn delete_events(&self) -> anyhow::Result<()> {
        for selector in [format!("source={TOOL}"), format!("involvedObject.name={TRIAL_COPY_NAME}")] {
            self.cluster.delete_all(&Collection::new("v1", Some("default"), "events"), &selector).await?;
        }
        Ok(())
    }

    /// Deletes the Jobs that Helm ran as hooks of our chart, which it never deletes itself.
    async fn delete_hook_jobs(&self) -> anyhow::Result<()> {
        let cluster = &self.cluster;
        for release in self.our_releases().await? {
            let selector = format!(
                "app.kubernetes.io/name={TOOL},app.kubernetes.io/instance={}",
                release.helm_release_name
            );
            let jobs =
                cluster.list(Collection::new("batch/v1", Some(&release.namespace), "jobs"), Some(&selector));
            let jobs: Vec<_> =
                jobs.map_ok(|job| metadata_with_kind("batch/v1", "Job", &job)).try_collect().await?;
            self.delete_each(jobs.iter().filter(|job| job.annotation("helm.sh/hook").is_some())).await?;
        }
        Ok(())
    }

    /// The installed CRD. Fails if it does not belong to `provider`: the provider has then been upgraded or downgraded
    /// since `finish` checked the cluster, and the bridge is needed again.
    async fn get_crd_or_fail_if_provider_changed(
        &self,
        provider: InstalledProvider,
        kind: &Kind,
    ) -> anyhow::Result<Option<Value>> {
        let pack = &self.cluster.pack;
        let name = kind.crd_name();
        let Some(crd) = self.cluster.get(&Collection::crds(), &name).await? else { return Ok(None) };
        let installed = CrdSummary::read(pack, kind, &crd)?;
        // Two sorts of CRD can look the same under either provider.
        let is_replaced = pack.succession_from(kind).is_some();
        let may_keep_its_schema = installed.is_side_inconclusive;
        let identifies_provider = !is_replaced && !may_keep_its_schema;
        anyhow::ensure!(
            !identifies_provider || installed.side == provider.crd_side(),
            "the provider changed {name} while `finish` ran. Run `helm upgrade --reuse-values` at once, which brings \
             the webhooks back, and then `{TOOL} plan`"
        );
        Ok(Some(crd))
    }

    /// Deletes an old object if it is a released alias, which is one that no longer forwards edits to its successor.
    async fn remove_alias(&self, old: Value, provider: InstalledProvider) -> anyhow::Result<Entry> {
        let entry = Entry::new(&old, State::Removed);
        // `Handover` is our annotation that records how far the database has moved.
        let delete_if_released = |old: &Value| match Handover::on(old)?.map(|handover| handover.phase) {
            Some(Phase::Released) => Ok((!old.is_deleting()).then(|| Write::Delete(old.clone()))),
            // The object is not an alias: the old provider manages it.
            None if provider == InstalledProvider::Old => Ok(None),
            // The checks of `finish` reject any other old object, so this one appeared or changed after them.
            _ => anyhow::bail!("it appeared while `finish` ran, and no source has the new kind for it"),
        };
        let was_deleted = self.write_until_done(old, delete_if_released).await?;
        if !was_deleted {
            return Ok(Entry { state: State::Current, ..entry });
        }
        let step =
            "deleted the old object only; the one of the new kind has the same name, and stays".to_owned();
        Ok(Entry { steps: vec![step], ..entry })
    }

    /// Deletes the Crossplane Usages that we created to protect successors.
    async fn remove_usage_copies(&self) -> anyhow::Result<()> {
        let is_ours =
            |usage: &Value| is_usage_copy(usage) && self.cluster.pack.kind_of(&usage["spec"]["of"]).is_some();
        for copy in self.cluster.usages().await?.into_iter().filter(is_ours) {
            self.delete(copy).await?;
        }
        Ok(())
    }

    /// Calls `next_write` on the latest version of the object and sends the result, until that is None. Returns whether
    /// anything was written.
    pub(super) async fn write_until_done(
        &self,
        object: Value,
        next_write: impl Fn(&Value) -> anyhow::Result<Option<Write>>,
    ) -> anyhow::Result<bool> {
        Ok(self.cluster.write_until_settled(object, UNDONE_WRITE_ADVICE, next_write).await?
            != Settled::Unchanged)
    }

    async fn delete(&self, object: Value) -> anyhow::Result<bool> {
        self.write_until_done(object, |object| {
            Ok((!object.is_deleting()).then(|| Write::Delete(object.clone())))
        })
        .await
    }

    /// Removes our annotations from the object, and our field ownership from it and from its composite.
    async fn remove_annotations(&self, object: Value) -> anyhow::Result<Entry> {
        let entry = Entry::new(&object, State::Current);
        // We are a field manager of the composite too, if `migrate` repaired its resource reference.
        if let Some(owner) = object.composite()
            && let Some(composite) = self.cluster.get_owner(owner).await?
        {
            self.write_until_done(composite, |composite| Ok(Write::give_up_field_ownership(composite)))
                .await?;
        }
        self.write_until_done(object, |object| Ok(next_cleanup_write(object))).await?;
        Ok(entry)
    }

    /// Deletes a replaced kind's CRD, unless it still has an object that is not being deleted.
    async fn remove_crd(&self, kind: &Kind, crd: Value) -> anyhow::Result<Entry> {
        let mut objects = pin!(self.cluster.list(Collection::of(kind), None));
        while let Some(object) = objects.try_next().await? {
            if !object.is_deleting() {
                let error = format!("{} appeared while `finish` ran, and would go with it.", object.key());
                return Ok(Entry::failed(&crd, error));
            }
        }
        if let Err(error) = self.remove_owning_definition(&crd).await {
            let error = format!(
                "Crossplane would create it again from its ManagedResourceDefinition, which cannot be deleted: \
                 {error:#}. Run `kubectl delete managedresourcedefinition {}`.",
                crd.name()
            );
            return Ok(Entry::failed(&crd, error));
        }
        let entry = Entry::new(&crd, State::Removed);
        self.delete(crd).await?;
        Ok(entry)
    }

    /// Deletes the `ManagedResourceDefinition` that owns the CRD, from which Crossplane 2 would create the CRD again.
    /// The definition does not come back, because only the active provider package creates definitions.
    async fn remove_owning_definition(&self, crd: &Value) -> anyhow::Result<()> {
        for owner in crd.owners().into_iter().filter(|owner| owner.kind == "ManagedResourceDefinition") {
            let reference = json!({"apiVersion": owner.api_version, "kind": owner.kind, "metadata": {"name": owner.name}});
            let Some(definition) = self.cluster.get_live(&reference).await? else { continue };
            self.delete(definition).await?;
        }
        Ok(())
    }

    /// Removes our stand-in annotation, the bridge, and our field ownership from a CRD, one write at a time.
    async fn restore_crd(&self, crd: Value) -> anyhow::Result<Entry> {
        let entry = Entry::new(&crd, State::Restored);
        let was_written = self.write_until_done(crd, next_restoring_write).await?;
        if !was_written {
            return Ok(Entry { state: State::Current, ..entry });
        }
        Ok(Entry { steps: vec!["take our additions out of the provider's schema".to_owned()], ..entry })
    }
}

/// The next write that removes our traces from an object: first our annotations, including those that exempt it from
/// pruning, and then our field ownership. None once nothing is left.
fn next_cleanup_write(object: &Value) -> Option<Write> {
    let wants_exemptions = false;
    let mut patch = prune_exemptions_patch(object, wants_exemptions).unwrap_or_default();
    for key in OUR_ANNOTATIONS.into_iter().filter(|key| object.annotation(key).is_some()) {
        annotation_location(key).set(&mut patch, Value::Null);
    }
    if patch.is_null() { Write::give_up_field_ownership(object) } else { Some(Write::patch(object, patch)) }
}

/// The next write of `restore_crd`. None once the CRD is as the provider made it.
fn next_restoring_write(crd: &Value) -> anyhow::Result<Option<Write>> {
    let original = unbridged(crd)?;
    Ok(if crd.annotation(STAND_IN).is_some() {
        Some(Write::patch(crd, json!({"metadata": {"annotations": {STAND_IN: null}}})))
    } else if original != *crd {
        Some(Write::patch(crd, json!({"spec": {"versions": original["spec"]["versions"]}})))
    } else {
        Write::give_up_field_ownership(crd)
    })
}

/// The metadata of a listed object, with the `apiVersion` and `kind` that a write needs and the list leaves out.
fn metadata_with_kind(api_version: &str, kind: &str, listed: &Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": listed["metadata"]})
}
