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
        let directory = &self.directory;
        let name = directory.display();
        let has_entries = directory.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        if has_entries && let Some(differing) = first_differing_file(directory) {
            anyhow::bail!(
                "{name} holds something else: its {} is missing or differs. Nothing was written. Name a new directory",
                differing.path().display()
            );
        }
        ensure!(!directory.is_file(), "{name} is a file. Name a new directory");
        write(directory).with_context(|| format!("cannot write to {name}"))?;
        print(&format!("Wrote the chart to {name}.\n"))?;
        Ok(Exit::Done)
    }
}

fn first_differing_file(directory: &Path) -> Option<&'static File<'static>> {
    files_under(&CHART).into_iter().find(|file| {
        let is_same = fs::read(directory.join(file.path())).is_ok_and(|contents| contents == file.contents());
        !is_same
    })
}

fn files_under(dir: &'static Dir<'static>) -> Vec<&'static File<'static>> {
    dir.files().chain(dir.dirs().flat_map(files_under)).collect()
}

fn write(directory: &Path) -> std::io::Result<()> {
    fs::create_dir_all(directory)?;
    CHART.extract(directory)
}
