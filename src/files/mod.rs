//! Manifests as files: finding them, converting their text, and reporting by line.
//!
//! Uses any pure module. Start at [`examine()`].

mod crds;
mod examine;
mod krm;
mod output;
mod overlays;
mod package;
mod registry;
pub mod report;
mod source;
#[cfg(test)]
mod tests;

pub use self::crds::read_crds;
pub use self::examine::{Examined, examine};
pub use self::output::{diff, stream, write};
pub use self::overlays::Overlays;
pub use self::source::{Source, discover};
