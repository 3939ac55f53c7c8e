//! Finds the Crossplane Provider that the rule pack (the description of a provider release's changes) applies to,
//! and reads its runtime configuration.

use futures::TryStreamExt;
use linode_migrate_core::base::{Object, items, text};
use serde_json::Value;

use super::{ApiError, Cluster, Collection};

impl Cluster {
    /// Whether a Provider installs the pack's CRDs. A mirrored package can have any name, so a Provider also matches
    /// if its current revision owns one of those CRDs.
    pub async fn is_our_provider(&self, provider: &Value) -> Result<bool, ApiError> {
        if self.pack.is_for_package(text(&provider["spec"]["package"])) {
            return Ok(true);
        }
        let Some(revision) = provider["status"]["currentRevision"].as_str() else { return Ok(false) };
        // One CRD of each API group is enough.
        for kind in self.pack.one_kind_per_api_version() {
            let crd = self.get(&Collection::crds(), &kind.crd_name()).await?.unwrap_or_default();
            if crd.owners().iter().any(|owner| owner.name == revision) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The Providers that install the pack's CRDs. Empty if these credentials may not list Providers.
    pub async fn our_providers(&self) -> Result<Vec<Value>, ApiError> {
        let providers = self.list(Collection::new("pkg.crossplane.io/v1", None, "providers"), None);
        let mut ours = Vec::new();
        for provider in default_if_forbidden(providers.try_collect::<Vec<_>>().await)? {
            let names_our_provider = text(&provider["spec"]["package"]).contains(self.pack.provider());
            if names_our_provider && self.is_our_provider(&provider).await? {
                ours.push(provider);
            }
        }
        Ok(ours)
    }

    /// The name of the Provider's `DeploymentRuntimeConfig`, if that turns management policies off.
    pub async fn runtime_config_disabling_policies(
        &self,
        provider: &Value,
    ) -> Result<Option<String>, ApiError> {
        let name = provider["spec"]["runtimeConfigRef"]["name"].as_str().unwrap_or("default");
        let configs = Collection::new("pkg.crossplane.io/v1beta1", None, "deploymentruntimeconfigs");
        let config = default_if_forbidden(self.get(&configs, name).await)?.unwrap_or_default();
        let containers =
            items(&config["spec"]["deploymentTemplate"]["spec"]["template"]["spec"]["containers"]);
        Ok(containers.iter().any(turns_policies_off).then(|| name.to_owned()))
    }
}

/// Whether a container turns management policies off, by a flag or by an environment variable.
fn turns_policies_off(container: &Value) -> bool {
    let flags = ["--no-enable-management-policies", "--enable-management-policies=false"];
    if items(&container["args"]).iter().any(|argument| flags.contains(&text(argument))) {
        return true;
    }
    items(&container["env"])
        .iter()
        .any(|variable| variable["name"] == "ENABLE_MANAGEMENT_POLICIES" && variable["value"] == "false")
}

/// Turns a 403 into the default value, such as an empty list or None.
pub fn default_if_forbidden<T: Default>(answer: Result<T, ApiError>) -> Result<T, ApiError> {
    match answer {
        Err(ApiError::Refused { code: 403, .. }) => Ok(T::default()),
        answer => answer,
    }
}
