//! Runs the binary in a scratch directory.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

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

    pub fn run(&self, arguments: &[&str]) -> Run {
        self.run_on(arguments, "")
    }

    fn run_on(&self, arguments: &[&str], input: &str) -> Run {
        let mut stdin: File = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_bytes()).unwrap();
        stdin.rewind().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_linode-migrate"));
        let output = command.args(arguments).current_dir(&self.0).stdin(stdin).output().unwrap();
        Run {
            code: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

pub fn pipe(arguments: &[&str], input: &str) -> Run {
    Repo::with(&[]).run_on(arguments, input)
}

pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap()
}

impl Run {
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
