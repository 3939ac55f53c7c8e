//! The one-shot commands: `plan`, `migrate`, `rollback` and `finish`.
//!
//! Uses `cluster` and below. Start at [`Migrator::migrate`].

mod adoptions;
mod backup;
mod compositions;
mod finish;
mod handovers;
mod plan;
mod report;
mod run;
mod sources;
mod storage;
mod text;

use std::path::PathBuf;
use std::time::Duration;

use futures::{Stream, TryStreamExt, future};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

pub use self::backup::unused_name;
pub use self::finish::Finish;
pub use self::report::Report;
use self::report::{Entry, State};
use crate::base::Object;
use crate::cluster::{ApiError, Cluster, Collection};
use crate::rules::Kind;

/// Which objects to work on. What is left empty selects all.
#[derive(Default)]
pub struct Selection {
    pub kinds: Vec<Kind>,
    pub names: Vec<String>,
    pub labels: Option<String>,
}

impl Selection {
    fn is_everything(&self) -> bool {
        self.kinds.is_empty() && self.names.is_empty() && self.labels.is_none()
    }
}

/// How long to wait.
#[derive(Clone, Copy)]
pub struct Patience {
    /// For the CRDs and the webhook.
    pub cluster: Duration,
    /// For the provider, on each object.
    pub provider: Duration,
}

pub struct Migrator {
    cluster: Cluster,
    selection: Selection,
    backup: Option<PathBuf>,
    /// Draws only on a terminal.
    progress: ProgressBar,
}

impl Migrator {
    pub fn new(cluster: Cluster, selection: Selection, backup: Option<PathBuf>) -> Self {
        let style = ProgressStyle::with_template("{msg:20} {wide_bar} {pos}/{len}");
        let progress = ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        Self { cluster, selection, backup, progress }
    }

    fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.cluster
            .pack
            .kinds()
            .filter(|kind| self.selection.kinds.is_empty() || self.selection.kinds.contains(kind))
    }

    fn objects(&self, kind: &Kind) -> impl Stream<Item = Result<Value, ApiError>> {
        let Selection { names, labels, .. } = &self.selection;
        let named = move |object: &Value| {
            future::ready(names.is_empty() || names.iter().any(|name| name == object.name()))
        };
        self.cluster.list(Collection::of(kind), labels.as_deref()).try_filter(named)
    }

    /// Runs `work` on each selected object, `at_once` at a time. One object's failure does not stop the others.
    async fn each<F>(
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
        let entries = self.cluster.work_through(self.objects(kind), at_once, |object| {
            self.progress.inc_length(1);
            let failed = Entry::new(&object, State::Failed);
            let outcome = work(object);
            async move {
                Ok(outcome
                    .await
                    .unwrap_or_else(|error| Entry { error: Some(format!("{error:#}")), ..failed }))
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

    /// Says why nothing is happening.
    fn announce(&self, message: &str) {
        if self.progress.is_hidden() { tracing::info!("{message}") } else { self.progress.println(message) }
    }
}

impl Drop for Migrator {
    fn drop(&mut self) {
        self.progress.finish_and_clear();
    }
}
