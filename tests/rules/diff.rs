use harness::files::Repo;
use harness::packs::{ACME_NEW, ACME_OLD, FLEET_NEW, FLEET_OLD, POOL};
use serde_json::json;

use crate::{edited, run};

const DIFF: &str = "rules diff old.yaml new.yaml";

#[test]
fn breaking_changes_are_listed_and_additions_counted() {
    let expected = "\
queues.queue.acme.example v1
  spec.forProvider.rack was removed
  spec.forProvider.retry changed from map to list
  spec.forProvider.ttl was removed
  spec.forProvider.turbo was removed
  spec.forProvider.site is now required
Breaking: removed properties 3, reshaped paths 1, newly required 1.
Added: kinds 0, versions 0, properties 2.
";
    assert_eq!(run(DIFF, [ACME_OLD, ACME_NEW, ""]).exits(0).stdout, expected);
    run(DIFF, [ACME_OLD, ACME_OLD, ""]).exits(0).says("Breaking: nothing.");
    let report = run(&format!("{DIFF} --format json"), [ACME_OLD, ACME_NEW, ""]).json();
    let reshaped = json!({
        "crd": "queues.queue.acme.example", "kind": "Queue", "version": "v1",
        "path": "spec.forProvider.retry", "change": "reshaped", "from": "map", "to": "list",
    });
    assert_eq!(report["changes"][1], reshaped);
}

#[test]
fn each_kind_of_change_is_found() {
    let colour = "colour: {type: string}";
    for (from, to, said) in [
        ("myDHCP", "myDhcp", "spec.initProvider.myDHCP was removed"),
        ("name: v1", "name: v2", "the version v1 was removed"),
        ("kind: Queue, plural: queues", "kind: Topic, plural: topics", "the kind Queue was removed"),
        ("scope: Cluster", "scope: Namespaced", "the scope changed"),
        (colour, "colour: {type: number}", "colour changed from string to number"),
        (colour, "colour: {type: string, enum: [red]}", "colour is restricted by `enum: [red]`"),
        (colour, "colour: {type: string, maxLength: 3}", "colour is restricted by `maxLength: 3`"),
        (
            "{myDHCP: {type: boolean}}",
            "{myDHCP: {type: boolean}}, required: [myDHCP]",
            "myDHCP is now required",
        ),
    ] {
        run(DIFF, [ACME_OLD, &edited(ACME_OLD, from, to), ""]).exits(0).says(said);
    }
    let moved = edited(&edited(ACME_OLD, colour, ""), "{id: {type: string}}", &format!("{{{colour}}}"));
    run(DIFF, [ACME_OLD, &moved, ""]).says("spec.forProvider.colour was removed, and is in status only");
}

#[test]
fn input_without_usable_crds_is_refused() {
    run(DIFF, ["kind: ConfigMap", ACME_NEW, ""]).exits(2).says("old.yaml holds no CustomResourceDefinition");
    run(DIFF, [ACME_OLD, "a: 1\nb: [", ""]).exits(2).says("new.yaml:2: ");
    run(DIFF, [&format!("{ACME_OLD}---\n{ACME_NEW}"), ACME_NEW, ""]).exits(2).says("is there twice");
}

#[test]
fn the_diff_goes_on_below_a_reshaped_field_and_knows_what_was_required() {
    let said = run(DIFF, [FLEET_OLD, FLEET_NEW, ""]).exits(0).stdout;
    for line in [
        "spec.forProvider.network[].legacy was removed",
        "spec.forProvider.network[].rules[].target changed from list to object",
        "spec.forProvider.owner is now required",
    ] {
        assert!(said.contains(line), "{said}");
    }
    assert!(!said.contains("size is now required"), "{said}");
}

#[test]
fn a_version_that_is_no_longer_stored_is_compared_with_the_one_that_is() {
    let (head, next) = ACME_NEW.split_once("  versions:\n").unwrap();
    let served = edited(ACME_OLD.split_once("  versions:\n").unwrap().1, "storage: true", "storage: false");
    let both = format!("{head}  versions:\n{served}{}", edited(next, "name: v1", "name: v2"));
    run(DIFF, [ACME_OLD, &both, ""])
        .says("queues.queue.acme.example v1 to v2\n  spec.forProvider.rack was removed");
    assert_eq!(
        run(&format!("{DIFF} --format json"), [ACME_OLD, &both, ""]).json()["changes"][0]["newVersion"],
        "v2"
    );
    run(DIFF, [&both, &both, ""]).says("Breaking: nothing.");

    let draft = run(&format!("{DIFF} --draft"), [ACME_OLD, &both, ""]).says("newVersion: v2").stdout;
    run("rules verify old.yaml new.yaml --pack pack.yaml", [ACME_OLD, &both, &draft]).exits(0);
}

#[test]
fn the_diff_can_be_narrowed_to_the_kinds_in_use() {
    let narrowed = |command: &str, used: &str, pack: &str| {
        let files =
            [("old.yaml", FLEET_OLD), ("new.yaml", FLEET_NEW), ("pack.yaml", pack), ("git/a.yaml", used)];
        Repo::with(&files)
            .run(&format!("rules {command} old.yaml new.yaml --used-in git").split(' ').collect::<Vec<_>>())
    };
    let template = "{{ if .on }}\napiVersion: fleet.acme.example/v1\nkind: Ship\n{{ end }}";
    for (used, kept, left_out) in
        [(POOL, "pools.fleet", "ships.fleet"), (template, "ships.fleet", "pools.fleet")]
    {
        assert!(!narrowed("diff", used, "").exits(0).says(kept).stdout.contains(left_out));
        let draft = narrowed("diff --draft", used, "").stdout;
        narrowed("verify --pack pack.yaml", used, &draft).exits(0);
        run("rules verify old.yaml new.yaml --pack pack.yaml", [FLEET_OLD, FLEET_NEW, &draft])
            .exits(1)
            .says(left_out);
    }
    narrowed("diff", "kind: ConfigMap", "").exits(2).says("none of the old release's kinds is used there");
}
