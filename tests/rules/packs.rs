use harness::files::{composition, documents, pipe};
use harness::packs::{CONVERTED_QUEUE, QUEUE, acme_pack};
use serde_json::{Value, json};

use crate::{edited, run};

const CONVERT: &str = "convert --pack pack.yaml old.yaml";

#[test]
fn a_pack_from_a_file_converts_manifests() {
    let converted = run(CONVERT, [QUEUE, "", acme_pack()]).exits(0).says("# near the workers").stdout;
    assert_eq!(documents(&converted)[0]["spec"]["forProvider"], documents(CONVERTED_QUEUE)[0]);
    run("check --pack pack.yaml old.yaml", [&converted, "", acme_pack()]).exits(0);
    let both = edited(QUEUE, "ttl: 60", "ttl: 60\n    ttlSeconds: 5");
    run(CONVERT, [&both, "", acme_pack()]).exits(1).says("contradicts `ttlSeconds: 5`");

    let versioned = edited(acme_pack(), "v1,", "v1, newVersion: v2,");
    let moved = run(CONVERT, [QUEUE, "", &versioned]).exits(0).stdout;
    assert_eq!(moved, edited(&converted, "example/v1", "example/v2"));
    run("check --pack pack.yaml old.yaml", [&moved, "", &versioned]).exits(0);
}

#[test]
fn a_patch_follows_a_rename_that_has_no_table() {
    let written = composition(
        "apiVersion: pt.fn.crossplane.io/v1beta1\nkind: Resources\nresources:\n- name: queue\n  \
         base: {apiVersion: queue.acme.example/v1, kind: Queue}\n  \
         patches:\n  - {fromFieldPath: spec.ttl, toFieldPath: spec.forProvider.ttl}",
    );
    let converted = run(CONVERT, [&written, "", acme_pack()]).exits(0).stdout;
    assert_eq!(converted, edited(&written, "forProvider.ttl", "forProvider.ttlSeconds"));
}

#[test]
fn a_broken_pack_is_refused_with_its_line() {
    for (good, broken, message) in [
        ("formatVersion: 1", "formatVersion: 2", "line 1: formatVersion is 2; this release reads 1"),
        ("plural: queues", "plural: \"queues'\"", "line 4: kind Queue: group, version and plural take only"),
        ("v1,", "v1, newVersion: v1,", "line 4: kind Queue: `newVersion` equals `version`"),
        ("oldKey: max_tries", "oldKey: mode", "line 9: shape retry: mode shares a key with another member"),
        ("kinds: [Queue]", "kinds: [Que]", "line 13: rule retry-list: \"Que\" is not listed under `kinds`"),
        (
            "shape: retry}",
            "shape: again}",
            "line 13: rule retry-list: \"again\" is not listed under `shapes`",
        ),
        ("table: sites", "table: racks", "line 18: rule rack-site: \"racks\" is not listed under `tables`"),
        ("id: no-turbo", "id: rack-site", "line 18: rule rack-site: the id \"rack-site\" is used twice"),
        ("to: ttlSeconds", "to: a.b", "line 23: rule ttl-seconds: `to` must be the name of another field"),
        ("field: turbo", "field: \"a'b\"", "line 32: \"a'b\" is not a field path"),
        ("kinds: [Queue]", "kinds: ['T*']", "line 13: rule retry-list: \"T*\" is not listed under `kinds`"),
        ("kinds: [Queue]", "kinds: ['*', '!Queue']", "line 13: rule retry-list: `kinds` is empty"),
        ("name: acme-v2", "name: a\nfollows: {pack: b, release: c}", "line 3: `follows` takes only"),
        ("name: acme-v2", "name: 'DECIDE: a name'", "line 2: this draft has 1 choice(s) left to make"),
        (
            "rename: {field: ttl, to: ttlSeconds}",
            "move: {field: ttl, to: 'a[].ttl'}",
            "line 23: rule ttl-seconds: `field` and `to` must lie in the same lists",
        ),
        (
            "rename: {field: ttl, to: ttlSeconds}",
            "retype: {field: ttl, from: number, to: object}",
            "line 23: rule ttl-seconds: only scalars, and a list of one",
        ),
        ("remove: {", "removes: {", "line 32: unknown field `removes`"),
        (
            "rename: {field: ttl, to: ttlSeconds}",
            "",
            "line 23: rule ttl-seconds: it needs exactly one action",
        ),
        (
            "rename: {field: ttl, to: ttlSeconds}",
            "inherit: {field: ttl}",
            "line 23: rule ttl-seconds: this action",
        ),
    ] {
        let pack = edited(acme_pack(), good, broken);
        run(CONVERT, [QUEUE, "", &pack]).exits(2).says(&format!("the pack pack.yaml: {message}"));
    }
    pipe(&["check", "--pack", "stack"], "")
        .exits(2)
        .says("The built-in packs are: provider-linode-v4, stack-linode");
}

#[test]
fn the_charts_value_carries_the_pack() {
    assert_eq!(run("rules chart --pack pack.yaml", ["", "", acme_pack()]).json()["pack"], acme_pack());
    pipe(&["rules", "chart", "--pack", "stack-linode"], "").exits(2).says("works on files only");
}

/// The loader answers an unknown key with the keys that it knows, so each object in the schema is held to that.
#[test]
fn the_json_schema_and_the_reference_page_have_the_loaders_keys() {
    fn check(root: &Value, node: &Value, wrap: &dyn Fn(Value) -> Value) {
        let node = node["$ref"].as_str().map_or(node, |to| root.pointer(&to[1..]).unwrap());
        if let Some(properties) = node["properties"].as_object() {
            let mut pack = wrap(json!({"stray": 1}));
            pack["formatVersion"] = 1.into();
            let said = run("rules show --pack pack.yaml", ["", "", &pack.to_string()]).exits(2).stderr;
            let listed = said.split_once("expected").unwrap_or_else(|| panic!("{said}")).1;
            let words = listed.split(|c: char| !c.is_alphanumeric());
            let mut known: Vec<_> = words.filter(|word| !["", "one", "of", "or"].contains(word)).collect();
            let mut described: Vec<_> = properties.keys().collect();
            known.sort_unstable();
            described.sort_unstable();
            assert_eq!(known, described);
            for (key, child) in properties {
                let page = include_str!("../../docs/rule-packs.md");
                assert!([format!("`{key}`"), format!("`{key}:")].iter().any(|it| page.contains(it)), "{key}");
                check(root, child, &|inner| wrap(json!({key: inner})));
            }
        } else if let Some(entry) = node.get("items") {
            check(root, entry, &|inner| wrap(json!([inner])));
        } else if let Some(entry) = node.get("additionalProperties") {
            check(root, entry, &|inner| wrap(json!({"any": inner})));
        }
    }
    let schema = pipe(&["rules", "schema"], "").json();
    check(&schema, &schema, &|pack| pack);
}
