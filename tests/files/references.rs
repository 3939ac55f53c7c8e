//! Usages, provider-kubernetes Objects and RBAC rules.

use harness::files::{assert_change, pipe, refused};

const ROLE: &str = "\
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
rules:
- apiGroups: [mysql.example.org]
  resources: [mysqls]
- apiGroups: [database.linode.upbound.io]
  resources: [accesscontrols, mysqls, postgresqls/status]
";

#[test]
fn a_usage_follows_the_kind() {
    assert_change(
        r"
 apiVersion: protection.crossplane.io/v1beta1
 kind: ClusterUsage
 spec:
   of:
     apiVersion: database.linode.upbound.io/v1alpha1
-    kind: PostgreSQL
+    kind: PostgreSQLv2
     resourceRef: {name: orders}
   by: {apiVersion: mysql.example.org/v1, kind: MySQL}
",
    );
}

#[test]
fn an_objects_manifest_and_references_convert() {
    assert_change(
        r"
 apiVersion: kubernetes.crossplane.io/v1alpha2
 kind: Object
 spec:
   references:
   - patchesFrom:
       apiVersion: database.linode.upbound.io/v1alpha1
-      kind: MySQL
+      kind: MySQLv2
       fieldPath: status.atProvider.id
     toFieldPath: spec.forProvider.label
   forProvider:
     manifest:
       apiVersion: objectstorage.linode.upbound.io/v1alpha1
       kind: Bucket
       spec:
         forProvider:
-          cluster: sg-sin-1
+          region: sg-sin-2
",
    );
}

#[test]
fn an_objects_reference_to_a_changed_field_is_reported() {
    let object = "apiVersion: kubernetes.crossplane.io/v1alpha2\nkind: Object\nspec:\n  references:\n  - patchesFrom:
      {apiVersion: objectstorage.linode.upbound.io/v1alpha1, kind: Bucket, fieldPath: status.atProvider.cluster}\n";
    refused(object).says("file.yaml:6:").says("Use status.atProvider.region");
}

#[test]
fn a_role_is_reported_until_it_covers_the_successors() {
    let run = refused(ROLE).says("file.yaml:7:31").says("Add `mysqlv2s`").says("Add `postgresqlv2s/status`");
    assert!(!run.stderr.contains("file.yaml:5"), "{}", run.stderr);
    pipe(&["check"], &ROLE.replace("accesscontrols", "mysqlv2s, postgresqlv2s/status")).exits(0);
}
