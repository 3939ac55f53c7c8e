//! The file commands, run as a user runs them.
#![cfg(test)]

mod charts;
mod check;
mod compositions;
mod convert;
mod generated_charts;
mod hcl;
mod kustomize;
mod layout;
mod nested;
mod net;
mod noise;
mod proof;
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
