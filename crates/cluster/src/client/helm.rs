//! Reads Helm's release records, which Helm stores in Secrets or in `ConfigMap`s.

use std::collections::BTreeSet;
use std::pin::pin;

use futures::TryStreamExt;
use linode_migrate_core::handover::Revision;

use super::{ApiError, Cluster, Collection};

/// A release's name has up to 53 characters, and a URL should stay short.
const NAMES_IN_A_SELECTOR: usize = 100;

impl Cluster {
    /// Reads the deployed and superseded revisions of the releases with these names, the latest first. Flux can
    /// keep a record in any namespace, so this needs the right to list Secrets and `ConfigMap`s in all of them.
    pub async fn helm_revisions(&self, names: &BTreeSet<String>) -> Result<Vec<Revision>, ApiError> {
        // A name comes from an annotation that anyone can write. Skip names that could inject selector syntax.
        let safe_names: Vec<_> =
            names.iter().map(String::as_str).filter(|name| is_plain_name(name)).collect();
        let mut revisions = Vec::new();
        for batch in safe_names.chunks(NAMES_IN_A_SELECTOR) {
            let selector =
                format!("owner=helm,status in (deployed,superseded),name in ({})", batch.join(","));
            for plural in ["secrets", "configmaps"] {
                let mut records = pin!(self.list(Collection::new("v1", None, plural), Some(&selector)));
                while let Some(record) = records.try_next().await? {
                    revisions.extend(Revision::read(&self.pack, &record));
                }
            }
        }
        revisions.sort_by_key(|revision| std::cmp::Reverse(revision.number));
        Ok(revisions)
    }
}

fn is_plain_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.')
}
