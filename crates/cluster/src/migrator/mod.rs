//! The one-shot commands: `status`, `plan`, `rehearse`, `migrate`, `diff`, `recover`, `rollback` and `finish`.
//! This file has their shared state, and the loop over the selected objects. Start at [`Migrator::migrate`].
//! Uses `client` and the layers below it.
//!
//! A handover moves a database from an object of a replaced kind to one of the new kind. A trial copy is a temporary
//! observe-only object on which `migrate` tests the provider. The pack is the set of rules that describes the
//! provider's changes. A decision is the user's consent to a change that loses something.

mod address;
mod apps;
mod backup;
mod chart_objects;
mod comparison;
mod compositions;
mod databases;
mod diff;
mod downgrade;
mod finish;
mod finish_checks;
mod groups;
mod handovers;
mod job;
mod markdown;
mod next;
mod old_names;
mod plan;
mod recover;
mod rehearsal;
mod rehearsed;
mod removal;
mod report;
mod run;
mod saved_plan;
mod screen;
mod selection;
mod stage;
mod status;
mod storage;
mod successors;
mod text;
mod trial;

use linode_migrate_core::base::Object;
use linode_migrate_core::base::names::PREDECESSOR;
use linode_migrate_core::rules::Acceptance;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use futures::{Stream, TryStreamExt, future};
use indicatif::{ProgressBar, ProgressStyle};
use linode_migrate_core::base::Versioned;
use linode_migrate_core::bridge::Crds;
use linode_migrate_core::engine::has_kept_values;
use linode_migrate_core::handover::{Handover, Phase, is_trial_copy};
use linode_migrate_core::rules::Kind;
use serde_json::Value;

pub use self::address::ClusterAddress;
pub use self::backup::unused_backup_path;
pub use self::comparison::{Comparison, compare};
pub use self::databases::Database;
pub use self::finish::{FinishOptions, KindAndName};
pub use self::next::Invocation;
pub use self::rehearsal::Rehearsal;
pub use self::report::Report;
use self::report::{Entry, State};
pub use self::saved_plan::BackupPlanner;
pub use self::selection::Selection;
use self::selection::{Candidates, Matched};
pub use self::stage::Stage;
pub use self::status::{Status, StatusRequest};
pub use self::text::Layout;
use crate::client::{ApiError, Cluster, Collection};

/// How long to wait.
#[derive(Clone, Copy)]
pub struct Timeouts {
    /// For the CRDs and the webhook.
    pub cluster: Duration,
    /// For the provider, on each object.
    pub provider: Duration,
}

/// The state of one command on one cluster.
pub struct Migrator {
    cluster: Cluster,
    selection: Selection,
    /// Which parts of `selection` the objects listed so far have matched.
    matched: RefCell<Matched>,
    /// Some listed object shows that a migration has run: it has old values saved for a rollback, is an observe-only
    /// trial copy, or has a handover in any phase but `Released` (in which the old object no longer forwards edits).
    saw_migrated_object: Cell<bool>,
    /// The decisions that the user has accepted in annotations of the listed objects. `status` passes them to the
    /// `convert` command that it prints.
    annotated_decisions: RefCell<BTreeSet<Acceptance>>,
    /// The file of `--backup`.
    backup: Option<PathBuf>,
    /// Draws only on a terminal.
    progress: ProgressBar,
}

impl Migrator {
    pub fn new(cluster: Cluster, selection: Selection, backup: Option<PathBuf>) -> Self {
        let style = ProgressStyle::with_template("{msg:20} {wide_bar} {pos}/{len}");
        let progress = ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        Self {
            cluster,
            selection,
            matched: RefCell::default(),
            saw_migrated_object: Cell::new(false),
            annotated_decisions: RefCell::default(),
            backup,
            progress,
        }
    }

    fn selected_kinds(&self) -> impl Iterator<Item = &Kind> {
        self.cluster.pack.kinds().filter(|kind| self.selection.has_kind(kind))
    }

    /// The selected kinds that have a CRD, except an API version whose objects are stored in another version. Those
    /// objects are handled under that one.
    fn selected_stored_kinds(&self, crds: &Crds) -> Vec<&Kind> {
        self.selected_kinds()
            .filter(|kind| crds.get(kind).is_some_and(|crd| !crd.is_stored_in_other_version))
            .collect()
    }

    /// Lists the selected objects of `kind`, without trial copies. As a side effect, it updates `matched`,
    /// `saw_migrated_object` and `annotated_decisions`.
    fn selected_objects(&self, kind: &Kind) -> impl Stream<Item = Result<Value, ApiError>> {
        let listed = self.cluster.list(Collection::of(kind), self.selection.labels.as_deref());
        listed.try_filter(|object| future::ready(self.record_and_select(object)))
    }

    /// Records what a listed object shows about the cluster, and returns whether the command works on the object.
    fn record_and_select(&self, object: &Value) -> bool {
        let is_in_handover = matches!(Handover::on(object), Ok(Some(mark)) if mark.phase != Phase::Released);
        let is_copy = is_trial_copy(object);
        self.saw_migrated_object.update(|saw| saw || is_in_handover || is_copy || has_kept_values(object));
        // Skip an object that `migrate` created (it has `PREDECESSOR`) or a controller did: it has no manifest to
        // convert.
        if object.annotation(PREDECESSOR).is_none() && object.controller().is_none() {
            self.annotated_decisions.borrow_mut().extend(self.cluster.pack.acceptances_on(object));
        }
        !is_copy && self.selection.select_and_record(object, &mut self.matched.borrow_mut())
    }

    /// Reports each part of the selection that matched nothing. Call it after the objects have been listed.
    async fn report_unmatched_selection(&self, report: &mut Report) -> Result<(), ApiError> {
        if !report.problems.is_empty() || self.selection.is_fully_matched(&self.matched.borrow()) {
            return Ok(());
        }
        // List everything, to suggest the nearest name or label.
        let mut candidates = Candidates::default();
        for kind in self.cluster.pack.kinds() {
            let mut objects = pin!(self.cluster.list(Collection::of(kind), None));
            while let Some(object) = objects.try_next().await? {
                candidates.add(&object);
            }
        }
        report.problems.extend(self.selection.no_match_messages(&self.matched.borrow(), &candidates));
        Ok(())
    }

    /// Runs `work` on each selected object, `at_once` at a time, and adds the entries to `report`. An error from `work`
    /// becomes a `Failed` entry, and does not stop the other objects.
    async fn for_each_selected<F>(
        &self,
        kind: &Kind,
        at_once: usize,
        report: &mut Report,
        work: impl Fn(Value) -> F,
    ) -> anyhow::Result<()>
    where
        F: Future<Output = anyhow::Result<Entry>>,
    {
        self.progress.set_message(kind.name.clone());
        let entries = self.cluster.process_concurrently(self.selected_objects(kind), at_once, |object| {
            self.progress.inc_length(1);
            // `work` takes the object, so prepare the entry for a failure first.
            let failed_entry = Entry::new(&object, State::Failed);
            let outcome = work(object);
            async move {
                Ok(outcome
                    .await
                    .unwrap_or_else(|error| Entry { error: Some(format!("{error:#}")), ..failed_entry }))
            }
        });
        let record = |entry: Entry| {
            self.progress.inc(1);
            if entry.state != State::Current {
                tracing::info!(kind = entry.key.kind, name = entry.key.name, state = %entry.state);
            }
            report.add(entry);
            future::ok(())
        };
        let outcome = entries.try_for_each(record).await;
        outcome.map_err(|error| anyhow::anyhow!("cannot list {}: {error}", kind.crd_name()))
    }

    /// Prints a line above the progress bar, or logs it if there is no terminal.
    fn announce(&self, message: &str) {
        if self.progress.is_hidden() { tracing::info!("{message}") } else { self.progress.println(message) }
    }
}

impl Drop for Migrator {
    fn drop(&mut self) {
        self.progress.finish_and_clear();
    }
}
