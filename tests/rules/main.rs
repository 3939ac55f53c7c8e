//! The `rules` commands and `--pack`, through the binary.

#![allow(clippy::unwrap_used, clippy::panic)]

mod diff;
mod drafts;
mod packages;
mod packs;
mod rehearsal;
mod stack;
mod verify;

use harness::files::{Repo, Run};

/// Runs a command beside `old.yaml`, `new.yaml` and `pack.yaml`.
fn run(command: &str, [old, new, pack]: [&str; 3]) -> Run {
    let repo = Repo::with(&[("old.yaml", old), ("new.yaml", new), ("pack.yaml", pack)]);
    repo.run(&command.split(' ').collect::<Vec<_>>())
}

#[track_caller]
fn edited(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "no {from:?} in {text}");
    text.replacen(from, to, 1)
}
