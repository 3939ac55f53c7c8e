//! What a rehearsal has found for one object.

use linode_migrate_core::base::{Location, join};
use serde::Serialize;
use serde_json::{Map, Value};

#[derive(Debug, Serialize)]
pub struct Rehearsed {
    pub observed: bool,
    /// The fields on which the spec differs from the live resource.
    pub differs: Vec<Location>,
    pub carried: Map<String, Value>,
    pub migrate: Prediction,
}

/// What `migrate` would do.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Prediction {
    HandOver,
    /// The object has the new kind already.
    ConvertFields,
    /// It has no ID, so there is nothing to look at.
    Create,
    Stop,
}

impl Rehearsed {
    pub fn phrases(&self) -> Vec<String> {
        let mut phrases = vec![if self.observed { "observed" } else { "not observed" }.to_owned()];
        if !self.differs.is_empty() {
            phrases.push(format!("differs at {}", join(&self.differs)));
        }
        if !self.carried.is_empty() {
            phrases.push(format!("carries {}", join(self.carried.keys())));
        }
        let action = match self.migrate {
            Prediction::HandOver => "hand it over",
            Prediction::ConvertFields => "only convert its fields",
            Prediction::Create => "let the provider create it, as it has no ID",
            Prediction::Stop => "stop at it",
        };
        phrases.push(format!("`migrate` would {action}"));
        phrases
    }
}
