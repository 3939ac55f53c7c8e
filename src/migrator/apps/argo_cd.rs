//! What the window does to an Argo CD Application, and the settings that cure it.

use serde_json::Value;

use super::{AppKind, Holdings, blocked_by, listed, warning};
use crate::base::{ARGO_CD_TRACKING, Object, ObjectKey, Tool, items, text};
use crate::engine::{Finding, Topic};

const COMPARE_OPTIONS: &str = "argocd.argoproj.io/compare-options";
const SERVER_SIDE_DIFF: &str = "ServerSideDiff=true";
/// Without it Argo CD takes our conversion out of the dry run's answer again.
const WITH_WEBHOOKS: &str = "IncludeMutationWebhook=true";
const PRUNE_LAST: &str = "PruneLast=true";
/// Where an installation tracks by label, it uses one of these.
const TRACKING_LABELS: [&str; 2] = ["argocd.argoproj.io/instance", "app.kubernetes.io/instance"];

pub struct ArgoCd;

impl AppKind for ArgoCd {
    fn resource(&self) -> [&'static str; 3] {
        ["argoproj.io/v1alpha1", "Application", "applications"]
    }

    fn app_of(&self, object: &Value) -> Option<String> {
        // A composite can hand its own mark down, and then the mark names another object.
        let own = format!("{}/{}:", object.group(), object.kind());
        let by_annotation = object.annotation(ARGO_CD_TRACKING).and_then(|id| id.split_once(':'));
        let by_label = || TRACKING_LABELS.iter().find_map(|key| object["metadata"]["labels"][key].as_str());
        let name = match by_annotation {
            Some((app, id)) => Some(app).filter(|_| id.starts_with(&own)),
            None => by_label().filter(|_| Tool::ArgoCd.has_written(object)),
        };
        name.map(str::to_owned)
    }

    /// An Application outside Argo CD's own namespace goes by `NAMESPACE_NAME`.
    fn is_app(&self, app: &Value, name: &str, member: &ObjectKey) -> bool {
        let qualified = format!("{}_{}", text(&app["metadata"]["namespace"]), app.name());
        (name == app.name() || name == qualified) && resource(app, member).is_some()
    }

    fn declares(&self, app: &Value, object: &ObjectKey) -> bool {
        // When Git cannot be read, everything looks as if it had left.
        resource(app, object).is_some_and(|it| it["requiresPruning"] != true || it["status"] == "Unknown")
    }

    fn how_to_suspend(&self, app: &Value) -> Option<&'static str> {
        let automated = &app["spec"]["syncPolicy"]["automated"];
        (automated["selfHeal"] == true && automated["enabled"] != false)
            .then_some("set its `spec.syncPolicy.automated.enabled` to false")
    }

    fn findings(&self, app: Option<&Value>, holdings: &Holdings) -> Vec<Finding> {
        let known = app.unwrap_or(&Value::Null);
        let mut findings: Vec<_> =
            [drift(known, holdings), retries(known, holdings), prune_order(known, holdings)]
                .into_iter()
                .flatten()
                .collect();
        for finding in &mut findings {
            finding.topic = Topic::AppSetting;
            finding.message.extend(
                app.is_none().then_some(" It cannot be read here, so it may have the setting already."),
            );
        }
        findings.extend(blocked_by(&holdings.rejected, &held_up(app, holdings)));
        findings
    }
}

fn resource<'a>(app: &'a Value, object: &ObjectKey) -> Option<&'a Value> {
    let group = object.api_version.split('/').next();
    let is_it =
        |it: &&Value| it["name"] == object.name && it["kind"] == object.kind && it["group"].as_str() == group;
    items(&app["status"]["resources"]).iter().find(is_it)
}

fn compares_with(app: &Value, option: &str) -> bool {
    app.annotation(COMPARE_OPTIONS).is_some_and(|options| options.split(',').any(|it| it.trim() == option))
}

fn drift(app: &Value, holdings: &Holdings) -> Option<Finding> {
    let message = format!(
        "It will be OutOfSync, and self-heal will loop, whenever Git and the provider differ in the form of {}.",
        listed(&holdings.converted)?
    );
    let fix = format!("Annotate with `{COMPARE_OPTIONS}: {SERVER_SIDE_DIFF},{WITH_WEBHOOKS}`.");
    let is_cured = compares_with(app, SERVER_SIDE_DIFF) && compares_with(app, WITH_WEBHOOKS);
    (!is_cured).then(|| warning("app-drifts", &["metadata", "annotations", COMPARE_OPTIONS], message, fix))
}

fn retries(app: &Value, holdings: &Holdings) -> Option<Finding> {
    let policy = &app["spec"]["syncPolicy"];
    let message = format!(
        "If Git switches the kind of {} before `migrate`, the sync fails. Once its retries are used up, that commit is \
         not tried again.",
        listed(&holdings.replaced)?
    );
    let fix = "Set `spec.syncPolicy.retry` to `{limit: -1, refresh: true}`.";
    let is_manual = app.is_object() && policy["automated"].is_null();
    let is_endless = policy["retry"]["limit"].as_i64().is_some_and(|limit| limit < 0);
    let is_cured = is_manual || (is_endless && policy["retry"]["refresh"] == true);
    (!is_cured).then(|| warning("app-gives-up", &["spec", "syncPolicy", "retry"], message, fix))
}

fn prune_order(app: &Value, holdings: &Holdings) -> Option<Finding> {
    let message = format!(
        "Git sets `sync-options` on {}, in the place of our keep mark. A revert of the kind would stop at a refused prune.",
        listed(&holdings.unmarked)?
    );
    let fix = format!("Add `{PRUNE_LAST}` to `spec.syncPolicy.syncOptions`.");
    let is_cured = items(&app["spec"]["syncPolicy"]["syncOptions"]).iter().any(|option| option == PRUNE_LAST);
    (!is_cured).then(|| warning("app-prunes-first", &["spec", "syncPolicy", "syncOptions"], message, fix))
}

/// What one rejected manifest holds up.
fn held_up(app: Option<&Value>, holdings: &Holdings) -> String {
    let Some(app) = app else {
        return "Each sync then fails, and never reaches a later wave.".to_owned();
    };
    let all = items(&app["status"]["resources"]);
    if compares_with(app, SERVER_SIDE_DIFF) {
        return format!("The comparison then fails, and none of its {} object(s) is synced.", all.len());
    }
    let wave = |resource: &Value| resource["syncWave"].as_i64().unwrap_or_default();
    let first =
        holdings.rejected.iter().filter_map(|it| resource(app, it)).map(wave).min().unwrap_or_default();
    match all.iter().filter(|it| wave(it) > first).count() {
        0 => "Each sync then fails.".to_owned(),
        later => format!(
            "Each sync then fails in wave {first}, and never reaches the {later} object(s) of later waves."
        ),
    }
}
