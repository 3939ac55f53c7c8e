//! No report shows a sensitive value.

use harness::files::Repo;

const OBJECT: &str =
    "apiVersion: objectstorage.linode.upbound.io/v1alpha1\nkind: Object\nmetadata: {name: a}\n";

/// Each kind of rule, on a field that is sensitive or has sensitive members.
const PACK: &str = "
formatVersion: 1
name: secrets
kinds:
  Object: {group: objectstorage.linode.upbound.io, version: v1alpha1, newVersion: v1beta1, kind: Object, plural: objects}
tables: {tokens: {a: b}}
shapes: {login: {members: {user: {type: string}, password: {type: number}}}}
rules:
  - {id: a, kinds: [Object], why: w, remove: {field: secretKey, instead: x}}
  - {id: b, kinds: [Object], why: w, remove: {field: admins, instead: x}}
  - {id: c, kinds: [Object], why: w, remove: {field: credentials.value, instead: x}}
  - {id: d, kinds: [Object], why: w, rename: {field: rootPass, to: root}}
  - {id: e, kinds: [Object], why: w, rename: {field: pin, to: password}}
  - {id: f, kinds: [Object], why: w, rename: {field: token, to: ticket, table: tokens}}
  - {id: g, kinds: [Object], why: w, rewrite: {field: accessKey, pattern: '^(h.*)$', to: 'v2-${1}'}}
  - {id: h, kinds: [Object], why: w, refuse: {field: content, pattern: h, instead: x}}
  - {id: i, kinds: [Object], why: w, reshape: {field: login, was: map, shape: login}}
  - {id: j, kinds: [Object], why: w, reshape: {field: dbSecret, was: map, shape: login}}
  - {id: k, kinds: [Object], why: w, inherit: {field: apiKey}}
";

fn assert_hidden(repo: &Repo, options: &[&str], expected: &str) {
    let formats = ["text", "json", "sarif", "github"].map(|format| vec!["check", "--format", format]);
    for command in formats.into_iter().chain([vec!["convert", "--write"]]) {
        let run = repo.run(&[&command, options, &["in"]].concat());
        assert!(!format!("{run:?}").contains("hunter2"), "{}{}", run.stdout, run.stderr);
        if command[0] == "check" {
            run.says(expected);
        }
    }
}

#[test]
fn a_source_line_hides_the_values_beside_a_finding() {
    let long = "hunter2 ".repeat(40);
    let flow = format!(
        "{OBJECT}spec: {{forProvider: {{content: {long}, cluster: de-fra-1, secretKey: hunter2}}}}\n"
    );
    let json = r#"{"apiVersion":"objectstorage.linode.upbound.io/v1alpha1","kind":"Object","spec":{"forProvider":{"accessKey":"hunter2","cluster":"de-fra-1"}}}"#;
    let repo = Repo::with(&[("in/a.yaml", &flow), ("in/b.json", json)]);
    repo.run(&["check", "in"]).says("<hidden>, cluster: de-fra-1, secretKey: <hidden>}}");
    assert_hidden(&repo, &[], "region: de-fra-2");
}

#[test]
fn no_rule_quotes_a_sensitive_field() {
    let fields = "spec:
  forProvider:
    secretKey: hunter2
    admins: [{name: ann, password: hunter2}]
    credentials:
      value: hunter2
    rootPass: hunter2
    pin: same
    password: hunter2
    token: hunter2
    accessKey: hunter2
    content: hunter2
    login: {password: hunter2}
    dbSecret: {user: hunter2}
status: {atProvider: {apiKey: hunter2}}
";
    let repo = Repo::with(&[("pack.yaml", PACK), ("in/a.yaml", &format!("{OBJECT}{fields}"))]);
    let report = repo.run(&["check", "--pack", "pack.yaml", "--format", "json", "in"]).json();
    let mut rules: Vec<_> =
        report["findings"].as_array().unwrap().iter().map(|it| it["rule"].as_str().unwrap()).collect();
    rules.retain(|id| id.len() == 1);
    rules.sort_unstable();
    rules.dedup();
    assert_eq!(rules.concat(), "abcdefghijk");
    assert_hidden(&repo, &["--pack", "pack.yaml"], "Delete `secretKey: <hidden>`");
}

#[test]
fn a_json_patch_hides_the_value_for_a_sensitive_path() {
    let patch = r#"[{"op": "add", "path": "/spec/forProvider/content", "value": "hunter2"}, {"op": "add", "path": "/spec/forProvider/cluster", "value": "de-fra-1"}]"#;
    let kustomization =
        format!("resources: [a.yaml]\npatches:\n- target: {{kind: Object}}\n  patch: |\n    {patch}\n");
    let object = format!("{OBJECT}spec: {{forProvider: {{cluster: us-east-1}}}}\n");
    assert_hidden(
        &Repo::with(&[("in/kustomization.yaml", &kustomization), ("in/a.yaml", &object)]),
        &[],
        "de-fra-2",
    );
}
