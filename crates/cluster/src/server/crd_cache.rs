//! Stores a CRD in the server's cache. The CRD's watch calls this, and so does a review that finds the cache outdated.

use linode_migrate_core::bridge::CrdSummary;
use linode_migrate_core::openapi::VersionSchemas;
use linode_migrate_core::rules::{Fate, Kind};
use serde_json::Value;

use super::Server;

/// Caches what we need of the CRD, unless the cache has a later generation. None or an unreadable CRD removes it.
pub fn cache_crd(server: &Server, kind: &Kind, crd: Option<&Value>) {
    let pack = &server.cluster.pack;
    // For a kind that gets a new API version, the conversion webhook needs the schemas of both versions.
    let version_schemas = match (pack.fate(kind), crd) {
        (Fate::NewVersion(new_version), Some(crd)) => VersionSchemas::read(kind, new_version, crd),
        _ => None,
    };
    let incoming = crd.and_then(|crd| {
        CrdSummary::read(pack, kind, crd)
            .inspect_err(|error| tracing::error!(crd = kind.crd_name(), %error))
            .ok()
    });
    server.cache.send_if_modified(|cache| {
        let cached = cache.crds.get(kind);
        // Both the watch and the admission reviews call this, so an older generation can arrive after a newer one.
        if let (Some(cached), Some(incoming)) = (cached, &incoming)
            && cached.uid == incoming.uid
            && cached.generation > incoming.generation
        {
            return false;
        }
        let changed = cached != incoming.as_ref();
        cache.crds.set(kind, incoming);
        cache.crds.set_versions(kind, version_schemas);
        changed
    });
}
