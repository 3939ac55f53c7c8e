//! The file commands, run as a user runs them.
#![cfg(test)]

mod check;
mod compositions;
mod convert;
mod hcl;
mod kustomize;
mod layout;
mod nested;
mod net;
mod noise;
mod references;
mod render;
mod rendering;
mod saved;
mod secrets;
mod stages;
mod templates;
mod trees;
mod variables;
mod write;
