//! Carries a Crossplane cluster and its manifests across a provider upgrade that changes CRDs in place.
//!
//! The product is the `linode-migrate` binary. The library offers its engine:
//!
//! ```
//! let pack = linode_migrate::Pack::built_in()?;
//! let bucket = serde_json::json!({
//!     "apiVersion": "objectstorage.linode.upbound.io/v1alpha1",
//!     "kind": "Bucket",
//!     "spec": {"forProvider": {"cluster": "de-fra-1"}},
//! });
//! let converted = linode_migrate::convert(&pack, &bucket, &[]);
//! assert_eq!(converted.object["spec"]["forProvider"]["region"], "de-fra-2");
//! # Ok::<(), linode_migrate::PackError>(())
//! ```

// The layers, lowest first. A module uses only those of earlier groups, which tests/layers.rs checks.
mod base;

mod rules;
mod syntax;

mod openapi;

mod engine;

mod bridge;
mod documents;
mod handover;

mod admission;
mod authoring;

// I/O begins here.
mod cluster;
mod files;

mod migrator;
mod server;

mod cli;

pub use cli::run;
pub use engine::{Conversion, Finding, Severity, convert};
pub use rules::{Pack, PackError};
