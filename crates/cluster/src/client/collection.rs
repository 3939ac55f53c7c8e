//! Builds the URL of a collection: all objects of one kind, in one namespace or in the whole cluster.

use linode_migrate_core::rules::Kind;

#[derive(Clone, Debug)]
pub struct Collection {
    /// Builds the HTTP requests for the collection and its objects. It sends nothing.
    pub(super) requests: kube::core::Request,
}

impl Collection {
    fn at(path: impl Into<String>) -> Self {
        Self { requests: kube::core::Request::new(path) }
    }

    pub fn new(api_version: &str, namespace: Option<&str>, plural: &str) -> Self {
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let scope = namespace.map(|namespace| format!("namespaces/{namespace}/")).unwrap_or_default();
        Self::at(format!("/{root}/{api_version}/{scope}{plural}"))
    }

    pub fn of(kind: &Kind) -> Self {
        Self::new(&kind.api_version(), None, &kind.plural)
    }

    pub fn of_crossplane(plural: &str) -> Self {
        Self::new("apiextensions.crossplane.io/v1", None, plural)
    }

    /// The `StoreConfig`s of the provider of `kind`. Their API group is that of `kind` without its first label:
    /// `database.linode.upbound.io` gives `linode.upbound.io`.
    pub fn store_configs_of(kind: &Kind) -> Self {
        let group = match kind.group.split_once('.') {
            Some((_first_label, rest)) => rest,
            None => kind.group.as_str(),
        };
        Self::new(&format!("{group}/v1alpha1"), None, "storeconfigs")
    }

    /// For discovery: `get` with a version as the name returns that version's resources.
    pub fn versions_of(group: &str) -> Self {
        if group.is_empty() { Self::at("/api") } else { Self::at(format!("/apis/{group}")) }
    }

    /// For discovery: `get` with a group as the name returns that group's versions.
    pub fn groups() -> Self {
        Self::at("/apis")
    }

    pub fn crds() -> Self {
        Self::new("apiextensions.k8s.io/v1", None, "customresourcedefinitions")
    }

    /// The collections of `ValidatingAdmissionPolicyBinding` and `ValidatingAdmissionPolicy`, in that order.
    pub fn admission_policies() -> [Self; 2] {
        ["validatingadmissionpolicybindings", "validatingadmissionpolicies"]
            .map(|plural| Self::new("admissionregistration.k8s.io/v1", None, plural))
    }

    /// The collections of the mutating and the validating webhook configurations, in that order.
    pub fn webhook_configurations() -> [Self; 2] {
        ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"]
            .map(|plural| Self::new("admissionregistration.k8s.io/v1", None, plural))
    }
}
