//! The chart's alerts under `promtool`.

use harness::files::Repo;
use harness::{CHART, NAMESPACE, program, yaml};
use serde_json::{Value, json};

use crate::{ROOT, shell};

const OWN: &str = r#"namespace="linode-migrate",job="linode-migrate""#;

#[test]
fn each_alert_fires_when_it_should_and_not_before() {
    let helm = program("helm");
    let render = format!(
        "{} template linode-migrate {CHART} -n {NAMESPACE} --kube-version 1.30.0 --set monitoring.alerts=true \
         -s templates/monitoring-alerts.yaml",
        helm.display()
    );
    let rules = yaml(&shell(ROOT.as_ref(), &render, &[]).succeeds().stdout)["spec"].take();
    // A series with one sample a minute, then a minute at which the alert is quiet and one at which it fires.
    let cases = [
        ("LinodeMigrateDown", "leader", "", "1x10 0x20", (14, 17), json!({})),
        (
            "LinodeMigrateCertificateExpiring",
            "certificate_expiry_timestamp_seconds",
            "",
            "259800x60",
            (20, 30),
            json!({}),
        ),
        (
            "LinodeMigrateObjectsLeft",
            "objects_left",
            r#",resource="a""#,
            "0x10 2x90",
            (65, 75),
            json!({"resource": "a"}),
        ),
    ];
    let alerts = rules["groups"][0]["rules"].as_array().unwrap();
    assert_eq!(alerts.len(), cases.len());
    let test = |(name, metric, labels, values, (quiet, firing), mut shown): (
        &str,
        &str,
        &str,
        &str,
        (u32, u32),
        Value,
    )| {
        let rule = alerts.iter().find(|rule| rule["alert"] == name).unwrap();
        json_patch::merge(&mut shown, &rule["labels"]);
        let fired = json!([{"exp_labels": shown, "exp_annotations": rule["annotations"]}]);
        let at = |minute, alerts| json!({"eval_time": format!("{minute}m"), "alertname": name, "exp_alerts": alerts});
        json!({
            "interval": "1m",
            "input_series": [{"series": format!("linode_migrate_{metric}{{{OWN}{labels}}}"), "values": values}],
            "alert_rule_test": [at(quiet, json!([])), at(firing, fired)],
        })
    };
    let tests = json!({"rule_files": ["rules.json"], "tests": cases.map(test)});
    let repo = Repo::with(&[("rules.json", &rules.to_string()), ("tests.json", &tests.to_string())]);
    shell(&repo.path(""), "promtool check rules rules.json", &[]).succeeds().says("3 rules found");
    shell(&repo.path(""), "promtool test rules tests.json", &[]).succeeds().says("SUCCESS");
}
