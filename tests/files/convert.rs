//! `convert`, printing to standard output.

use harness::files::{BUCKET, MYSQL, Repo, documents, new_bucket, pipe};
use serde_json::json;

const OTHER: &str =
    "apiVersion: example.org/v1\nkind: MySQL\nspec:\n  forProvider:\n    cluster: us-east-1\n";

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
    pipe(&["convert", "--accept", "monthly"], MYSQL)
        .exits(2)
        .says("choose from: monthly-window, ")
        .says(", unchecked-value");
}

#[test]
fn an_unknown_cluster_converts_once_it_is_mapped() {
    let bucket = BUCKET.replace("de-fra-1", "xx-new-1");
    pipe(&["convert"], &bucket).exits(1).says("no region is known for xx-new-1");
    pipe(&["convert", "--map", "regions:xx-new-1=xx-new"], &bucket).exits(0).says("region: xx-new\n");
}

#[test]
fn unreadable_input_names_file_and_line_and_prints_nothing() {
    let repo = Repo::with(&[("good.yaml", BUCKET), ("bad.yaml", &format!("a: 1\nb: 2\nb: 3\n{BUCKET}"))]);
    let run = repo.run(&["convert", "good.yaml", "bad.yaml"]).exits(2).says("bad.yaml:3").says("duplicate");
    assert_eq!(run.stdout, "");
    repo.run(&["convert", "missing.yaml"]).exits(2).says("missing.yaml").says("No such file");
}

#[test]
fn comments_survive_and_each_file_starts_a_document() {
    let commented = format!("# Kept for 30 days.\n{}", BUCKET.trim_end());
    let repo = Repo::with(&[("a.yaml", &commented), ("b.yaml", OTHER), ("values.yaml", "replicas: 2\n")]);
    let run = repo.run(&["convert", "."]).exits(0);
    assert_eq!(run.stdout, format!("# Kept for 30 days.\n{}---\n{OTHER}", new_bucket()));
}

#[test]
fn json_comes_out_as_yaml_in_which_strings_stay_strings() {
    let mut bucket = documents(BUCKET).remove(0);
    bucket["metadata"]["labels"] =
        json!({"a": "on", "b": "0755", "c": "y", "d": "1e3", "e": "x: y\n#", "n": "~"});
    let run = pipe(&["convert"], &bucket.to_string()).exits(0);
    assert!(run.stdout.starts_with("apiVersion: "), "{}", run.stdout);
    assert_eq!(documents(&run.stdout)[0]["metadata"], bucket["metadata"]);
    assert!(
        [": on", ": 0755", "c: y", ": 1e3", " n:"].iter().all(|bare| !run.stdout.contains(bare)),
        "{}",
        run.stdout
    );
}

#[test]
fn a_resource_list_comes_back_converted_with_results() {
    let list = |accept: &str| {
        let mut items = documents(&format!("{BUCKET}---\n{}", MYSQL.replace("weekly", "monthly")));
        items[1]["metadata"]["annotations"]["kustomize.config.k8s.io/id"] =
            "group: database.linode.upbound.io\nkind: MySQL\nname: orders\nversion: v1alpha1\n".into();
        let config = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"accept": accept}});
        let list = json!({"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList", "items": items, "functionConfig": config});
        serde_saphyr::to_string(&list).unwrap()
    };
    let output = documents(&pipe(&["convert"], &list("")).exits(1).stdout).remove(0);
    assert_eq!(output["items"][0], documents(&new_bucket())[0]);
    assert_eq!(output["items"][1]["kind"], "MySQL");
    let error =
        output["results"].as_array().unwrap().iter().find(|result| result["severity"] == "error").unwrap();
    assert_eq!(error["resourceRef"]["name"], "orders");
    assert_eq!(error["field"]["path"], "spec.forProvider.updates");

    let output = documents(&pipe(&["convert"], &list("monthly-window")).exits(0).stdout).remove(0);
    assert_eq!(output["items"][1]["kind"], "MySQLv2");
    pipe(&["convert"], &list("all")).exits(2).says("there is no decision \"all\"");
}
