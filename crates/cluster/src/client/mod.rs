//! The client of the API server: it reads objects, and sends the writes that the core crate computes.
//!
//! Start at [`Cluster`], which sends requests. [`Driver`] uses it to move a database from its old kind to the new one.

mod api;
mod cluster;
mod collection;
mod composites;
mod crds;
mod discovery;
mod driver;
mod error;
mod events;
mod helm;
mod lists;
mod login;
mod probe;
mod providers;
mod related_objects;
mod releases;
mod retry;
mod settle;
mod sweep;
mod trial;
mod watch;
mod watch_timeouts;

pub use self::cluster::{Cluster, RequestLimits};
pub use self::collection::Collection;
pub use self::driver::{Driver, DriverOutcome};
pub use self::error::ApiError;
pub use self::probe::Probe;
pub use self::providers::default_if_forbidden;
pub use self::related_objects::RelatedObjects;
pub use self::releases::ChartRelease;
pub use self::retry::pauses_up_to;
pub use self::settle::{Settled, UNDONE_WRITE_ADVICE};
pub use self::sweep::Direction;
pub use self::watch::WatchEvent;
pub use self::watch_timeouts::{MAX_HEARTBEAT_SYNC_GAP, MAX_SYNC_GAP, ShortWatchDemand, WatchTimeouts};
