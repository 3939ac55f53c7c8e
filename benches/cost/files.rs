//! `check` on a repository of manifests, against yq only parsing them.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rayon::prelude::*;
use serde_json::Value;
use tempfile::TempDir;

use crate::gauges::seconds;
use crate::harness::{BINARY, estate};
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
        self.run(Command::new(BINARY).args(["check", "."]), code);
    }

    /// The least that `check` has to do: each file read and parsed once, on all cores.
    fn parse(&self) {
        self.names.par_iter().for_each(|name| {
            let text = fs::read_to_string(self.folder.path().join(name)).unwrap();
            assert_eq!(serde_saphyr::from_multiple::<Value>(&text).unwrap().len(), 1);
        });
    }

    fn against_yq(&self, table: &mut Table, work: &str, run: impl Fn(&Self)) {
        let yq = || self.run(Command::new("yq").arg("select(false)").args(&self.names), 0);
        let round = |_| [seconds(|| run(self)), seconds(yq)].map(|seconds| seconds * 1000.0);
        table.compare_rounds(&format!("{work}, {} files", self.names.len()), (0..ROUNDS).map(round), "ms");
    }
}

pub fn run(table: &mut Table) {
    let (old, pack) = (estate::manifests(), linode_migrate::Pack::built_in().unwrap());
    let conversions = old.iter().map(|object| linode_migrate::convert(&pack, object, &[]).object);
    let converted: Vec<_> = conversions
        .filter(|object| linode_migrate::convert(&pack, object, &[]).findings.is_empty())
        .collect();
    for count in [1000, 10_000] {
        Repository::of(&old, count).against_yq(table, "`check`, old forms", |it| it.check(1));
        let clean = Repository::of(&converted, count);
        clean.against_yq(table, "`check`, converted", |it| it.check(0));
        clean.against_yq(table, "Our YAML library only parsing", Repository::parse);
    }
}
