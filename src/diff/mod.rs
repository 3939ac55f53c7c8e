//! Comparing two releases of a provider by their CRDs, and proving a pack against them. No I/O.

mod change;
mod compare;
mod cover;
mod draft;
mod release;
mod samples;
mod verify;

pub use self::change::{Break, Change, Diff, outermost};
pub use self::compare::{compare, compare_schemas};
pub use self::cover::is_covered;
pub use self::draft::draft;
pub use self::release::Release;
pub use self::verify::verify;
