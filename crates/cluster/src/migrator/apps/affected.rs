//! The objects of one app (an Argo CD Application, Flux Kustomization or `HelmRelease`) that the upgrade affects.
//! A handover moves a database to a new-kind object, its successor. The old object remains as an alias.

use linode_migrate_core::base::{Location, ObjectKey, join};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::findings::registry::BLOCKS_SYNC;

const NAMES_SHOWN: usize = 5;

#[derive(Default)]
pub struct AffectedObjects {
    /// Any one of the app's objects. It tells apart apps of the same name.
    pub sample_object: Option<ObjectKey>,
    /// Objects whose fields our webhook converts, or will convert, so that the stored object differs from the manifest.
    pub differing_from_git: Vec<ObjectKey>,
    /// Objects whose manifest sets a removed field.
    pub with_removed_fields: Vec<ObjectKey>,
    /// Objects of a replaced kind that are not handed over yet.
    pub awaiting_handover: Vec<ObjectKey>,
    /// Protected objects whose manifest sets Argo CD's `sync-options`, which overwrites our annotation against pruning.
    pub without_prune_exemption: Vec<ObjectKey>,
    pub released_aliases: Vec<ReleasedAlias>,
    pub successors: Vec<ObjectKey>,
}

/// An alias that no longer forwards edits to its successor.
pub struct ReleasedAlias {
    pub key: ObjectKey,
    pub successor_kind: String,
}

impl AffectedObjects {
    pub fn has_successor_of(&self, alias: &ReleasedAlias) -> bool {
        self.successors
            .iter()
            .any(|successor| successor.name == alias.key.name && successor.kind == alias.successor_kind)
    }
}

/// The finding for manifests that the new provider's CRDs will not take. `effect` is what that blocks.
pub fn removed_fields_finding(objects: &[ObjectKey], effect: &str) -> Option<Finding> {
    if objects.is_empty() {
        return None;
    }
    let message = format!(
        "It sets removed fields on {}, which the upgrade makes invalid. {effect}",
        short_list(objects)
    );
    let fix = "Commit `convert --only fields --write` before the upgrade, or install the chart with `removedFields=convert`.";
    Some(BLOCKS_SYNC.finding(Location::from_keys(&["spec"]), message, fix))
}

/// Names the first few objects, and counts the rest.
pub fn short_list(objects: &[ObjectKey]) -> String {
    let names = join(objects.iter().take(NAMES_SHOWN));
    match objects.len().saturating_sub(NAMES_SHOWN) {
        0 => names,
        more => format!("{names} and {more} more"),
    }
}
