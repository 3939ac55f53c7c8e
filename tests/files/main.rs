//! The file commands, run as a user runs them.
#![cfg(test)]

mod convert;
mod support;
