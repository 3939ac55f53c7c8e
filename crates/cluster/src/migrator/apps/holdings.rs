//! The objects of one app that the upgrade affects.

use linode_migrate_core::base::{Location, ObjectKey, join};
use linode_migrate_core::findings::Finding;
use linode_migrate_core::findings::registry::BLOCKS_SYNC;

const NAMES_SHOWN: usize = 5;

#[derive(Default)]
pub struct Holdings {
    /// Any one of its objects.
    pub member: Option<ObjectKey>,
    /// Their manifests are, or will be, of another form than what is stored.
    pub converted: Vec<ObjectKey>,
    /// Their manifests set a removed field.
    pub rejected: Vec<ObjectKey>,
    /// Of a replaced kind, and not handed over.
    pub replaced: Vec<ObjectKey>,
    /// Protected, but the source's own sync options replace our prune exemption.
    pub not_exempt: Vec<ObjectKey>,
    /// Released aliases, each with the kind of its successor.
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

/// None for no object.
pub fn listed(objects: &[ObjectKey]) -> Option<String> {
    let first = join(objects.iter().take(NAMES_SHOWN));
    match objects.len() {
        0 => None,
        1..=NAMES_SHOWN => Some(first),
        count => Some(format!("{first} and {} more", count - NAMES_SHOWN)),
    }
}
