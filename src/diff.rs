//! The `diff` command, which compares the objects in manifests, charts and kustomizations with those in the cluster.

use anstream::eprintln;
use anyhow::{anyhow, ensure};
use clap::Args;
use linode_migrate_cluster::client::Pace;
use linode_migrate_cluster::migrator::{Comparison, compare};
use linode_migrate_core::base::one_line;
use linode_migrate_core::documents::Context;
use linode_migrate_files::{Declared, declared};

use crate::Exit;
use crate::connection::{self, Connection};
use crate::output::{Format, print};
use crate::sources::{SourceOptions, finish_despite_signals};

#[derive(Args)]
pub struct Diff {
    #[command(flatten)]
    sources: SourceOptions,
    /// Copy settings and IDs that exist only in the cluster into the manifests, except in charts and overlays
    #[arg(long, short)]
    write: bool,
    /// Report a database that has no manifest only if it matches this label selector
    #[arg(long, short = 'l')]
    selector: Option<String>,
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Diff {
    pub fn run(self) -> anyhow::Result<Exit> {
        ensure!(
            !self.write || !self.sources.reads_stdin(),
            "--write cannot edit standard input. Name files or directories"
        );
        let (inputs, helm) = self.sources.open()?;
        let (declared, mut comparison) = connection::block_on(async {
            let (config, _) = self.connection.locate(None).await?;
            let (cluster, notes) = self.connection.open(config, Pace::DEFAULT).await?;
            for note in notes {
                eprintln!("note: {note}");
            }
            let declared = declared(&Context::new(&cluster.pack), &inputs, &helm).map_err(|problems| {
                let lines: Vec<_> = problems.iter().map(|problem| one_line(problem)).collect();
                anyhow!("nothing was compared.\n{}", lines.join("\n"))
            })?;
            let manifests: Vec<_> =
                declared.iter().map(|declared| (&*declared.origin, &declared.object)).collect();
            let comparison = compare(&cluster, &manifests, self.selector.as_deref()).await?;
            anyhow::Ok((declared, comparison))
        })??;
        let failures = if self.write { write(&declared, &mut comparison)? } else { 0 };
        match self.format {
            Format::Text => print(&comparison.to_text())?,
            Format::Json => print(&format!("{:#}\n", serde_json::to_value(&comparison)?))?,
        }
        Ok(match (failures, comparison.has_difference()) {
            (1.., _) => Exit::Failed,
            (0, true) => Exit::WorkLeft,
            (0, false) => Exit::Done,
        })
    }
}

/// Adds the settings that only the cluster has to each plain manifest. Returns how many could not be edited.
/// `comparison.objects` starts with the objects of `declared`, in the same order, so the two can be zipped.
fn write(declared: &[Declared], comparison: &mut Comparison) -> anyhow::Result<usize> {
    finish_despite_signals()?;
    let mut failures = 0;
    for (Declared { manifest, origin, .. }, compared) in declared.iter().zip(&mut comparison.objects) {
        let Some(manifest) = manifest.as_ref().filter(|_| !compared.lacking.is_empty()) else { continue };
        match manifest.add(compared.lacking.iter().map(|lacking| (&lacking.path, &lacking.value))) {
            Ok(()) => compared.added = std::mem::take(&mut compared.lacking),
            Err(problem) => {
                eprintln!("{}", one_line(&format!("error: {origin}: {}", problem.cause)));
                failures += 1;
            }
        }
    }
    Ok(failures)
}
