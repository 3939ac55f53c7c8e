//! Narrowing two releases to the kinds that a directory or a cluster uses.

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use futures::TryStreamExt;

use super::connection::{Connection, block_on};
use crate::authoring::{Release, Usage};
use crate::cluster::{Cluster, Collection, Pace};
use crate::files::discover;
use crate::rules::{Kind, Pack};
use crate::syntax::yaml;

const AT_ONCE: std::num::NonZeroUsize = std::num::NonZeroUsize::MIN.saturating_add(7);

#[derive(Args)]
pub struct Used {
    /// Only the kinds that the files in this directory name; can be repeated
    #[arg(long, value_name = "PATH")]
    used_in: Vec<PathBuf>,
    /// Only the kinds that the cluster has objects of, or that its Compositions name
    #[arg(long)]
    used_in_cluster: bool,
    /// The kubeconfig for --used-in-cluster [default: as kubectl]
    #[arg(long, value_name = "FILE", requires = "used_in_cluster")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context for --used-in-cluster
    #[arg(long, requires = "used_in_cluster")]
    context: Option<String>,
}

impl Used {
    pub fn narrow(self, old: &mut Release, new: &mut Release) -> anyhow::Result<()> {
        if self.used_in.is_empty() && !self.used_in_cluster {
            return Ok(());
        }
        let mut usage = Usage::among(old.kinds());
        for source in discover(&self.used_in) {
            let text = source.read().map_err(|it| anyhow!("{}: {}", source.name(), it.cause))?;
            match yaml::parse(&text) {
                Ok(documents) if !text.contains("{{") => documents.iter().for_each(|it| usage.add(it)),
                _ => usage.add_text(&text),
            }
        }
        if self.used_in_cluster {
            let connection = Connection::to(self.kubeconfig, self.context);
            block_on(add_cluster(&connection, old.kinds().collect(), &mut usage))??;
        }
        old.narrow(new, |kind| usage.includes(kind));
        ensure!(!old.is_empty(), "none of the old release's kinds is used there. Is it the right place?");
        Ok(())
    }
}

async fn add_cluster(connection: &Connection, kinds: Vec<Kind>, usage: &mut Usage) -> anyhow::Result<()> {
    let (config, _) = connection.locate(None).await?;
    let cluster = &Cluster::new(config, Pack::built_in()?, Pace { concurrency: AT_ONCE, per_second: None })?;
    cluster.check_connection().await?;
    let first_of = |kind: Kind| async move {
        cluster.first(Collection::of(&kind)).await.with_context(|| format!("cannot list {}", kind.crd_name()))
    };
    for object in futures::future::try_join_all(kinds.into_iter().map(first_of)).await?.iter().flatten() {
        usage.add(object);
    }
    let compositions: Vec<_> = cluster
        .list(Collection::of_crossplane("compositions"), None)
        .try_collect()
        .await
        .context("cannot list the Compositions")?;
    for composition in &compositions {
        usage.add(&composition["spec"]);
    }
    Ok(())
}
