//! Widening a CRD so that the API server prunes neither form, and reading which side a CRD is on.
//!
//! Uses `engine` and below. Start at [`widen`].

mod installed;
mod mark;
mod side;
mod stand_in;
mod uncovered;
mod widen;

pub use self::installed::{Crd, Crds};
pub use self::mark::unbridged;
pub use self::stand_in::stand_in;
pub use self::uncovered::bridged_over;
