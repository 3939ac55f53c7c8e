//! Reads Helm's release records, which Helm stores in Secrets or in `ConfigMap`s.

use std::collections::BTreeSet;

use futures::{TryStreamExt, future};
use linode_migrate_core::handover::Revision;

use super::{ApiError, Cluster, Collection};

/// A release's name has up to 53 characters, and a URL should stay short.
const NAMES_IN_A_SELECTOR: usize = 100;

impl Cluster {
    /// The revisions of every release with one of these names that were ever deployed, the latest first. Flux can
    /// keep a record in any namespace, so this needs the right to list Secrets and `ConfigMap`s in all of them.
    pub async fn helm_revisions(&self, names: &BTreeSet<String>) -> Result<Vec<Revision>, ApiError> {
        // A name comes from an annotation that anyone can write. Skip names that could inject selector syntax.
        let is_label_value =
            |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
        let names: Vec<_> = names.iter().map(String::as_str).filter(is_label_value).collect();
        let mut revisions = Vec::new();
        for names in names.chunks(NAMES_IN_A_SELECTOR) {
            let selector =
                format!("owner=helm,status in (deployed,superseded),name in ({})", names.join(","));
            for plural in ["secrets", "configmaps"] {
                let read = |record| {
                    revisions.extend(Revision::read(&self.pack, &record));
                    future::ok(())
                };
                self.list(Collection::new("v1", None, plural), Some(&selector)).try_for_each(read).await?;
            }
        }
        revisions.sort_by_key(|revision| std::cmp::Reverse(revision.number));
        Ok(revisions)
    }
}
