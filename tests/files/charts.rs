//! Helm charts, whose templates are rewritten.

use harness::files::{Repo, composition, documents, indented, pipe, sorted_objects, split_diff};
use harness::program;

pub const CHART: &str = "apiVersion: v2\nname: shop\nversion: 1.0.0\n";
pub const BUCKET: &str = "\
apiVersion: objectstorage.linode.upbound.io/v1alpha1
kind: Bucket
metadata:
  name: {{ .Release.Name }}
spec:
  forProvider:
    cluster: {{ .Values.cluster }}
";

const TEMPLATE: &str = r#"
 {{- range .Values.databases }}
 ---
 apiVersion: database.linode.upbound.io/v1alpha1
-kind: MySQL # the main one
+kind: MySQLv2 # the main one
 metadata:
   name: {{ .name }}
 spec:
   forProvider:
-    engineId: {{ .engine | default "mysql/8.0.30" | quote }}
+    engineId: {{ .engine | default "mysql/8.0.30" | include "linode-migrate.mysql.engineId" | quote }}
-    {{- if .secure }}
-    encrypted: true
-    sslConnection: {{ .secure }}
-    {{- end }}
     allowList:
-      {{- toYaml .allow | nindent 6 }}
+      {{- toYaml .allow | include "linode-migrate.mysql.allowList" | nindent 6 }}
     # quiet hours
     updates:
-      - dayOfWeek: "{{ .day }}"
+      - dayOfWeek: {{ .day | include "linode-migrate.mysql.updates.dayOfWeek" }}
         hourOfDay: {{ .hour }}
         duration: 1
         frequency: weekly
 {{- end }}
 ---
 apiVersion: database.linode.upbound.io/v1alpha1
 kind: PostgreSQLv2
 metadata: {name: stock}
 spec:
   forProvider:
     updates:
-      day_of_week: "7"
+    - dayOfWeek: 7
-      hour_of_day: {{ .Values.hour | quote }}
+      hourOfDay: {{ .Values.hour | include "linode-migrate.postgresqlv2.updates.hourOfDay" }}
 ---
 apiVersion: objectstorage.linode.upbound.io/v1alpha1
 kind: Key
 metadata: {name: reader}
 spec:
   forProvider:
     bucketAccess:
-    - cluster: {{ .Values.site }}-1
+    - region: {{ printf "%v-1" (.Values.site) | include "linode-migrate.key.bucketAccess.entry.cluster" }}
       bucketName: logs
"#;

const VALUES: &str = "hour: 0\nsite: de-fra\ndatabases: [{name: orders, day: sunday, hour: 3, allow: [192.0.2.1], secure: true}]\n";

pub fn chart(template: &str, values: &str, more: &[(&str, &str)]) -> Repo {
    Repo::with(
        &[&[("Chart.yaml", CHART), ("templates/a.yaml", template), ("values.yaml", values)], more].concat(),
    )
}

fn rendered(repo: &Repo) -> String {
    repo.helm(&program("helm"), &[]).unwrap()
}

#[test]
fn a_template_converts_its_values_and_keeps_its_layout() {
    let (old, new) = split_diff(TEMPLATE);
    for line_end in ["\n", "\r\n"] {
        let repo = chart(&old.replace('\n', line_end), VALUES, &[]);
        let expected = pipe(&["convert"], &rendered(&repo)).exits(0).stdout;
        repo.run(&["check", "."]).exits(1).says("Pipe it through the helper");
        repo.run(&["convert", "--diff", "."])
            .exits(0)
            .says("--- /dev/null\n+++ b/templates/_linode-migrate.tpl");
        repo.run(&["convert", "--write", "."]).exits(0).says("Rewrote 2 files.");
        assert_eq!(repo.read("templates/a.yaml"), new.replace('\n', line_end));
        assert_eq!(repo.read("values.yaml"), VALUES);
        assert_eq!(sorted_objects(&rendered(&repo)), sorted_objects(&expected));
        repo.run(&["check", "."]).exits(0);
        repo.run(&["convert", "--write", "."]).exits(0).says("Rewrote 0 files.");
    }
}

#[test]
fn a_value_that_cannot_be_mapped_fails_the_rendering_with_the_fix() {
    let repo = chart(&split_diff(TEMPLATE).0, VALUES, &[]);
    repo.run(&["convert", "--write", "."]).exits(0);
    for (values, said) in [
        ("site: xx-new", r#"cluster: "xx-new-1" is not in the table of regions. Look up its region"#),
        ("hour: 24", r#"hourOfDay: "24" is not allowed"#),
        ("databases: [{name: a, day: someday}]", "Write a number (monday is 1)"),
        ("databases: [{name: a, engine: mysql/5.7.39}]", "Linode no longer offers this engine version"),
    ] {
        std::fs::write(repo.path("caller.txt"), values).unwrap();
        let error = repo.helm(&program("helm"), &["caller.txt"]).unwrap_err();
        assert!(error.contains(said), "{error}");
    }
}

#[test]
fn a_value_that_needs_a_decision_holds_the_chart_and_is_shown_in_its_values_file() {
    let repo = chart(BUCKET, "cluster: de-fra-1\n", &[("prod.yaml", "# new\ncluster: xx-new-1\n")]);
    let before = repo.contents();
    repo.run(&["convert", "--write", "."])
        .exits(1)
        .says("prod.yaml:2:10: error[storage-cluster]")
        .says("--map regions:xx-new-1")
        .says("error[held-back]");
    assert_eq!(repo.contents(), before);
    repo.run(&["convert", "--write", "--map", "regions:xx-new-1=xx-new", "."]).exits(0);
    assert!(repo.helm(&program("helm"), &["prod.yaml"]).unwrap().contains("region: xx-new\n"));
}

#[test]
fn an_old_form_is_found_wherever_the_rendering_takes_it_from() {
    let by_hand = BUCKET.replace("cluster: {{", "region: {{");
    chart(&by_hand, "cluster: de-fra-2\n", &[]).run(&["check", "."]).exits(0);
    assert_eq!(chart(&by_hand, "cluster: de-fra-1\n", &[]).findings(), ["values.yaml:1:10 storage-cluster"]);
    let named = chart(&by_hand, "cluster: de-fra-2\n", &[("sites/eu.yaml", "cluster: nl-ams-1\n")]);
    named.run(&["check", "."]).exits(0);
    named.run(&["check", "--values", "sites/eu.yaml", "."]).exits(1).says("sites/eu.yaml:1:10");

    let head = "apiVersion: instance.linode.upbound.io/v1alpha1\nkind: Instance\nmetadata: {name: web}\nspec:\n  forProvider:\n";
    for hidden in [
        "    tags:\n      - web\n    {{- toYaml .Values.extra | nindent 4 }}\n",
        "    type: small\n    {{ if .Values.extra }}group: {{ .Values.extra.group }}{{ end }}\n",
    ] {
        let repo = chart(&format!("{head}{hidden}"), "extra: {group: web}\n", &[]);
        repo.run(&["check", "."]).exits(1).says("display-group");
        repo.run(&["convert", "--write", "."]).exits(0);
        assert!(!rendered(&repo).contains("group:"));
    }
}

#[test]
fn a_packed_subchart_is_checked() {
    let repo = chart("", "", &[]);
    let mut archive =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (name, text) in
        [("Chart.yaml", CHART), ("templates/a.yaml", BUCKET), ("values.yaml", "cluster: de-fra-1\n")]
    {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, format!("shop/{name}"), text.as_bytes()).unwrap();
    }
    std::fs::create_dir(repo.path("charts")).unwrap();
    std::fs::write(repo.path("charts/shop-1.0.0.tgz"), archive.into_inner().unwrap().finish().unwrap())
        .unwrap();
    repo.run(&["check", "."]).exits(1).says("Replace `cluster: de-fra-1` with `region: de-fra-2`");
    repo.run(&["check", "charts/shop-1.0.0.tgz"]).exits(2).says("it is an archive, which is not read");
}

#[test]
fn a_tangled_object_stays_and_the_others_convert() {
    let tangled =
        BUCKET.replace("{{ .Values.cluster }}", "{{ if .Values.eu }}de-fra-1{{ else }}us-east-1{{ end }}");
    let repo = chart(
        &tangled,
        "cluster: de-fra-1\n",
        &[("templates/b.yaml", &BUCKET.replace("Name }}", "Name }}-b"))],
    );
    repo.run(&["convert", "--write", "."]).exits(1).says("templates/a.yaml:7:").says("error[tangled]");
    assert_eq!(repo.read("templates/a.yaml"), tangled);
    assert!(rendered(&repo).contains("region: de-fra-2"));
}

#[test]
fn a_template_that_no_values_render_is_not_called_proved() {
    let repo = chart(&format!("{{{{ if .Values.cluster }}}}\n{BUCKET}{{{{ end }}}}\n"), "", &[]);
    repo.run(&["convert", "--write", "."]).exits(0).says("templates/a.yaml:1:1: warning[not-proved]");
}

#[test]
fn the_two_stages_give_the_rendering_of_one_conversion() {
    let (whole, staged) =
        (chart(&split_diff(TEMPLATE).0, VALUES, &[]), chart(&split_diff(TEMPLATE).0, VALUES, &[]));
    whole.run(&["convert", "--write", "."]).exits(0);
    staged.run(&["convert", "--write", "--only", "fields", "."]).exits(0);
    assert!(rendered(&staged).contains("kind: MySQL ") && rendered(&staged).contains("region: de-fra-2"));
    staged.run(&["convert", "--write", "--only", "kinds", "."]).exits(0);
    assert_eq!(rendered(&staged), rendered(&whole));
}

/// Helm stands in for the function. The two have the same template functions, as far as our helpers use them.
#[test]
fn an_inline_template_of_a_composition_gets_its_helpers_and_is_not_called_proved() {
    let (old, new) = split_diff(TEMPLATE);
    let input = format!("kind: GoTemplate\nsource: Inline\ninline:\n  template: |\n{}", indented(&old, 4));
    let repo = Repo::with(&[("a.yaml", &composition(&input))]);
    repo.run(&["convert", "--write", "."]).exits(0).says("warning[not-proved]").says("crossplane render");
    repo.run(&["check", "."]).exits(0);
    let converted = documents(&repo.read("a.yaml")).remove(0);
    let template = converted["spec"]["pipeline"][0]["input"]["inline"]["template"].as_str().unwrap();
    assert!(template.starts_with(&new), "{template}");
    let expected = pipe(&["convert"], &rendered(&chart(&old, VALUES, &[]))).exits(0).stdout;
    assert_eq!(sorted_objects(&rendered(&chart(template, VALUES, &[]))), sorted_objects(&expected));
}

#[test]
fn a_reference_inside_a_deleted_field_goes_with_it() {
    let head = "apiVersion: database.linode.upbound.io/v1alpha1\nkind: MySQL\nmetadata:\n  name: {{ .Release.Name }}\n\
                spec:\n  forProvider:\n    region: us-sea\n";
    let field = "    replicationType:\n      of:\n        apiVersion: database.linode.upbound.io/v1alpha1\n        \
                 kind: MySQL\n        name: {{ .Release.Name }}\n";
    let repo = Repo::with(&[("Chart.yaml", CHART), ("templates/db.yaml", &format!("{head}{field}"))]);
    repo.run(&["convert", "--write", "."]).exits(0);
    assert_eq!(repo.read("templates/db.yaml"), head.replace("MySQL", "MySQLv2"));
}
