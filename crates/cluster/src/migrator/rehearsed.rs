//! The result of `rehearse` for one object. `rehearse` has a new provider release observe a database from a second
//! cluster, and predicts whether `migrate` can hand the database over, that is, move it to an object of the new kind.

use linode_migrate_core::base::{Location, join};
use serde::Serialize;
use serde_json::{Map, Value};

#[derive(Debug, Serialize)]
pub struct Rehearsed {
    /// The provider has read the database.
    pub observed: bool,
    /// The fields on which the spec differs from the live resource.
    pub differs: Vec<Location>,
    /// The settings that the spec lacks and that a handover would add, because the provider would otherwise reset them.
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
    /// The object has no ID, so there is no database to observe. The provider would create one.
    Create,
    Stop,
}

impl Rehearsed {
    /// The result in words, for the steps of a report entry.
    pub fn step_descriptions(&self) -> Vec<String> {
        let observation = if self.observed { "observed" } else { "not observed" };
        let mut phrases = vec![observation.to_owned()];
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
