//! Kustomize patches and targets are reported, and never rewritten.

use crate::support::{BUCKET, Repo, new_bucket, pipe};

const KUSTOMIZATION: &str = "\
resources: [bucket.yaml]
patches:
- path: patches/window.yaml
- path: patches/operations.yaml
  target: {kind: Bucket}
- target:
    group: database.linode.upbound.io
    kind: MySQL
  patch: |-
    - op: replace
      path: /spec/forProvider/updates/0/dayOfWeek
      value: sunday
- target: {group: mysql.example.org, kind: MySQL}
  patch: '[{op: remove, path: /spec/forProvider/encrypted}]'
replacements:
- source: {kind: ConfigMap, fieldPath: data.cluster}
  targets:
  - select: {kind: Key}
    fieldPaths: [spec.forProvider.bucketAccess.0.cluster, spec.forProvider.label]
";

const WINDOW: &str = "\
apiVersion: database.linode.upbound.io/v1alpha1
kind: MySQLv2
spec:
  forProvider:
    updates: {hour_of_day: '3'}
";

const OPERATIONS: &str = "- {op: add, path: /spec/forProvider/cluster, value: de-fra-1}\n";

fn overlay() -> Repo {
    Repo::with(&[
        ("kustomization.yaml", KUSTOMIZATION),
        ("bucket.yaml", BUCKET),
        ("patches/window.yaml", WINDOW),
        ("patches/operations.yaml", OPERATIONS),
    ])
}

#[test]
fn each_is_reported_with_its_line_and_only_resources_are_rewritten() {
    let repo = overlay();
    let run = repo.run(&["convert", "--write", "."]).exits(1).says("Rewrote 1 file.");
    run.says("Write `path: /spec/forProvider/region` and `value: de-fra-2`.").says("Write `kind: MySQLv2`.");
    assert_eq!(repo.read("bucket.yaml"), new_bucket());
    let expected = [
        "kustomization.yaml:8:5 mysql-replaced",
        "kustomization.yaml:11:7 window-numbers",
        "kustomization.yaml:19:18 key-cluster",
        "patches/operations.yaml:1:13 storage-cluster",
        "patches/window.yaml:5:5 updates-list",
    ];
    assert_eq!(repo.findings(), expected);
}

#[test]
fn a_patch_that_is_named_alone_is_still_a_patch() {
    let repo = overlay();
    repo.run(&["convert", "--write", "patches/window.yaml"]).exits(1).says("In a Kustomize patch");
    assert_eq!(repo.read("patches/window.yaml"), WINDOW);
}

#[test]
fn a_file_is_one_file_by_whatever_path_it_is_reached() {
    let repo = overlay();
    std::os::unix::fs::symlink("patches", repo.path("link")).unwrap();
    for path in ["link", "link/", "patches/../link", "./patches/."] {
        repo.run(&["convert", "--write", path])
            .exits(1)
            .says("In a Kustomize patch")
            .says("Rewrote 0 files.");
    }
    repo.run(&["check", "link", "patches", "link/window.yaml", "."]).exits(1).says("Checked 4 files");
}

#[test]
fn a_flux_kustomization_is_clean_once_it_has_the_new_forms() {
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
