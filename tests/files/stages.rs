//! `--only fields`, and then `--only kinds`.

use harness::files::{BUCKET, MYSQL, Repo, composition, new_bucket, pipe, rewritten};

const FIELDS: [&str; 2] = ["--only", "fields"];
const KINDS: [&str; 2] = ["--only", "kinds"];

const WINDOW: &str = "\
apiVersion: database.linode.upbound.io/v1alpha1
kind: MySQLv2
spec:
  forProvider:
    updates: {day_of_week: '7', duration: '1', frequency: weekly, hour_of_day: '3'}
";

/// Each set serves kinds of both stages, so each is copied.
const SHARED_SETS: &str = "\
apiVersion: pt.fn.crossplane.io/v1beta1
kind: Resources
patchSets:
- name: first
  patches: [{fromFieldPath: spec.forProvider.encrypted}, {fromFieldPath: spec.forProvider.group}]
- name: second
  patches: [{fromFieldPath: spec.forProvider.encrypted}, {fromFieldPath: spec.forProvider.group}]
resources:
- name: server
  base: {apiVersion: instance.linode.upbound.io/v1alpha1, kind: Instance}
  patches: [{type: PatchSet, patchSetName: first}, {type: PatchSet, patchSetName: second}]
- name: orders
  base: {apiVersion: database.linode.upbound.io/v1alpha1, kind: MySQL}
  patches: [{type: PatchSet, patchSetName: first}, {type: PatchSet, patchSetName: second}]
- name: other
  base: {apiVersion: example.org/v1, kind: Other}
  patches: [{type: PatchSet, patchSetName: first}]
";

#[test]
fn fields_leaves_what_the_old_provider_would_refuse_or_act_on() {
    let late = format!("{MYSQL}    encrypted: true\n---\n{WINDOW}");
    let old = format!("{late}---\n{BUCKET}");
    assert_eq!(rewritten(&old, &FIELDS), format!("{late}---\n{}", new_bucket()));
    assert!(rewritten(&old, &KINDS).ends_with(BUCKET));
    pipe(&["check", "--only", "fields"], &old).exits(1).says(": 1 finding.");
    pipe(&["check", "--only", "kinds"], &late).exits(1).says("mysql-replaced").says("updates-list");
}

#[test]
fn a_decision_of_the_later_stage_does_not_hold_up_the_first() {
    let monthly = MYSQL.replace("weekly", "monthly");
    pipe(&["check", "--only", "fields"], &monthly).exits(0);
    pipe(&["convert", "--only", "kinds"], &monthly).exits(1).says("--accept monthly-window");
}

#[test]
fn both_stages_give_the_text_of_one_conversion() {
    let manifests = format!("{MYSQL}---\n{WINDOW}---\n{BUCKET}");
    for old in [manifests, composition(include_str!("fixtures/resources.yaml")), composition(SHARED_SETS)] {
        let run =
            |text: &str, only: &[&str]| rewritten(text, &[only, &["--accept", "monthly-window"]].concat());
        let (first, whole) = (run(&old, &FIELDS), run(&old, &[]));
        assert!(first != old && first != whole);
        assert_eq!(run(&first, &KINDS), whole);
    }
}

#[test]
fn a_rename_is_early_only_if_the_pack_says_that_both_releases_have_the_field() {
    let pack = include_str!("../../conversions/provider-linode-v4.yaml").replace(", inBoth: true", "");
    let repo = Repo::with(&[("pack.yaml", &pack), ("a.yaml", BUCKET)]);
    let check = |stage| repo.run(&["check", "--pack", "pack.yaml", "--only", stage, "a.yaml"]).code;
    assert_eq!([check("fields"), check("kinds")], [0, 1]);
}
