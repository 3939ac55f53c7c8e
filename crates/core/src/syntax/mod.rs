//! Parses YAML and JSON as kubectl does, and edits YAML, JSON and HCL text while preserving its layout.
//!
//! Uses `base`. Start at [`ParsedYaml`].

pub mod edit;
mod markers;
mod outline;
mod parsed;
mod position;
mod sops;
pub mod template;
pub mod yaml;

use regex::Regex;

pub use self::markers::{MARKER, is_variable};
pub use self::parsed::{ParsedYaml, is_map_or_list};
pub use self::position::{Excerpt, Lines, Position, Unreadable};

pub fn compile_regex(text: &str) -> Regex {
    #[expect(clippy::expect_used, reason = "the patterns are constants, and the tests use each")]
    Regex::new(text).expect("a valid pattern")
}
