//! The bridge widens a CRD so that the API server keeps both the old and the new form of a field. This module adds and
//! removes it, and reads a CRD's side: whether its schema is from before or after the provider upgrade.
//!
//! Uses `engine` and below. Start at [`widen`].

mod installed;
mod mark;
mod side;
mod stand_in;
mod uncovered;
mod widen;

pub use self::installed::{CrdSummary, Crds};
pub use self::mark::unbridged;
pub use self::stand_in::stand_in;
pub use self::uncovered::bridge_crd_write;
