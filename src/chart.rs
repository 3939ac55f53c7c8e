//! The `chart` command, which writes the Helm chart embedded in the binary to a directory.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use include_dir::{Dir, File, include_dir};

use crate::Exit;
use crate::output::print;

static CHART: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/charts/linode-migrate");

#[derive(Args)]
pub struct Chart {
    /// A new or empty directory, or one that this command has written
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

impl Chart {
    pub fn run(self) -> anyhow::Result<Exit> {
        let (directory, shown) = (&self.directory, self.directory.display());
        let is_empty = directory.read_dir().map_or(true, |mut entries| entries.next().is_none());
        let is_ours = |file: &&File<'_>| {
            fs::read(directory.join(file.path())).is_ok_and(|contents| contents == file.contents())
        };
        if !is_empty && let Some(differing) = files(&CHART).iter().find(|file| !is_ours(file)) {
            anyhow::bail!(
                "{shown} holds something else: its {} is missing or differs. Nothing was written. Name a new directory",
                differing.path().display()
            );
        }
        ensure!(!directory.is_file(), "{shown} is a file. Name a new directory");
        write(directory).with_context(|| format!("cannot write to {shown}"))?;
        print(&format!("Wrote the chart to {shown}.\n"))?;
        Ok(Exit::Done)
    }
}

fn files(dir: &'static Dir<'static>) -> Vec<&'static File<'static>> {
    dir.files().chain(dir.dirs().flat_map(files)).collect()
}

fn write(directory: &Path) -> std::io::Result<()> {
    fs::create_dir_all(directory)?;
    CHART.extract(directory)
}
