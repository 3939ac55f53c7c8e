//! The programs that talk to an API server: the one-shot commands, and the server with its controller.
//!
//! The [core](linode_migrate_core#terms) defines the terms successor, alias, mark, source and bridge.

// The layers, lowest first. A module uses only those of earlier groups, which tests/layers.rs checks.
pub mod client;
pub mod signals;

pub mod migrator;
pub mod server;
