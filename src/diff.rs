//! The `diff` command, which compares the objects in manifests, charts and kustomizations with those in the cluster.

use anstream::eprintln;
use anyhow::{anyhow, ensure};
use clap::Args;
use linode_migrate_cluster::client::RequestLimits;
use linode_migrate_cluster::migrator::{Comparison, compare};
use linode_migrate_core::base::one_line;
use linode_migrate_core::documents::Context;
use linode_migrate_files::{DeclaredObject, HelmOptions, Inputs, declared_objects};

use crate::Exit;
use crate::connection::{self, Connection};
use crate::input_options::{InputOptions, ignore_termination_signals};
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
        let would_edit_stdin = self.write && self.inputs.reads_stdin();
        ensure!(!would_edit_stdin, "--write cannot edit standard input. Name files or directories");
        let (inputs, helm) = self.inputs.resolve()?;
        let comparing = compare_with_cluster(&self.connection, &inputs, &helm, self.selector.as_deref());
        let (declarations, mut comparison) = connection::block_on(comparing)?;
        let failure_count =
            if self.write { write_missing_settings(&declarations, &mut comparison)? } else { 0 };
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

/// Reads the objects that the files declare, and compares each with the live one. The cluster comes first, because it
/// supplies the conversion rules (the pack), which say what kinds to look for.
async fn compare_with_cluster(
    connection: &Connection,
    inputs: &Inputs,
    helm: &HelmOptions,
    selector: Option<&str>,
) -> anyhow::Result<(Vec<DeclaredObject>, Comparison)> {
    let (config, _) = connection.load_config().await?;
    let (cluster, notes) = connection.connect(config, RequestLimits::DEFAULT).await?;
    for note in notes {
        eprintln!("note: {note}");
    }
    let declarations = declared_objects(&Context::new(&cluster.pack), inputs, helm).map_err(|problems| {
        let lines: Vec<_> = problems.iter().map(|problem| one_line(problem)).collect();
        anyhow!("nothing was compared.\n{}", lines.join("\n"))
    })?;
    let objects_with_origins: Vec<_> =
        declarations.iter().map(|DeclaredObject { origin, object, .. }| (origin.as_str(), object)).collect();
    let comparison = compare(&cluster, &objects_with_origins, selector).await?;
    Ok((declarations, comparison))
}

/// Writes the settings that only the cluster has into each plain manifest, and records them in `comparison` as added.
/// Returns how many manifests could not be edited.
fn write_missing_settings(
    declarations: &[DeclaredObject],
    comparison: &mut Comparison,
) -> anyhow::Result<usize> {
    ignore_termination_signals()?;
    let mut failure_count = 0;
    // `compare` returns one entry for each object of the pack's kinds, in order, and `declared_objects` returns no
    // others. So the two lists line up. Further entries, for databases without a manifest, come last.
    for (DeclaredObject { manifest, origin, .. }, compared) in
        declarations.iter().zip(&mut comparison.objects)
    {
        // An object from a chart or kustomization has no manifest to edit.
        let Some(manifest) = manifest else { continue };
        if compared.lacking.is_empty() {
            continue;
        }
        match manifest.add_fields(compared.lacking.iter().map(|lacking| (&lacking.path, &lacking.value))) {
            Ok(()) => compared.added = std::mem::take(&mut compared.lacking),
            Err(problem) => {
                eprintln!("{}", one_line(&format!("error: {origin}: {}", problem.cause)));
                failure_count += 1;
            }
        }
    }
    Ok(failure_count)
}
