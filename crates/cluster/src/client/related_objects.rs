//! Lists the other objects that the handovers of one kind depend on: Usages, databases, Secrets and Helm revisions.
//! A handover moves a live database from an object of the old kind to one of the new. A `Succession` names both kinds.

use std::collections::HashMap;
use std::pin::pin;

use futures::{Stream, TryStreamExt};
use linode_migrate_core::base::{Object, ObjectKey, items, text};
use linode_migrate_core::handover::{Revision, USAGE_CRDS, helm_release, is_handed_over, summary};
use linode_migrate_core::rules::{Kind, Succession};
use serde_json::Value;

use super::{ApiError, Cluster, Collection};

#[derive(Default)]
pub struct RelatedObjects {
    /// Every Crossplane Usage in the cluster.
    pub usages: Vec<Value>,
    /// Every object of the old and the new kind, reduced by `summary` to little more than its metadata.
    pub object_summaries: Vec<Value>,
    /// The admission rules that name the old kind and not the new. `list` leaves this empty, for its caller to fill.
    pub admission_rules_for_old_kind: Vec<ObjectKey>,
    /// The revisions of the Helm releases whose objects are not handed over yet. `read_helm_revisions` fills this.
    pub helm_revisions: Vec<Revision>,
    /// The connection Secrets, by the name of the old or new object that owns them.
    /// None when these credentials may not list Secrets.
    secrets: Option<HashMap<String, Vec<SecretName>>>,
}

struct SecretName {
    namespace: String,
    name: String,
}

impl RelatedObjects {
    pub async fn list(cluster: &Cluster, succession: Succession<'_>) -> Result<Self, ApiError> {
        let mut objects = Vec::new();
        for kind in [succession.old, succession.new] {
            let listed = cluster.list(Collection::of(kind), None).map_ok(|object| summary(&object));
            objects.extend(listed.try_collect::<Vec<_>>().await?);
        }
        let secrets = match owned_secrets(cluster, succession).await {
            Err(ApiError::Refused { code: 403, .. }) => None,
            secrets => Some(secrets?),
        };
        Ok(Self { usages: cluster.usages().await?, object_summaries: objects, secrets, ..Self::default() })
    }

    /// Fills `helm_revisions` for the kind `old`. Leaves it empty if these credentials may not list Helm's records.
    pub async fn read_helm_revisions(&mut self, cluster: &Cluster, old: &Kind) -> Result<(), ApiError> {
        let not_handed_over =
            self.object_summaries.iter().filter(|object| old.is_kind_of(object) && !is_handed_over(object));
        let releases =
            not_handed_over.filter_map(helm_release).map(|(_namespace, name)| name.to_owned()).collect();
        self.helm_revisions = match cluster.helm_revisions(&releases).await {
            Err(ApiError::Refused { code: 403, .. }) => Vec::new(),
            revisions => revisions?,
        };
        Ok(())
    }

    pub fn could_list_secrets(&self) -> bool {
        self.secrets.is_some()
    }

    /// The namespace and name of each connection Secret that the old or new object called `name` owns.
    pub(super) fn secrets_of(&self, name: &str) -> impl Iterator<Item = (&str, &str)> {
        let secrets = self.secrets.as_ref().and_then(|secrets| secrets.get(name));
        secrets.into_iter().flatten().map(|secret| (secret.namespace.as_str(), secret.name.as_str()))
    }
}

/// The connection Secrets that objects of the old or the new kind own, by the name of their owner.
async fn owned_secrets(
    cluster: &Cluster,
    succession: Succession<'_>,
) -> Result<HashMap<String, Vec<SecretName>>, ApiError> {
    let mut by_owner: HashMap<String, Vec<SecretName>> = HashMap::new();
    let mut secrets = pin!(cluster.connection_secrets());
    while let Some(secret) = secrets.try_next().await? {
        if let Some(owner) = secret.owners().into_iter().find(|owner| succession.has_kind_of_owner(*owner)) {
            let name =
                SecretName { namespace: secret.namespace().to_owned(), name: secret.name().to_owned() };
            by_owner.entry(owner.name.to_owned()).or_default().push(name);
        }
    }
    Ok(by_owner)
}

impl Cluster {
    /// The metadata of every Secret that a provider has written.
    pub fn connection_secrets(&self) -> impl Stream<Item = Result<Value, ApiError>> {
        self.list_metadata(Collection::new("v1", None, "secrets"), "type=connection.crossplane.io/v1alpha1")
    }

    /// All Usages, of every Usage kind that this version of Crossplane has.
    pub async fn usages(&self) -> Result<Vec<Value>, ApiError> {
        let mut usages = Vec::new();
        for name in USAGE_CRDS {
            let Some(crd) = self.get(&Collection::crds(), name).await? else { continue };
            let spec = &crd["spec"];
            let Some(version) = items(&spec["versions"]).iter().find(|version| version["storage"] == true)
            else {
                continue;
            };
            let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
            let listed = self.list(Collection::new(&api_version, None, text(&spec["names"]["plural"])), None);
            usages.extend(listed.try_collect::<Vec<_>>().await?);
        }
        Ok(usages)
    }
}
