//! `plan --from`, and the decisions file, which need no cluster.

use harness::files::{BUCKET, MYSQL, Repo, Run, documents};
use harness::packs::{ACME_NEW, QUEUE, acme_pack};
use serde_json::json;

fn rehearse(backup: &str, crds: &str, more: &[&str]) -> Run {
    let repo = Repo::with(&[("backup.json", backup), ("new.yaml", crds), ("pack.yaml", acme_pack())]);
    repo.run(
        &[&["plan", "--from", "backup.json", "--crds", "new.yaml", "--pack", "pack.yaml"], more].concat(),
    )
}

fn backup(object: &str) -> String {
    json!({"apiVersion": "v1", "kind": "List", "formatVersion": 1, "items": documents(object)}).to_string()
}

#[test]
fn a_rehearsal_converts_saved_objects_and_checks_them_against_the_crds() {
    rehearse(&backup(QUEUE), ACME_NEW, &["--diff"]).exits(0).says("+    site: south-2").says("1 pending");
    rehearse(
        &backup(QUEUE),
        &crate::edited(ACME_NEW, "colour: {type: string}", "colour: {type: number}"),
        &[],
    )
    .exits(1)
    .says("does-not-fit")
    .says("spec.forProvider.colour");
    let unknown = backup(&QUEUE.replace("south-1", "west-9"));
    rehearse(&unknown, ACME_NEW, &[]).exits(1).says("1 blocked").says("west-9");
    rehearse(&unknown, ACME_NEW, &["--name", "job"]).exits(1).says(r#"The nearest is Queue "jobs""#);
}

#[test]
fn a_rehearsal_refuses_what_it_cannot_use() {
    rehearse(QUEUE, ACME_NEW, &[]).exits(2).says("the JSON that `linode-migrate plan --backup`");
    rehearse(r#"{"formatVersion": 2, "items": []}"#, ACME_NEW, &[]).exits(2).says("this release reads 1");
    rehearse(&backup(QUEUE), harness::packs::ACME_OLD, &[]).exits(2).says("not those of the release");
}

#[test]
fn the_file_commands_take_the_decisions_file() {
    let convert = |decisions: &str| {
        let (monthly, faraway) = (MYSQL.replace("weekly", "monthly"), BUCKET.replace("de-fra-1", "xx-new-1"));
        let repo = Repo::with(&[("a.yaml", &monthly), ("b.yaml", &faraway), ("decisions.yaml", decisions)]);
        repo.run(&["convert", "a.yaml", "b.yaml", "--decisions", "decisions.yaml"])
    };
    let with =
        |accept: &str| convert(&format!("tables: {{regions: {{xx-new-1: xx-new}}}}\naccept: {accept}"));
    for whom in ["MySQL/orders", "'*'"] {
        with(&format!("{{monthly-window: [{whom}]}}"))
            .exits(0)
            .says("region: xx-new\n")
            .says("frequency: weekly");
    }
    with("{monthly-window: [MySQL/other]}").exits(1).says("monthly-window");
    with("{monthly-window: [orders]}").exits(2).says("as KIND/NAME");
    with("{monthly-window: [Mysql/orders]}").exits(2).says(r#"no rule covers the kind "Mysql""#);
    with("{monthly: ['*']}").exits(2).says(r#"there is no decision "monthly""#);
    convert("replicas: 2").exits(2).says("decisions.yaml").says("replicas");
}
