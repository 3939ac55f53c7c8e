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
use crate::input_options::{InputOptions, finish_despite_signals};
use crate::output::{TextOrJson, print};

#[derive(Args)]
pub struct Diff {
    #[command(flatten)]
    inputs: InputOptions,
    /// Copy settings and IDs that exist only in the cluster into the manifests, except in charts and overlays
    #[arg(long, short)]
    write: bool,
    /// Report a database that has no manifest only if it matches this label selector
    #[arg(long, short = 'l')]
    selector: Option<String>,
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: TextOrJson,
    #[command(flatten)]
    connection: Connection,
}

impl Diff {
    pub fn run(self) -> anyhow::Result<Exit> {
        let writes_stdin = self.write && self.inputs.reads_stdin();
        ensure!(!writes_stdin, "--write cannot edit standard input. Name files or directories");
        let (inputs, helm) = self.inputs.open()?;
        let (declarations, mut comparison) = connection::block_on(async {
            let (config, _) = self.connection.locate().await?;
            let (cluster, notes) = self.connection.open(config, Pace::DEFAULT).await?;
            for note in notes {
                eprintln!("note: {note}");
            }
            let declarations =
                declared(&Context::new(&cluster.pack), &inputs, &helm).map_err(|problems| {
                    let lines: Vec<_> = problems.iter().map(|problem| one_line(problem)).collect();
                    anyhow!("nothing was compared.\n{}", lines.join("\n"))
                })?;
            let objects_with_origins: Vec<_> = declarations
                .iter()
                .map(|Declared { origin, object, .. }| (origin.as_str(), object))
                .collect();
            let comparison = compare(&cluster, &objects_with_origins, self.selector.as_deref()).await?;
            anyhow::Ok((declarations, comparison))
        })??;
        let failure_count =
            if self.write { add_lacking_settings(&declarations, &mut comparison)? } else { 0 };
        match self.format {
            TextOrJson::Text => print(&comparison.to_text())?,
            TextOrJson::Json => print(&format!("{:#}\n", serde_json::to_value(&comparison)?))?,
        }
        if failure_count > 0 {
            return Ok(Exit::Failed);
        }
        Ok(if comparison.has_difference() { Exit::WorkLeft } else { Exit::Done })
    }
}

/// Adds the settings that only the cluster has to each plain manifest. Returns how many could not be edited.
/// `comparison.objects` starts with the objects of `declarations`, in the same order, so the two can be zipped.
fn add_lacking_settings(declarations: &[Declared], comparison: &mut Comparison) -> anyhow::Result<usize> {
    finish_despite_signals()?;
    let mut failure_count = 0;
    for (Declared { manifest, origin, .. }, compared) in declarations.iter().zip(&mut comparison.objects) {
        let Some(manifest) = manifest else { continue };
        if compared.lacking.is_empty() {
            continue;
        }
        match manifest.add(compared.lacking.iter().map(|lacking| (&lacking.path, &lacking.value))) {
            Ok(()) => compared.added = std::mem::take(&mut compared.lacking),
            Err(problem) => {
                eprintln!("{}", one_line(&format!("error: {origin}: {}", problem.cause)));
                failure_count += 1;
            }
        }
    }
    Ok(failure_count)
}
