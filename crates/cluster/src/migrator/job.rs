//! Finds our Helm chart's Job, so that `status` can show it while it runs or after it has failed.

use futures::TryStreamExt;
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::{ConditionStatus, Managed, Object, text};
use serde::Serialize;
use serde_json::Value;

use crate::client::{ApiError, Cluster, Collection, default_if_forbidden};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub name: String,
    pub state: JobState,
    pub log_command: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum JobState {
    Running,
    Failed,
}

/// Our latest Job in the namespace, unless it has succeeded.
pub async fn find_running_or_failed(
    cluster: &Cluster,
    namespace: &str,
    format_kubectl_command: impl Fn(&str) -> String,
) -> Result<Option<Job>, ApiError> {
    let our_label = format!("app.kubernetes.io/name={TOOL}");
    let jobs = cluster.list(Collection::new("batch/v1", Some(namespace), "jobs"), Some(&our_label));
    let jobs: Vec<Value> = default_if_forbidden(jobs.try_collect().await)?;
    let Some(job) = jobs.iter().max_by_key(|job| text(&job["metadata"]["creationTimestamp"])) else {
        return Ok(None);
    };
    let has_condition = |name| job.condition(name).status == ConditionStatus::True;
    if has_condition("Complete") {
        return Ok(None);
    }
    Ok(Some(Job {
        name: job.name().to_owned(),
        state: if has_condition("Failed") { JobState::Failed } else { JobState::Running },
        log_command: format_kubectl_command(&format!("logs job/{}", job.name())),
    }))
}
