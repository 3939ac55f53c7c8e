//! YAML, JSON and HCL as text: reading it as kubectl does, and changing it without disturbing its layout.
//!
//! Uses `base`. Start at [`edit`].

pub mod edit;
pub mod outline;
mod position;
pub mod yaml;

pub use self::position::{Excerpt, Lines, Position, Unreadable};
