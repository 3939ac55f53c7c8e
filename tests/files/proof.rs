//! Nothing is written that rendering does not prove, and rendering does nothing else.

use std::net::TcpListener;

use harness::files::{BUCKET, MYSQL, Repo};

use crate::charts::{self, CHART, chart};

fn tree(resource: &str, overlay: &str, more: &[(&str, &str)]) -> Repo {
    let overlay = format!("resources: [../base]\n{overlay}");
    let files = [
        ("base/kustomization.yaml", "resources: [a.yaml]\n"),
        ("base/a.yaml", resource),
        ("prod/kustomization.yaml", &overlay),
    ];
    Repo::with(&[&files, more].concat())
}

#[track_caller]
fn assert_unchanged(repo: &Repo, options: &[&str], said: &str) {
    let before = repo.contents();
    repo.run(&[&["convert", "--write", "."], options].concat()).exits(1).says(said);
    assert_eq!(repo.contents(), before);
}

#[test]
fn what_only_kustomize_knows_stops_the_edit_and_is_shown() {
    let orphan = "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: keep}\ntarget: {kind: MySQL}\n\
                  patch: '[{\"op\": \"add\", \"path\": \"/spec/deletionPolicy\", \"value\": \"Orphan\"}]'\n";
    let plugins = [("keep/kustomization.yaml", "resources: [keep.yaml]\n"), ("keep/keep.yaml", orphan)];
    let repo = tree(MYSQL, "transformers: [../keep]\n", &plugins);
    assert_unchanged(
        &repo,
        &[],
        "MySQL \"orders\" would have nothing at spec.deletionPolicy, in place of Orphan",
    );

    let labels = "apiVersion: builtin\nkind: LabelTransformer\nmetadata: {name: a}\nlabels: {tier: s}\n\
                  fieldSpecs: [{path: metadata/labels, create: true}]\n";
    let by_label = "patches:\n- target: {labelSelector: tier=s}\n  patch: |\n    - {op: add, path: /spec/forProvider/cluster, value: nl-ams-1}\n";
    let base = [
        ("base/kustomization.yaml", "resources: [a.yaml]\ntransformers: [l.yaml]\n"),
        ("base/l.yaml", labels),
    ];
    assert_unchanged(&tree(BUCKET, by_label, &base), &[], "error[");

    let by_value = "replacements:\n- sourceValue: nl-ams-1\n  targets: [{select: {kind: Bucket}, fieldPaths: [spec.forProvider.cluster]}]\n";
    assert_unchanged(&tree(BUCKET, by_value, &[]), &[], "error[");
}

#[test]
fn an_excluded_overlay_counts() {
    let patch = "patches:\n- target: {kind: MySQL}\n  patch: '[{\"op\": \"add\", \"path\": \"/spec/x\", \"value\": 1}]'\n";
    assert_unchanged(&tree(MYSQL, patch, &[]), &["--exclude", "prod"], "is not among the inputs");
    let by_value = "replacements:\n- sourceValue: x\n  targets: [{select: {name: orders}, reject: [{kind: MySQL}], fieldPaths: [spec.x], options: {create: true}}]\n";
    assert_unchanged(&tree(MYSQL, by_value, &[]), &["--exclude", "prod"], "prod/kustomization.yaml");
}

#[test]
fn an_excluded_file_stays_as_it_is_even_if_it_is_also_named() {
    let patch = "patches:\n- target: {kind: MySQL}\n  patch: '[{\"op\": \"add\", \"path\": \"/spec/x\", \"value\": 1}]'\n";
    let file = "prod/kustomization.yaml";
    assert_unchanged(&tree(MYSQL, patch, &[]), &[file, "--exclude", file], "is not among the inputs");
}

#[test]
fn without_the_tool_a_source_is_named_and_left_alone() {
    for (repo, tool) in
        [(tree(BUCKET, "", &[]), "`kustomize` or `kubectl`"), (chart(charts::BUCKET, "", &[]), "`helm`")]
    {
        let before = repo.contents();
        repo.run_with_tools(&["convert", "--write", "."], &[])
            .exits(1)
            .says(&format!("it needs {tool} on PATH"));
        assert_eq!(repo.contents(), before);
        repo.run_with_tools(&["convert", "--write", "--accept", "not-rendered", "."], &[])
            .exits(0)
            .says("not-proved");
        repo.run_with_tools(&["check", "."], &[]).exits(1).says("error[not-rendered]");
        repo.run_with_tools(&["check", "--accept", "not-rendered", "."], &[]).exits(0);
    }
}

#[test]
fn a_repository_without_our_kinds_starts_no_renderer() {
    let other =
        "apiVersion: s3.aws.upbound.io/v1beta1\nkind: Bucket\nmetadata: {name: a}\nspec: {forProvider: {}}\n";
    let repo = tree(
        other,
        "",
        &[
            ("app/Chart.yaml", CHART),
            ("app/templates/a.yaml", other),
            ("plain.yaml", &harness::files::new_bucket()),
        ],
    );
    let tools = ["helm", "kustomize", "kubectl"].map(|name| (name, ": >started"));
    repo.run_with_tools(&["check", "."], &tools).exits(0);
    repo.run_with_tools(&["convert", "--write", "."], &tools).exits(0);
    assert!(!repo.path("started").exists());
}

#[test]
fn nothing_is_fetched_and_no_plugin_is_run() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let host = listener.local_addr().unwrap();
    let remote = format!("components: ['http://me:CANARY@{host}/shared?token=CANARY']\n");
    let run =
        tree(BUCKET, &remote, &[]).run(&["convert", "--write", "."]).exits(1).says(&format!("{host}/shared"));
    assert!(!run.stderr.contains("CANARY"), "{}", run.stderr);
    assert_unchanged(
        &tree(BUCKET, &format!("patches: [{{path: 'http://{host}/p.yaml'}}]\n"), &[]),
        &[],
        "nothing is fetched",
    );

    let function = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: f\n  annotations:\n    config.kubernetes.io/function: 'exec: {path: /bin/false}'\n";
    assert_unchanged(
        &tree(BUCKET, "transformers: [f.yaml]\n", &[("prod/f.yaml", function)]),
        &[],
        "plugins disabled",
    );

    let needy =
        format!("{CHART}dependencies: [{{name: common, version: 1.0.0, repository: 'http://{host}'}}]\n");
    assert_unchanged(
        &chart(charts::BUCKET, "", &[("Chart.yaml", &needy)]),
        &[],
        "its dependency common is not in charts/",
    );
    let schema = format!(r#"{{"$ref": "http://{host}/schema.json"}}"#);
    chart(charts::BUCKET, "cluster: de-fra-1", &[("values.schema.json", &schema)])
        .run(&["convert", "--write", "."])
        .exits(0);
    assert!(listener.accept().is_err());
}

#[test]
fn odd_names_local_dependencies_and_random_values_do_not_stop_a_proof() {
    let app =
        format!("{CHART}dependencies: [{{name: common, version: 1.0.0, repository: 'file://../common'}}]\n");
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: 'a-{{ randAlpha 5 }}'}\nstringData: {a: '{{ include \"random\" . }}'}\n";
    let repo = Repo::with(&[
        ("-a $(b);/Chart.yaml", &app),
        ("-a $(b);/templates/a.yaml", charts::BUCKET),
        ("-a $(b);/templates/b.yaml", secret),
        ("-a $(b);/values.yaml", "cluster: de-fra-1\n"),
        ("-a $(b);/values,eu:1.yaml", "cluster: nl-ams-1\n"),
        ("common/Chart.yaml", "apiVersion: v2\nname: common\nversion: 1.0.0\ntype: library\n"),
        ("common/templates/_a.tpl", "{{ define \"random\" }}{{ randAlpha 9 }}{{ end }}"),
    ]);
    repo.run(&["convert", "--write", "."]).exits(0).says("Rewrote 2 files.");
}
