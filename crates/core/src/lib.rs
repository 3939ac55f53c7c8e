//! The logic of `linode-migrate`, which takes Crossplane objects through a provider upgrade. No function here does I/O.
//!
//! Start at [`change`], which models what a release changes, and then [`engine::convert`].
//!
//! # Terms
//!
//! - The *successor* is the object of the new kind that takes over a live resource, in a *handover*.
//! - The *alias* is the old object afterwards. Its edits are forwarded to the successor until it is *released*.
//! - A *mark* is a versioned JSON record of ours, in an annotation or a CRD.
//! - A *source* is whatever keeps applying an object, such as a Helm release.
//! - A *pack* is a set of rules that say what changed between the provider's releases.
//! - The *bridge* widens a CRD, so that the API server keeps a field's old form and its new one.

// The layers, lowest first. A module uses only those of earlier groups, which tests/layers.rs checks.
pub mod base;

pub mod findings;
pub mod syntax;

pub mod change;

pub mod rules;

pub mod openapi;

pub mod engine;

pub mod bridge;
pub mod documents;

pub mod handover;

pub mod admission;
pub mod authoring;

/// The allocator that the binary uses. It speeds up the handover's exhaustive test.
#[cfg(test)]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// For the tests that keep generated files current.
#[cfg(test)]
mod generated {
    /// Asserts that the file is up to date, or with `UPDATE=1` rewrites it. `generate` gets the file's text, and
    /// returns what the text should be.
    pub fn assert_current(file: &str, generate: impl Fn(&str) -> String) {
        let path = format!("{}/../../{file}", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(&path).unwrap();
        if std::env::var_os("UPDATE").is_some() {
            std::fs::write(path, generate(&text)).unwrap();
            return;
        }
        assert!(text == generate(&text), "{file} is out of date. Run `UPDATE=1 scripts/quick-test`");
    }
}
