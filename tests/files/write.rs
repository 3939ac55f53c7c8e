//! Which files `convert --write` and `--diff` touch, and how.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::process::{Command, Stdio};

use harness::files::{BUCKET, MYSQL, Repo, documents, new_bucket, pipe, refused};

#[test]
fn a_directory_is_rewritten_except_what_git_ignores() {
    let repo = Repo::with(&[
        (".gitignore", "build/\n"),
        ("build/a.yaml", BUCKET),
        (".git/a.yaml", BUCKET),
        ("notes.txt", BUCKET),
        (".deploy/a.yml", BUCKET),
        ("prod/eu/a.YAML", BUCKET),
        ("tsconfig.json", "{ /* not JSON */ ]"),
    ]);
    repo.run(&["convert", "--write", "."]).exits(1).says("notes.txt:7:5").says("Rewrote 2 files");
    for name in ["build/a.yaml", ".git/a.yaml", "notes.txt"] {
        assert_eq!(repo.read(name), BUCKET, "{name}");
    }
    for name in [".deploy/a.yml", "prod/eu/a.YAML"] {
        assert_eq!(repo.read(name), new_bucket(), "{name}");
    }
}

#[test]
fn modes_and_links_stay_and_clean_files_are_not_touched() {
    let repo = Repo::with(&[("old.yaml", BUCKET), ("new.yaml", &new_bucket())]);
    fs::set_permissions(repo.path("old.yaml"), Permissions::from_mode(0o751)).unwrap();
    symlink("old.yaml", repo.path("link.yaml")).unwrap();
    let stamp =
        || fs::metadata(repo.path("new.yaml")).map(|file| (file.ino(), file.modified().unwrap())).unwrap();
    let before = stamp();

    repo.run(&["convert", "--write", "link.yaml", "."]).exits(0).says("Rewrote 1 file.");
    assert_eq!(repo.read("old.yaml"), new_bucket());
    assert_eq!(fs::metadata(repo.path("old.yaml")).unwrap().mode() & 0o777, 0o751);
    assert!(repo.path("link.yaml").is_symlink());
    assert_eq!(stamp(), before);
    assert_eq!(fs::read_dir(repo.path("")).unwrap().count(), 3);
}

#[test]
fn one_bad_file_or_undecided_object_does_not_stop_the_others() {
    let monthly = MYSQL.replace("weekly", "monthly");
    let repo =
        Repo::with(&[("a.yaml", &format!("a: ]\n{BUCKET}")), ("b.yaml", &format!("{monthly}---\n{BUCKET}"))]);
    repo.run(&["convert", "--write", "."])
        .exits(2)
        .says("a.yaml:1")
        .says("b.yaml:8:5: error[monthly-window]");
    assert_eq!(repo.read("b.yaml"), format!("{monthly}---\n{}", new_bucket()));
}

#[test]
fn an_edit_that_would_change_something_else_is_not_written() {
    let shared = BUCKET.replace("de-fra-1", "&place de-fra-1").replace("label: logs", "label: *place");
    refused(&shared).says("file.yaml:7:5: error[unsafe-edit]");
    let printed = documents(&pipe(&["convert"], &shared).exits(0).stdout).remove(0);
    assert_eq!(
        printed["spec"]["forProvider"],
        serde_json::json!({"region": "de-fra-2", "label": "de-fra-1"})
    );
}

#[test]
fn the_diff_changes_no_file_and_git_applies_it() {
    let saved = |text: &str| format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"));
    let repo = Repo::with(&[("my apps/a.yaml", &saved(BUCKET)), ("b.yaml", &new_bucket())]);
    let run = repo
        .run(&["convert", "--diff", "."])
        .exits(0)
        .says("-    cluster: de-fra-1\r\n+    region: de-fra-2");
    assert_eq!(repo.read("my apps/a.yaml"), saved(BUCKET));
    fs::write(repo.path("patch"), run.stdout).unwrap();
    let git = Command::new("git").args(["apply", "patch"]).current_dir(repo.path("")).output().unwrap();
    assert!(git.status.success(), "{git:?}");
    assert_eq!(repo.read("my apps/a.yaml"), saved(&new_bucket()));
}

#[test]
fn git_applies_the_diff_of_a_file_with_control_characters_in_its_name() {
    let name = "a\t\u{1b}\n\"é\\.yaml";
    let repo = Repo::with(&[(name, BUCKET)]);
    fs::write(repo.path("patch"), repo.run(&["convert", "--diff", "."]).exits(0).stdout).unwrap();
    let git = Command::new("git").args(["apply", "patch"]).current_dir(repo.path("")).output().unwrap();
    assert!(git.status.success(), "{git:?}");
    assert_eq!(repo.read(name), new_bucket());
}

#[test]
fn standard_input_cannot_be_written() {
    pipe(&["convert", "--write"], BUCKET).exits(2).says("--write cannot edit standard input");
}

#[test]
fn an_ignore_file_hides_nothing_in_another_repository_and_nothing_that_git_tracks() {
    let repo = Repo::with(&[
        (".gitignore", "*\n"),
        ("app/.gitignore", "forced/\nbuild/\n"),
        ("app/a.yaml", BUCKET),
        ("app/forced/a.yaml", BUCKET),
        ("app/build/a.yaml", BUCKET),
        ("plain/a.yaml", BUCKET),
    ]);
    for arguments in [&["init", "-q"][..], &["add", "--force", "forced"]] {
        assert!(
            Command::new("git").args(arguments).current_dir(repo.path("app")).status().unwrap().success()
        );
    }
    repo.run(&["check", "app"]).exits(1).says("app/a.yaml").says("app/forced/a.yaml").says("Checked 2 files");
    repo.run(&["check", "--exclude", "forced", "app"]).exits(1).says("Checked 1 file");
    repo.run(&["check", "plain"]).exits(1).says("Checked 1 file");
}

#[test]
fn a_signal_does_not_cut_a_write_short() {
    let names: Vec<_> = (0..200).map(|number| format!("{number:03}.yaml")).collect();
    for signal in ["-INT", "-TERM"] {
        let repo = Repo::with(&names.iter().map(|name| (&**name, BUCKET)).collect::<Vec<_>>());
        let mut child = repo.command(&["convert", "--write", "."]).stderr(Stdio::null()).spawn().unwrap();
        while repo.read(&names[0]) == BUCKET {}
        assert!(Command::new("kill").args([signal, &child.id().to_string()]).status().unwrap().success());
        assert_eq!(child.wait().unwrap().code(), Some(0));
        assert_eq!(
            repo.contents().into_iter().map(|(_, bytes)| bytes).collect::<Vec<_>>(),
            vec![new_bucket().into_bytes(); 200]
        );
    }
}

#[test]
fn a_closed_pipe_changes_no_exit_code() {
    let repo = Repo::with(&[("a.yaml", BUCKET)]);
    let commands: [(&[&str], _); 4] = [
        (&["check", "."], 1),
        (&["completions", "bash"], 0),
        (&["check", "--pack", "none", "."], 2),
        (&["convert", "--write", "."], 0),
    ];
    for (arguments, code) in commands {
        let closed = std::io::pipe().unwrap().1;
        let status =
            repo.command(arguments).stdout(closed.try_clone().unwrap()).stderr(closed).status().unwrap();
        assert_eq!(status.code(), Some(code), "{arguments:?}");
    }
}
