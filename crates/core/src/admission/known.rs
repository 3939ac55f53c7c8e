//! The inputs of an admission review besides the request: the server's settings, its caches, and its fresh reads.

use std::collections::HashMap;

use clap::ValueEnum;
use serde_json::Value;

use crate::base::{Object, ObjectKey};
use crate::bridge::Crds;
use crate::rules::{Kind, Pack};

/// What every review uses: the pack (the rules for one provider upgrade), the caches and the server's settings.
pub struct AdmissionContext<'a> {
    pub pack: &'a Pack,
    pub cache: &'a ClusterCache,
    pub removed_fields: RemovedFields,
    /// Whether to deny deleting a new kind's CRD while it has protected objects.
    pub deletion_protection: bool,
}

/// What to do with a removed field that a request sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum RemovedFields {
    /// Refuse the request, and show the fix
    Reject,
    /// Convert or drop the field, with a warning
    Convert,
}

/// What the server has read for one request, as its [`RequiredReads`](super::RequiredReads) asked.
#[derive(Default)]
pub struct FreshReads {
    /// The requested objects that exist.
    pub objects: Vec<Value>,
    /// For an update of a Composition: the requested composites that use another Composition, or a pinned revision.
    pub unaffected_composites: Vec<ObjectKey>,
}

impl FreshReads {
    pub(super) fn object(&self, kind: &Kind, name: &str) -> Option<&Value> {
        self.objects.iter().find(|object| kind.is_kind_of(object) && object.name() == name)
    }
}

/// The server's caches.
#[derive(Clone, Debug, Default)]
pub struct ClusterCache {
    pub crds: Crds,
    /// Object summaries, by kind and name. Every old-kind object is here. A new-kind object is here only if we created
    /// it, a composite composed it, or the provider fails to decode it.
    pub objects: HashMap<Kind, HashMap<String, Value>>,
}

impl ClusterCache {
    pub fn objects_of(&self, kind: &Kind) -> impl Iterator<Item = &Value> + use<'_> {
        self.objects.get(kind).into_iter().flat_map(HashMap::values)
    }

    pub fn get(&self, kind: &Kind, name: &str) -> Option<&Value> {
        self.objects.get(kind)?.get(name)
    }
}
