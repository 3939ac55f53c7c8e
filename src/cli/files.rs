//! The commands that work on files.

use std::io::Write;
use std::path::PathBuf;

use anyhow::bail;
use clap::{Args, Subcommand};
use serde_json::Value;

use super::Exit;
use super::options::PackOptions;
use crate::engine;
use crate::files::{Source, yaml};
use crate::object::Object;
use crate::rules::Pack;
use crate::text::join;

#[derive(Subcommand)]
pub enum Command {
    /// Convert manifests to the form that the new provider expects
    Convert(Convert),
}

#[derive(Args)]
pub struct Convert {
    /// YAML or JSON files; `-` or none reads standard input
    #[arg(value_name = "PATH", default_value = "-", hide_default_value = true)]
    paths: Vec<PathBuf>,
    /// Take a lossy decision, such as monthly-window
    #[arg(long = "accept", value_name = "RULE")]
    accepted: Vec<String>,
    #[command(flatten)]
    pack: PackOptions,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Exit> {
        let Self::Convert(Convert { paths, accepted, pack }) = self;
        let pack = pack.load()?;
        if let Some(unknown) = accepted.iter().find(|id| !pack.decisions().any(|known| known == *id)) {
            bail!("there is no decision {unknown:?} to accept; the pack has: {}", join(pack.decisions()));
        }
        let (mut printed, mut exit) = (Vec::new(), Exit::Done);
        for source in paths.into_iter().map(Source::from) {
            for mut document in source.documents()? {
                exit = exit.max(convert(&pack, &accepted, &source, &mut document));
                printed.push(yaml::print(&document)?);
            }
        }
        std::io::stdout().write_all(printed.join("---\n").as_bytes())?;
        Ok(exit)
    }
}

fn convert(pack: &Pack, accepted: &[String], source: &Source, object: &mut Value) -> Exit {
    if object.kind().ends_with("List")
        && let Some(Value::Array(items)) = object.get_mut("items")
    {
        return items
            .iter_mut()
            .map(|item| convert(pack, accepted, source, item))
            .fold(Exit::Done, Exit::max);
    }
    let conversion = engine::convert(pack, object, accepted);
    for finding in &conversion.findings {
        eprintln!("{}[{}]: {source}: {}: {finding}", finding.severity, finding.rule, object.title());
    }
    let exit = if conversion.needs_decision() { Exit::WorkLeft } else { Exit::Done };
    *object = conversion.object;
    exit
}
