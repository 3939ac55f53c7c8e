//! Options that several commands share.

use clap::Args;

use crate::rules::{Pack, TableEntry};

#[derive(Args)]
pub struct PackOptions {
    /// Add a pair to one of the pack's tables, such as regions:us-abc-1=us-abc
    #[arg(long = "map", value_name = "TABLE:FROM=TO")]
    entries: Vec<TableEntry>,
}

impl PackOptions {
    pub fn load(self) -> anyhow::Result<Pack> {
        let mut pack = Pack::built_in()?;
        self.entries.into_iter().try_for_each(|entry| pack.extend_table(entry))?;
        Ok(pack)
    }
}
