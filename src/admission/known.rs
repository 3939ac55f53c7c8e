//! The server's caches, which are all that a handler may read.

use std::collections::HashMap;

use serde_json::Value;

use crate::bridge::Crds;
use crate::rules::Kind;

#[derive(Clone, Debug, Default)]
pub struct Known {
    pub crds: Crds,
    /// Summaries by name: of every old object, and of the new ones that we made or a composite composed.
    pub objects: HashMap<Kind, HashMap<String, Value>>,
}

impl Known {
    pub fn of(&self, kind: &Kind) -> impl Iterator<Item = &Value> + use<'_> {
        self.objects.get(kind).into_iter().flat_map(HashMap::values)
    }

    pub fn get(&self, kind: &Kind, name: &str) -> Option<&Value> {
        self.objects.get(kind)?.get(name)
    }
}
