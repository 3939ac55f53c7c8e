//! Runs our binary on files in a temporary directory (`Repo`), without a cluster. Also has sample manifests.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::program;

pub const BUCKET: &str = "\
apiVersion: objectstorage.linode.upbound.io/v1alpha1
kind: Bucket
metadata:
  name: logs
spec:
  forProvider:
    cluster: de-fra-1
    label: logs
";

pub const MYSQL: &str = "\
apiVersion: database.linode.upbound.io/v1alpha1
kind: MySQL
metadata:
  name: orders
spec:
  forProvider:
    engineId: mysql/8.0.30
    updates:
      - dayOfWeek: sunday
        duration: 1
        frequency: weekly
        hourOfDay: 22
";

pub struct Repo(TempDir);

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Repo {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let repo = Self(TempDir::new().unwrap());
        for (name, text) in files {
            fs::create_dir_all(repo.path(name).parent().unwrap()).unwrap();
            fs::write(repo.path(name), text).unwrap();
        }
        repo
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// What `check` finds, each as `file:line:column rule`.
    pub fn findings(&self) -> Vec<String> {
        let report = self.run(&["check", "--format", "json", "."]).json();
        assert_eq!(report["unreadable"], Value::Array(Vec::new()));
        let line = |found: &Value| {
            let file = found["file"].as_str().unwrap();
            let rule = found["rule"].as_str().unwrap();
            format!("{file}:{}:{} {rule}", found["line"], found["column"])
        };
        report["findings"].as_array().unwrap().iter().map(line).collect()
    }

    /// What real Kustomize makes of a directory.
    #[track_caller]
    pub fn kustomize(&self, directory: &str) -> String {
        let output =
            Command::new(program("kubectl")).arg("kustomize").arg(self.path(directory)).output().unwrap();
        assert!(output.status.success(), "{directory}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Asserts that converting the files and then running Kustomize gives the same objects as running Kustomize and
    /// then converting its output, for each of these overlay directories.
    #[track_caller]
    pub fn assert_converts_as_rendered(&self, overlays: &[&str]) {
        let convert = |overlay: &&str| pipe(&["convert"], &self.kustomize(overlay)).exits(0).stdout;
        let expected: Vec<_> = overlays.iter().map(convert).collect();
        self.run(&["convert", "--write", "."]).exits(0);
        self.run(&["check", "."]).exits(0);
        for (overlay, expected) in overlays.iter().zip(expected) {
            assert_eq!(sorted_objects(&self.kustomize(overlay)), sorted_objects(&expected), "{overlay}");
        }
    }

    /// Runs `helm template` on the chart in the directory's root, with these values files. `Err` holds its stderr.
    pub fn helm(&self, helm: &Path, values: &[&str]) -> Result<String, String> {
        let values = values.iter().flat_map(|file| ["--values", file]);
        let output = Command::new(helm)
            .args(["template", "shop", "."])
            .args(values)
            .current_dir(&self.0)
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    /// Every file with its bytes.
    pub fn contents(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let entries =
            ignore::WalkBuilder::new(&self.0).standard_filters(false).sort_by_file_path(Path::cmp).build();
        let files = entries.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
        files.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }

    /// The binary, with Helm and kubectl on its `PATH`.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(crate::binary());
        let path = format!("{}:{}", program("").display(), std::env::var("PATH").unwrap());
        command.args(arguments).current_dir(&self.0).env("PATH", path);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        self.run_with_stdin(arguments, "")
    }

    /// Runs the binary with nothing on `PATH` but these shell scripts, each given as its name and its body.
    pub fn run_with_tools(&self, arguments: &[&str], scripts: &[(&str, &str)]) -> Run {
        let tools = TempDir::new().unwrap();
        for (name, script) in scripts {
            // A shell writes the script. If this process did, another test's child could inherit the open file, and
            // running it would fail with "text file busy".
            let write = format!("printf '#!/bin/sh\\n%s\\n' \"$0\" >{name} && chmod +x {name}");
            assert!(
                Command::new("sh")
                    .args(["-c", &write, script])
                    .current_dir(&tools)
                    .status()
                    .unwrap()
                    .success()
            );
        }
        Run::of(self.command(arguments).env("PATH", tools.path()))
    }

    fn run_with_stdin(&self, arguments: &[&str], input: &str) -> Run {
        let mut stdin: File = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_bytes()).unwrap();
        stdin.rewind().unwrap();
        Run::of(self.command(arguments).stdin(stdin))
    }
}

/// The objects in a rendering, in an order that does not depend on their kind.
pub fn sorted_objects(text: &str) -> Vec<Value> {
    let mut objects = documents(text);
    objects.sort_by_key(|object| (object["metadata"]["name"].to_string(), object["kind"].to_string()));
    objects
}

impl Run {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

pub fn pipe(arguments: &[&str], input: &str) -> Run {
    Repo::with(&[]).run_with_stdin(arguments, input)
}

pub fn new_bucket() -> String {
    BUCKET.replace("cluster: de-fra-1", "region: de-fra-2")
}

/// The text after `convert --write`. Asserts that a second run changes nothing, and that `check` then passes.
#[track_caller]
pub fn rewritten(text: &str, options: &[&str]) -> String {
    let repo = Repo::with(&[("file.yaml", text)]);
    let run = |command: &[&str]| repo.run(&[command, options, &["file.yaml"]].concat()).exits(0);
    run(&["convert", "--write"]);
    let result = repo.read("file.yaml");
    run(&["convert", "--write"]).says("Rewrote 0 files");
    run(&["check"]);
    result
}

/// Runs `convert --write` on the text, and asserts that it exits with 1 and changes nothing.
#[track_caller]
pub fn refused(text: &str) -> Run {
    let repo = Repo::with(&[("file.yaml", text)]);
    let run = repo.run(&["convert", "--write", "file.yaml"]).exits(1);
    assert_eq!(repo.read("file.yaml"), text);
    run
}

/// What `check` finds in one file, each as `line rule`.
pub fn found_in(name: &str, text: &str) -> Vec<String> {
    let short =
        |found: String| format!("{} {}", found.split(':').nth(1).unwrap(), found.rsplit(' ').next().unwrap());
    Repo::with(&[(name, text)]).findings().into_iter().map(short).collect()
}

/// The old and the new text of a diff in which each line starts with `-`, `+` or a space.
pub fn split_diff(diff: &str) -> (String, String) {
    let without = |mark: char| {
        let lines = diff.lines().skip_while(|line| line.is_empty()).filter(|line| !line.starts_with(mark));
        lines.flat_map(|line| [line.get(1..).unwrap_or_default(), "\n"]).collect()
    };
    (without('+'), without('-'))
}

/// Checks that `convert --write` makes exactly the change in `diff`, with either kind of line end.
#[track_caller]
pub fn assert_change(diff: &str) {
    let (old, new) = split_diff(diff);
    for line_end in ["\n", "\r\n"] {
        let result = rewritten(&old.replace('\n', line_end), &[]);
        assert!(result == new.replace('\n', line_end), "with {line_end:?} it became\n{result}");
    }
}

/// A Composition whose one step has this input.
pub fn composition(input: &str) -> String {
    let head = "apiVersion: apiextensions.crossplane.io/v1\nkind: Composition\nmetadata: {name: app}\n\
                spec:\n  pipeline:\n  - step: compose\n    input:\n";
    head.to_owned() + &indented(input, 6)
}

pub fn indented(text: &str, columns: usize) -> String {
    let margin = " ".repeat(columns);
    text.lines().flat_map(|line| [if line.is_empty() { "" } else { &margin }, line, "\n"]).collect()
}

pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap()
}

impl Run {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Checks either stream for a piece of text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let said = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(said, "no {text:?} in\n{}\n{}", self.stdout, self.stderr);
        self
    }
}
