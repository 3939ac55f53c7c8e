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

mod admission;
mod cli;
mod cluster;
mod compositions;
mod crossplane;
mod diff;
mod engine;
mod files;
mod handover;
mod migrator;
mod names;
mod object;
mod path;
mod rules;
mod schema;
mod sensitive;
mod server;
mod text;
mod versioned;
mod write;

pub use cli::run;
pub use engine::{Conversion, Finding, Severity, convert};
pub use rules::{Pack, PackError};
