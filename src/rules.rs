//! The `rules` commands, for writing and verifying rule packs. A pack describes the changes between two releases of a
//! provider's CRDs, and how to convert objects.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{anyhow, bail, ensure};
use clap::{Args, Subcommand};
use linode_migrate_core::admission::registration;
use linode_migrate_core::authoring::{self, CrdSet};
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::openapi::{Endpoint, crd_with_both_versions};
use linode_migrate_core::rules::{DEFAULT_PACK, Pack, compress_pack};
use linode_migrate_core::syntax::yaml;
use linode_migrate_files::read_crds;
use serde_json::{Value, json};

use crate::Exit;
use crate::kinds_in_use::KindsInUse;
use crate::output::{TextOrJson, print};
use crate::pack_options::PackOptions;

const PACK_SCHEMA: &str = include_str!("../conversions/pack.schema.json");
/// The chart passes a small pack as one command-line argument, which Linux limits to 128 KiB.
const MAX_PLAIN_PACK_KIB: usize = 120;
/// The limit for a compressed pack. Helm's release Secret holds 1 MiB, and has the pack three times: in the values, the
/// Deployment and the Job.
const MAX_COMPRESSED_PACK_KIB: usize = 256;

#[derive(Subcommand)]
pub enum Command {
    /// List the breaking changes between two sets of CRDs
    #[command(after_help = "Exits 0 whatever it finds, 2 on unreadable input.")]
    Diff {
        #[command(flatten)]
        releases: Releases,
        /// How to print the changes
        #[arg(long, value_enum, default_value = "text")]
        format: TextOrJson,
        /// Print a pack instead, with a rule for every change
        #[arg(long, conflicts_with = "format")]
        draft: bool,
        #[command(flatten)]
        kinds_in_use: KindsInUse,
    },
    /// Check that a pack covers the changes between two sets of CRDs, and that converted objects are valid under the
    /// new CRDs
    #[command(after_help = "Exits 0 when the pack passes, 1 with problems, 2 on unreadable input.")]
    Verify {
        #[command(flatten)]
        releases: Releases,
        /// How to print the result
        #[arg(long, value_enum, default_value = "text")]
        format: TextOrJson,
        #[command(flatten)]
        pack: PackOptions,
        #[command(flatten)]
        kinds_in_use: KindsInUse,
    },
    /// For each kind that the pack gives a `newVersion`, print a CRD that serves both versions and uses the conversion
    /// webhook
    Crds {
        #[command(flatten)]
        releases: Releases,
        /// The name of the chart's Service
        #[arg(long, default_value = TOOL)]
        service: String,
        /// The namespace of the chart's release
        #[arg(long, default_value = TOOL)]
        namespace: String,
        #[command(flatten)]
        pack: PackOptions,
    },
    /// Print the chart's `pack` value: the pack, its webhook rules, and the resources for the chart's RBAC rules
    Chart(PackOptions),
    /// Check a pack and print it, for instance to extend a built-in one
    Show(PackOptions),
    /// Print the JSON Schema of packs, for editors
    Schema,
}

#[derive(Args)]
pub struct Releases {
    /// The CRDs before the change: a file, a directory, an .xpkg file, or REGISTRY/REPOSITORY:TAG
    old: PathBuf,
    /// The CRDs after it
    new: PathBuf,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Exit> {
        let output = match self {
            Self::Diff { releases, format, draft, kinds_in_use } => {
                list_changes_or_draft_pack(&releases, kinds_in_use, format, draft)?
            }
            // Only `verify` can end with work left, so it prints its own output.
            Self::Verify { releases, format, pack, kinds_in_use } => {
                return verify(&releases, kinds_in_use, pack, format);
            }
            Self::Crds { releases, service, namespace, pack } => {
                two_version_crds(&releases, pack, &Endpoint { name: &service, namespace: &namespace })?
            }
            Self::Chart(pack) => chart_pack_value(pack)?,
            Self::Show(pack) => {
                let (_checked_pack, text) = pack.load_with_text()?;
                text
            }
            Self::Schema => PACK_SCHEMA.to_owned(),
        };
        print(&output)?;
        Ok(Exit::Done)
    }
}

fn list_changes_or_draft_pack(
    releases: &Releases,
    kinds_in_use: KindsInUse,
    format: TextOrJson,
    drafts_pack: bool,
) -> anyhow::Result<String> {
    let (mut old, mut new) = releases.read()?;
    kinds_in_use.drop_unused_crds(&mut old, &mut new)?;
    // A pack could choose which versions of a kind to compare, but this command has none.
    let pack = None;
    let changes = authoring::compare(&old, &new, pack);
    if drafts_pack {
        return Ok(authoring::draft(&changes, &old, &new));
    }
    Ok(match format {
        TextOrJson::Text => changes.to_string(),
        TextOrJson::Json => format!("{:#}\n", changes.to_json()),
    })
}

fn verify(
    releases: &Releases,
    kinds_in_use: KindsInUse,
    options: PackOptions,
    format: TextOrJson,
) -> anyhow::Result<Exit> {
    let pack = options.load()?;
    let (mut old, mut new) = releases.read()?;
    kinds_in_use.drop_unused_crds(&mut old, &mut new)?;
    let verification = authoring::verify(&pack, &old, &new);
    match format {
        TextOrJson::Text => print(&verification.to_string())?,
        TextOrJson::Json => print(&format!("{:#}\n", json!(verification)))?,
    }
    Ok(if verification.passes() { Exit::Done } else { Exit::WorkLeft })
}

fn two_version_crds(
    releases: &Releases,
    options: PackOptions,
    endpoint: &Endpoint<'_>,
) -> anyhow::Result<String> {
    let pack = options.load()?;
    let (old, new) = releases.read()?;
    let has_kind_with_new_version = pack.kinds_with_new_version().next().is_some();
    ensure!(
        has_kind_with_new_version,
        "no kind in the pack {} has a `newVersion`. A conversion webhook runs only between two API versions; \
         a change in place goes through the chart's admission webhooks",
        pack.name
    );
    let mut merged_crds = Vec::new();
    for (kind, new_version) in pack.kinds_with_new_version() {
        if let Some(old_crd) = old.crd(kind)
            && let Some(new_crd) = new.crd(kind)
            && let Some(merged_crd) = crd_with_both_versions((kind, new_version), old_crd, new_crd, endpoint)
        {
            merged_crds.push(merged_crd);
        } else {
            bail!("{} needs {} in OLD and {new_version} in NEW", kind.crd_name(), kind.version);
        }
    }
    yaml::print(&merged_crds).map_err(|problem| anyhow!(problem.cause))
}

/// Builds the JSON that users pass to this tool's Helm chart as its `pack` value. It holds both the pack and the
/// webhook rules derived from it, so that the two cannot drift apart.
fn chart_pack_value(options: PackOptions) -> anyhow::Result<String> {
    let (pack, text) = options.load_with_text()?;
    if let Some((rule, _)) = pack.kinds().find_map(|kind| pack.rebuild_of(kind)) {
        bail!("the rule {} is a `rebuild`, which works on files only. Use `convert`", rule.id);
    }
    let names = names_allowed_in_chart_values(&pack);
    // A pack can include the rules of the previous provider upgrade, to convert older files. The webhooks leave those
    // out.
    let mut value = registration::chart_config(&pack.without_previous_upgrade_rules());
    value["names"] = names;
    for (key, field) in fields_that_carry_pack(text)? {
        value[key] = field;
    }
    Ok(format!("{value:#}\n"))
}

/// The chart checks the user's values against these, so that a mistyped name fails in Helm and not in the server.
fn names_allowed_in_chart_values(pack: &Pack) -> Value {
    json!({
        // What a user can accept, such as `monthly-window`, and the kinds of the objects to accept it for.
        "decisions": pack.decision_ids().collect::<Vec<_>>(),
        "kinds": pack.kinds_that_take_decisions().collect::<BTreeSet<_>>(),
        // The lookup tables that a user can extend, such as `regions`.
        "tables": pack.table_names,
    })
}

/// The fields that pass the pack's YAML text to the chart: whole if it is small, or else compressed and in pieces.
fn fields_that_carry_pack(text: String) -> anyhow::Result<Vec<(&'static str, Value)>> {
    // The chart escapes each `$` as `$$`, so count it twice.
    let escaped_length = text.len() + text.matches('$').count();
    if escaped_length <= MAX_PLAIN_PACK_KIB * 1024 {
        // The server falls back to the default pack, so only another one has to be passed.
        let is_default_pack = text == DEFAULT_PACK.text;
        return Ok(if is_default_pack {
            vec![("formatVersion", 1.into())]
        } else {
            vec![("formatVersion", 1.into()), ("pack", text.into())]
        });
    }
    let pieces = compress_pack(&text)?;
    ensure!(
        pieces.concat().len() <= MAX_COMPRESSED_PACK_KIB * 1024,
        "compressed, the pack is larger than the chart's limit of {MAX_COMPRESSED_PACK_KIB} KiB. Draft it for the \
         kinds in use, with `--used-in-cluster`"
    );
    // Version 2 makes a chart without `packPieces` support fail, instead of running the default pack.
    Ok(vec![("formatVersion", 2.into()), ("packPieces", pieces.into())])
}

impl Releases {
    fn read(&self) -> anyhow::Result<(CrdSet, CrdSet)> {
        Ok((read_crds(&self.old)?, read_crds(&self.new)?))
    }
}
