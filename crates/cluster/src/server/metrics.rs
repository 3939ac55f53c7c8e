//! The server's Prometheus metrics. Label values come from the rule pack or from enums, so cardinality is bounded.
//! A sweep converts all stored objects of a kind. An alias is an old-kind object whose database was handed over to a
//! new-kind object, to which its edits are forwarded.

use std::time::{Duration, Instant};

use linode_migrate_core::admission::{ClusterCache, Hook};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::handover::{is_handed_over, not_forwarded_condition};
use linode_migrate_core::rules::{Kind, Pack};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use time::OffsetDateTime;
use tracing::Instrument;

/// The names and values of a metric's `N` labels.
type Labels<const N: usize, LabelValue = String> = [(&'static str, LabelValue); N];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Allowed,
    Patched,
    Denied,
    /// The request was not a valid review.
    Invalid,
}

#[derive(Clone, Copy)]
pub enum Task {
    Reconcile,
    Sweep,
    Conversion,
}

pub struct Metrics {
    registry: Registry,
    reviews: Family<Labels<2, &'static str>, Counter>,
    review_durations: Family<Labels<1, &'static str>, Histogram>,
    tasks: Family<Labels<2, &'static str>, Counter>,
    task_durations: Family<Labels<1, &'static str>, Histogram>,
    findings: Family<Labels<2>, Counter>,
    objects_left: Family<Labels<1>, Gauge>,
    sweep_remaining: Family<Labels<1>, Gauge>,
    expiry: Family<Labels<1>, Gauge>,
    pub leader: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix(linode_migrate_core::base::names::TOOL.replace('-', "_")),
            reviews: Family::default(),
            review_durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.0001, 4.0, 9))
            }),
            tasks: Family::default(),
            task_durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 4.0, 10))
            }),
            findings: Family::default(),
            objects_left: Family::default(),
            sweep_remaining: Family::default(),
            expiry: Family::default(),
            leader: Gauge::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("reviews", "Admission reviews answered", metrics.reviews.clone());
        registry.register(
            "review_duration_seconds",
            "Time to answer a review",
            metrics.review_durations.clone(),
        );
        registry.register("tasks", "Reconciles, sweeps and conversion reviews", metrics.tasks.clone());
        registry.register("task_duration_seconds", "Time that each took", metrics.task_durations.clone());
        registry.register("findings", "Findings in admission", metrics.findings.clone());
        registry.register(
            "objects_left",
            "Stored objects not converted, not handed over or not forwarded",
            metrics.objects_left.clone(),
        );
        registry.register(
            "sweep_remaining_objects",
            "Objects that the running sweep has yet to reach",
            metrics.sweep_remaining.clone(),
        );
        registry.register(
            "certificate_expiry_timestamp_seconds",
            "When a certificate expires",
            metrics.expiry.clone(),
        );
        registry.register("leader", "1 on the replica that runs the controller", metrics.leader.clone());
        metrics
    }

    pub fn record_review(&self, hook: Hook, outcome: Outcome, took: Duration) {
        let webhook = match hook {
            Hook::Mutate => ("webhook", "mutate"),
            Hook::Validate => ("webhook", "validate"),
        };
        let outcome = match outcome {
            Outcome::Allowed => "allowed",
            Outcome::Patched => "patched",
            Outcome::Denied => "denied",
            Outcome::Invalid => "invalid",
        };
        self.reviews.get_or_create(&[webhook, ("outcome", outcome)]).inc();
        self.review_durations.get_or_create(&[webhook]).observe(took.as_secs_f64());
    }

    /// Runs `work` in a tracing span that names `subject`, and records its duration and whether it failed.
    pub async fn measure<T, E>(
        &self,
        task: Task,
        subject: &str,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let task = match task {
            Task::Reconcile => "reconcile",
            Task::Sweep => "sweep",
            Task::Conversion => "conversion",
        };
        let started = Instant::now();
        let outcome = work.instrument(tracing::info_span!("task", task, of = subject)).await;
        self.task_durations.get_or_create(&[("task", task)]).observe(started.elapsed().as_secs_f64());
        let result = if outcome.is_ok() { "ok" } else { "error" };
        self.tasks.get_or_create(&[("task", task), ("result", result)]).inc();
        outcome
    }

    pub fn count_findings(&self, findings: &[Finding]) {
        // Skip warnings and notes about values that were stored before this request. Such a finding can take its rule
        // name from our annotation on the object. Anyone can write that, so the label's values would be unbounded.
        for finding in findings.iter().filter(|finding| finding.is_error() || !finding.preexisting) {
            self.findings
                .get_or_create(&[("rule", finding.rule.clone()), ("severity", finding.severity.to_string())])
                .inc();
        }
    }

    pub fn set_objects_left(&self, kind: &Kind, count: i64) {
        self.objects_left.get_or_create(&[("resource", kind.crd_name())]).set(count);
    }

    pub fn set_sweep_remaining(&self, kind: &Kind, count: i64) {
        self.sweep_remaining.get_or_create(&[("resource", kind.crd_name())]).set(count.max(0));
    }

    pub fn set_certificate_expiry(&self, leaf: Option<OffsetDateTime>, authority: OffsetDateTime) {
        for (name, expiry) in [("leaf", leaf.unwrap_or(OffsetDateTime::UNIX_EPOCH)), ("ca", authority)] {
            self.expiry.get_or_create(&[("certificate", name.to_owned())]).set(expiry.unix_timestamp());
        }
    }

    /// Call when this replica stops leading. Clears the counts that only the leader keeps current.
    pub fn clear_leader_gauges(&self) {
        self.leader.set(0);
        self.objects_left.clear();
        self.sweep_remaining.clear();
    }

    /// Encodes the metrics. The leader first counts the old-kind objects that are not handed over or not forwarded.
    pub fn render(&self, pack: &Pack, cache: &ClusterCache) -> String {
        let is_leader = self.leader.get() == 1;
        if is_leader {
            self.count_old_objects_left(pack, cache);
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    fn count_old_objects_left(&self, pack: &Pack, cache: &ClusterCache) {
        for (kind, objects) in &cache.objects {
            let is_replaced_kind = pack.succession_from(kind).is_some();
            if is_replaced_kind {
                let left = objects
                    .values()
                    .filter(|old| !is_handed_over(old) || not_forwarded_condition(old).is_some());
                self.set_objects_left(kind, left.count().try_into().unwrap_or(i64::MAX));
            }
        }
    }
}
