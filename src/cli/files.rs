//! The commands that work on files.

use clap::Subcommand;

use super::Exit;

#[derive(Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self {}
    }
}
