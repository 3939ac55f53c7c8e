//! Large packs: drafting and verifying one, and converting with one.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use harness::{Process, binary, estate};
use tempfile::TempDir;

use crate::gauges::seconds;
use crate::table::Table;

const ROUNDS: usize = 7;
const FILES: usize = 5000;
const RULES: usize = 2000;
const RULES_OF_A_KIND: usize = 5;
const BUILT_IN: &str = include_str!("../../conversions/provider-linode-v4.yaml");

pub fn run(table: &mut Table) {
    let folder = TempDir::new().unwrap();
    converting(table, folder.path());
    match std::env::var_os("PROVIDER_RELEASE_DIR") {
        Some(release) => authoring(table, folder.path(), &PathBuf::from(release)),
        None => println!("Drafting and verifying were not measured: PROVIDER_RELEASE_DIR is not set."),
    }
}

/// The built-in pack behind 2,000 other rules, so that both packs do the same to the same files.
fn large_pack() -> String {
    let (mut kinds, mut rules) = ("\nkinds:\n".to_owned(), "\nrules:\n".to_owned());
    for kind in 0..RULES / RULES_OF_A_KIND {
        let group = format!("service{}.linode.upbound.io", kind / 5);
        writeln!(
            kinds,
            "  K{kind}: {{group: {group}, version: v1, kind: Thing{kind}, plural: thing{kind}s}}"
        )
        .unwrap();
    }
    for rule in 0..RULES {
        let action = match rule % RULES_OF_A_KIND {
            0 => format!("remove: {{field: gone{rule}, ask: true, instead: Decide.}}"),
            _ => format!("retype: {{field: block{rule}, from: list, to: object}}"),
        };
        writeln!(
            rules,
            "  - {{id: r{rule}, kinds: [K{}], why: it changed, {action}}}",
            rule / RULES_OF_A_KIND
        )
        .unwrap();
    }
    BUILT_IN.replacen("\nkinds:\n", &kinds, 1).replacen("\nrules:\n", &rules, 1)
}

fn converting(table: &mut Table, folder: &Path) {
    fs::write(folder.join("large.txt"), large_pack()).unwrap();
    fs::write(folder.join("built-in.txt"), BUILT_IN).unwrap();
    let texts: Vec<_> = estate::manifests().iter().map(|it| serde_saphyr::to_string(it).unwrap()).collect();
    for (name, count) in [("one", 1), ("all", FILES + 1)] {
        fs::create_dir(folder.join(name)).unwrap();
        for (number, text) in texts.iter().cycle().take(count).enumerate() {
            fs::write(folder.join(format!("{name}/{number}.yaml")), text).unwrap();
        }
    }
    let time = |pack: &str, files: &str| {
        let mut command = Command::new(binary());
        command.args(["convert", "--diff", "--pack", pack, files]).current_dir(folder);
        seconds(|| {
            assert!(command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().code() < Some(2));
        })
    };
    // The run on one file is the time to load the pack.
    let round = |_| {
        ["large.txt", "built-in.txt"].map(|pack| (time(pack, "all") - time(pack, "one")) * 1e6 / FILES as f64)
    };
    table.compare_rounds("`convert` of one file, with 2,000 more rules", (0..ROUNDS).map(round), "µs");
}

fn authoring(table: &mut Table, folder: &Path, release: &Path) {
    let draft = folder.join("draft.yaml");
    for (work, last, log) in [
        ("diff", vec!["--draft".into()], &draft),
        ("verify", vec!["--pack".into(), draft.clone()], &folder.join("log")),
    ] {
        let mut command = Command::new(binary());
        command.args(["rules", work]).args(["old", "new"].map(|side| release.join(side))).args(last);
        let (mut process, mut peak) = (Process::spawn(&mut command, log.clone()), 0.0);
        let took = seconds(|| {
            while process.exit_code().is_none() {
                peak = process.memory_mib("VmHWM").unwrap_or(peak);
                std::thread::sleep(Duration::from_millis(5));
            }
        });
        assert_eq!(process.exit_code(), Some(0), "{}", process.log());
        table.memory(&format!("`rules {work}` of a real release in {took:.1} s, peak"), peak);
    }
}
