//! Objects for property tests: mostly plausible, partly wrong.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::PACK;

pub fn seeded() -> Config {
    Config { cases: 1500, rng_seed: RngSeed::Fixed(59), failure_persistence: None, ..Config::default() }
}

fn one_of(values: &Value) -> BoxedStrategy<Value> {
    let junk = json!([null, "", 1.5, true, [], {}, [[]], {"a/b~": {}}, "two\nlines"]);
    let pick = |list: &Value| select(list.as_array().unwrap().clone());
    prop_oneof![15 => pick(values), 1 => pick(&junk)].boxed()
}

/// A map in which each member is present with that probability.
pub fn map_of(probability: f64, members: Vec<(&'static str, BoxedStrategy<Value>)>) -> BoxedStrategy<Value> {
    let members: Vec<_> = members
        .into_iter()
        .map(|(key, value)| {
            proptest::option::weighted(probability, value.prop_map(move |value| (key, value)))
        })
        .collect();
    members.prop_map(|members| members.into_iter().flatten().collect()).boxed()
}

fn map_or_list(entry: BoxedStrategy<Value>) -> BoxedStrategy<Value> {
    prop_oneof![6 => entry.clone(), 4 => entry.prop_map(|entry| json!([entry])), 1 => one_of(&json!([[], {}]))].boxed()
}

pub fn section() -> BoxedStrategy<Value> {
    let cluster = || one_of(&json!(["us-east-1", "de-fra-1", "xx-new-1"]));
    let region = || one_of(&json!(["us-east", "de-fra-2"]));
    let window = map_of(
        0.4,
        vec![
            ("day_of_week", one_of(&json!(["7", "sunday", "1"]))),
            ("dayOfWeek", one_of(&json!([7, "Sunday"]))),
            ("hour_of_day", one_of(&json!(["0", "23", 22]))),
            ("duration", one_of(&json!(["4", 4]))),
            ("frequency", one_of(&json!(["weekly", "Weekly", "monthly"]))),
        ],
    );
    let nat =
        map_of(0.7, vec![("address", one_of(&json!(["10.0.0.2"]))), ("vpc_id", one_of(&json!(["1", 2])))]);
    let access = map_of(
        0.7,
        vec![("bucketName", one_of(&json!(["a", "b"]))), ("cluster", cluster()), ("region", region())],
    );
    map_of(
        0.5,
        vec![
            ("updates", map_or_list(window)),
            ("vpcNat11", map_or_list(nat)),
            ("cluster", cluster()),
            ("region", region()),
            ("bucketAccess", proptest::collection::vec(access, 0..3).prop_map(Value::from).boxed()),
            ("group", one_of(&json!(["web"]))),
            ("globalGrants", one_of(&json!([[{"addPlacementGroups": true, "addImages": false}]]))),
            ("placementGroupGrant", one_of(&json!([[{"id": 1}]]))),
            ("longviewSubscription", one_of(&json!(["longview-3"]))),
            ("dashboardUrl", one_of(&json!(["https://dashboard.example.org"]))),
            ("engineId", one_of(&json!(["mysql/8.0.30", "mysql/8", "postgresql/13.2", "mysql/5.7"]))),
            ("allowList", one_of(&json!([["192.0.2.1", "192.0.2.1/32"], ["0.0.0.0/0"]]))),
            ("clusterSize", one_of(&json!([1, 3]))),
            ("encrypted", one_of(&json!([true, false]))),
        ],
    )
}

pub fn object() -> impl Strategy<Value = Value> {
    let spec = map_of(0.7, vec![("forProvider", section()), ("initProvider", section())]);
    let status = map_of(0.6, vec![("atProvider", section())]);
    let metadata = select(vec![
        json!({"name": "x"}),
        json!({"name": "x", "annotations": {"linode-migrate/accept": "monthly-window"}}),
    ]);
    (select(PACK.kinds().collect::<Vec<_>>()), metadata, spec, status).prop_map(|(kind, metadata, spec, status)| {
        json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata, "spec": spec, "status": status})
    })
}

/// An object of a kind that changes in place.
pub fn surviving_object() -> impl Strategy<Value = Value> {
    object()
        .prop_filter("replaced kind", |object| PACK.succession_from(PACK.kind_of(object).unwrap()).is_none())
}
