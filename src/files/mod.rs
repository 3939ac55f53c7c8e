//! Manifests as files.

mod source;
pub mod yaml;

pub use self::source::Source;
