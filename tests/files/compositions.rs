//! The text of a converted patch-and-transform Composition, and what stops a conversion.

use harness::files::{composition, documents, pipe, refused, rewritten, split_diff};
use serde_json::{Value, json};

const HEAD: &str = "apiVersion: pt.fn.crossplane.io/v1beta1\nkind: Resources\n";

/// A Composition of one resource, whose `rest` is its other keys.
fn composing(group: &str, kind: &str, rest: &str) -> String {
    let base = format!("{{apiVersion: {group}.linode.upbound.io/v1alpha1, kind: {kind}}}");
    composition(&format!("{HEAD}resources:\n- name: it\n  base: {base}\n  {rest}\n"))
}

fn writing(group: &str, kind: &str, path: &str) -> String {
    composing(group, kind, &format!("patches: [{{fromFieldPath: spec.x, toFieldPath: '{path}'}}]"))
}

fn resource(text: &str) -> Value {
    documents(text)[0]["spec"]["pipeline"][0]["input"]["resources"][0].clone()
}

#[test]
fn patches_change_in_place_and_a_shared_set_is_copied() {
    let (old, new) = split_diff(
        r"
 patchSets:
 - name: common # for all
   patches:
   - fromFieldPath: metadata.labels
   - fromFieldPath: spec.forProvider.group
+- name: common-instance
+  patches:
+  - fromFieldPath: metadata.labels
 resources:
 - name: MySQL
   base:
     apiVersion: database.linode.upbound.io/v1alpha1
     kind: MySQLv2
   patches:
   - type: PatchSet
     patchSetName: common
   # The hour is the team's choice.
   - fromFieldPath: spec.forProvider.updates.hour_of_day # 0 to 23
+    toFieldPath: spec.forProvider.updates[0].hourOfDay
+    transforms:
+    - type: convert
+      convert:
+        toType: int64
   - type: ToCompositeFieldPath
-    fromFieldPath: 'status.atProvider.updates.duration'
+    fromFieldPath: 'status.atProvider.updates[0].duration'
     toFieldPath: status.duration
     transforms:
+    - type: convert
+      convert:
+        toType: string
     - type: string # in hours
       string: {type: Format, fmt: '%sh'}
 - name: server
   base:
     apiVersion: instance.linode.upbound.io/v1alpha1
     kind: Instance
   patches:
-  - fromFieldPath: spec.team
-    toFieldPath: spec.initProvider.group
   - type: PatchSet
-    patchSetName: common
+    patchSetName: common-instance
",
    );
    let whole = |lists: &str| composition(&format!("{HEAD}{lists}"));
    assert_eq!(rewritten(&whole(&old), &[]), whole(&new));
}

#[test]
fn a_value_that_is_copied_whole_needs_the_users_word() {
    for (group, kind, path) in [
        ("database", "MySQLv2", "spec.forProvider.updates"),
        ("objectstorage", "Key", "spec.forProvider.bucketAccess"),
        ("objectstorage", "Bucket", "spec.forProvider"),
    ] {
        let text = writing(group, kind, path);
        refused(&text).says(&format!("Resource it: {path} is used whole")).says("--accept unchecked-value");
        assert_eq!(rewritten(&text, &["--accept", "unchecked-value"]), text);
        let annotated = text.replace("name: app", "annotations: {linode-migrate/accept: unchecked-value}");
        pipe(&["check"], &annotated).exits(0);
    }
}

#[test]
fn a_patched_week_of_month_needs_the_decision() {
    let text = writing("database", "MySQL", "spec.forProvider.updates[0].weekOfMonth");
    refused(&text).says("--accept monthly-window");
    assert_eq!(resource(&rewritten(&text, &["--accept", "monthly-window"])).get("patches"), None);
}

#[test]
fn what_has_no_safe_rewrite_leaves_the_composition_unchanged() {
    let retired = "patches: [{fromFieldPath: a, toFieldPath: spec.forProvider.engineId, transforms: [{type: map, map: {old: mysql/5.7}}]}]";
    refused(&composing("database", "MySQL", retired)).says("no longer offers this engine version");
    refused(&writing("database", "MySQL", "kind")).says("A patch sets the kind");
    refused(&writing("database", "MySQLv2", "spec.forProvider.updates.day")).says("Use only dayOfWeek");

    let combine = "patches: [{type: CombineToComposite, combine: {variables: [{fromFieldPath: status.atProvider.cluster}]}}]";
    refused(&composing("objectstorage", "Bucket", combine)).says("Use status.atProvider.region");
    let waits = "readinessChecks: [{type: NonEmpty, fieldPath: status.atProvider.dashboardUrl}]";
    refused(&composing("lke", "Cluster", waits)).says("would never be ready");
    let compares = "readinessChecks: [{type: MatchString, fieldPath: status.atProvider.vpcNat11.vpc_id, matchString: '7'}]";
    refused(&composing("networking", "IP", compares)).says("It is the number 7 now");

    let every = writing("objectstorage", "Key", "spec.forProvider.bucketAccess[*].cluster");
    let blank = every.replace("kind: Key", "kind: Key, spec: {forProvider: {bucketAccess: [{cluster: ''}]}}");
    refused(&blank).says("only reaches fields that the base has");
}

#[test]
fn a_read_of_a_removed_field_moves_to_status_or_goes() {
    let reads =
        "patches: [{type: ToCompositeFieldPath, fromFieldPath: spec.forProvider.longviewSubscription}]";
    let patch = json!({
        "type": "ToCompositeFieldPath",
        "fromFieldPath": "status.atProvider.longviewSubscription",
        "toFieldPath": "spec.forProvider.longviewSubscription",
    });
    let new = rewritten(&composing("accountsettings", "AccountSettings", reads), &[]);
    assert_eq!(resource(&new)["patches"], json!([patch]));

    let details =
        "connectionDetails: [{name: url, fromFieldPath: status.atProvider.dashboardUrl}, {name: kubeconfig}]";
    let new = rewritten(&composing("lke", "Cluster", details), &[]);
    assert_eq!(resource(&new)["connectionDetails"], json!([{"name": "kubeconfig"}]));
}

#[test]
fn a_base_is_not_blamed_for_what_its_patches_supply() {
    let patches = "patches: [{fromFieldPath: 'spec.forProvider.updates[0].hourOfDay'}, {fromFieldPath: 'metadata.annotations[crossplane.io/external-name]'}]";
    let window =
        "kind: MySQL, spec: {forProvider: {updates: [{dayOfWeek: monday, duration: 1, frequency: weekly}]}}";
    let warnings = |rest| {
        let output = pipe(&["convert"], &composing("database", "MySQL", rest).replace("kind: MySQL", window))
            .exits(0)
            .stderr;
        ["is incomplete", "another database"].map(|warning| output.contains(warning))
    };
    assert_eq!([warnings(""), warnings(patches)], [[true, true], [false, false]]);
}

#[test]
fn a_patch_to_a_resource_that_code_composed_is_reported() {
    let template = "kind: GoTemplate\ninline:\n  template: |\n    apiVersion: domain.linode.upbound.io/v1alpha1\n    kind: Domain\n";
    let step = "  - input: {apiVersion: pt.fn.crossplane.io/v1beta1, kind: Resources, resources: [{name: it, patches: [{fromFieldPath: spec.forProvider.group}]}]}\n";
    refused(&(composition(template) + step)).says("An earlier step decides this resource's kind");
}

fn in_resources_mode(validation: &str, kind: &str, rest: &str) -> String {
    format!(
        "apiVersion: apiextensions.crossplane.io/v1\nkind: Composition\nmetadata:\n  name: app\n  annotations:\n    \
         crossplane.io/composition-schema-aware-validation-mode: {validation}\nspec:\n  patchSets:\n  - name: hour\n    \
         patches:\n    - fromFieldPath: spec.hour\n      toFieldPath: spec.forProvider.updates.hour_of_day\n  \
         resources:\n  - name: it\n    base: {{apiVersion: database.linode.upbound.io/v1alpha1, kind: {kind}}}\n    {rest}\n"
    )
}

#[test]
fn a_path_that_crossplane_cannot_check_through_the_bridge_is_announced() {
    const ADVICE: &str = "`crossplane.io/composition-schema-aware-validation-mode: warn` until";
    let hour = "spec.forProvider.updates[0].hourOfDay";
    let written = format!("patches: [{{fromFieldPath: spec.hour, toFieldPath: '{hour}'}}]");
    for (kind, rest) in [
        ("MySQL", written.clone()),
        (
            "MySQL",
            format!(
                "patches: [{{type: ToCompositeFieldPath, fromFieldPath: '{hour}', toFieldPath: status.hour}}]"
            ),
        ),
        ("MySQL", format!("connectionDetails: [{{name: hour, fromFieldPath: '{hour}'}}]")),
        ("MySQLv2", "patches: [{type: PatchSet, patchSetName: hour}]".to_owned()),
    ] {
        for validation in ["loose", "strict"] {
            let old = in_resources_mode(validation, kind, &rest);
            pipe(&["convert", "-"], &old)
                .exits(0)
                .says(ADVICE)
                .says(&format!("cannot check the path {hour}"));
        }
    }
    let old = in_resources_mode("strict", "MySQL", &written);
    pipe(&["check", "-"], &old).exits(1).says(ADVICE).says("and again after it");
    assert!(rewritten(&old, &[]).contains("validation-mode: strict"));
    pipe(&["check", "-"], &in_resources_mode("warn", "MySQL", &written)).exits(1).says("Ignore that warning");

    let elsewhere = in_resources_mode(
        "strict",
        "MySQL",
        "patches: [{fromFieldPath: spec.x, toFieldPath: spec.forProvider.type}]",
    );
    for unaffected in [elsewhere, writing("database", "MySQL", hour)] {
        let run = pipe(&["check", "-"], &unaffected).exits(1);
        assert!(!(run.stdout + &run.stderr).contains("schema-validation"));
    }
}
