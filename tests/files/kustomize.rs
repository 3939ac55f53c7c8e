//! Kustomize trees change as a whole, or stay as they are.

use harness::files::{BUCKET, MYSQL, Repo, composition, indented, new_bucket, pipe};

const WINDOW: &str = "\
apiVersion: database.linode.upbound.io/v1alpha1
kind: MySQLv2
metadata: {name: stock}
spec:
  forProvider:
    updates: {day_of_week: '7', duration: '1', frequency: weekly, hour_of_day: '3'}
";

const GROW: &str = "\
- target: {kind: MySQL, name: orders}
  patch: |-
    - {op: add, path: /spec/forProvider/clusterSize, value: 3} # never fewer
";

const BASE: &str = "resources: [db.yaml, bucket.yaml]\n";

fn tree(prod: &str, more: &[(&str, &str)]) -> Repo {
    let prod = format!("resources: [../base]\n{prod}");
    let base = [("base/kustomization.yaml", BASE), ("base/db.yaml", MYSQL), ("base/bucket.yaml", BUCKET)];
    Repo::with(&[&base, &[("prod/kustomization.yaml", prod.as_str())][..], more].concat())
}

/// Checks that the database and its patch stay, and that the bucket, which depends on neither, does not.
#[track_caller]
fn assert_held(repo: &Repo, cause: &str) {
    let (database, prod) = (repo.read("base/db.yaml"), repo.read("prod/kustomization.yaml"));
    repo.run(&["convert", "--write", "."]).exits(1).says(cause).says("error[held-back]");
    assert_eq!((repo.read("base/db.yaml"), repo.read("prod/kustomization.yaml")), (database, prod));
    assert_eq!(repo.read("base/bucket.yaml"), new_bucket());
}

#[test]
fn a_target_follows_its_resource_and_keeps_its_layout() {
    let repo = tree(&format!("patches:\n{GROW}"), &[]);
    let old = repo.read("prod/kustomization.yaml");
    repo.assert_converts_as_rendered(&["base", "prod"]);
    assert_eq!(repo.read("prod/kustomization.yaml"), old.replace("MySQL", "MySQLv2"));
}

#[test]
fn patch_files_and_transformers_follow() {
    let prod = "resources: [../base, window.yaml]
patchesStrategicMerge: [merges.yaml]
patchesJson6902:
- {path: safe.json, target: {group: database.linode.upbound.io, version: v1alpha1, kind: MySQL, name: orders}}
transformers: [transformers.yaml]
";
    let window = WINDOW.replace("MySQL", "PostgreSQL");
    let merges = format!(
        "{}---\n{}",
        window.replace(
            "day_of_week: '7', duration: '1', frequency: weekly, hour_of_day: '3'",
            "hour_of_day: '5'"
        ),
        BUCKET.replace("de-fra-1", "null")
    );
    let transformers = "apiVersion: builtin
kind: PatchTransformer
metadata: {name: day}
target: {kind: MySQL}
patch: '[{\"op\": \"replace\", \"path\": \"/spec/forProvider/updates/0/dayOfWeek\", \"value\": \"monday\"}]'
---
apiVersion: builtin
kind: LabelTransformer
metadata: {name: team}
labels: {team: shop}
fieldSpecs: [{kind: MySQL, path: metadata/labels, create: true}]
";
    let repo = tree(
        "",
        &[
            ("prod/kustomization.yaml", prod),
            ("prod/window.yaml", &window),
            ("prod/merges.yaml", &merges),
            ("prod/transformers.yaml", transformers),
            ("prod/safe.json", r#"[{"op": "add", "path": "/spec/forProvider/encrypted", "value": true}]"#),
        ],
    );
    repo.assert_converts_as_rendered(&["prod"]);
}

#[test]
fn replacements_follow_where_both_ends_change_alike() {
    let key = "apiVersion: objectstorage.linode.upbound.io/v1alpha1\nkind: Key\nmetadata: {name: reader}\n\
               spec: {forProvider: {bucketAccess: [{bucketName: logs, cluster: us-east-1}]}}\n";
    let prod = "resources: [../base, key.yaml]
replacements:
- path: label.yaml
- source: {kind: Bucket, fieldPath: spec.forProvider.cluster}
  targets:
  - select: {kind: Key}
    fieldPaths: ['spec.forProvider.bucketAccess.[bucketName=logs].cluster']
";
    let label = "source: {kind: Bucket}\ntargets:\n- select: {kind: MySQL}\n  fieldPaths: [spec.forProvider.label]\n  options: {create: true}\n";
    let repo =
        tree("", &[("prod/kustomization.yaml", prod), ("prod/key.yaml", key), ("prod/label.yaml", label)]);
    repo.assert_converts_as_rendered(&["prod"]);
}

#[test]
fn a_replacement_that_would_feed_an_old_value_holds_its_resource() {
    let prod = "configMapGenerator: [{name: place, literals: [cluster=de-fra-1]}]
replacements:
- source: {kind: ConfigMap, fieldPath: data.cluster}
  targets: [{select: {kind: Bucket}, fieldPaths: [spec.forProvider.cluster]}]
";
    let repo = tree(prod, &[]);
    repo.run(&["convert", "--write", "."]).exits(1).says("Use spec.forProvider.region, whose values differ");
    assert_eq!(repo.read("base/bucket.yaml"), BUCKET);
    let by_hand = repo.read("prod/kustomization.yaml").replace("Provider.cluster", "Provider.region");
    std::fs::write(repo.path("prod/kustomization.yaml"), by_hand.replace("de-fra-1", "de-fra-2")).unwrap();
    repo.run(&["convert", "--write", "."])
        .exits(1)
        .says("unable to find field")
        .says("--accept not-rendered");
    repo.run(&["convert", "--write", "--accept", "not-rendered", "."]).exits(0);
    assert!(repo.kustomize("prod").contains("region: de-fra-2"));
}

#[test]
fn a_patch_into_a_compositions_base_follows() {
    let input = format!(
        "apiVersion: pt.fn.crossplane.io/v1beta1\nkind: Resources\nresources:\n- name: logs\n  base:\n{}",
        indented(BUCKET, 4)
    );
    let kustomization = "resources: [app.yaml]\npatches:\n- target: {kind: Composition}\n  patch: |
    - {op: replace, path: /spec/pipeline/0/input/resources/0/base/spec/forProvider/cluster, value: jp-tyo-1}\n";
    Repo::with(&[("kustomization.yaml", kustomization), ("app.yaml", &composition(&input))])
        .assert_converts_as_rendered(&["."]);
}

#[test]
fn a_part_that_needs_a_decision_holds_all_that_depends_on_it() {
    let monthly = GROW.replace("clusterSize, value: 3", "updates/0/frequency, value: monthly");
    let test = format!("resources: [../base]\npatches:\n{monthly}");
    let repo = tree(&format!("patches:\n{GROW}"), &[("test/kustomization.yaml", &test)]);
    assert_held(&repo, "ties it to test/kustomization.yaml:5, which needs a person");
    repo.run(&["convert", "--write", "--accept", "monthly-window", "."]).exits(0);
    assert!(repo.kustomize("prod").contains("clusterSize: 3"));
    let variable = MYSQL.replace("8.0.30", "${VERSION}");
    assert_held(
        &tree(&format!("patches:\n{GROW}"), &[("base/db.yaml", &variable)]),
        "ties it to base/db.yaml:7",
    );
}

#[test]
fn a_target_never_gains_or_loses_a_resource() {
    let prod = format!("resources: [../base, other.yaml]\npatches:\n{}", GROW.replace(", name: orders", ""));
    let with = |other: &str| tree("", &[("prod/kustomization.yaml", &prod), ("prod/other.yaml", other)]);
    let theirs = "apiVersion: example.org/v1\nkind: MySQL\nmetadata: {name: a}\nspec: {forProvider: {}}\n";
    for (repo, said) in [
        (with(WINDOW), "MySQLv2 \"stock\" would have 3 at spec.forProvider.clusterSize"),
        (with(theirs), "MySQL \"a\" would have nothing at spec.forProvider.clusterSize"),
    ] {
        let before = repo.contents();
        repo.run(&["convert", "--write", "."]).exits(1).says(said).says("error[held-back]");
        assert_eq!(repo.contents(), before);
    }
}

#[test]
fn a_target_that_an_earlier_conversion_left_behind_is_found() {
    let repo = tree(&format!("patches:\n{GROW}"), &[("base/db.yaml", &pipe(&["convert"], MYSQL).stdout)]);
    repo.run(&["check", "."]).exits(1).says("Write `kind: MySQLv2`");
    repo.run(&["convert", "--write", "."]).exits(1).says("MySQLv2 \"orders\" would have 3 at");
}

#[test]
fn a_file_that_cannot_be_edited_or_read_holds_the_rest() {
    let anchored = MYSQL.replace("mysql/8.0.30", "&engine mysql/8.0.30\n    label: *engine");
    assert_held(
        &tree(&format!("patches:\n{GROW}"), &[("base/db.yaml", &anchored)]),
        "cannot be edited in place",
    );
    let repo = tree(&format!("patches:\n{GROW}patches: []\n"), &[]);
    repo.run(&["convert", "--write", "."]).exits(2).says("prod/kustomization.yaml:6:1: error: duplicate");
    assert_eq!(repo.read("base/db.yaml"), MYSQL);
}

#[test]
fn half_of_a_tree_is_not_converted_by_whatever_path_it_is_named() {
    let repo = tree(&format!("patches:\n{GROW}"), &[("base/bucket.yaml", &new_bucket())]);
    std::os::unix::fs::symlink("base", repo.path("link")).unwrap();
    for path in ["base", "base/db.yaml", "prod", "link/", "prod/../link"] {
        repo.run(&["convert", "--write", path])
            .exits(1)
            .says("is not among the inputs")
            .says("Rewrote 0 files.");
    }
    repo.run(&["check", "link", "base", "link/db.yaml", "."]).exits(1).says("Checked 4 files");
    repo.run(&["convert", "--write", "prod", "link"]).exits(0).says("Rewrote 2 files.");
}

#[test]
fn flux_and_argo_cd_follow_the_directory_that_they_name() {
    let flux = format!(
        "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nspec:\n  path: ./plain\n  patches:\n{}",
        indented(GROW, 2)
    );
    let argo = format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nspec:\n  source:\n    path: base\n    kustomize:\n      components: [../large]\n      patches:\n{}",
        indented(GROW, 6)
    );
    let large = format!("apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches:\n{GROW}");
    let overlays = [
        ("clusters/flux.yaml", flux.as_str()),
        ("apps/argo.yaml", &argo),
        ("large/kustomization.yaml", &large),
    ];
    let repo = tree("", &[&overlays[..], &[("plain/eu/db.yaml", MYSQL)]].concat());
    repo.run(&["convert", "--write", "."]).exits(0).says("Rewrote 6 files.");
    for (name, old) in overlays {
        assert_eq!(repo.read(name), old.replace("MySQL", "MySQLv2"));
    }
    let elsewhere = tree("", &[("flux.yaml", &flux)]);
    assert_held(&elsewhere, "Its resource is not in sight");
    assert_eq!(elsewhere.read("flux.yaml"), flux);
}

#[test]
fn a_patch_for_resources_out_of_sight_is_clean_once_it_has_the_new_forms() {
    let flux = |kind: &str, day: &str| {
        format!(
            "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nspec:\n  patches:\n  - target: {{kind: {kind}}}
    patch: '[{{op: add, path: /spec/forProvider/updates/0/dayOfWeek, value: {day}}}]'\n"
        )
    };
    pipe(&["check"], &flux("MySQL", "sunday")).exits(1).says("2 findings");
    pipe(&["check"], &flux("MySQLv2", "sunday")).exits(1).says("dayOfWeek: 7");
    pipe(&["check"], &flux("MySQLv2", "7")).exits(0);
}

#[test]
fn another_groups_kind_of_the_same_name_is_clean() {
    let theirs =
        "apiVersion: example.org/v1\nkind: MySQL\nmetadata: {name: orders}\nspec: {forProvider: {}}\n";
    let repo =
        tree(&format!("patches:\n{GROW}"), &[("base/db.yaml", theirs), ("base/bucket.yaml", &new_bucket())]);
    repo.run(&["check", "."]).exits(0);
}
