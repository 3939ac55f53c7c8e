//! The databases that exist, and the ledger of what was done to them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Side;

#[derive(Default)]
pub struct Cloud {
    pub databases: BTreeMap<String, Value>,
    pub ledger: Vec<String>,
    created: u32,
}

/// A spec in the API's terms. `old` is for the kinds that are replaced.
fn requested(spec: &Value, old: bool) -> Value {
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
        request["engineId"] = spec["engineId"].as_str().unwrap().split('.').next().into();
    }
    request
}

impl Cloud {
    pub fn create(&mut self, spec: &Value, old: bool) -> String {
        self.created += 1;
        let id = (1000 + self.created).to_string();
        let mut database = requested(spec, old);
        database["status"] = "active".into();
        self.ledger.push(format!("create {}", spec["label"].as_str().unwrap()));
        self.databases.insert(id.clone(), database);
        id
    }

    /// The old kinds refuse to resize or upgrade. The new ones do it.
    pub fn update(&mut self, id: &str, spec: &Value, old: bool) {
        let database = self.databases.get_mut(id).unwrap();
        let request = requested(spec, old);
        for (field, wanted) in request.as_object().unwrap() {
            if database[field] != *wanted && (!old || field == "label" || field == "allowList") {
                self.ledger
                    .push(format!("change {} {field} to {wanted}", database["label"].as_str().unwrap()));
                database[field] = wanted.clone();
            }
        }
    }

    pub fn delete(&mut self, id: &str) {
        if let Some(database) = self.databases.remove(id) {
            self.ledger.push(format!("delete {}", database["label"].as_str().unwrap()));
        }
    }

    pub fn labelled(&mut self, label: &str) -> &mut Value {
        self.databases.values_mut().find(|database| database["label"] == label).unwrap()
    }

    /// `status.atProvider` for an object of that kind and side.
    pub fn observe(&self, id: &str, spec: &Value, old: bool, side: Side) -> Option<Value> {
        let mut observed = self.databases.get(id)?.clone();
        observed["id"] = id.into();
        let default_window = match (old, side) {
            (true, _) => {
                json!([{"dayOfWeek": "monday", "duration": 1, "frequency": "weekly", "hourOfDay": 3}])
            }
            (false, Side::Before) => {
                json!({"day_of_week": "1", "duration": "1", "frequency": "weekly", "hour_of_day": "3"})
            }
            (false, Side::After) => {
                json!([{"dayOfWeek": 1, "duration": 1, "frequency": "weekly", "hourOfDay": 3}])
            }
        };
        observed["updates"] = spec.get("updates").cloned().unwrap_or(default_window);
        let own = if old {
            json!({"engineId": spec["engineId"], "replicationType": "none"})
        } else {
            json!({"platform": "rdbms-default"})
        };
        json_patch::merge(&mut observed, &own);
        Some(observed)
    }
}
