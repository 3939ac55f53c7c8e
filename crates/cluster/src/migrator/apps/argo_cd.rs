//! Finds the problems that the upgrade causes for an Argo CD Application, and names the settings that prevent them.
//! During the upgrade our mutating webhook converts fields as they are applied, so a stored object can differ from Git.
//! `migrate` moves each database to an object of a new kind, and our admission policy refuses to delete such objects.

use std::collections::BTreeMap;

use linode_migrate_core::base::{ARGO_CD_TRACKING, Location, Object, ObjectKey, Tool, annotation_location};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::findings::registry::{APP_DRIFTS, APP_GIVES_UP, APP_PRUNES_FIRST};
use serde::Deserialize;
use serde_json::Value;

use super::affected::{AffectedObjects, removed_fields_finding, short_list};

const COMPARE_OPTIONS: &str = "argocd.argoproj.io/compare-options";
const SERVER_SIDE_DIFF: &str = "ServerSideDiff=true";
/// Without this option, Argo CD discards our webhook's conversion from the result of its dry run.
const WITH_WEBHOOKS: &str = "IncludeMutationWebhook=true";
const PRUNE_LAST: &str = "PruneLast=true";
/// An Argo CD that tracks objects by label puts the Application's name in one of these.
const TRACKING_LABELS: [&str; 2] = ["argocd.argoproj.io/instance", "app.kubernetes.io/instance"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Application {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: String,
    namespace: String,
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    sync_policy: SyncPolicy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SyncPolicy {
    automated: Option<Automated>,
    retry: Retry,
    sync_options: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Automated {
    enabled: Option<bool>,
    self_heal: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Retry {
    /// A negative limit retries for ever.
    limit: i64,
    refresh: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    resources: Vec<Resource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    group: String,
    kind: String,
    name: String,
    status: String,
    requires_pruning: bool,
    sync_wave: i64,
}

/// The name of the Application that has applied `object`.
pub fn app_of(object: &Value) -> Option<String> {
    let name = match object.annotation(ARGO_CD_TRACKING).and_then(|id| id.split_once(':')) {
        // A tracking ID is `APP:GROUP/KIND:NAMESPACE/NAME`. A Crossplane composite can copy its own ID to the objects
        // that it composes, so ignore an ID of another kind.
        Some((app, tracked_object)) => {
            let own_kind = format!("{}/{}:", object.group(), object.kind());
            tracked_object.starts_with(&own_kind).then_some(app)
        }
        None if Tool::ArgoCd.has_written(object) => TRACKING_LABELS.iter().find_map(|key| object.label(key)),
        None => None,
    };
    name.map(str::to_owned)
}

impl Application {
    /// Whether this Application has `name` and lists `sample_object` among its resources. Outside Argo CD's own
    /// namespace, `name` has the form `NAMESPACE_NAME`.
    pub fn is_named(&self, name: &str, sample_object: &ObjectKey) -> bool {
        let Metadata { name: own_name, namespace, .. } = &self.metadata;
        let has_name = name == own_name || name == format!("{namespace}_{own_name}");
        has_name && self.resource(sample_object).is_some()
    }

    /// Whether Git had the object when the Application was last compared with it.
    pub fn declares(&self, object: &ObjectKey) -> bool {
        // A resource that requires pruning has left Git. The exception is the status `Unknown`: when Git cannot be
        // read, every resource has that status and requires pruning.
        self.resource(object)
            .is_some_and(|resource| !resource.requires_pruning || resource.status == "Unknown")
    }

    /// How to turn self-healing off. None if it is off.
    pub fn how_to_suspend(&self) -> Option<&'static str> {
        let automated = self.spec.sync_policy.automated.as_ref()?;
        let heals_itself = automated.self_heal && automated.enabled != Some(false);
        heals_itself.then_some("set its `spec.syncPolicy.automated.enabled` to false")
    }

    fn resource(&self, object: &ObjectKey) -> Option<&Resource> {
        self.status.resources.iter().find(|resource| {
            resource.name == object.name && resource.kind == object.kind && resource.group == object.group()
        })
    }

    fn has_compare_option(&self, option: &str) -> bool {
        let options = self.metadata.annotations.get(COMPARE_OPTIONS);
        options.is_some_and(|options| options.split(',').any(|part| part.trim() == option))
    }
}

/// The findings for one Application. `app` is None if it is in another cluster, or cannot be read.
pub fn findings(app: Option<&Application>, affected: &AffectedObjects) -> Vec<Finding> {
    let missing_settings =
        [drift_finding(app, affected), retry_finding(app, affected), prune_finding(app, affected)];
    let mut findings: Vec<_> = missing_settings.into_iter().flatten().collect();
    if app.is_none() {
        for finding in &mut findings {
            finding.message.push_str(" It cannot be read here, so it may have the setting already.");
        }
    }
    findings
        .extend(removed_fields_finding(&affected.with_removed_fields, &effect_of_rejection(app, affected)));
    findings
}

/// Reports an Application whose comparison with Git does not see our webhook's conversion.
fn drift_finding(app: Option<&Application>, affected: &AffectedObjects) -> Option<Finding> {
    if app
        .is_some_and(|app| app.has_compare_option(SERVER_SIDE_DIFF) && app.has_compare_option(WITH_WEBHOOKS))
    {
        return None;
    }
    if affected.differing_from_git.is_empty() {
        return None;
    }
    let message = format!(
        "It will be OutOfSync, and self-heal will loop, whenever Git and the provider differ in the form of {}.",
        short_list(&affected.differing_from_git)
    );
    let fix = format!("Annotate with `{COMPARE_OPTIONS}: {SERVER_SIDE_DIFF},{WITH_WEBHOOKS}`.");
    Some(APP_DRIFTS.finding(annotation_location(COMPARE_OPTIONS), message, fix))
}

/// Reports an Application whose automated sync would give up on a commit that changes a kind too early.
fn retry_finding(app: Option<&Application>, affected: &AffectedObjects) -> Option<Finding> {
    if let Some(app) = app {
        let SyncPolicy { automated, retry, .. } = &app.spec.sync_policy;
        let is_synced_by_hand = automated.is_none();
        let retries_for_ever = retry.limit < 0 && retry.refresh;
        if is_synced_by_hand || retries_for_ever {
            return None;
        }
    }
    if affected.awaiting_handover.is_empty() {
        return None;
    }
    let message = format!(
        "If Git switches the kind of {} before `migrate`, the sync fails. Once its retries are used up, that commit is \
         not tried again.",
        short_list(&affected.awaiting_handover)
    );
    let fix = "Set `spec.syncPolicy.retry` to `{limit: -1, refresh: true}`.";
    Some(APP_GIVES_UP.finding(Location::from_keys(&["spec", "syncPolicy", "retry"]), message, fix))
}

/// Reports an Application that may prune a protected object before it has applied the others. We normally exempt such
/// an object from pruning with a `sync-options` annotation, but a manifest that sets the same annotation overwrites
/// ours.
fn prune_finding(app: Option<&Application>, affected: &AffectedObjects) -> Option<Finding> {
    if app.is_some_and(|app| app.spec.sync_policy.sync_options.iter().any(|option| option == PRUNE_LAST)) {
        return None;
    }
    if affected.without_prune_exemption.is_empty() {
        return None;
    }
    let message = format!(
        "Git sets `sync-options` on {}, in the place of our prune exemption. A revert of the kind would stop at a refused prune.",
        short_list(&affected.without_prune_exemption)
    );
    let fix = format!("Add `{PRUNE_LAST}` to `spec.syncPolicy.syncOptions`.");
    Some(APP_PRUNES_FIRST.finding(Location::from_keys(&["spec", "syncPolicy", "syncOptions"]), message, fix))
}

/// Describes what is blocked once the API server rejects a manifest that sets a removed field.
fn effect_of_rejection(app: Option<&Application>, affected: &AffectedObjects) -> String {
    let Some(app) = app else {
        return "Each sync then fails, and never reaches a later wave.".to_owned();
    };
    let resources = &app.status.resources;
    if app.has_compare_option(SERVER_SIDE_DIFF) {
        return format!(
            "The comparison then fails, and none of its {} object(s) is synced.",
            resources.len()
        );
    }
    let rejected = affected.with_removed_fields.iter().filter_map(|object| app.resource(object));
    let wave = rejected.map(|resource| resource.sync_wave).min().unwrap_or_default();
    match resources.iter().filter(|resource| resource.sync_wave > wave).count() {
        0 => "Each sync then fails.".to_owned(),
        count => format!(
            "Each sync then fails in wave {wave}, and never reaches the {count} object(s) of later waves."
        ),
    }
}
