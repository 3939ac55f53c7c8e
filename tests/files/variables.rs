//! Values that a tool fills in, and old values in new fields.

use harness::files::{BUCKET, MYSQL, Repo, composition, found_in, new_bucket, pipe, refused, rewritten};

const ACCEPT: [&str; 2] = ["--accept", "unchecked-value"];

#[test]
fn a_variable_in_an_old_field_is_never_dropped_or_moved() {
    for value in ["${PLACE}", "${PLACE:=de-fra-1}", "#@ data.values.place", "de-fra-1 # kpt-set: ${place}"] {
        let old = BUCKET.replace("de-fra-1", value);
        refused(&old).says("file.yaml:7:5").says("is a variable").says("From now on the variable must hold");
        assert_eq!(pipe(&["convert", ACCEPT[0], ACCEPT[1]], &old).exits(1).stdout, old);
    }
}

#[test]
fn a_marker_on_another_line_stays() {
    let marked = |text: &str| text.replace("label: logs", "label: #@ data.values.label");
    assert_eq!(rewritten(&marked(BUCKET), &[]), marked(&new_bucket()));
}

#[test]
fn a_decisions_file_can_vouch_for_variables() {
    let repo = Repo::with(&[
        ("decisions.yaml", "accept: {unchecked-value: ['*']}\n"),
        ("db.yaml", &MYSQL.replace("8.0.30", "${VERSION}")),
    ]);
    repo.run(&["convert", "--write", "--decisions", "decisions.yaml", "db.yaml"]).exits(0);
    assert!(repo.read("db.yaml").contains("kind: MySQLv2\n"));
}

#[test]
fn a_variable_in_a_field_that_stays_passes_once_it_is_vouched_for() {
    let old = MYSQL.replace("8.0.30", "${VERSION}");
    refused(&old).says("--accept unchecked-value");
    assert!(rewritten(&old, &ACCEPT).contains("kind: MySQLv2\n"));
    let new = pipe(&["convert"], MYSQL).stdout.replace("dayOfWeek: 7", "dayOfWeek: ${DAY}");
    pipe(&["check", ACCEPT[0], ACCEPT[1]], &new).exits(0);
    pipe(&["check"], &new_bucket().replace("de-fra-2", "${PLACE}")).exits(0);
}

#[test]
fn accepting_unchecked_values_hides_no_field_that_is_there() {
    let code = "code: |\n  b = {apiVersion = \"objectstorage.linode.upbound.io/v1alpha1\", kind = \"Bucket\"}\n  b.spec.forProvider.cluster = place\n";
    pipe(&["check", ACCEPT[0], ACCEPT[1]], &composition(code)).exits(1).says("error[storage-cluster]");
}

#[test]
fn an_old_value_in_a_new_field_is_found() {
    for value in ["nl-ams-1", "${PLACE:=nl-ams-1}", "{{ .place | default \"nl-ams-1\" }}"] {
        refused(&new_bucket().replace("de-fra-2", value)).says("Write `region: nl-ams`");
    }
    let by_hand = "apiVersion: database.linode.upbound.io/v1alpha1\nkind: MySQLv2\nspec:\n  forProvider:\n    engineId: mysql/8.0.26\n";
    assert_eq!(found_in("a.yaml", by_hand), ["5 engine-major-version"]);
}
