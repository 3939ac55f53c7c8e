use crate::fixtures::{ACME_NEW, ACME_OLD, acme_pack};
use crate::support::documents;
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
