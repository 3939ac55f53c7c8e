//! The `--used-in` and `--used-in-cluster` options of `rules diff` and `rules verify`. They limit the old and new
//! release (the CRDs of two provider versions) to the kinds that are in use.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use clap::Args;
use futures::TryStreamExt;
use linode_migrate_cluster::client::{Cluster, Collection, RequestLimits};
use linode_migrate_core::authoring::{CrdSet, Usage};
use linode_migrate_core::rules::{Kind, Pack};
use linode_migrate_core::syntax::yaml;
use linode_migrate_files::list_files;

use crate::connection::{Connection, block_on};

const CONCURRENCY: NonZeroUsize = NonZeroUsize::new(8).unwrap();

#[derive(Args)]
pub struct KindsInUse {
    /// Only the kinds that the files in this directory name; can be repeated
    #[arg(long = "used-in", value_name = "PATH")]
    folders: Vec<PathBuf>,
    /// Only the kinds that the cluster has objects of, or that its Compositions name
    #[arg(long = "used-in-cluster")]
    in_cluster: bool,
    /// The kubeconfig for --used-in-cluster [default: as kubectl]
    #[arg(long, value_name = "FILE", requires = "in_cluster")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context for --used-in-cluster
    #[arg(long, requires = "in_cluster")]
    context: Option<String>,
}

impl KindsInUse {
    /// Removes the CRDs of unused kinds from both releases. Does nothing if neither option is given.
    pub fn drop_unused_crds(self, old: &mut CrdSet, new: &mut CrdSet) -> anyhow::Result<()> {
        if self.folders.is_empty() && !self.in_cluster {
            return Ok(());
        }
        let mut usage = Usage::for_groups_of(old.kinds());
        add_files(&self.folders, &mut usage)?;
        if self.in_cluster {
            let connection = Connection::new(self.kubeconfig, self.context);
            block_on(add_cluster(&connection, old.kinds().collect(), &mut usage))?;
        }
        old.remove_unused_crds(new, |kind| usage.includes(kind));
        ensure!(!old.is_empty(), "none of the old release's kinds is used there. Is it the right place?");
        Ok(())
    }
}

fn add_files(folders: &[PathBuf], usage: &mut Usage) -> anyhow::Result<()> {
    for file in list_files(folders) {
        let text = match file.read() {
            Ok(text) => text,
            Err(problem) if file.should_be_manifest() => bail!("{}: {}", file.name(), problem.cause),
            // A directory can also hold files that are not manifests, such as images.
            Err(_) => continue,
        };
        match yaml::parse(&text) {
            Ok(documents) if !text.contains("{{") => {
                for document in &documents {
                    usage.add(document);
                }
            }
            // A template or a file that is not YAML is searched as text.
            _ => usage.add_text(&text),
        }
    }
    Ok(())
}

/// Records each of `kinds` that has an object in the cluster, and the kinds that Compositions name.
async fn add_cluster(connection: &Connection, kinds: Vec<Kind>, usage: &mut Usage) -> anyhow::Result<()> {
    let (config, _) = connection.load_config().await?;
    // `Cluster` needs a rule pack, but listing objects does not use it.
    let cluster = &Cluster::new(
        config,
        Pack::built_in()?,
        RequestLimits { concurrency: CONCURRENCY, per_second: None },
    )?;
    cluster.check_connection().await?;
    let any_object_of = |kind: Kind| async move {
        cluster.first(Collection::of(&kind)).await.with_context(|| format!("cannot list {}", kind.crd_name()))
    };
    let samples = futures::future::try_join_all(kinds.into_iter().map(any_object_of)).await?;
    for object in samples.iter().flatten() {
        usage.add(object);
    }
    let label_selector = None;
    let compositions: Vec<_> = cluster
        .list(Collection::of_crossplane("compositions"), label_selector)
        .try_collect()
        .await
        .context("cannot list the Compositions")?;
    for composition in &compositions {
        usage.add(&composition["spec"]);
    }
    Ok(())
}
