//! The objects of one app (an Argo CD Application, Flux Kustomization or `HelmRelease`) that the upgrade affects.
//! A handover moves a database to a new-kind object, its successor. The old object remains as an alias.

use linode_migrate_core::base::{Location, ObjectKey, join};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::findings::registry::BLOCKS_SYNC;

const NAMES_SHOWN: usize = 5;

#[derive(Default)]
pub struct Holdings {
    /// Any one of the app's objects. It tells apart apps of the same name.
    pub member: Option<ObjectKey>,
    /// Objects whose manifest has, or will have, another form than the stored object.
    pub converted: Vec<ObjectKey>,
    /// Objects whose manifest sets a removed field.
    pub rejected: Vec<ObjectKey>,
    /// Objects of a replaced kind that are not handed over yet.
    pub replaced: Vec<ObjectKey>,
    /// Protected objects whose manifest sets Argo CD's `sync-options`, which overwrites our annotation against pruning.
    pub not_exempt: Vec<ObjectKey>,
    /// Aliases that no longer forward edits, each with the kind of its successor.
    pub released: Vec<(ObjectKey, String)>,
    pub successors: Vec<ObjectKey>,
}

/// The finding for manifests that the new provider's CRDs will not take. `effect` is what that blocks.
pub fn blocked_by(rejected: &[ObjectKey], effect: &str) -> Option<Finding> {
    let message =
        format!("It sets removed fields on {}, which the upgrade makes invalid. {effect}", listed(rejected)?);
    let fix = "Commit `convert --only fields --write` before the upgrade, or install the chart with `removedFields=convert`.";
    Some(BLOCKS_SYNC.finding(Location::from_keys(&["spec"]), message, fix))
}

/// Names the first few objects, and counts the rest. None if there are none.
pub fn listed(objects: &[ObjectKey]) -> Option<String> {
    let first = join(objects.iter().take(NAMES_SHOWN));
    match objects.len() {
        0 => None,
        1..=NAMES_SHOWN => Some(first),
        count => Some(format!("{first} and {} more", count - NAMES_SHOWN)),
    }
}
