//! Identifies a cluster in output, by its kubeconfig context and its API server's address.

use linode_migrate_core::base::one_line;
use serde::Serialize;

#[derive(Clone, Default, Serialize)]
pub struct ClusterAddress {
    /// None inside a Pod.
    pub context: Option<String>,
    pub server: Option<String>,
}

impl std::fmt::Display for ClusterAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts: Vec<_> =
            [&self.context, &self.server].into_iter().flatten().map(|part| one_line(part)).collect();
        f.write_str(&parts.join(" at "))
    }
}
