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
    provider_error: Option<ProviderError>,
}

/// What the copies of one kind have shown so far.
#[derive(Default)]
struct Attempts {
    /// The first failure: once one reconcile hangs, later copies time out too, which says nothing new. Only an error
    /// that affects the whole provider replaces it.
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
        // The results are in the order of `replaced`.
        let failures = try_join_all(trials).await?;
        let mut skipped_kinds = Vec::new();
        let mut is_provider_wide = false;
        for ((kind, succession), failure) in replaced.iter().zip(failures) {
            let Some(Failure { entry, provider_error }) = failure else { continue };
            report.problems.push(format!(
                "No {} was touched, because the provider could not look at the {} of {}.",
                kind.name, succession.replace.noun, entry.key
            ));
            report.add(entry);
            report.provider_cannot_read_databases |= provider_error == Some(ProviderError::CannotDecode);
            is_provider_wide |= provider_error.is_some_and(ProviderError::is_provider_wide);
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
            let Some(copy_with_status) = self.show_copy_to_provider(trial, &copy, timeout).await? else {
                break;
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

    /// Creates `copy`, and returns it once the provider has responded or `timeout` has passed. None if that fails, and
    /// the handovers may start without a trial.
    async fn show_copy_to_provider(
        &self,
        trial: Trial<'_>,
        copy: &Value,
        timeout: Duration,
    ) -> anyhow::Result<Option<Value>> {
        // Every copy has the same name, so delete the previous one, which may be from an earlier run.
        let is_provider_known_broken = self.has_undecodable_copy(trial.succession).await?;
        self.remove_trial_copy(trial.succession).await?;
        match self.cluster.create_copy_and_await_status(trial, copy, timeout).await {
            Ok(copy_with_status) => Ok(Some(copy_with_status)),
            Err(error) if is_provider_known_broken => {
                Err(error.context("the provider failed its last trial, and cannot be tried again"))
            }
            Err(error) => {
                // An admission policy may refuse the copy. Ending the trial is safe, because each handover also waits
                // for the provider to observe its database.
                tracing::warn!("cannot try the provider on {}: {error:#}", trial.original.key());
                Ok(None)
            }
        }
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
        let provider_error = ProviderError::of(copy);
        let config = provider_config(trial.original).to_owned();
        let entry = Entry::new(trial.original, State::Blocked).with_findings(observation.findings);
        let failure = Failure { entry, provider_error };
        match provider_error {
            // A missing database concerns only this object.
            Some(ProviderError::NotFound) => ControlFlow::Continue(()),
            // So may an unrecognised error. Only the second one with the same ProviderConfig counts as a failure.
            Some(ProviderError::Other) if !self.configs_with_unknown_error.contains(&config) => {
                self.configs_with_unknown_error.insert(config);
                ControlFlow::Continue(())
            }
            Some(error) if error.is_provider_wide() => {
                self.failure = Some(failure);
                ControlFlow::Break(())
            }
            // An error such as a bad token. An object with another ProviderConfig may still work.
            Some(_) => {
                self.failure.get_or_insert(failure);
                self.failed_configs.insert(config);
                ControlFlow::Continue(())
            }
            // The provider did not respond.
            None => {
                self.failure.get_or_insert(failure);
                ControlFlow::Break(())
            }
        }
    }
}

fn is_undecodable(copy: &Value) -> bool {
    ProviderError::of(copy) == Some(ProviderError::CannotDecode)
}
