//! Talking to the API server: reading objects, and carrying out what the pure modules decide.

mod api;
mod collection;
mod crds;
mod driver;
mod error;
mod events;
mod pace;
mod probe;
mod sweep;

pub use self::collection::Collection;
pub use self::driver::{Driver, Ending, Neighbours};
pub use self::error::ApiError;
pub use self::pace::{Cluster, Pace};
pub use self::probe::Probe;
pub use self::sweep::Direction;
