//! Objects at any depth, and inside strings.

use harness::files::{
    BUCKET, MYSQL, Repo, composition, documents, found_in, indented, new_bucket, pipe, refused, rewritten,
};
use serde_json::json;

#[test]
fn an_object_converts_wherever_it_stands() {
    let places: [fn(&str) -> String; 7] = [
        |it| format!("replicas: 2\nobjects:\n  first:\n{}", indented(it, 4)),
        |it| format!("- hosts: all\n  tasks:\n  - k8s:\n      definition:\n{}", indented(it, 8)),
        |it| {
            composition(&format!(
                "apiVersion: example.org/v1\nkind: Graph\nnodes:\n- body:\n{}",
                indented(it, 4)
            ))
        },
        |it| format!("apiVersion: v1\nkind: ConfigMap\ndata:\n  a.yaml: |\n    # ours\n{}", indented(it, 4)),
        |it| format!("values: |\n  extra:\n  - |\n{}", indented(it, 4)),
        |it| json!({"manifest": documents(it)[0].to_string()}).to_string(),
        |it| format!("manifest: {}\n", json!(it)),
    ];
    for place in places {
        assert_eq!(rewritten(&place(BUCKET), &[]), place(&new_bucket()));
    }
    let database = pipe(&["convert"], MYSQL).stdout;
    assert_eq!(rewritten(&places[0](MYSQL), &[]), places[0](&database));
}

#[test]
fn a_finding_inside_a_string_has_its_own_line() {
    assert_eq!(found_in("a.yaml", &format!("data:\n  a: |\n{}", indented(BUCKET, 4))), ["9 storage-cluster"]);
}

#[test]
fn a_read_of_a_removed_field_beside_a_nested_object_is_found() {
    let graph = "status:\n  link: ${k8s.status.atProvider.dashboardUrl}\nnodes:\n\
                 - {apiVersion: lke.linode.upbound.io/v1alpha1, kind: Cluster, spec: {forProvider: {label: a}}}\n";
    assert_eq!(found_in("a.yaml", graph), ["2 dashboard-url"]);
}

#[test]
fn an_object_whose_body_stands_apart_from_its_kind_is_found() {
    let rule = "make:\n  apiVersion: objectstorage.linode.upbound.io/v1alpha1\n  kind: Bucket\n  body:\n    spec:\n      forProvider:\n        cluster: de-fra-1\n";
    refused(rule).says("file.yaml:7:9").says("region: de-fra-2");
}

#[test]
fn a_manifest_in_terraform_converts() {
    let resource = |field: &str| {
        format!(
            "resource \"kubernetes_manifest\" \"a\" {{\n  manifest = {{\n    apiVersion = \"objectstorage.linode.upbound.io/v1alpha1\"
    kind = \"Bucket\"\n    spec = {{ forProvider = {{ {field} }} }}\n  }}\n}}\n"
        )
    };
    let repo = Repo::with(&[("a.tf", &resource("cluster = \"de-fra-1\""))]);
    repo.run(&["convert", "."]).says("Skipped printing 1 file in another language than YAML: a.tf");
    repo.run(&["convert", "--write", "."]).exits(0);
    assert_eq!(repo.read("a.tf"), resource("region = \"de-fra-2\""));
}
