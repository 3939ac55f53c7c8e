//! Options that several commands share.

use anyhow::{Context, anyhow};
use clap::Args;

use crate::base::join;
use crate::files::Source;
use crate::rules::{BUILT_IN, Pack, TableEntry};

#[derive(Args)]
pub struct PackOptions {
    /// The rule pack: provider-linode-v4, stack-linode, or a file
    #[arg(long, value_name = "NAME|FILE", default_value = BUILT_IN[0].0)]
    pack: String,
    /// The pack itself, as the chart passes it
    #[arg(long, hide = true, conflicts_with = "pack")]
    pack_text: Option<String>,
    /// Add a pair to one of the pack's tables, such as regions:us-abc-1=us-abc
    #[arg(long = "map", value_name = "TABLE:FROM=TO")]
    entries: Vec<TableEntry>,
}

impl PackOptions {
    pub fn load(self) -> anyhow::Result<Pack> {
        self.load_with_text().map(|(pack, _)| pack)
    }

    pub fn load_with_text(self) -> anyhow::Result<(Pack, String)> {
        let (name, text) = match (self.pack_text, BUILT_IN.iter().find(|(name, _)| *name == self.pack)) {
            (Some(text), _) => ("in the chart's values", text),
            (None, Some((name, text))) => (*name, (*text).to_owned()),
            (None, None) => (&*self.pack, read(&self.pack)?),
        };
        let mut pack = Pack::from_yaml(&text).with_context(|| format!("the pack {name}"))?;
        self.entries.into_iter().try_for_each(|entry| pack.extend_table(entry))?;
        Ok((pack, text))
    }
}

fn read(path: &str) -> anyhow::Result<String> {
    Source::Named(path.into()).read().map_err(|unreadable| {
        let names = join(BUILT_IN.map(|(name, _)| name));
        anyhow!("cannot read the pack {path}: {}. The built-in packs are: {names}", unreadable.cause)
    })
}
