//! What users install, each under the tool that they would use. `scripts/shipping` puts those on PATH.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod alerts;
mod image;
mod pipelines;

use std::path::Path;
use std::process::Command;

use harness::Output;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs a line of bash in that directory. Our binary is on PATH, and `$ROOT` is the checkout.
fn shell(directory: &Path, line: &str, variables: &[(&str, &str)]) -> Output {
    println!("$ {line}");
    let binary = harness::binary();
    let ours = Path::new(&binary).parent().unwrap().display();
    let mut bash = Command::new("bash");
    bash.args(["-eo", "pipefail", "-c", line]).current_dir(directory).env("ROOT", ROOT);
    bash.env("PATH", format!("{ours}:{}", std::env::var("PATH").unwrap())).envs(variables.iter().copied());
    Output::from(bash.output().unwrap()).printed()
}
