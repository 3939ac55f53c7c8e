//! Rendering an old Composition and converting the result equals rendering the new one.

use harness::files::{composition, documents, indented, pipe, rewritten};
use serde_json::{Map, Value, json};

use crate::render::render;

const RESOURCES: &str = include_str!("fixtures/resources.yaml");
const ACCEPT: [&str; 2] = ["--accept", "monthly-window"];

fn composites() -> [Value; 4] {
    let spec = |cluster: &str, day: &str, frequency: &str, hour: Value| {
        json!({"spec": {
            "cluster": cluster, "day": day, "frequency": frequency, "dayNumber": hour, "team": "web", "tls": true,
            "engine": "mysql", "version": "8.0.35", "channel": "next", "forProvider": {"updates": {"hour_of_day": hour}},
        }})
    };
    [
        json!({"spec": {}}),
        spec("de-fra-1", "sunday", "weekly", json!("7")),
        spec("us-lax-4", "Tuesday", "Weekly", json!(2)),
        spec("jp-tyo-3", "friday", "monthly", json!("1")),
    ]
}

fn observed(resources: &Map<String, Value>) -> Map<String, Value> {
    let statuses = json!({
        "orders": {"updates": [{"dayOfWeek": "saturday"}]},
        "events": {"updates": {"hour_of_day": "22"}},
        "address": {"vpcNat11": {"address": "10.0.0.2", "subnet_id": "4", "vpc_id": "1234567"}},
        "logs": {"cluster": "de-fra-1"},
    });
    let observe = |(name, status): (&String, &Value)| {
        let (api_version, kind) = (&resources[name]["apiVersion"], &resources[name]["kind"]);
        (name.clone(), json!({"apiVersion": api_version, "kind": kind, "status": {"atProvider": status}}))
    };
    statuses.as_object().unwrap().iter().map(observe).collect()
}

fn converted(objects: &Map<String, Value>) -> Map<String, Value> {
    let list = json!({"kind": "List", "items": objects.values().collect::<Vec<_>>()});
    let output =
        documents(&pipe(&[&["convert"][..], &ACCEPT].concat(), &list.to_string()).exits(0).stdout).remove(0);
    objects.keys().cloned().zip(output["items"].as_array().unwrap().clone()).collect()
}

fn assert_renders_alike(old: &str) {
    let [old, new] = [old, &rewritten(old, &ACCEPT)].map(|text| documents(text).remove(0));
    let bases = documents(RESOURCES).remove(0);
    let named = |resource: &Value| (resource["name"].as_str().unwrap().to_owned(), resource["base"].clone());
    let observed = observed(&bases["resources"].as_array().unwrap().iter().map(named).collect());
    for composite in composites() {
        let before = render(&old, &composite, &observed.clone().into());
        let after = render(&new, &composite, &converted(&observed).into());
        assert_eq!(after.resources, converted(&before.resources), "{composite}");
        assert_eq!(after.resources["protect"]["spec"]["of"]["kind"], "MySQLv2");
        assert_eq!(after.outputs, before.outputs);
        assert_eq!(after.outputs["status"]["day"], "every saturday");
    }
}

#[test]
fn in_a_pipeline() {
    assert_renders_alike(&composition(RESOURCES));
}

#[test]
fn in_resources_mode() {
    let lists = &RESOURCES[RESOURCES.find("patchSets:").unwrap()..];
    let legacy = format!(
        "apiVersion: apiextensions.crossplane.io/v1\nkind: Composition\nspec:\n{}",
        indented(lists, 2)
    );
    assert_renders_alike(&legacy);
    pipe(&["check"], &legacy).exits(1).says("the second run moves each composite");
}

#[test]
fn as_json() {
    assert_renders_alike(&format!("{:#}", documents(&composition(RESOURCES))[0]));
}

#[test]
fn where_a_later_step_patches_an_earlier_ones_resource() {
    let step = "  - step: adjust
    input:
      apiVersion: pt.fn.crossplane.io/v1beta1
      kind: Resources
      resources:
      - name: reports
        patches:
        - {fromFieldPath: spec.day, toFieldPath: 'spec.initProvider.updates[0].dayOfWeek'}
";
    assert_renders_alike(&(composition(RESOURCES) + step));
}
