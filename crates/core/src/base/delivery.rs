//! A table of the delivery tools (kubectl, Helm, Flux, Argo CD and others), and how to recognize each from an object's
//! `managedFields`. A *source* is such a tool that applies an object. Any client can send any field manager name, so
//! the name only decides how we interpret a write, and never whether we allow it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::metadata::ManagedFields;
use super::names::TOOL;
use super::object::{LAST_APPLIED, Object};
use super::path::FieldPath;

pub const ARGO_CD_TRACKING: &str = "argocd.argoproj.io/tracking-id";
pub const ARGO_CD_OPTIONS: &str = "argocd.argoproj.io/sync-options";

/// How a source turns its manifest into a request. That decides what becomes of the fields that the manifest lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Method {
    /// Server-side apply. Sets the manifest's fields, and removes the fields and list members that the manifest has
    /// dropped and no other manager owns.
    ServerSide,
    /// `kubectl apply`. Sets the manifest's fields, and removes those that only the last-applied annotation has.
    ClientSide,
    /// Helm without server-side apply (*client-side Helm*). Sends the difference between the last release's manifest
    /// and the new one, and so nothing for an existing object that it adopts.
    ManifestDiff,
    /// Sets the manifest's fields, and removes nothing.
    Merge,
    /// Overwrites the whole object.
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Kubectl,
    Helm,
    FluxHelm,
    FluxKustomize,
    ArgoCd,
    Composite,
    Terraform,
    Kapp,
    Kpt,
}

struct ToolProfile {
    tool: Tool,
    /// The tool's field manager names. A client-side or server-side apply is recognized under any name.
    managers: &'static [&'static str],
    /// How the tool writes when it uses neither client-side nor server-side apply.
    method: Option<Method>,
    /// Whether a write by `method` shows that the tool will write again. People also create and replace by hand.
    is_recurring: bool,
    /// Prefixes of the labels and annotations by which the tool finds objects to prune.
    tracking_keys: &'static [&'static str],
    /// The key and value of the annotation that makes the tool skip an object when it prunes.
    prune_exemption: Option<(&'static str, &'static str)>,
}

/// The defaults for a row of [`TOOLS`].
const fn profile(tool: Tool) -> ToolProfile {
    ToolProfile {
        tool,
        managers: &[],
        method: None,
        is_recurring: true,
        tracking_keys: &[],
        prune_exemption: None,
    }
}

const TOOLS: [ToolProfile; 9] = [
    ToolProfile {
        managers: &["kubectl-create", "kubectl-replace"],
        method: Some(Method::Replace),
        is_recurring: false,
        tracking_keys: &[LAST_APPLIED, "applyset.kubernetes.io/"],
        ..profile(Tool::Kubectl)
    },
    // Helm prunes by its release record, so its labels and annotations are not tracking keys.
    // It adopts only an object that has them.
    ToolProfile {
        managers: &["helm"],
        method: Some(Method::ManifestDiff),
        prune_exemption: Some(("helm.sh/resource-policy", "keep")),
        ..profile(Tool::Helm)
    },
    ToolProfile {
        managers: &["helm-controller"],
        method: Some(Method::ManifestDiff),
        tracking_keys: &["helm.toolkit.fluxcd.io/name"],
        ..profile(Tool::FluxHelm)
    },
    ToolProfile {
        managers: &["kustomize-controller"],
        tracking_keys: &["kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/checksum"],
        prune_exemption: Some(("kustomize.toolkit.fluxcd.io/prune", "disabled")),
        ..profile(Tool::FluxKustomize)
    },
    // Argo CD applies under the first name. A replace gets the second, which is the name of its binary.
    ToolProfile {
        managers: &["argocd-controller", "argocd-application-controller"],
        method: Some(Method::Replace),
        tracking_keys: &[
            "app.kubernetes.io/instance",
            "argocd.argoproj.io/instance",
            ARGO_CD_TRACKING,
            "argocd.argoproj.io/installation-id",
        ],
        prune_exemption: Some((ARGO_CD_OPTIONS, "Prune=false,Delete=false")),
        ..profile(Tool::ArgoCd)
    },
    // A composite in `Resources` mode. Crossplane's other controllers write under this name too.
    ToolProfile {
        managers: &["crossplane"],
        method: Some(Method::Merge),
        is_recurring: false,
        ..profile(Tool::Composite)
    },
    // Terraform creates objects, and never adopts an existing one.
    ToolProfile { managers: &["Terraform"], ..profile(Tool::Terraform) },
    ToolProfile { tracking_keys: &["kapp.k14s.io/"], ..profile(Tool::Kapp) },
    ToolProfile { tracking_keys: &["config.k8s.io/owning-inventory"], ..profile(Tool::Kpt) },
];

fn profile_of(manager: &str) -> Option<&'static ToolProfile> {
    TOOLS.iter().find(|profile| profile.managers.contains(&manager))
}

impl Tool {
    pub fn of(manager: &str) -> Option<Self> {
        profile_of(manager).map(|profile| profile.tool)
    }

    pub fn managers(self) -> &'static [&'static str] {
        TOOLS.iter().find(|profile| profile.tool == self).map_or(&[], |profile| profile.managers)
    }

    /// Whether the `managedFields` entry is this tool's.
    pub fn wrote(self, entry: ManagedFields<'_>) -> bool {
        Self::of(entry.manager) == Some(self)
    }

    pub fn has_written(self, object: &Value) -> bool {
        object.managed_fields().any(|entry| self.wrote(entry))
    }
}

impl Method {
    /// How the tool with this field manager name writes when it uses neither client-side nor server-side apply.
    pub fn of_manager(manager: &str) -> Option<Self> {
        profile_of(manager)?.method
    }
}

pub fn is_tracking_key(key: &str) -> bool {
    TOOLS.iter().flat_map(|profile| profile.tracking_keys).any(|prefix| key.starts_with(prefix))
}

/// The key and value of each annotation that tells a tool never to prune an object.
pub fn prune_exemptions() -> impl Iterator<Item = (&'static str, &'static str)> {
    TOOLS.iter().filter_map(|profile| profile.prune_exemption)
}

/// A `managedFields` entry that a delivery tool wrote, as opposed to the provider, us or a one-off edit.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub entry: ManagedFields<'a>,
    pub method: Method,
}

impl<'a> Source<'a> {
    /// The sources among the object's `managedFields` entries.
    pub fn all(object: &'a Value) -> impl Iterator<Item = Self> {
        let last_applied = FieldPath::from_keys(&["metadata", "annotations", LAST_APPLIED]);
        object.managed_fields().filter_map(move |entry| Self::of_entry(object, entry, &last_applied))
    }

    /// The source that wrote `entry`. None if no delivery tool did. `last_applied` is the path of that annotation.
    fn of_entry(object: &Value, entry: ManagedFields<'a>, last_applied: &FieldPath) -> Option<Self> {
        // The provider applies too, when it resolves references.
        let is_provider = entry.manager.starts_with("managed.crossplane.io/");
        if entry.manager == TOOL || is_provider || entry.subresource.is_some() {
            return None;
        }
        // Argo CD can apply or replace. If the object has the last-applied annotation, it counts as applying.
        let is_argo_cd_apply = Tool::ArgoCd.wrote(entry) && object.annotation(LAST_APPLIED).is_some();
        if entry.is_apply {
            Some(Self { entry, method: Method::ServerSide })
        } else if is_argo_cd_apply || entry.owns(last_applied) {
            Some(Self { entry, method: Method::ClientSide })
        } else {
            // A manager for which the table has no method made a one-off edit.
            Method::of_manager(entry.manager).map(|method| Self { entry, method })
        }
    }

    pub fn manager(self) -> &'a str {
        self.entry.manager
    }

    pub fn owns(self, path: &FieldPath) -> bool {
        self.entry.owns(path)
    }

    /// Whether the entry shows that its tool will write the object again.
    pub fn is_recurring(self) -> bool {
        match self.method {
            // An apply that sets only metadata does not deliver the object.
            Method::ServerSide => self.owns(&FieldPath::from_keys(&["spec"])),
            Method::ClientSide => true,
            Method::ManifestDiff | Method::Merge | Method::Replace => {
                profile_of(self.manager()).is_some_and(|profile| profile.is_recurring)
            }
        }
    }
}

/// The entries of the sources that own `path` and use server-side apply or client-side Helm. Neither method stores its
/// manifest on the object.
pub fn appliers_of<'a>(object: &'a Value, path: &'a FieldPath) -> impl Iterator<Item = ManagedFields<'a>> {
    Source::all(object)
        .filter(|source| {
            matches!(source.method, Method::ServerSide | Method::ManifestDiff) && source.owns(path)
        })
        .map(|source| source.entry)
}
