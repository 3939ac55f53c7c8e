//! Objects as JSON, paths into them, our names, and Crossplane's conventions.
//!
//! Uses no other module. Start at [`object`].

pub mod crossplane;
pub mod names;
pub mod object;
pub mod path;
pub mod sensitive;
pub mod text;
pub mod versioned;
pub mod write;
