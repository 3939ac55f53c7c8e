//! The databases that exist, and the ledger of what was done to them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Side;

/// Optional and not Computed in Terraform's schema, so a spec without it asks for its removal.
const PRIVATE_NETWORK: &str = "privateNetwork";

#[derive(Default)]
pub struct Cloud {
    /// By ID. A field that a test adds is observed too.
    pub databases: BTreeMap<String, Value>,
    pub ledger: Vec<String>,
    /// How often each ID was looked up.
    pub looks: BTreeMap<String, usize>,
    /// How long each call takes.
    pub latency: Duration,
    /// Of the provider that is calling.
    pub(super) side: Option<Side>,
    created: u32,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Observe,
    Create,
    Update,
    Delete,
}

#[derive(Deserialize)]
pub struct Request {
    kind: String,
    id: String,
    spec: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    observed: Option<Value>,
    up_to_date: bool,
}

/// Which Terraform resource makes a call.
#[derive(Clone, Copy, PartialEq)]
enum Resource {
    Replaced,
    V2(Side),
}

/// A spec in the API's terms.
fn requested(spec: &Value, resource: Resource) -> Value {
    let old = resource == Resource::Replaced;
    let mut request = json!({"label": spec["label"], "region": spec["region"], "type": spec["type"], "engineId": spec["engineId"]});
    // Both generations fall back to one node.
    request["clusterSize"] = spec.get("clusterSize").cloned().unwrap_or(json!(1));
    if let Some(addresses) = spec["allowList"].as_array() {
        let range = |address: &str| {
            if old && !address.contains('/') { format!("{address}/32") } else { address.to_owned() }
        };
        request["allowList"] = addresses.iter().map(|address| range(address.as_str().unwrap())).collect();
    }
    if old {
        request["engineId"] = spec["engineId"].as_str().and_then(|engine| engine.split('.').next()).into();
    }
    if resource == Resource::V2(Side::After) {
        request[PRIVATE_NETWORK] = spec[PRIVATE_NETWORK].clone();
    }
    request
}

/// What an update would set. The old kinds refuse to resize or upgrade. The new ones do it.
fn changes(database: &Value, spec: &Value, resource: Resource) -> Vec<(String, Value)> {
    let Value::Object(request) = requested(spec, resource) else { unreachable!() };
    let can_change = |field: &str| resource != Resource::Replaced || ["label", "allowList"].contains(&field);
    request.into_iter().filter(|(field, wanted)| database[field] != *wanted && can_change(field)).collect()
}

impl Cloud {
    pub fn labelled(&mut self, label: &str) -> &mut Value {
        self.databases.values_mut().find(|database| database["label"] == label).unwrap()
    }

    pub(super) fn perform(&mut self, operation: Operation, request: Request) -> Answer {
        let Request { kind, mut id, spec } = request;
        let resource =
            if kind.ends_with("v2") { Resource::V2(self.side.unwrap()) } else { Resource::Replaced };
        match operation {
            Operation::Observe => *self.looks.entry(id.clone()).or_default() += 1,
            Operation::Create => id = self.create(&spec, resource),
            Operation::Update => self.update(&id, &spec, resource),
            Operation::Delete => self.delete(&id),
        }
        let database = self.databases.get(&id);
        Answer {
            observed: database.map(|database| observed(database, &id, &spec, resource)),
            up_to_date: database.is_some_and(|database| changes(database, &spec, resource).is_empty()),
        }
    }

    fn create(&mut self, spec: &Value, resource: Resource) -> String {
        self.created += 1;
        let id = (1000 + self.created).to_string();
        let mut database = json!({"status": "active"});
        json_patch::merge(&mut database, &requested(spec, resource));
        self.ledger.push(format!("create {}", spec["label"].as_str().unwrap()));
        self.databases.insert(id.clone(), database);
        id
    }

    fn update(&mut self, id: &str, spec: &Value, resource: Resource) {
        let Some(database) = self.databases.get_mut(id) else { return };
        for (field, wanted) in changes(database, spec, resource) {
            let label = database["label"].as_str().unwrap();
            self.ledger.push(match wanted {
                Value::Null => format!("remove {label} {field}"),
                _ => format!("change {label} {field} to {wanted}"),
            });
            json_patch::merge(database, &json!({field: wanted}));
        }
    }

    fn delete(&mut self, id: &str) {
        if let Some(database) = self.databases.remove(id) {
            self.ledger.push(format!("delete {}", database["label"].as_str().unwrap()));
        }
    }
}

/// `status.atProvider`. The API server prunes what the kind's schema lacks.
fn observed(database: &Value, id: &str, spec: &Value, resource: Resource) -> Value {
    let mut observed = database.clone();
    observed["id"] = id.into();
    let own = match resource {
        Resource::Replaced => json!({
            "engineId": spec["engineId"], "replicationType": "none",
            "updates": [{"dayOfWeek": "monday", "duration": 1, "frequency": "weekly", "hourOfDay": 3}],
        }),
        Resource::V2(Side::Before) => json!({
            "platform": "rdbms-default",
            "updates": {"day_of_week": "1", "duration": "1", "frequency": "weekly", "hour_of_day": "3"},
        }),
        Resource::V2(Side::After) => json!({
            "platform": "rdbms-default",
            "updates": [{"dayOfWeek": 1, "duration": 1, "frequency": "weekly", "hourOfDay": 3}],
        }),
    };
    json_patch::merge(&mut observed, &own);
    if let Some(window) = spec.get("updates") {
        observed["updates"] = window.clone();
    }
    observed
}
