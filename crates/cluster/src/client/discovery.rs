//! Asks the API server's discovery endpoints which kinds it serves, and caches their plural names.

use std::sync::PoisonError;

use linode_migrate_core::base::{Object, Owner, group_of, items, text};
use serde::Deserialize;
use serde_json::Value;

use super::{ApiError, Cluster, Collection};

/// A kind that can be listed.
#[derive(Deserialize)]
pub struct Resource {
    #[serde(skip)]
    pub api_version: String,
    pub kind: String,
    #[serde(rename = "name")]
    pub plural: String,
}

impl Cluster {
    /// Finds the collection of a cluster-scoped kind. None if the kind is not served. Caches the plural, which `write`
    /// needs to build the URL of such an object.
    pub async fn discover(&self, api_version: &str, kind: &str) -> Result<Option<Collection>, ApiError> {
        let group = group_of(api_version);
        if self.discovered_plural(group, kind).is_none() {
            let served = self.resources_in(api_version).await?;
            let plurals =
                served.into_iter().map(|resource| (format!("{}.{group}", resource.kind), resource.plural));
            self.plurals.lock().unwrap_or_else(PoisonError::into_inner).extend(plurals);
        }
        Ok(self.discovered_plural(group, kind).map(|plural| Collection::new(api_version, None, &plural)))
    }

    /// The cluster-scoped object that an owner reference names, if it still exists.
    pub async fn get_owner(&self, owner: Owner<'_>) -> Result<Option<Value>, ApiError> {
        let Some(collection) = self.discover(owner.api_version, owner.kind).await? else { return Ok(None) };
        Ok(self.get(&collection, owner.name).await?.filter(|object| object.uid() == owner.uid))
    }

    /// Whether the owner exists, and is not being deleted.
    pub async fn is_owner_alive(&self, owner: Owner<'_>) -> Result<bool, ApiError> {
        Ok(self.get_owner(owner).await?.is_some_and(|object| !object.is_deleting()))
    }

    pub(super) fn discovered_plural(&self, group: &str, kind: &str) -> Option<String> {
        self.plurals.lock().unwrap_or_else(PoisonError::into_inner).get(&format!("{kind}.{group}")).cloned()
    }

    /// The kinds of an API group. A kind that several versions serve is returned once, with the first of them.
    pub async fn resources_of(&self, group: &str) -> Result<Vec<Resource>, ApiError> {
        let served = self.get(&Collection::groups(), group).await?.unwrap_or_default();
        let mut resources: Vec<Resource> = Vec::new();
        for version in items(&served["versions"]) {
            let mut of_version = self.resources_in(text(&version["groupVersion"])).await?;
            of_version.retain(|resource| !resources.iter().any(|known| known.kind == resource.kind));
            resources.extend(of_version);
        }
        Ok(resources)
    }

    /// The kinds that one API version serves.
    async fn resources_in(&self, api_version: &str) -> Result<Vec<Resource>, ApiError> {
        // The core group has no name: its API version is `v1`.
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let served = self.get(&Collection::versions_of(group), version).await?.unwrap_or_default();
        let resources =
            items(&served["resources"]).iter().filter_map(|resource| Resource::deserialize(resource).ok());
        // A name with a slash is a subresource, such as `pods/status`.
        let kinds = resources.filter(|resource| !resource.plural.contains('/'));
        Ok(kinds.map(|resource| Resource { api_version: api_version.to_owned(), ..resource }).collect())
    }
}
