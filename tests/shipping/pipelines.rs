//! `check` and `convert` in the tools that run them for a repository.

use std::fs;

use harness::files::{BUCKET, MYSQL, Repo, documents, new_bucket};
use harness::yaml;
use serde_json::Value;

use crate::{ROOT, shell};

/// The first block of that language under a heading of the page on files.
fn documented(heading: &str, language: &str) -> &'static str {
    let (_, section) = include_str!("../../docs/files.md").split_once(heading).unwrap();
    section.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

#[test]
fn kustomize_runs_the_function() {
    let monthly = MYSQL.replace("frequency: weekly", "frequency: monthly\n        weekOfMonth: 2");
    let function = documented("## As a KRM function", "yaml");
    let repo = Repo::with(&[
        ("kustomization.yaml", "resources: [bucket.yaml, mysql.yaml]\ntransformers: [function.yaml]\n"),
        ("bucket.yaml", BUCKET),
        ("mysql.yaml", &monthly),
        ("function.yaml", function),
        ("convert.sh", documented("## As a KRM function", "sh")),
    ]);
    let build = || {
        shell(
            &repo.path(""),
            "chmod +x convert.sh; kustomize build --enable-alpha-plugins --enable-exec",
            &[],
        )
    };
    let objects = documents(&build().succeeds().stdout);
    assert_eq!(objects[1], yaml(&new_bucket()));
    assert_eq!(objects[0]["kind"], "MySQLv2");
    assert_eq!(objects[0]["spec"]["forProvider"]["updates"][0]["frequency"], "weekly");

    std::fs::write(repo.path("function.yaml"), function.split("data:\n  accept").next().unwrap()).unwrap();
    assert_eq!(build().exits(1).says("monthly-window").stdout, "");
}

#[test]
fn pre_commit_installs_and_runs_both_hooks() {
    let repo = Repo::with(&[("repo/bucket.yaml", BUCKET)]);
    let home = repo.path("home");
    let run = |hook: &str| {
        let line = format!(
            r#"git init --quiet; git add .
            printf 'repos: [{{repo: "%s", rev: %s, hooks: [{{id: {hook}}}]}}]' "$ROOT" "$(git -C "$ROOT" rev-parse HEAD)" >../hooks.yaml
            pre-commit run --all-files --config ../hooks.yaml"#
        );
        // pre-commit builds a release, whose speed is not in question here.
        let quick = [("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0"), ("CARGO_PROFILE_RELEASE_LTO", "off")];
        shell(&repo.path("repo"), &line, &[("PRE_COMMIT_HOME", home.to_str().unwrap()), quick[0], quick[1]])
    };
    run("linode-migrate-check").exits(1).says("storage-cluster");
    run("linode-migrate-convert").exits(1).says("files were modified by this hook");
    assert_eq!(repo.read("repo/bucket.yaml"), new_bucket());
    run("linode-migrate-check").succeeds().says("Passed");

    // Only Helm can show that this value is an old one.
    fs::create_dir_all(repo.path("repo/chart/templates")).unwrap();
    for (name, text) in [
        ("Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n"),
        ("values.yaml", "region: de-fra-1\n"),
        ("templates/bucket.yaml", &new_bucket().replace("de-fra-2", "{{ .Values.region }}")),
    ] {
        fs::write(repo.path("repo/chart").join(name), text).unwrap();
    }
    run("linode-migrate-check").exits(1).says("As chart/Chart.yaml renders").says("the old value de-fra-1");
}

#[test]
fn sarif_fits_its_schema() {
    let broken = format!("{BUCKET}  other: [\n");
    let repo = Repo::with(&[
        ("all/a b%.yaml", BUCKET),
        ("all/db.yaml", MYSQL),
        ("all/broken.yaml", &broken),
        ("none/a", ""),
    ]);
    for (folder, code) in [("all", 2), ("none", 0)] {
        shell(&repo.path(""), &format!("linode-migrate check --format sarif {folder} >log.json"), &[])
            .exits(code);
        let results = yaml(&repo.read("log.json"))["runs"][0]["results"].take();
        assert_eq!(results.as_array().unwrap().is_empty(), code == 0);
        // One of the schema's own patterns has a stray bracket, which the Unicode dialect refuses.
        let validate = r#"check-jsonschema --regex-variant nonunicode --schemafile "$SARIF_SCHEMA" log.json"#;
        shell(&repo.path(""), validate, &[]).succeeds().says("ok");
    }
}

#[test]
fn the_workflow_and_the_action_are_valid() {
    shell(ROOT.as_ref(), "actionlint", &[]).succeeds();
    shell(ROOT.as_ref(), "check-jsonschema --builtin-schema github-actions action.yml", &[])
        .succeeds()
        .says("ok");
}

#[test]
fn the_actions_steps_take_their_inputs_as_text() {
    let action = yaml(include_str!("../../action.yml"));
    let repo = Repo::with(&[
        ("-my $(dir)/a b/bucket.yaml", BUCKET),
        ("d.yaml", "tables: {regions: {de-fra-1: xx-abc}}"),
    ]);
    let run = |[path, decisions, exclude]: [&str; 3]| {
        let inputs =
            [("CHECKED", path), ("DECISIONS", decisions), ("EXCLUDE", exclude), ("GITHUB_PATH", "/dev/null")];
        let step = |step: &Value| shell(&repo.path(""), step["run"].as_str().unwrap(), &inputs);
        step(&action["runs"]["steps"][0]).succeeds();
        step(&action["runs"]["steps"][1]).succeeds();
        step(&action["runs"]["steps"][2])
    };
    run(["-my $(dir)", "", ""]).exits(1).says("file=-my $(dir)/a b/bucket.yaml").says("de-fra-2");
    run([".", "d.yaml", "other"]).exits(1).says("xx-abc");
    run([".", "", "other\n\na b\n"]).succeeds();
}
