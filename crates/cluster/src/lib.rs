//! The programs that talk to an API server: the one-shot commands (`migrator`), and the webhooks with their
//! controller (`server`). Both send their requests through `client`.
//!
//! The [core](linode_migrate_core#terms) defines the terms successor, alias, mark, source and bridge.

// The layers, lowest first. A module uses only those of earlier groups, which tests/layers.rs checks.
pub mod client;
pub mod signals;

pub mod migrator;
pub mod server;
