//! Finds manifest files, converts their text, and reports findings with their line numbers.
//!
//! Start at [`examine_inputs()`]. Throughout the crate, an *input* is a path on the command line, an *input file* is a
//! file that an input is or contains, and a *renderable* is a Helm chart or a kustomization.

mod chart_helpers;
mod chart_layout;
mod crds;
mod declared;
mod examine;
mod first_pass;
mod input_file;
mod inputs;
mod krm;
mod kustomize_disk;
mod oci;
mod outcome;
mod output;
mod package;
mod pipeline;
mod reading;
mod render;
pub mod report;
mod skipped;
#[cfg(test)]
mod tests;

pub use self::crds::read_crds;
pub use self::declared::{DeclaredObject, declared_objects};
pub use self::input_file::InputFile;
pub use self::inputs::{Inputs, list_files};
pub use self::outcome::Goal;
pub use self::output::{to_patch, to_yaml_stream, write_in_place};
pub use self::pipeline::{ExaminedInputs, examine_inputs};
pub use self::render::HelmOptions;
