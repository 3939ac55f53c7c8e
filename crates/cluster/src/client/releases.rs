//! Finds the installed releases of our own Helm chart, so that a command converts with the same rules as the server.
//! The rules are a *pack*, which describes a provider upgrade, and the user's *decisions*: value mappings and accepted
//! findings. Both are read from the arguments of the server's Deployment.

use anyhow::{Context, bail};
use futures::TryStreamExt;
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::{FieldPath, Object};
use linode_migrate_core::rules::{Acceptance, Decisions, Pack, TableEntry, decompress_pack};
use serde::Deserialize;
use serde_json::Value;

use super::{ApiError, Cluster, Collection};

const NOTE_PACK_UNCHECKED: &str =
    "The installed chart's pack was not checked: these credentials may not list Deployments.";
const NOTE_CHART_LACKS_DECISIONS: &str = "The chart lacks some of these decisions, and its webhook does the converting. Give them to `helm upgrade` too.";

/// One installation of our chart, as its Deployment shows it.
pub struct ChartRelease {
    /// The Deployment's name, which its webhook configurations have too.
    pub name: String,
    /// The name of the Helm release.
    pub helm_release_name: String,
    pub namespace: String,
    pack: Pack,
}

impl Cluster {
    /// Replaces `self.pack`, the command's own pack, by the installed chart's if there is one. Then adds the command's
    /// `decisions`. Fails if the two packs conflict, as `choose_release` says. Returns notes for the user.
    pub async fn use_installed_pack(
        &mut self,
        user_chose_pack: bool,
        decisions: &Decisions,
    ) -> anyhow::Result<Vec<String>> {
        let mut notes = Vec::new();
        let releases = self.chart_releases().await?;
        if releases.is_none() {
            notes.push(NOTE_PACK_UNCHECKED.to_owned());
        }
        let releases = releases.unwrap_or_default();
        let mut pack = match self.choose_release(&releases, user_chose_pack)? {
            Some(release) => {
                if !release.pack.user_decisions.includes(decisions) {
                    notes.push(NOTE_CHART_LACKS_DECISIONS.to_owned());
                }
                self.pack_to_take_from(release, user_chose_pack)
            }
            None => (*self.pack).clone(),
        };
        pack.add_decisions(decisions)?;
        self.pack = pack.into();
        Ok(notes)
    }

    /// The release that runs `self.pack`, or else the only release if the user chose no pack. None if there is no
    /// release. Fails if there are releases and none qualifies.
    fn choose_release<'a>(
        &self,
        releases: &'a [ChartRelease],
        user_chose_pack: bool,
    ) -> anyhow::Result<Option<&'a ChartRelease>> {
        if let Some(same) = releases.iter().find(|release| release.runs_pack(&self.pack)) {
            return Ok(Some(same));
        }
        if !user_chose_pack && releases.len() == 1 {
            return Ok(releases.first());
        }
        let Some(ChartRelease { name, namespace, pack, .. }) = releases.first() else { return Ok(None) };
        let difference = if pack.name == self.pack.name { " with other kinds or rules" } else { "" };
        bail!(
            "this command has the pack {}, but the chart installed as {namespace}/{name} runs the pack {}{difference}. \
             Nothing was changed. Name the installed pack with `--pack`, or upgrade the chart with this one",
            self.pack.name,
            pack.name
        )
    }

    /// The release's pack, plus the waivers of a pack that the user chose. A waiver only says that a schema change
    /// needs no rule, so it changes no conversion.
    fn pack_to_take_from(&self, release: &ChartRelease, user_chose_pack: bool) -> Pack {
        let mut pack = release.pack.clone();
        if user_chose_pack {
            pack.waivers.extend(self.pack.waivers.clone());
        }
        pack
    }

    /// The installed releases. None if these credentials cannot tell whether there are any.
    pub async fn chart_releases(&self) -> anyhow::Result<Option<Vec<ChartRelease>>> {
        let client = self.client();
        let deployments = match self.our_deployments(None).await? {
            Some(in_all_namespaces) => in_all_namespaces,
            // When we run as the chart's Job, RBAC allows only our own namespace.
            None => match self.our_deployments(Some(client.default_namespace())).await? {
                Some(in_own_namespace) if !in_own_namespace.is_empty() => in_own_namespace,
                // The chart may be installed in a namespace that we cannot see.
                _ => return Ok(None),
            },
        };
        let releases = deployments.iter().map(ChartRelease::read).collect::<anyhow::Result<Vec<_>>>()?;
        Ok(Some(releases))
    }

    /// The chart's Deployments in one namespace, or in all. None if these credentials may not list them.
    async fn our_deployments(&self, namespace: Option<&str>) -> anyhow::Result<Option<Vec<Value>>> {
        let selector = format!("app.kubernetes.io/name={TOOL}");
        let collection = Collection::new("apps/v1", namespace, "deployments");
        match self.list(collection, Some(&selector)).try_collect::<Vec<_>>().await {
            Ok(deployments) => Ok(Some(deployments)),
            Err(ApiError::Refused { code: 403, .. }) => Ok(None),
            Err(error) => Err(error).context("cannot look for the installed chart"),
        }
    }
}

impl ChartRelease {
    fn read(deployment: &Value) -> anyhow::Result<Self> {
        let name = deployment.name().to_owned();
        let helm_release_name = deployment.label("app.kubernetes.io/instance").unwrap_or_default().to_owned();
        let namespace = deployment.namespace().to_owned();
        let pod = PodSpec::deserialize(&deployment["spec"]["template"]["spec"]).unwrap_or_default();
        let pack = pod
            .pack()
            .with_context(|| format!("cannot read the pack of the Deployment {namespace}/{name}"))?;
        Ok(Self { name, helm_release_name, namespace, pack })
    }

    /// Whether this release's pack has the same name, kinds and rules as `pack`.
    pub fn runs_pack(&self, pack: &Pack) -> bool {
        self.pack.name == pack.name && rule_outline(&self.pack) == rule_outline(pack)
    }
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

impl PodSpec {
    /// The value of each argument with this prefix: `--map=` and the argument `--map=x` give `x`.
    fn flag_values(&self, prefix: &str) -> Vec<String> {
        let arguments = self.containers.iter().flat_map(|container| &container.args);
        let values = arguments.filter_map(|argument| argument.strip_prefix(prefix));
        // The chart doubles each `$`, as Kubernetes would expand it.
        values.map(|value| value.replace("$$", "$")).collect()
    }

    /// The pack that the server runs with these arguments, including its decisions.
    fn pack(&self) -> anyhow::Result<Pack> {
        // The chart passes a custom pack either compressed and split over several arguments, or as plain YAML.
        let pieces = self.flag_values("--pack-piece=");
        let mut pack = if !pieces.is_empty() {
            Pack::from_yaml(&decompress_pack(&pieces)?)?
        } else if let Some(yaml) = self.flag_values("--pack-text=").first() {
            Pack::from_yaml(yaml)?
        } else {
            Pack::built_in()?
        };
        let mut decisions = Decisions { entries: Vec::new(), accepted: Vec::new() };
        for entry in self.flag_values("--map=") {
            decisions.entries.push(entry.parse::<TableEntry>()?);
        }
        for acceptance in self.flag_values("--decision=") {
            decisions.accepted.push(acceptance.parse::<Acceptance>()?);
        }
        pack.add_decisions(&decisions)?;
        // A pack can include the rules of the previous provider upgrade. `Cluster::new` drops them too.
        Ok(pack.without_previous_upgrade_rules())
    }
}

/// A kind of a pack, or one rule of that kind.
#[derive(PartialEq)]
struct OutlineEntry<'a> {
    crd: String,
    /// None in the entry for the kind itself, which may have no rules.
    rule: Option<&'a str>,
    fields: Vec<&'a FieldPath>,
}

/// Each kind's rules and their fields, for comparing packs. The rest of a pack, such as its value mappings and its
/// wording, is left out, because it may change during a migration.
fn rule_outline(pack: &Pack) -> Vec<OutlineEntry<'_>> {
    let mut outline = Vec::new();
    for kind in pack.kinds() {
        outline.push(OutlineEntry { crd: kind.crd_name(), rule: None, fields: Vec::new() });
        for rule in pack.rules_for(kind) {
            let fields = rule.field_changes().map(|change| change.old).collect();
            outline.push(OutlineEntry { crd: kind.crd_name(), rule: Some(rule.id.as_str()), fields });
        }
    }
    outline.sort_by(|a, b| (&a.crd, a.rule).cmp(&(&b.crd, b.rule)));
    outline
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
            ChartRelease::read(&json!({"spec": {"template": {"spec": pod}}})).unwrap()
        };
        let pack = Pack::built_in().unwrap().without_previous_upgrade_rules();
        assert!(ChartRelease::read(&json!({})).unwrap().runs_pack(&pack));
        assert!(installed("ap-south-1: ap-south", "xx-new-1: xx-new").runs_pack(&pack));
        for (from, to) in [
            ("name: provider-linode-v4", "name: mine"),
            ("plural: ips", "plural: addresses"),
            ("field: dashboardUrl", "field: kubeconfig"),
        ] {
            assert!(!installed(from, to).runs_pack(&pack), "{to}");
        }
    }
}
