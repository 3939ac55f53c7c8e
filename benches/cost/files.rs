//! `check` on a repository of manifests, against yq only parsing them.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use harness::{Process, binary, estate};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::gauges::seconds;
use crate::table::Table;

const ROUNDS: usize = 7;

struct Repository {
    folder: TempDir,
    names: Vec<PathBuf>,
}

impl Repository {
    fn of(objects: &[Value], count: usize) -> Self {
        let texts: Vec<_> = objects.iter().map(|object| serde_saphyr::to_string(object).unwrap()).collect();
        let folder = TempDir::new().unwrap();
        let names: Vec<PathBuf> = (0..count).map(|number| format!("{number}.yaml").into()).collect();
        for (name, text) in names.iter().zip(texts.iter().cycle()) {
            fs::write(folder.path().join(name), text).unwrap();
        }
        Self { folder, names }
    }

    fn run(&self, command: &mut Command, code: i32) {
        let command = command.current_dir(&self.folder).stdout(Stdio::null()).stderr(Stdio::null());
        assert_eq!(command.status().expect("is yq on PATH?").code(), Some(code));
    }

    fn check(&self, code: i32) {
        self.run(Command::new(binary()).args(["check", "."]), code);
    }

    /// The kernel's high-water mark, as last seen before the process ends.
    fn peak_memory(&self) -> f64 {
        let logs = TempDir::new().unwrap();
        let mut command = Command::new(binary());
        let process =
            Process::spawn(command.args(["check", "."]).current_dir(&self.folder), logs.path().join("log"));
        let peak = std::iter::from_fn(|| process.memory_mib("VmHWM")).last().unwrap();
        assert!(process.log().contains(": 0 findings."), "{}", process.log());
        peak
    }

    fn against_yq(&self, table: &mut Table, work: &str, code: i32) {
        let yq = || self.run(Command::new("yq").arg("select(false)").args(&self.names), 0);
        let round = |_| [seconds(|| self.check(code)), seconds(yq)].map(|seconds| seconds * 1000.0);
        table.compare_rounds(&format!("{work}, {} files", self.names.len()), (0..ROUNDS).map(round), "ms");
    }
}

pub fn run(table: &mut Table) {
    let (old, pack) = (estate::manifests(), linode_migrate::Pack::built_in().unwrap());
    let conversions = old.iter().map(|object| linode_migrate::convert(&pack, object, &[]).object);
    let converted: Vec<_> = conversions
        .filter(|object| linode_migrate::convert(&pack, object, &[]).findings.is_empty())
        .collect();
    let among_others = |ours: &[Value]| -> Vec<_> {
        let file = |number: usize| {
            if number.is_multiple_of(100) { ours[number / 100].clone() } else { unrelated(number) }
        };
        (0..100 * ours.len()).map(file).collect()
    };
    for count in [1000, 10_000] {
        Repository::of(&among_others(&old), count).against_yq(table, "`check`, old forms in 1 of 100", 1);
        Repository::of(&old, count).against_yq(table, "`check`, old forms in all", 1);
        Repository::of(&converted, count).against_yq(table, "`check`, all converted", 0);
    }
    let clean: Vec<_> =
        converted.iter().enumerate().flat_map(|(number, it)| [it.clone(), unrelated(number)]).collect();
    for count in [1000, 10_000, 100_000] {
        table.memory(
            &format!("`check` at its peak, {count} clean files"),
            Repository::of(&clean, count).peak_memory(),
        );
    }
}

/// About as long as the pack's manifests.
fn unrelated(number: usize) -> Value {
    let (name, labels) = (format!("web-{number}"), json!({"app": "web"}));
    let pod =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web:1"}]}});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": pod});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}
