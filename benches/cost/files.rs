//! `check` on a repository of manifests, against yq only parsing them.

use std::fs;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::harness::{BINARY, estate};
use crate::load::{percentile, seconds};
use crate::row;

const ROUNDS: usize = 5;

pub fn run() -> Vec<String> {
    let texts: Vec<_> =
        estate::manifests().iter().map(|object| serde_saphyr::to_string(object).unwrap()).collect();
    let measure = |count: usize| {
        let folder = TempDir::new().unwrap();
        let names: Vec<_> = (0..count).map(|number| format!("{number}.yaml")).collect();
        for (name, text) in names.iter().zip(texts.iter().cycle()) {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let time = |command: &mut Command, code| {
            let command = command.current_dir(&folder).stdout(Stdio::null()).stderr(Stdio::null());
            seconds(|| assert_eq!(command.status().expect("is yq on PATH?").code(), Some(code))) * 1000.0
        };
        let round = |_| {
            (
                time(Command::new("yq").arg("select(false)").args(&names), 0),
                time(Command::new(BINARY).args(["check", "."]), 1),
            )
        };
        let (mut yq, mut check): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
        row(&format!("`check` on {count} files"), percentile(&mut check, 50), percentile(&mut yq, 50), "ms")
    };
    vec![measure(1000), measure(10_000)]
}
