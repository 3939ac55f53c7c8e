//! `convert`, printing to standard output.

use serde_json::json;

use crate::support::{BUCKET, MYSQL, Repo, documents, pipe};

const OTHER: &str =
    "apiVersion: example.org/v1\nkind: MySQL\nspec:\n  forProvider:\n    cluster: us-east-1\n";

fn new_bucket() -> String {
    BUCKET.replace("cluster: de-fra-1", "region: de-fra-2")
}

#[test]
fn converts_standard_input_and_passes_other_objects_through() {
    let run = pipe(&["convert"], &format!("{BUCKET}---\n{OTHER}")).exits(0);
    assert_eq!(documents(&run.stdout), documents(&format!("{}---\n{OTHER}", new_bucket())));
    assert!(run.stderr.contains("Replace `cluster: de-fra-1` with `region: de-fra-2`."), "{}", run.stderr);
}

#[test]
fn converts_the_items_of_a_json_list_and_several_files() {
    let list = |item: &str| json!({"apiVersion": "v1", "kind": "List", "items": documents(item)});
    let repo = Repo::with(&[("list.json", &list(BUCKET).to_string()), ("other.yaml", OTHER)]);
    let run = repo.run(&["convert", "list.json", "other.yaml"]).exits(0);
    assert_eq!(documents(&run.stdout), [list(&new_bucket()), documents(OTHER).remove(0)]);
}

#[test]
fn a_database_without_an_external_name_warns_of_a_second_one() {
    let run = pipe(&["convert", "-"], MYSQL).exits(0).says("would create another database");
    assert_eq!(documents(&run.stdout)[0]["kind"], "MySQLv2");
    let named = MYSQL.replace("  name:", "  annotations: {crossplane.io/external-name: '7'}\n  name:");
    assert!(!pipe(&["convert"], &named).exits(0).stderr.contains("another database"));
}

#[test]
fn an_object_that_needs_a_decision_is_printed_unchanged_until_it_is_accepted() {
    let monthly = MYSQL.replace("weekly", "monthly");
    let run = pipe(&["convert"], &format!("{monthly}---\n{BUCKET}")).exits(1).says("--accept monthly-window");
    assert_eq!(documents(&run.stdout), documents(&format!("{monthly}---\n{}", new_bucket())));
    let run = pipe(&["convert", "--accept", "monthly-window"], &monthly).exits(0);
    assert_eq!(documents(&run.stdout)[0]["spec"]["forProvider"]["updates"][0]["frequency"], "weekly");
}

#[test]
fn an_unknown_decision_is_refused_with_the_known_ones() {
    pipe(&["convert", "--accept", "monthly"], MYSQL).exits(2).says("the pack has: monthly-window");
}

#[test]
fn an_unknown_cluster_converts_once_it_is_mapped() {
    let bucket = BUCKET.replace("de-fra-1", "xx-new-1");
    pipe(&["convert"], &bucket).exits(1).says("no region is known for xx-new-1");
    pipe(&["convert", "--map", "regions:xx-new-1=xx-new"], &bucket).exits(0).says("region: xx-new\n");
}

#[test]
fn unreadable_input_names_file_and_line_and_prints_nothing() {
    let repo = Repo::with(&[("good.yaml", BUCKET), ("bad.yaml", "a: 1\nb: 2\nb: 3\n")]);
    let run = repo.run(&["convert", "good.yaml", "bad.yaml"]).exits(2).says("bad.yaml:3").says("duplicate");
    assert_eq!(run.stdout, "");
    repo.run(&["convert", "missing.yaml"]).exits(2).says("missing.yaml").says("No such file");
}
