//! Manifests as files: finding them, converting their text, and reporting by line.

pub mod edit;
mod examine;
mod krm;
pub mod outline;
mod output;
mod overlays;
mod position;
pub mod report;
mod source;
#[cfg(test)]
mod tests;
pub mod yaml;

pub use self::examine::{Examined, examine};
pub use self::output::{diff, stream, write};
pub use self::overlays::Overlays;
pub use self::position::Lines;
pub use self::source::{Source, Unreadable, discover};
