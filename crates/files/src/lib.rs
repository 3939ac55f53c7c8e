//! Finds manifest files, converts their text, and reports findings with their line numbers.
//!
//! Start at [`survey()`]. Throughout the crate, an *input* is a path on the command line, an *input file* is a file
//! that an input is or contains, and a *source* is a chart or a kustomization.

mod chart_layout;
mod crds;
mod declared;
mod examine;
mod input_file;
mod inputs;
mod krm;
mod kustomize_disk;
mod oci;
mod output;
mod package;
mod render;
pub mod report;
mod skipped;
mod survey;
#[cfg(test)]
mod tests;

pub use self::crds::read_crds;
pub use self::declared::{Declared, declared};
pub use self::examine::Goal;
pub use self::input_file::InputFile;
pub use self::inputs::{Inputs, discover};
pub use self::output::{diff, stream, write};
pub use self::render::HelmOptions;
pub use self::survey::{Survey, survey};
