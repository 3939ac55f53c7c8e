//! YAML, JSON and HCL as text: reading it as kubectl does, and changing it without disturbing its layout.
//!
//! Uses `base`. Start at [`Sheet`].

pub mod edit;
mod markers;
mod outline;
mod position;
mod sheet;
pub mod template;
pub mod yaml;

use regex::Regex;

pub use self::markers::{MARKER, is_variable};
pub use self::position::{Excerpt, Lines, Position, Unreadable};
pub use self::sheet::{Sheet, is_collection};

pub fn pattern(text: &str) -> Regex {
    #[expect(clippy::expect_used, reason = "the patterns are constants, and the tests use each")]
    Regex::new(text).expect("a valid pattern")
}
