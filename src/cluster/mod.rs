//! Talking to the API server: reading objects, and carrying out what the pure modules decide.

mod api;
mod crds;
mod driver;
mod events;
mod probe;
mod sweep;

pub use self::api::{ApiError, Cluster, Collection, Pace};
pub use self::driver::{Driver, Ending, Neighbours};
pub use self::probe::Probe;
pub use self::sweep::Direction;
