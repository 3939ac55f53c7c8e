//! Carries out handovers against the API server. A handover moves a live database from an object of the old kind to
//! its successor, an object of the new kind with the same name. `snapshot` reads the objects, `steps` makes the writes
//! that the core decides on, and `provider_wait` waits between them.

mod provider_wait;
mod snapshot;
mod steps;

use std::time::Duration;

use linode_migrate_core::bridge::Crds;
use linode_migrate_core::handover::Actor;
use linode_migrate_core::rules::Succession;

pub use self::steps::DriverOutcome;
use super::{Cluster, RelatedObjects};

/// Runs the handovers of one pair of old and new kind (`succession`).
pub struct Driver<'a> {
    pub cluster: &'a Cluster,
    pub succession: Succession<'a>,
    /// Who is driving: a command that hands over or previews that (`Migrator`), `rollback`, or the server's controller. The
    /// controller forwards edits, copies status, and hands over an old object that has no database ID yet.
    pub actor: Actor,
    pub crds: &'a Crds,
    /// The related objects, such as Usages and Secrets, as the caller listed them for this pair of kinds.
    pub related: &'a RelatedObjects,
    /// How long to wait for the provider.
    pub provider_timeout: Duration,
}
