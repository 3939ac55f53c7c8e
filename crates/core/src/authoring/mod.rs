//! For a pack's author: comparing two releases of a provider, drafting a pack, and verifying it.
//!
//! Uses `bridge` and below. Start at [`verify`].

mod draft;
mod release;
mod samples;
mod usage;
mod verify;
mod waivers;

pub use self::draft::draft;
pub use self::release::{Release, compare};
pub use self::usage::Usage;
pub use self::verify::verify;
