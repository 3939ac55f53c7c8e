use serde_json::json;

use crate::fixtures::{ACME_NEW, ACME_OLD};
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
fn a_draft_loads_only_once_its_choices_are_made() {
    let new = edited(ACME_NEW, "myDHCP", "other");
    let draft = run(&format!("{DIFF} --draft"), [ACME_OLD, &new, ""]).exits(0).stdout;
    assert!(draft.contains("in: [initProvider]\n    remove:\n      field: myDHCP\n"), "{draft}");
    let verify = |pack: &str| run("rules verify old.yaml new.yaml --pack pack.yaml", [ACME_OLD, &new, pack]);
    verify(&draft).exits(2).says("line 3: this draft has 13 choice(s) left to make");
    let decided = draft.replace(", oldKey: \"DECIDE: its key in the old map; delete if the same\"", "");
    verify(&decided.replace("DECIDE:", ""))
        .exits(0)
        .says("waived: queues.queue.acme.example: spec.forProvider.site");
}
