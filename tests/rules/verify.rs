use harness::files::documents;
use harness::packs::{ACME_NEW, ACME_OLD, FLEET_NEW, FLEET_OLD, acme_pack};

use crate::{edited, run};

const VERIFY: &str = "rules verify old.yaml new.yaml --pack pack.yaml";

#[test]
fn the_reference_pages_pack_holds() {
    let said = "Checked 5 breaking change(s) and 25 generated object(s): 0 problem(s).";
    run(VERIFY, [ACME_OLD, ACME_NEW, acme_pack()]).exits(0).says(said);
}

#[test]
fn a_rule_or_waiver_that_matches_nothing_is_named() {
    let misspelled = edited(acme_pack(), "field: turbo", "field: Turbo");
    let pack = format!("{misspelled}waivers: [{{crd: queues.queue.acme.example, path: spec.x, why: none}}]");
    run(VERIFY, [ACME_OLD, ACME_NEW, &pack])
        .exits(1)
        .says("the rule no-turbo matches nothing")
        .says("the waiver for spec.x matches nothing")
        .says("spec.forProvider.turbo was removed, and no rule covers that");
}

#[test]
fn a_waiver_says_what_it_leaves_broken_and_cannot_hide_a_new_type() {
    let draft = run("rules diff old.yaml new.yaml --draft", [FLEET_OLD, FLEET_NEW, ""]).stdout;
    let waiving = |id: &str, path: &str| {
        let mut pack = documents(&draft).remove(0);
        pack["rules"].as_array_mut().unwrap().retain(|rule| rule["id"] != id);
        pack["waivers"] =
            serde_json::json!([{"crd": "pools.fleet.acme.example", "path": path, "why": "unused"}]);
        run(VERIFY, [FLEET_OLD, FLEET_NEW, &pack.to_string()])
    };
    waiving("remove-publishTo", "spec.publishTo")
        .exits(0)
        .says("unused. Left broken: a manifest that sets spec.publishTo is refused or loses the setting");
    waiving("retype-backup", "spec.forProvider.backup")
        .exits(1)
        .says("backup changed from object to list, which no waiver can cover");
    run(VERIFY, [FLEET_OLD, FLEET_NEW, &edited(&draft, "enum: [gold, silver]", "enum: [gold, tin]")])
        .exits(1)
        .says("has other limits in `unless`");
}

#[test]
fn a_field_can_change_its_type_and_its_parent() {
    let nested = "limits: {type: object, properties: {ttl: {type: string}}}";
    let new = edited(ACME_OLD, "ttl: {type: number}", nested);
    let head = acme_pack().split("tables:").next().unwrap();
    let rule = |id: &str, action: &str| {
        format!("  - {{id: {id}, kinds: ['*.acme.example'], in: [forProvider], why: x, {action}}}\n")
    };
    let moved = rule("moved", "move: {field: ttl, to: limits.ttl}");
    let typed = |field: &str| rule("typed", &format!("retype: {{field: {field}, from: number, to: string}}"));
    for rules in [typed("ttl") + &moved, moved.clone() + &typed("limits.ttl")] {
        run(VERIFY, [ACME_OLD, &new, &format!("{head}rules:\n{rules}")]).exits(0);
    }
    run(VERIFY, [ACME_OLD, &new, &format!("{head}rules:\n{moved}")])
        .exits(1)
        .says("limits.ttl is not of type string");
}

#[test]
fn a_rule_must_leave_out_the_sections_that_never_had_its_field() {
    run(VERIFY, [ACME_OLD, ACME_NEW, &acme_pack().replace("in: [forProvider]", "")])
        .exits(1)
        .says("the rule no-turbo matches nothing at spec.initProvider.turbo; give it `in: [forProvider]`");
}

#[test]
fn a_rule_that_converts_to_the_wrong_thing_is_caught_by_generated_objects() {
    for (from, to, said) in [
        ("maxTries: {type: number", "maxTries: {type: string", "retry[].maxTries is not of type number"),
        ("to: ttlSeconds", "to: ttlSecs", "spec.forProvider.ttlSecs is not in the schema"),
    ] {
        run(VERIFY, [ACME_OLD, ACME_NEW, &edited(acme_pack(), from, to)]).exits(1).says(said);
    }
}

#[test]
fn a_new_version_is_verified_and_gets_two_version_crds() {
    let (new, pack) =
        (edited(ACME_NEW, "name: v1", "name: v2"), edited(acme_pack(), "v1,", "v1, newVersion: v2,"));
    run(VERIFY, [ACME_OLD, &new, acme_pack()]).exits(1).says("the version v1 was removed, and no rule");
    run(VERIFY, [ACME_OLD, &new, &pack]).exits(0);

    let crds = "rules crds old.yaml new.yaml --pack pack.yaml --namespace tools";
    let both = run(crds, [ACME_OLD, &new, &pack]).exits(0).stdout;
    let spec = &documents(&both)[0]["spec"];
    assert_eq!([&spec["versions"][0]["storage"], &spec["versions"][1]["storage"]], [false, true]);
    assert_eq!(spec["conversion"]["webhook"]["clientConfig"]["service"]["namespace"], "tools");
    run(VERIFY, [ACME_OLD, &both, &pack]).exits(0).says("Checked 5 breaking change(s)");
    run(crds, [ACME_OLD, ACME_NEW, &pack]).exits(2).says("needs v1 in OLD and v2 in NEW");
    run(crds, [ACME_OLD, ACME_NEW, acme_pack()]).exits(2).says("runs only between two API versions");
}
