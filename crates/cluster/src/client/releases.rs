//! Finds the installed releases of our Helm chart, so that a command uses the server's rule pack and decisions.
//! A pack describes what a provider release changes. Decisions are the user's value mappings and accepted findings.
//! Both are read from the arguments of the server's Deployment, which give the pack in every version of the chart.

use anyhow::{Context, bail};
use futures::TryStreamExt;
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::{FieldPath, Object};
use linode_migrate_core::rules::{Decisions, Pack, unpack};
use serde::Deserialize;
use serde_json::Value;

use super::{ApiError, Cluster, Collection};

pub struct Release {
    /// The Deployment's name, which its webhook configurations have too.
    pub name: String,
    /// The name of the Helm release.
    pub instance: String,
    pub namespace: String,
    pack: Pack,
}

/// What we read of the Deployment's Pod template.
#[derive(Default, Deserialize)]
struct PodSpec {
    containers: Vec<Container>,
}

#[derive(Deserialize)]
struct Container {
    #[serde(default)]
    args: Vec<String>,
}

impl Release {
    fn read(deployment: &Value) -> anyhow::Result<Self> {
        let pod = PodSpec::deserialize(&deployment["spec"]["template"]["spec"]).unwrap_or_default();
        let arguments = pod.containers.iter().flat_map(|container| &container.args);
        // The chart doubles each `$`, as Kubernetes would expand it.
        let values = |flag| {
            arguments
                .clone()
                .filter_map(move |argument| Some(argument.strip_prefix(flag)?.replace("$$", "$")))
        };
        let pack = || {
            let pieces: Vec<_> = values("--pack-piece=").collect();
            let yaml = if pieces.is_empty() { values("--pack-text=").next() } else { Some(unpack(&pieces)?) };
            let mut pack = yaml.map_or_else(Pack::built_in, |yaml| Pack::from_yaml(&yaml))?;
            let entries = values("--map=").map(|entry| entry.parse()).collect::<Result<_, _>>()?;
            let accepted =
                values("--decision=").map(|decision| decision.parse()).collect::<Result<_, _>>()?;
            pack.add_decisions(&Decisions { entries, accepted }).map(|()| pack.for_cluster())
        };
        let instance = deployment.label("app.kubernetes.io/instance").unwrap_or_default();
        let [name, instance, namespace] =
            [deployment.name(), instance, deployment.namespace()].map(str::to_owned);
        let pack =
            pack().with_context(|| format!("cannot read the pack of the Deployment {namespace}/{name}"))?;
        Ok(Self { name, instance, namespace, pack })
    }

    /// Whether this release's pack has the same name, kinds and rules as `pack`.
    pub fn runs(&self, pack: &Pack) -> bool {
        self.pack.name == pack.name && coverage(&self.pack) == coverage(pack)
    }
}

/// Each kind's rules and their fields, for comparing packs. Lookup tables, waivers and wording are left out, because
/// they may change during a migration.
fn coverage(pack: &Pack) -> Vec<(String, &str, Vec<&FieldPath>)> {
    let mut covered = Vec::new();
    for kind in pack.kinds() {
        covered.push((kind.crd_name(), "", Vec::new()));
        for rule in pack.rules_for(kind) {
            covered.push((kind.crd_name(), &rule.id, rule.fields().map(|change| change.old).collect()));
        }
    }
    covered.sort_by(|a, b| (&a.0, a.1).cmp(&(&b.0, b.1)));
    covered
}

impl Cluster {
    /// The installed releases. None if these credentials may not list all Deployments, and their namespace shows none.
    pub async fn releases(&self) -> anyhow::Result<Option<Vec<Release>>> {
        let ours = format!("app.kubernetes.io/name={TOOL}");
        // The chart's Job may look in its own namespace only.
        let client = self.client();
        for namespace in [None, Some(client.default_namespace())] {
            let deployments = Collection::new("apps/v1", namespace, "deployments");
            match self.list(deployments, Some(&ours)).try_collect::<Vec<_>>().await {
                Ok(found) if namespace.is_none() || !found.is_empty() => {
                    return found.iter().map(Release::read).collect::<Result<_, _>>().map(Some);
                }
                Ok(_) | Err(ApiError::Refused { code: 403, .. }) => {}
                Err(error) => return Err(error).context("cannot look for the installed chart"),
            }
        }
        Ok(None)
    }

    /// Switches to the installed chart's pack and decisions, and adds the user's decisions. `is_named` says that the
    /// user chose a pack, which must then match the chart's. Returns notes on what was not checked or does not match.
    pub async fn use_installed_pack(
        &mut self,
        is_named: bool,
        decisions: &Decisions,
    ) -> anyhow::Result<Vec<String>> {
        let releases = self.releases().await?;
        let mut notes = Vec::new();
        let mut pack = (*self.pack).clone();
        match releases.as_deref().map(|releases| self.choose_release(releases, is_named)).transpose()? {
            None => notes.push(
                "The installed chart's pack was not checked: these credentials may not list Deployments.",
            ),
            // The chart is not installed.
            Some(None) => {}
            Some(Some(release)) => {
                let named = std::mem::replace(&mut pack, release.pack.clone());
                // A waiver changes no conversion, so the chart need not have it.
                if is_named {
                    pack.waivers.extend(named.waivers);
                }
                if !pack.decided.includes(decisions) {
                    notes.push("The chart lacks some of these decisions, and its webhook does the converting. Give them to `helm upgrade` too.");
                }
            }
        }
        pack.add_decisions(decisions)?;
        self.pack = pack.into();
        Ok(notes.into_iter().map(str::to_owned).collect())
    }

    /// The release that runs our pack, or else the only release if the user chose no pack. None if there is no release.
    fn choose_release<'a>(
        &self,
        releases: &'a [Release],
        is_named: bool,
    ) -> anyhow::Result<Option<&'a Release>> {
        if let Some(same) = releases.iter().find(|release| release.runs(&self.pack)) {
            return Ok(Some(same));
        }
        if !is_named && releases.len() == 1 {
            return Ok(releases.first());
        }
        let Some(Release { name, namespace, pack, .. }) = releases.first() else { return Ok(None) };
        let difference = if pack.name == self.pack.name { " with other kinds or rules" } else { "" };
        bail!(
            "this command has the pack {}, but the chart installed as {namespace}/{name} runs the pack {}{difference}. \
             Nothing was changed. Name the installed pack with `--pack`, or upgrade the chart with this one",
            self.pack.name,
            pack.name
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use linode_migrate_core::rules::DEFAULT_PACK;

    #[test]
    fn a_pack_differs_by_its_name_kinds_or_rules_and_not_by_its_tables() {
        let installed = |from: &str, to: &str| {
            assert!(DEFAULT_PACK.text.contains(from));
            let argument = format!("--pack-text={}", DEFAULT_PACK.text.replace(from, to).replace('$', "$$"));
            let pod = json!({"containers": [{"args": ["serve", argument]}]});
            Release::read(&json!({"spec": {"template": {"spec": pod}}})).unwrap()
        };
        let pack = Pack::built_in().unwrap().for_cluster();
        assert!(Release::read(&json!({})).unwrap().runs(&pack));
        assert!(installed("ap-south-1: ap-south", "xx-new-1: xx-new").runs(&pack));
        for (from, to) in [
            ("name: provider-linode-v4", "name: mine"),
            ("plural: ips", "plural: addresses"),
            ("field: dashboardUrl", "field: kubeconfig"),
        ] {
            assert!(!installed(from, to).runs(&pack), "{to}");
        }
    }
}
