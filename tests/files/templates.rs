//! KCL, and templates outside a chart, are reported by line and never rewritten.

use harness::files::{Repo, composition, indented, pipe, refused, split_diff};

const HELM: &str = r"
 {{- range .Values.databases }}
 ---
 apiVersion: database.linode.upbound.io/v1alpha1
-kind: MySQL
+kind: MySQLv2
 metadata:
   name: {{ .name }}
 spec:
   providerConfigRef:
     kind: ProviderConfig
   forProvider:
-    engineId: mysql/8.0.30
+    engineId: mysql/8
 {{- if .secure }}
-    encrypted: true # always
 {{- end }}
     updates:
-      - dayOfWeek: sunday
+      - dayOfWeek: 7
 {{- end }}
 ---
 apiVersion: objectstorage.linode.upbound.io/v1alpha1
 kind: Key
 spec:
   forProvider:
     labelSelector:
       cluster: ours
     bucketAccess:
     - bucketName: a
-      cluster: {{ .Values.cluster | quote }}
+      region: {{ .Values.region | quote }}
 ---
 kind: MySQL
 apiVersion: mysql.example.org/v1
 spec:
   forProvider:
     encrypted: true
";

const KCL: &str = r#"
 import models.io.upbound.linode.instance.v1alpha1 as linode
 
 items = [{
     apiVersion = "database.linode.upbound.io/v1alpha1"
     kind = "PostgreSQLv2"
     spec.forProvider = {
-        updates = {day_of_week = "7"}
+        updates = [{dayOfWeek = 7}]
     }
 }, linode.Instance {
     metadata.labels = {group = "web"}
-    spec.forProvider = {type = "g6-nanode-1", group = params.team}
+    spec.forProvider = {type = "g6-nanode-1"}
 }]
"#;

#[test]
fn a_helm_template_is_reported_until_it_is_fixed() {
    let (old, new) = split_diff(HELM);
    refused(&old)
        .says("Replace `engineId: mysql/8.0.30` with `engineId: mysql/8`")
        .says("de-fra-1 becomes de-fra-2");
    let expected = [
        "a.yaml:4:1 mysql-replaced",
        "a.yaml:11:5 engine-major-version",
        "a.yaml:13:5 always-encrypted",
        "a.yaml:15:5 window-numbers",
        "a.yaml:27:7 key-cluster",
    ];
    assert_eq!(Repo::with(&[("a.yaml", &old), ("b.yaml", &new)]).findings(), expected);
}

#[test]
fn a_half_converted_template_is_still_reported() {
    let (_, new) = split_diff(HELM);
    refused(&new.replace("dayOfWeek: 7", "dayOfWeek: sunday")).says("file.yaml:15:9").says("dayOfWeek: 7");
    refused(&new.replace("dayOfWeek: 7", "day_of_week: {{ .day }}"))
        .says("Use spec.forProvider.updates[0].dayOfWeek");
}

#[test]
fn kcl_is_reported_in_its_own_file_and_in_a_composition() {
    let (old, new) = split_diff(KCL);
    let step = |code| composition(&format!("kind: KCLInput\nspec:\n  source: |\n{}", indented(code, 4)));
    let repo = Repo::with(&[("a.k", &old), ("b.yaml", &step(&old)), ("c.k", &new), ("d.yaml", &step(&new))]);
    let expected = [
        "a.k:7:9 updates-list",
        "a.k:11:47 display-group",
        "b.yaml:17:19 updates-list",
        "b.yaml:21:57 display-group",
    ];
    assert_eq!(repo.findings(), expected);
}

#[test]
fn a_go_template_step_is_reported_with_its_reads() {
    let template = "kind: GoTemplate
inline:
  template: |
    apiVersion: objectstorage.linode.upbound.io/v1alpha1
    kind: Bucket
    spec:
      forProvider: {cluster: jp-tyo-1}
    ---
    status:
      place: {{ $bucket.status.atProvider.cluster }}
";
    let run = refused(&composition(template))
        .says("file.yaml:14:27: note[storage-cluster]")
        .says("`region: jp-tyo-3`");
    run.says("Step compose: In code, line 7: status.atProvider.cluster was removed");
}

#[test]
fn what_a_template_takes_from_elsewhere_is_never_passed_as_clean() {
    let head = "apiVersion: objectstorage.linode.upbound.io/v1alpha1\n";
    for rest in [
        "kind: Bucket\nspec:\n  forProvider:\n    label: a\n    {{- toYaml .Values.more | nindent 4 }}\n",
        "kind: Key\nspec:\n  forProvider:\n    bucketAccess: {{ toJson .Values.access }}\n",
        "kind: {{ .Values.kind }}\n",
    ] {
        refused(&format!("{head}{rest}")).says("Run `check` on the rendered output");
        pipe(&["check"], &format!("# linode-migrate/accept: unchecked-value\n{head}{rest}")).exits(0);
        refused(&format!("# linode-migrate/accept: no-unchecked-values\n{head}{rest}"))
            .says("rendered output");
    }
    refused(&format!("{head}kind: '{{{{ .Values.kind }}}}'\n")).says("The kind is computed");
}

#[test]
fn a_templated_role_is_reported_and_an_unrelated_template_is_clean() {
    let role = "kind: Role\nmetadata:\n  name: {{ .Release.Name }}\nrules:\n- apiGroups: [database.linode.upbound.io]\n  resources: [mysqls]\n";
    refused(role).says("file.yaml:6:15").says("Add `mysqlv2s`");
    pipe(&["check"], &role.replace("database.linode.upbound.io", "example.org")).exits(0);
}
