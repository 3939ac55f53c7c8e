//! The options that choose the rule pack (the conversion rules) and add the user's decisions to it: accepted changes,
//! and extra entries for the pack's lookup tables.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::Args;
use linode_migrate_core::base::join;
use linode_migrate_core::rules::{
    Acceptance, BUILT_IN, DEFAULT_PACK, Decisions, Pack, TableEntry, decompress_pack,
};
use linode_migrate_files::InputFile;

#[derive(Args, Clone, Default)]
pub struct PackOptions {
    /// The rule pack: provider-linode-v4, provider-linode-v0.0.29, stack-linode, or a file [default: the installed
    /// chart's, or provider-linode-v4]
    #[arg(long, value_name = "NAME|FILE")]
    pub pack: Option<String>,
    /// The pack itself, as the chart passes it
    #[arg(long, hide = true, conflicts_with = "pack")]
    pack_text: Option<String>,
    /// The pieces of a large pack, as the chart passes them
    #[arg(long, hide = true, conflicts_with_all = ["pack", "pack_text"])]
    pack_piece: Vec<String>,
    /// A file of table entries and accepted decisions. Helm takes the same file with -f
    #[arg(long, value_name = "FILE")]
    pub decisions: Option<PathBuf>,
    /// Add a pair to one of the pack's tables, such as regions:us-abc-1=us-abc
    #[arg(long = "map", value_name = "TABLE:FROM=TO")]
    entries: Vec<TableEntry>,
    /// Accept a decision for one object, such as monthly-window:MySQL/reports
    #[arg(long = "decision", value_name = "DECISION:KIND/NAME")]
    acceptances: Vec<Acceptance>,
}

impl PackOptions {
    pub fn load(self) -> anyhow::Result<Pack> {
        self.load_with_text().map(|(pack, _)| pack)
    }

    pub fn load_with_text(self) -> anyhow::Result<(Pack, String)> {
        let (mut pack, text) = self.load_without_decisions()?;
        pack.add_decisions(&self.read_decisions()?)?;
        Ok((pack, text))
    }

    pub fn is_pack_chosen(&self) -> bool {
        self.pack.is_some() || self.pack_text.is_some() || !self.pack_piece.is_empty()
    }

    /// The pack without the user's decisions, and its YAML text. Without any option, that is the default pack.
    /// `Connection::connect` may then replace it with the installed chart's.
    pub fn load_without_decisions(&self) -> anyhow::Result<(Pack, String)> {
        let name_or_file = self.pack.as_deref().unwrap_or(DEFAULT_PACK.name);
        let (origin, text) = if let Some(text) = &self.pack_text {
            ("in the chart's values", text.clone())
        } else if !self.pack_piece.is_empty() {
            ("in the chart's values", decompress_pack(&self.pack_piece)?)
        } else if let Some(built_in) = BUILT_IN.iter().find(|pack| pack.name == name_or_file) {
            (built_in.name, built_in.text.to_owned())
        } else {
            (name_or_file, read_pack_file(name_or_file)?)
        };
        let pack = Pack::from_yaml(&text).with_context(|| format!("the pack {origin}"))?;
        Ok((pack, text))
    }

    /// The decisions in the `--decisions` file, followed by those of `--map` and `--decision`.
    pub fn read_decisions(&self) -> anyhow::Result<Decisions> {
        let mut decisions = Decisions::default();
        if let Some(path) = &self.decisions {
            let which_file = || format!("the decisions {}", path.display());
            let text = InputFile::Named(path.into())
                .read()
                .map_err(|problem| anyhow!(problem.cause))
                .with_context(which_file)?;
            decisions = Decisions::from_yaml(&text).with_context(which_file)?;
        }
        decisions.entries.extend(self.entries.iter().cloned());
        decisions.accepted.extend(self.acceptances.iter().cloned());
        Ok(decisions)
    }
}

fn read_pack_file(path: &str) -> anyhow::Result<String> {
    InputFile::Named(path.into()).read().map_err(|unreadable| {
        let names = join(BUILT_IN.map(|pack| pack.name));
        anyhow!("cannot read the pack {path}: {}. The built-in packs are: {names}", unreadable.cause)
    })
}
