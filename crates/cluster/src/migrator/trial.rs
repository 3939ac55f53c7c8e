//! Before any handover, `migrate` shows the provider a copy of one live resource of each kind.
//!
//! If the provider cannot decode the copy, that stays in the cluster. While it has that error, the webhook refuses new
//! live resources and `status` reports the fault. A release that works clears the error by itself.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use futures::future::try_join_all;
use linode_migrate_core::base::{Managed, Object};
use linode_migrate_core::bridge::Crds;
use linode_migrate_core::handover::{
    Complaint, Move, Step, Trial, is_deferred, is_trial_copy, predict_next_step, provider_config,
};
use linode_migrate_core::rules::{Kind, Succession};
use serde_json::Value;

use super::Migrator;
use super::report::{Entry, Report, State};
use crate::client::Collection;

pub(super) const COPY_NAME: &str = "linode-migrate-trial";

/// Why no object of a kind is handed over.
struct Failure {
    /// Of the object that was tried.
    entry: Entry,
    /// None if the provider has not answered.
    complaint: Option<Complaint>,
}

impl Migrator {
    /// Returns the kinds that have to be left alone. If the fault is the provider's own, those are all of `kinds`.
    pub(super) async fn try_provider<'a>(
        &self,
        kinds: &[&'a Kind],
        crds: &Crds,
        timeout: Duration,
        report: &mut Report,
    ) -> anyhow::Result<Vec<&'a Kind>> {
        let replaced: Vec<_> =
            kinds.iter().filter_map(|kind| Some((*kind, self.cluster.pack.succession_from(kind)?))).collect();
        let trials = replaced.iter().map(|(_, succession)| self.try_kind(*succession, crds, timeout));
        let (mut left_alone, mut stops_all) = (Vec::new(), false);
        for ((kind, succession), failure) in replaced.iter().zip(try_join_all(trials).await?) {
            let Some(Failure { entry, complaint }) = failure else { continue };
            report.problems.push(format!(
                "No {} was touched, because the provider could not look at the {} of {}.",
                kind.name, succession.replace.noun, entry.key
            ));
            report.add(entry);
            report.provider_cannot_manage |= complaint == Some(Complaint::CannotDecode);
            stops_all |= complaint.is_some_and(Complaint::is_of_provider);
            left_alone.push(*kind);
        }
        Ok(if stops_all { kinds.to_vec() } else { left_alone })
    }

    /// Tries one object after another until the provider has observed one, or the fault is not an object's own.
    async fn try_kind(
        &self,
        succession: Succession<'_>,
        crds: &Crds,
        timeout: Duration,
    ) -> anyhow::Result<Option<Failure>> {
        let (pack, Some(crd)) = (&*self.cluster.pack, crds.get(succession.new)) else { return Ok(None) };
        let (mut failure, mut failed_configs, mut configs_with_errors) =
            (None, BTreeSet::new(), BTreeSet::new());
        let mut objects = pin!(self.objects(succession.old));
        while let Some(original) = &objects.try_next().await? {
            let (trial, config) =
                (Trial { pack, succession, crd, original }, provider_config(original).to_owned());
            let is_due = original.external_name().is_some()
                && !is_deferred(pack, original)
                && !failed_configs.contains(&config)
                && matches!(predict_next_step(pack, succession, original, &[]), Step::Do(Move::Claim, _));
            let (true, Ok(copy)) = (is_due, trial.copy(COPY_NAME)) else { continue };
            let has_failed_before =
                self.trial_copy(succession).await?.is_some_and(|copy| is_undecodable(&copy));
            self.remove_trial_copy(succession).await?;
            let copy = match self.cluster.show_copy(trial, &copy, timeout).await {
                Ok(copy) => copy,
                Err(error) if has_failed_before => {
                    return Err(
                        error.context("the provider failed its last trial, and cannot be tried again")
                    );
                }
                Err(error) => {
                    // A policy may refuse the copy. Each handover makes the same checks for itself.
                    tracing::warn!("cannot try the provider on {}: {error:#}", original.key());
                    break;
                }
            };
            let (look, complaint) = (trial.look(&copy), Complaint::of(&copy));
            if look.observed {
                failure = None;
                break;
            }
            // An error that we do not know may be this object's own, until a second one has it.
            let is_own_fault = complaint == Some(Complaint::NotFound)
                || (complaint == Some(Complaint::Other) && configs_with_errors.insert(config.clone()));
            if is_own_fault {
                continue;
            }
            // A look that hangs also holds up the next copy, so the first failure has the cause.
            if failure.is_none() || complaint.is_some_and(Complaint::is_of_provider) {
                let entry = Entry::new(original, State::Blocked).with(look.findings);
                failure = Some(Failure { entry, complaint });
            }
            if complaint.is_none_or(Complaint::is_of_provider) {
                break;
            }
            failed_configs.insert(config);
        }
        if !self.trial_copy(succession).await?.is_some_and(|copy| is_undecodable(&copy)) {
            self.remove_trial_copy(succession).await?;
        }
        Ok(failure)
    }

    async fn trial_copy(&self, succession: Succession<'_>) -> anyhow::Result<Option<Value>> {
        Ok(self.cluster.get(&Collection::of(succession.new), COPY_NAME).await?.filter(is_trial_copy))
    }

    pub(super) async fn remove_trial_copy(&self, succession: Succession<'_>) -> anyhow::Result<()> {
        match self.trial_copy(succession).await? {
            Some(copy) => self.cluster.remove_copy(copy).await,
            None => Ok(()),
        }
    }

    /// Reports the fault that an earlier `migrate` has found, for as long as the provider has it.
    pub(super) async fn survey_trial(
        &self,
        succession: Succession<'_>,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        if let Some(copy) = self.trial_copy(succession).await?.filter(is_undecodable) {
            report.problems.push(Complaint::CannotDecode.finding(succession, &copy).message);
            report.provider_cannot_manage = true;
        }
        Ok(())
    }
}

fn is_undecodable(copy: &Value) -> bool {
    Complaint::of(copy) == Some(Complaint::CannotDecode)
}
