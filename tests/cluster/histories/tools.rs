//! Delivering many manifests, each with its own tool. kubectl and Helm are the real ones.

use std::collections::BTreeMap;
use std::sync::Mutex;

use harness::source::{Apply, try_compose};
use harness::syncs::Sync;
use harness::{ControlPlane, estate, in_parallel};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Kubectl(Apply),
    KubectlReplace,
    Helm(Apply),
    Synced(Sync),
    Composite,
}

impl Tool {
    pub const ALL: [Self; 9] = [
        Self::Kubectl(Apply::ClientSide),
        Self::Kubectl(Apply::ServerSide),
        Self::KubectlReplace,
        Self::Helm(Apply::ClientSide),
        Self::Helm(Apply::ServerSide),
        Self::Synced(Sync::ArgoCd),
        Self::Synced(Sync::ArgoCdReplacing),
        Self::Synced(Sync::Flux),
        Self::Composite,
    ];

    pub fn is_client_side_helm(self) -> bool {
        matches!(self, Self::Helm(apply) if apply.is_client_side())
    }

    pub fn replaces(self) -> bool {
        matches!(self, Self::KubectlReplace | Self::Synced(Sync::ArgoCdReplacing))
    }
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// Returns why each delivery failed that did, by the object's name.
pub fn deliver(cluster: &ControlPlane, deliveries: &[(Tool, Value)]) -> BTreeMap<String, String> {
    let refusals = Mutex::new(BTreeMap::new());
    // Starting kubectl costs more than its requests, so one run takes every manifest with the same arguments.
    let batches = Mutex::new(BTreeMap::<_, Vec<_>>::new());
    in_parallel(deliveries.len(), 3, |index| {
        let (tool, manifest) = &deliveries[index];
        let (kind, name) = (manifest["kind"].as_str().unwrap(), name_of(manifest));
        let with_kubectl = |arguments: &'static str, manifest: Value| {
            batches.lock().unwrap().entry((arguments, kind)).or_default().push(manifest);
        };
        let outcome = match *tool {
            Tool::Kubectl(Apply::ClientSide) => return with_kubectl("apply", manifest.clone()),
            Tool::Kubectl(Apply::ServerSide) => {
                return with_kubectl("apply --server-side --force-conflicts", manifest.clone());
            }
            Tool::KubectlReplace => {
                let verb = if cluster.api.find(kind, name).is_some() { "replace" } else { "create" };
                return with_kubectl(verb, manifest.clone());
            }
            Tool::Synced(sync @ Sync::ArgoCd) => sync.prune_first(cluster, manifest).map(|()| {
                with_kubectl("apply --field-manager=argocd-controller", sync.with_tracking(manifest));
            }),
            Tool::Synced(sync) => sync.run(cluster, manifest),
            Tool::Helm(apply) => {
                let forces = if tool.is_client_side_helm() { "" } else { "--force-conflicts" };
                let output = apply.upgrade_with(
                    cluster,
                    name,
                    Some(manifest),
                    &format!("--disable-openapi-validation {forces}"),
                );
                if output.code == 0 { Ok(()) } else { Err(output.stderr) }
            }
            Tool::Composite => {
                try_compose(&cluster.api, manifest, false).map_err(|failure| failure.to_string())
            }
        };
        refusals.lock().unwrap().extend(outcome.err().map(|why| (name.to_owned(), why)));
    });
    let mut refusals = refusals.into_inner().unwrap();
    for ((arguments, _), manifests) in batches.into_inner().unwrap() {
        let output = cluster
            .kubectl_with(&format!("{arguments} -f - -o name --validate=false"), &estate::list(&manifests));
        for name in
            manifests.iter().map(name_of).filter(|name| !output.stdout.contains(&format!("/{name}\n")))
        {
            let why = output.stderr.lines().rfind(|line| line.contains(&format!("{name:?}")));
            refusals.insert(name.to_owned(), why.unwrap_or(&output.stderr).to_owned());
        }
    }
    refusals
}
