//! The trial: before `migrate` moves a database to its new kind (a handover), it tests that the provider can read one.
//!
//! For each replaced kind it creates a trial copy of an old object (the original). That is an observe-only object of
//! the new kind, with the original's database ID. It waits for the provider to fill in the copy's status or to report
//! an error (a `ProviderError`), and then deletes the copy. One success passes the trial. After an error,
//! `Attempts::record` decides whether to try another original. A `Succession` pairs a replaced kind with its new kind.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use futures::future::try_join_all;
use linode_migrate_core::base::{Managed, Object};
use linode_migrate_core::bridge::Crds;
use linode_migrate_core::handover::{
    Move, ProviderError, Step, Trial, is_deferred, is_trial_copy, predict_next_step, provider_config,
};
use linode_migrate_core::rules::{Kind, Succession};
use serde_json::Value;

use super::Migrator;
use super::report::{Entry, Report, State};
use crate::client::Collection;

pub(super) const TRIAL_COPY_NAME: &str = "linode-migrate-trial";

/// A failed trial. No object of that kind is handed over.
struct Failure {
    /// The report entry of the old object whose copy failed.
    entry: Entry,
    /// The provider's error on the copy. None if the provider did not respond before the timeout.
    complaint: Option<ProviderError>,
}

/// What the copies of one kind have shown so far.
#[derive(Default)]
struct Attempts {
    failure: Option<Failure>,
    /// The names of the `ProviderConfig`s that have failed. Objects that use one of them are not tried.
    failed_configs: BTreeSet<String>,
    /// The names of the `ProviderConfig`s with which a copy has had an error that we do not recognise.
    configs_with_unknown_error: BTreeSet<String>,
}

impl Migrator {
    /// Runs the trials of the replaced kinds among `kinds` concurrently, and returns the kinds that `migrate` must
    /// skip. If an error affects the whole provider, that is all of `kinds`.
    pub(super) async fn run_trials<'a>(
        &self,
        kinds: &[&'a Kind],
        crds: &Crds,
        timeout: Duration,
        report: &mut Report,
    ) -> anyhow::Result<Vec<&'a Kind>> {
        let mut replaced = Vec::new();
        for &kind in kinds {
            if let Some(succession) = self.cluster.pack.succession_from(kind) {
                replaced.push((kind, succession));
            }
        }
        let trials =
            replaced.iter().map(|(_, succession)| self.run_trial_of_kind(*succession, crds, timeout));
        let failures = try_join_all(trials).await?;
        let mut skipped_kinds = Vec::new();
        let mut is_provider_wide = false;
        for ((kind, succession), failure) in replaced.iter().zip(failures) {
            let Some(Failure { entry, complaint }) = failure else { continue };
            report.problems.push(format!(
                "No {} was touched, because the provider could not look at the {} of {}.",
                kind.name, succession.replace.noun, entry.key
            ));
            report.add(entry);
            report.provider_cannot_read_databases |= complaint == Some(ProviderError::CannotDecode);
            is_provider_wide |= complaint.is_some_and(ProviderError::is_provider_wide);
            skipped_kinds.push(*kind);
        }
        Ok(if is_provider_wide { kinds.to_vec() } else { skipped_kinds })
    }

    /// Copies one old object after another, until the provider observes a copy or further tries are pointless.
    /// Returns None if the handovers may start. That includes a trial without a result, as when no object can be tried.
    async fn run_trial_of_kind(
        &self,
        succession: Succession<'_>,
        crds: &Crds,
        timeout: Duration,
    ) -> anyhow::Result<Option<Failure>> {
        let pack = &*self.cluster.pack;
        let Some(crd) = crds.get(succession.new) else { return Ok(None) };
        let mut attempts = Attempts::default();
        let mut objects = pin!(self.selected_objects(succession.old));
        while let Some(original) = &objects.try_next().await? {
            let trial = Trial { pack, succession, crd, original };
            if !attempts.is_candidate(trial) {
                continue;
            }
            // If the object cannot be converted, its own handover reports why.
            let Ok(copy) = trial.build_copy(TRIAL_COPY_NAME) else { continue };
            // Every copy has the same name, so delete the previous one, which may be from an earlier run.
            let was_undecodable = self.has_undecodable_copy(succession).await?;
            self.remove_trial_copy(succession).await?;
            let copy_with_status =
                match self.cluster.create_copy_and_await_status(trial, &copy, timeout).await {
                    Ok(copy) => copy,
                    Err(error) if was_undecodable => {
                        // The provider is known to be broken, so the handovers must not start without a new result.
                        return Err(
                            error.context("the provider failed its last trial, and cannot be tried again")
                        );
                    }
                    Err(error) => {
                        // An admission policy may refuse the copy. Ending the trial is safe, because each handover
                        // also waits for the provider to observe its database.
                        tracing::warn!("cannot try the provider on {}: {error:#}", original.key());
                        break;
                    }
                };
            if attempts.record(trial, &copy_with_status).is_break() {
                break;
            }
        }
        // Keep a copy that the provider cannot decode. While the copy has that error, the webhook refuses new
        // databases and `status` reports the fault. A provider release that works clears the error by itself.
        if !self.has_undecodable_copy(succession).await? {
            self.remove_trial_copy(succession).await?;
        }
        Ok(attempts.failure)
    }

    async fn has_undecodable_copy(&self, succession: Succession<'_>) -> anyhow::Result<bool> {
        Ok(self.get_trial_copy(succession).await?.is_some_and(|copy| is_undecodable(&copy)))
    }

    async fn get_trial_copy(&self, succession: Succession<'_>) -> anyhow::Result<Option<Value>> {
        Ok(self.cluster.get(&Collection::of(succession.new), TRIAL_COPY_NAME).await?.filter(is_trial_copy))
    }

    pub(super) async fn remove_trial_copy(&self, succession: Succession<'_>) -> anyhow::Result<()> {
        match self.get_trial_copy(succession).await? {
            Some(copy) => self.cluster.remove_copy(copy).await,
            None => Ok(()),
        }
    }

    /// Adds a problem to `report` if a copy left by an earlier `migrate` still has the provider's decoding error.
    pub(super) async fn report_earlier_trial_failure(
        &self,
        succession: Succession<'_>,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        if let Some(copy) = self.get_trial_copy(succession).await?.filter(is_undecodable) {
            report.problems.push(ProviderError::CannotDecode.finding(succession, &copy).message);
            report.provider_cannot_read_databases = true;
        }
        Ok(())
    }
}

impl Attempts {
    /// Whether to try the trial's original. It needs a database ID, and a handover that would start now.
    fn is_candidate(&self, trial: Trial<'_>) -> bool {
        let Trial { pack, succession, original, .. } = trial;
        original.external_name().is_some()
            && !is_deferred(pack, original)
            && !self.failed_configs.contains(provider_config(original))
            // `PauseOldObject` is the first step of a handover.
            && matches!(predict_next_step(pack, succession, original, &[]), Step::Do(Move::PauseOldObject, _))
    }

    /// Records what the provider made of one copy, and returns whether to go on with the next object.
    fn record(&mut self, trial: Trial<'_>, copy: &Value) -> ControlFlow<()> {
        let observation = trial.evaluate(copy);
        if observation.observed {
            // The provider works, so an earlier failure concerned only that object or its ProviderConfig.
            self.failure = None;
            return ControlFlow::Break(());
        }
        let complaint = ProviderError::of(copy);
        // A missing database concerns only this object.
        if complaint == Some(ProviderError::NotFound) {
            return ControlFlow::Continue(());
        }
        // An unrecognised error may also concern only this object, so skip the first one for each ProviderConfig. A
        // second one counts as a failure.
        let config = provider_config(trial.original).to_owned();
        if complaint == Some(ProviderError::Other) && !self.configs_with_unknown_error.contains(&config) {
            self.configs_with_unknown_error.insert(config);
            return ControlFlow::Continue(());
        }
        // Keep the first failure: once one reconcile hangs, later copies time out too, which says nothing new.
        // Only an error that affects the whole provider replaces it.
        let is_provider_wide = complaint.is_some_and(ProviderError::is_provider_wide);
        if self.failure.is_none() || is_provider_wide {
            let entry = Entry::new(trial.original, State::Blocked).with_findings(observation.findings);
            self.failure = Some(Failure { entry, complaint });
        }
        // Another ProviderConfig cannot help if the provider does not respond, or fails on every object.
        if complaint.is_none() || is_provider_wide {
            return ControlFlow::Break(());
        }
        self.failed_configs.insert(config);
        ControlFlow::Continue(())
    }
}

fn is_undecodable(copy: &Value) -> bool {
    ProviderError::of(copy) == Some(ProviderError::CannotDecode)
}
