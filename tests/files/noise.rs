//! What is none of the pack's business, and what is left out on purpose.

use std::fs;

use harness::files::{BUCKET, MYSQL, Repo, documents, found_in, new_bucket, refused, rewritten};
use serde_json::json;

#[test]
fn an_unreadable_file_is_an_error_only_if_it_concerns_the_pack() {
    let large = "# filler\n".repeat(2 << 20);
    let starts = [b"a: 1\na: 2\n", &b"a: [\n"[..], b"# caf\xe9\n", large.as_bytes()];
    let repo = Repo::with(&[]);
    for start in starts {
        fs::write(repo.path("a.yaml"), start).unwrap();
        repo.run(&["check", "."]).exits(0).says("Checked 1 file: 0 findings.");
        fs::write(repo.path("a.yaml"), [start, BUCKET.as_bytes()].concat()).unwrap();
        repo.run(&["check", "."]).exits(2).says("a.yaml").says("1 file could not be read");
    }
}

#[test]
fn braces_do_not_pass_a_broken_file_for_a_template() {
    let broken = new_bucket().replace("  name: logs\n", "  name: \"{{ a }}\"\n uid: b\n");
    let run = Repo::with(&[("a.yaml", &broken), ("b.yaml", BUCKET)]).run(&["convert", "."]);
    assert_eq!(run.exits(2).says("a.yaml:5").stdout, "");
}

#[test]
fn plain_convert_leaves_out_no_manifest() {
    let template = format!("{{{{ if .on }}}}\n{}{{{{ end }}}}\n", new_bucket());
    let broken = "apiVersion: v1\nkind: Secret\nkind: Secret\n";
    let run = Repo::with(&[("a.yaml", &template), ("b.yaml", broken)]).run(&["convert", "."]);
    assert_eq!(run.stdout, format!("{template}---\n{broken}"));
}

#[test]
fn the_summary_says_what_was_skipped_and_a_backup_is_never_rewritten() {
    let list = json!({"apiVersion": "v1", "kind": "List", "formatVersion": 1, "items": documents(MYSQL)});
    let (backup, binary) = (list.to_string(), format!("\0{MYSQL}"));
    let repo = Repo::with(&[
        ("backup.json", &backup),
        ("pretty.json", &format!("{list:#}")),
        ("pack.yaml", include_str!("../../conversions/provider-linode-v4.yaml")),
        ("program", &binary),
        ("old/a.yaml", BUCKET),
        ("docs/a.md", BUCKET),
        (".gitignore", "build\n"),
    ]);
    repo.run(&["chart", "chart"]).exits(0);
    std::os::unix::fs::symlink("old", repo.path("link")).unwrap();
    let run = |command: &[&str]| {
        repo.run(&[command, &["--exclude", "./old/", "--exclude", "*.md", "."]].concat()).exits(0)
    };
    let expected = "Skipped 2 paths that --exclude names: docs/a.md, old
Skipped what is listed in 1 ignore file: .gitignore
Skipped 1 binary file: program
Skipped 1 symbolic link: link
Skipped 4 paths of this tool, such as a backup: backup.json, chart, pack.yaml, …
Checked 0 files: 0 findings.
";
    assert_eq!(run(&["check"]).stdout, expected);
    let first = json!({"reason": "excluded", "count": 2, "examples": ["docs/a.md", "old"]});
    assert_eq!(run(&["check", "--format", "json"]).json()["skipped"][0], first);
    run(&["convert", "--write", "backup.json", "pretty.json", "old/a.yaml"]).says("Rewrote 0 files.");
    repo.run(&["convert", "backup.json"]).exits(0).says("kind: MySQLv2");
    repo.run(&["check", "--exclude", "a{", "."]).exits(2).says("--exclude").says("a{");
}

#[test]
fn a_comment_silences_one_rule_on_one_line() {
    let script = |comment: &str| {
        format!(
            "{comment}\nget mysqls.database.linode.upbound.io\nget mysqls.database.linode.upbound.io -A\n"
        )
    };
    assert_eq!(found_in("a.sh", &script("# linode-migrate/ignore: mysql-replaced")), ["3 mysql-replaced"]);
    assert_eq!(found_in("a.sh", &script("# linode-migrate/ignore: always-ssl")).len(), 2);
    let kept = BUCKET.replace("de-fra-1", "de-fra-1 # linode-migrate/ignore: storage-cluster");
    assert_eq!(rewritten(&format!("{kept}---\n{BUCKET}"), &[]), format!("{kept}---\n{}", new_bucket()));
    let half = MYSQL.replace("8.0.30", "8.0.30 # linode-migrate/ignore: engine-major-version");
    refused(&half).says("A comment silences another change here");
}

#[test]
fn the_namespaced_twin_of_a_group_is_another_group() {
    let check = |group: &str| {
        let code = format!("new MySQL({{apiVersion: '{group}/v1alpha1'}})\n");
        Repo::with(&[("a.ts", &code)]).run(&["check", "."])
    };
    check("database.linode.m.upbound.io").exits(0).says("0 findings");
    check("database.linode.upbound.io").exits(1).says("MySQLv2");
}

#[test]
fn a_name_after_the_provider_leaves_a_converted_setting_alone() {
    let pack = "formatVersion: 1
name: fleet
kinds:
  Pool: {group: fleet.acme.example, version: v1, kind: Pool, plural: pools, newVersion: v2}
rules:
  - {id: disk, kinds: [Pool], why: it changed, retype: {field: rootVolume, from: list, to: object}}
";
    let pool = "apiVersion: fleet.acme.example/v2
kind: Pool
spec:
  forProvider:
    rootVolume:
      role: fleet-acme-example-admin
";
    let repo = Repo::with(&[("pack.yaml", pack), ("a.yaml", pool)]);
    repo.run(&["check", "--pack", "pack.yaml", "a.yaml"]).exits(0).says("0 findings");
}
