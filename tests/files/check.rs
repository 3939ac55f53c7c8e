//! `check`, and its formats.

use harness::files::{BUCKET, Repo, documents, new_bucket, pipe};
use serde_json::json;

fn repo() -> Repo {
    Repo::with(&[("my apps/a,b.yaml", BUCKET), ("broken.yaml", &format!("a: 1\na: 2\n{BUCKET}"))])
}

#[test]
fn the_exit_code_tells_clean_from_findings_from_unreadable() {
    let rendered = |object: &str| format!("---\n# Source: app/templates/bucket.yaml\n{object}");
    pipe(&["check"], &rendered(&new_bucket())).exits(0).says("Checked 1 file: 0 findings.");
    pipe(&["check", "-"], &rendered(BUCKET)).exits(1).says("<stdin>:9:5");
    repo()
        .run(&["check", "."])
        .exits(2)
        .says("broken.yaml:2:1: error: duplicate")
        .says("1 file could not be read");
}

#[test]
fn text_shows_the_source_line_and_the_fix() {
    let expected = r#"note[storage-cluster]: Bucket "logs": spec.forProvider.cluster was removed: Object Storage is addressed by region now.
 --> my apps/a,b.yaml:7:5
  |
7 |     cluster: de-fra-1
  |     ^^^^^^^^^^^^^^^^^
  |
  = help: Replace `cluster: de-fra-1` with `region: de-fra-2`.

Checked 1 file: 1 finding. `convert --write` fixes 1.
"#;
    assert_eq!(repo().run(&["check", "my apps"]).exits(1).stdout, expected);
}

#[test]
fn a_long_line_is_cut_and_its_column_counts_characters() {
    let line = documents(&BUCKET.replace("name: logs", &format!("name: a\n  uid: {}", "é".repeat(900))))[0]
        .to_string();
    let column = line.chars().count() - r#""cluster":"de-fra-1","label":"logs"}}}"#.len() + 1;
    let run = pipe(&["check"], &line).exits(1).says(&format!("<stdin>:1:{column}\n"));
    assert!(run.stdout.len() < 1000, "{}", run.stdout);
}

#[test]
fn json_has_every_part_of_a_finding() {
    let report = repo().run(&["check", "--format", "json", "."]).exits(2).json();
    let finding = json!({
        "file": "my apps/a,b.yaml", "line": 7, "column": 5, "object": "Bucket \"logs\"",
        "rule": "storage-cluster", "path": "spec.forProvider.cluster", "severity": "note",
        "message": "spec.forProvider.cluster was removed: Object Storage is addressed by region now.",
        "fix": "Replace `cluster: de-fra-1` with `region: de-fra-2`.", "fixable": true,
    });
    let message = &report["unreadable"][0]["message"];
    assert!(message.as_str().unwrap().contains("duplicate"), "{message}");
    let unreadable = json!({"file": "broken.yaml", "line": 2, "column": 1, "message": message});
    assert_eq!(
        report,
        json!({"formatVersion": 1, "files": 2, "findings": [finding], "unreadable": [unreadable], "skipped": []})
    );
}

#[test]
fn sarif_places_each_result() {
    let log = repo().run(&["check", "--format", "sarif", "."]).exits(2).json();
    let run = &log["runs"][0];
    assert_eq!(log["version"], "2.1.0");
    assert_eq!(run["tool"]["driver"]["rules"], json!([{"id": "storage-cluster"}, {"id": "unreadable"}]));
    let place = json!({"artifactLocation": {"uri": "my%20apps/a%2Cb.yaml"}, "region": {"startLine": 7, "startColumn": 5}});
    assert_eq!(run["results"][1]["locations"][0]["physicalLocation"], place);
    assert_eq!([&run["results"][0]["level"], &run["results"][1]["level"]], ["error", "note"]);
}

#[test]
fn sarif_doubles_the_braces_of_a_message() {
    let repo = Repo::with(&[("a.yaml", &BUCKET.replace("de-fra-1", "'a{0}b'"))]);
    repo.run(&["check", "--format", "sarif", "."]).says("a{{0}}b");
}

#[test]
fn github_annotations_are_escaped() {
    let run = repo().run(&["check", "--format", "github", "."]).exits(2);
    run.says("\n::notice file=my apps/a%2Cb.yaml,line=7,col=5,title=storage-cluster::Bucket \"logs\": spec.")
        .says("::error file=broken.yaml,line=2,col=1,title=unreadable::duplicate");
}

#[test]
fn a_users_text_never_starts_a_line_or_drives_the_terminal() {
    let bucket =
        BUCKET.replace("de-fra-1", r#""x\n::error::y\e[2J 100%""#).replace("name: logs", r#"name: "a\n::b""#);
    let repo = Repo::with(&[("a\n::c.yaml", &bucket)]);
    for arguments in [&["check", "."][..], &["check", "--format", "github", "."], &["convert", "--diff", "."]]
    {
        let run = repo.run(arguments).exits(1).says("no region is known");
        let output = run.stdout + &run.stderr;
        assert!(!output.contains("\n::") && !output.contains('\u{1b}'), "{output}");
    }
}

#[test]
fn the_pre_commit_hooks_run_commands_that_exist() {
    let hooks = documents(include_str!("../../.pre-commit-hooks.yaml")).remove(0);
    let repo = Repo::with(&[("a.yaml", BUCKET)]);
    let run = |hook: &serde_json::Value| {
        let entry = hook["entry"].as_str().unwrap().strip_prefix("linode-migrate ").unwrap().split(' ');
        let arguments = hook["args"].as_array().unwrap().iter().map(|argument| argument.as_str().unwrap());
        repo.run(&entry.chain(arguments).collect::<Vec<_>>()).code
    };
    assert_eq!([run(&hooks[0]), run(&hooks[1]), run(&hooks[0])], [1, 0, 0]);
}

#[test]
fn the_formats_for_ci_say_how_many_findings_github_does_not_show() {
    let key = "apiVersion: objectstorage.linode.upbound.io/v1alpha1\nkind: Key\nspec:\n  forProvider:\n    bucketAccess:\n";
    let with_entries = |count| key.to_owned() + &"    - cluster: de-fra-1\n".repeat(count);
    pipe(&["check", "--format", "github"], &with_entries(13)).says("so 3 of these 13 are only in this log");
    let log = pipe(&["check", "--format", "sarif"], &with_entries(25_002));
    let run = &log.says("GitHub does not show 20002 of them, and 2 are not in this log").json()["runs"][0];
    assert_eq!(run["results"].as_array().unwrap().len(), 25_000);
}
