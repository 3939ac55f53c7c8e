//! `move`, `retype`, `require` and `secret`, nested in each other: each reverses, or keeps what it drops.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::Config;
use serde_json::{Value, json};

use super::generate::{map_of, seeded};
use crate::change::Side;
use crate::engine::{Target, convert, convert_stored, convert_version, convert_write, restore};
use crate::openapi::VersionSchemas;
use crate::rules::Pack;

const RULES: &str = r#"
formatVersion: 1
name: general
kinds: {Q: {group: g, version: v1, kind: Q, plural: qs}}
rules:
  - {id: parent, kinds: [Q], why: x, move: {field: cache.ttl, to: limits.seconds}}
  - {id: entry, kinds: [Q], why: x, move: {field: "net[].rules[].from", to: "net[].rules[].source.range"}}
  - {id: both, kinds: [Q], why: x, move: {field: alias, to: name, inBoth: true}}
  - id: values
    kinds: [Q]
    why: x
    move: {field: mode, to: modes, default: all, values: [{from: all, to: ["*"]}, {from: look, to: [get]}]}
  - {id: secret, kinds: [Q], why: x, secret: {field: "net[].phrase", to: phraseSecretRef}}
  - {id: gone, kinds: [Q], why: x, remove: {field: "net[].legacy", instead: x}}
  - {id: asked, kinds: [Q], why: x, remove: {field: turbo, instead: x, ask: true}}
  - {id: text, kinds: [Q], why: x, retype: {field: size, from: number, to: string}}
  - {id: digits, kinds: [Q], why: x, retype: {field: "net[].rules[].ports[]", from: string, to: integer}}
  - {id: filled, kinds: [Q], why: x, require: {field: "backup.days", default: 7}}
  - {id: inner, kinds: [Q], why: x, retype: {field: "net[].rules[].target", from: list, to: object}}
  - {id: outer, kinds: [Q], why: x, retype: {field: net, from: list, to: object}}
  - {id: wrapped, kinds: [Q], why: x, retype: {field: backup, from: object, to: list}}
"#;
const PHRASE: &str = "open-sesame";
const AFTER: Target = Target::All(Side::After);
const BEFORE: Target = Target::All(Side::Before);

static PACK: LazyLock<Pack> = LazyLock::new(|| Pack::from_yaml(RULES).unwrap());
static VERSIONED: LazyLock<Pack> =
    LazyLock::new(|| Pack::from_yaml(&RULES.replace("v1,", "v1, newVersion: v2,")).unwrap());

fn any_of(values: &str) -> BoxedStrategy<Value> {
    select(serde_saphyr::from_str::<Vec<Value>>(values).unwrap()).boxed()
}

/// Mostly of one entry.
fn list_of(entry: BoxedStrategy<Value>) -> BoxedStrategy<Value> {
    let length = select(vec![0, 1, 1, 1, 1, 1, 2]);
    length
        .prop_flat_map(move |length| proptest::collection::vec(entry.clone(), length).prop_map(Value::from))
        .boxed()
}

fn old_object(has_secrets: bool) -> impl Strategy<Value = Value> {
    let section = || {
        let rule = map_of(
            0.6,
            vec![
                ("from", any_of("[a, b]")),
                ("ports", list_of(any_of("['80', '443', '8.0', '007', http]"))),
                ("target", list_of(any_of("[{}, {host: h}]"))),
            ],
        );
        let mut net = vec![("legacy", any_of("[x, '']")), ("rules", list_of(rule)), ("label", any_of("[l]"))];
        if has_secrets {
            net.extend([("phrase", Just(json!(PHRASE)).boxed()), ("phraseSecretRef", any_of("[{name: s}]"))]);
        }
        let fields = vec![
            ("cache", any_of("[{}, {ttl: 5}, {ttl: 5, other: 1}]")),
            ("alias", any_of("[a, b]")),
            ("name", any_of("[a]")),
            ("mode", any_of("[all, look, unheard]")),
            ("turbo", any_of("[true]")),
            ("size", any_of("[1, 2.5, 3.0, -4]")),
            ("backup", any_of("[{}, {days: 1}]")),
            ("net", list_of(map_of(0.6, net))),
        ];
        map_of(0.5, fields)
    };
    (section(), section(), select(vec!["", "asked"])).prop_map(|(desired, observed, accepted)| {
        let metadata = json!({"name": "q", "annotations": {"linode-migrate/accept": accepted}});
        let spec = json!({"forProvider": desired});
        let status = json!({"atProvider": observed});
        json!({"apiVersion": "g/v1", "kind": "Q", "metadata": metadata, "spec": spec, "status": status})
    })
}

fn in_version(object: &Value, to: Side) -> Value {
    let open = json!({"x-kubernetes-preserve-unknown-fields": true});
    let version = |name| json!({"name": name, "schema": {"openAPIV3Schema": open}});
    let (kind, _) = VERSIONED.kinds_with_new_version().next().unwrap();
    let schemas =
        VersionSchemas::read(kind, "v2", &json!({"spec": {"versions": [version("v1"), version("v2")]}}));
    convert_version(&VERSIONED, kind, &schemas.unwrap(), object, to).unwrap()
}

proptest! {
    #![proptest_config(Config { cases: 400, ..seeded() })]

    #[test]
    fn a_manifest_converts_once_or_not_at_all(object in old_object(true)) {
        let once = convert(&PACK, &object, &[]);
        let twice = convert(&PACK, &once.object, &[]);
        prop_assert_eq!(&twice.object, if once.needs_decision() { &object } else { &once.object });
        prop_assert_eq!(twice.findings.is_empty(), !once.needs_decision());
    }

    #[test]
    fn a_sweep_is_undone_with_or_without_a_downgrade_between(object in old_object(false)) {
        let upgraded = convert_stored(&PACK, &object, &AFTER).object;
        let downgraded = convert_stored(&PACK, &upgraded, &BEFORE).object;
        for stored in [&upgraded, &downgraded] {
            prop_assert_eq!(&restore(&PACK, stored).unwrap().object["spec"], &object["spec"]);
        }
    }

    #[test]
    fn a_second_sweep_changes_no_field(object in old_object(true)) {
        let once = convert_stored(&PACK, &object, &AFTER).object;
        let twice = convert_stored(&PACK, &once, &AFTER).object;
        prop_assert_eq!([&twice["spec"], &twice["status"]], [&once["spec"], &once["status"]]);
        prop_assert_eq!(convert_stored(&PACK, &twice, &AFTER).object, twice);
    }

    #[test]
    fn a_new_manifest_goes_back_and_forth_unchanged(object in old_object(false)) {
        let new = convert(&PACK, &object, &[]);
        if !new.needs_decision() {
            let old = convert_write(&PACK, &new.object, None, &BEFORE).object;
            prop_assert_eq!(convert(&PACK, &old, &[]).object, new.object);
        }
    }

    #[test]
    fn the_other_version_gives_everything_back(object in old_object(false)) {
        let back = in_version(&in_version(&object, Side::After), Side::Before);
        prop_assert_eq!([&back["spec"], &back["status"]], [&object["spec"], &object["status"]]);
    }

    #[test]
    fn a_secret_is_neither_shown_nor_kept(object in old_object(true)) {
        let swept = convert_stored(&PACK, &object, &AFTER);
        let restored = restore(&PACK, &swept.object).unwrap();
        let findings = json!([convert(&PACK, &object, &[]).findings, swept.findings, restored.findings]);
        let copies = json!([swept.object["metadata"], in_version(&object, Side::After), findings]);
        prop_assert!(!copies.to_string().contains(PHRASE), "{copies:#}");
    }
}

fn moving_ttl(action: &str) -> Pack {
    let (head, _) = RULES.split_once("rules:").unwrap();
    let rule = format!("{{id: ttl, kinds: [Q], why: x, {action}: {{field: ttl, to: seconds}}}}");
    Pack::from_yaml(&format!("{head}rules: [{rule}]")).unwrap()
}

fn with_parameters(parameters: &Value) -> Value {
    json!({"apiVersion": "g/v1", "kind": "Q", "metadata": {"name": "x"}, "spec": {"forProvider": parameters}})
}

#[test]
fn a_rename_without_a_table_is_a_move() {
    let with_rename = moving_ttl("rename");
    let with_move = moving_ttl("move");
    for parameters in [
        json!({"ttl": 5}),
        json!({"ttl": ""}),
        json!({"ttl": null}),
        json!({"seconds": 5}),
        json!({"ttl": 5, "seconds": 5}),
        json!({"ttl": 5, "seconds": 6}),
    ] {
        for target in [AFTER, BEFORE] {
            let object = with_parameters(&parameters);
            let renamed = convert_stored(&with_rename, &object, &target);
            let moved = convert_stored(&with_move, &object, &target);
            assert_eq!((renamed.object, renamed.findings), (moved.object, moved.findings));
        }
    }
}

#[test]
fn what_release_0_1_kept_of_a_rename_is_restored() {
    let kept = json!({"version": 1, "changes": [
        {"rule": "ttl", "path": "spec.forProvider.ttl", "was": 5},
        {"rule": "ttl", "path": "spec.forProvider.seconds", "now": 5},
    ]});
    let mut stored = with_parameters(&json!({"seconds": 5}));
    stored["metadata"]["annotations"] = json!({"linode-migrate/kept": kept.to_string()});
    let restored = restore(&moving_ttl("rename"), &stored).unwrap().object;
    assert_eq!(restored["spec"], json!({"forProvider": {"ttl": 5}}));
    assert_eq!(restored["metadata"]["annotations"].get("linode-migrate/kept"), None);
}
