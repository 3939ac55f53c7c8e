//! Tools for the author of a rule pack: compare two releases of a provider, draft a pack, and verify a pack.
//!
//! Uses `bridge` and the layers below it. Start at [`verify`].

mod convertible_values;
mod draft;
mod forced_fields;
mod release;
mod rule_match;
mod samples;
mod usage;
mod verify;
mod waivers;

pub use self::draft::draft;
pub use self::release::{CrdSet, compare};
pub use self::usage::Usage;
pub use self::verify::verify;
