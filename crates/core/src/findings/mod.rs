//! What we tell the user about an object: what is wrong, where, and what to write instead.

mod finding;
pub mod registry;

#[cfg(test)]
mod tests;

pub use self::finding::{Finding, Severity, Topic};
