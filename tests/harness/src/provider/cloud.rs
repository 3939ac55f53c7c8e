//! A simulated Linode, with the Terraform layer in front of it: the databases that exist, and a ledger of each write to
//! them. The test provider calls `perform` for each observe, create, update and delete. A "look" is an observe.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::faults::Faults;
use super::{Side, window};

/// Optional and not Computed in Terraform's schema, so a spec without one asks for its removal.
const NOT_COMPUTED: [&str; 3] =
    ["privateNetwork", "forkSource", "engineConfigMysqlInnodbFtServerStopwordTable"];

#[derive(Default)]
pub struct Cloud {
    /// By ID. A field that a test adds is observed too.
    pub databases: BTreeMap<String, Value>,
    pub ledger: Vec<String>,
    /// How often each ID was looked up.
    pub looks: BTreeMap<String, usize>,
    pub faults: Faults,
    /// How long each call takes.
    pub latency: Duration,
    /// Treats the new kinds as the old provider treats the old ones. The differential test's control cluster sets this.
    pub has_only_the_old_client: bool,
    /// As upjet does, the provider copies every size and allow list into a spec that lacks one. Otherwise only the new
    /// kinds get a size, and only above one node, so that tests can compare a spec with its manifest.
    pub late_initializes_all: bool,
    /// The release of the provider that is calling.
    pub(super) side: Option<Side>,
    /// The IDs whose engine configuration has been written because of a fraction.
    reconfigured: BTreeSet<String>,
    created: u32,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Observe,
    Create,
    Update,
    Delete,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub kind: String,
    pub id: String,
    pub provider_config: String,
    pub for_provider: Value,
    pub init_provider: Value,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    observed: Option<Value>,
    up_to_date: bool,
    /// The observed values that go into a spec which lacks them.
    late_initialized: Map<String, Value>,
    error: Option<String>,
    /// The provider keeps the ID of a create only in its memory.
    loses_id: bool,
}

impl Answer {
    pub fn failing(error: Option<String>) -> Self {
        Self { error, ..Self::default() }
    }
}

/// The cloud holds these as lists of one.
const BLOCKS: [&str; 2] = ["updates", "privateNetwork"];

fn reshape_blocks(fields: Option<&mut Map<String, Value>>, reshape: fn(Value) -> Value) {
    for (_, block) in fields.into_iter().flatten().filter(|(name, _)| BLOCKS.contains(&name.as_str())) {
        *block = reshape(block.take());
    }
}

/// Which Terraform resource makes a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Resource {
    Replaced,
    V2(Side),
}

/// A spec in the API's terms. Null asks for a removal.
fn requested(spec: &Value, database: &Value, resource: Resource) -> Map<String, Value> {
    let mut request = json!({"label": spec["label"], "region": spec["region"], "type": spec["type"], "engineId": spec["engineId"]});
    // Both generations fall back to one node.
    request["clusterSize"] = spec.get("clusterSize").cloned().unwrap_or(json!(1));
    if let Some(addresses) = spec["allowList"].as_array() {
        let range = |address: &str| {
            let is_bare = resource == Resource::Replaced && !address.contains('/');
            if is_bare { format!("{address}/32") } else { address.to_owned() }
        };
        let ranges: BTreeSet<_> = addresses.iter().map(|address| range(address.as_str().unwrap())).collect();
        request["allowList"] = json!(ranges);
    }
    if let Some(updates) = spec.get("updates") {
        let wanted = window::laid_over(updates, &window::of(database));
        if wanted != window::of(database) {
            request["updates"] = wanted;
        }
    }
    match resource {
        Resource::Replaced => {
            request["engineId"] = spec["engineId"].as_str().map(offered_engine).into();
        }
        Resource::V2(Side::Before) => {}
        Resource::V2(Side::After | Side::Objects) => {
            let is_configuration = |name: &&String| name.starts_with("engineConfig");
            let configured = spec.as_object().unwrap().keys().filter(is_configuration).map(String::as_str);
            for name in configured.chain(NOT_COMPUTED) {
                request[name] = spec[name].clone();
            }
            if (spec["suspended"] == true) != (database["suspended"] == true) {
                request["suspended"] = (spec["suspended"] == true).into();
            }
        }
    }
    serde_json::from_value(request).unwrap()
}

/// MySQL 8.4 is an engine of its own. Any other is known by its major version.
fn offered_engine(version: &str) -> &str {
    if version.starts_with("mysql/8.4") { "mysql/8.4" } else { version.split('.').next().unwrap() }
}

impl Cloud {
    pub fn labelled(&mut self, label: &str) -> &mut Value {
        self.databases.values_mut().find(|database| database["label"] == label).unwrap()
    }

    fn uses_old_client(&self, resource: Resource) -> bool {
        resource == Resource::Replaced || self.has_only_the_old_client
    }

    /// What an update would set. The old client refuses to resize or upgrade. The new one does it.
    fn changes(&self, database: &Value, spec: &Value, resource: Resource) -> Vec<(String, Value)> {
        let can_change = |field: &str| {
            !self.uses_old_client(resource) || ["label", "allowList", "updates"].contains(&field)
        };
        let request = requested(spec, database, resource).into_iter();
        request.filter(|(field, wanted)| database[field] != *wanted && can_change(field)).collect()
    }

    /// Terraform reads a fraction such as 0.1 at another precision than the API's, and sees a change.
    fn has_fraction(&self, id: &str, spec: &Value) -> bool {
        let is_fraction =
            |(name, value): (&String, &Value)| name.starts_with("engineConfig") && value.is_f64();
        !self.reconfigured.contains(id) && spec.as_object().unwrap().iter().any(is_fraction)
    }

    /// Answers one call of the provider, with the faults that are set. Plain objects become lists on the way in, and
    /// objects again on the way out.
    pub(super) fn perform(&mut self, operation: Operation, mut request: Request) -> Answer {
        let side = self.side.unwrap();
        // Without an ID, a look needs no call to Linode.
        if !request.id.is_empty()
            && let Some(error) = self.faults.on_call(&request)
        {
            return Answer::failing(Some(error));
        }
        let error = self.faults.on_observation(&request, side);
        let loses_id = self.faults.fails_to_decode(&request);
        if side == Side::Objects {
            for spec in [&mut request.for_provider, &mut request.init_provider] {
                reshape_blocks(spec.as_object_mut(), |object| json!([object]));
            }
        }
        let mut answer =
            self.perform_on_lists(operation, request, if side == Side::Before { side } else { Side::After });
        if side == Side::Objects {
            for fields in
                [answer.observed.as_mut().and_then(Value::as_object_mut), Some(&mut answer.late_initialized)]
            {
                reshape_blocks(fields, |mut list| list[0].take());
            }
        }
        let has_observed = operation == Operation::Observe && answer.observed.is_some();
        Answer { error: if has_observed { error } else { None }, loses_id, ..answer }
    }

    fn perform_on_lists(&mut self, operation: Operation, request: Request, side: Side) -> Answer {
        let Request { kind, mut id, for_provider, init_provider, .. } = request;
        let resource = if kind.ends_with("v2") { Resource::V2(side) } else { Resource::Replaced };
        // The old client reads `initProvider` only for the create.
        let is_merged = operation == Operation::Create || !self.uses_old_client(resource);
        let mut spec = if is_merged { init_provider.clone() } else { json!({}) };
        spec.as_object_mut().unwrap().extend(for_provider.as_object().unwrap().clone());
        match operation {
            Operation::Observe => *self.looks.entry(id.clone()).or_default() += 1,
            Operation::Create => id = self.create(&spec, resource),
            Operation::Update => self.update(&id, &spec, resource),
            Operation::Delete => self.delete(&id),
        }
        let database = self.databases.get(&id);
        let observed = database.map(|database| observed(database, &id, &spec, resource));
        let mut late_initialized = observed.as_ref().and_then(Value::as_object).cloned().unwrap_or_default();
        late_initialized.retain(|name, value| {
            let is_copied = match name.as_str() {
                "updates" => true,
                "allowList" => self.late_initializes_all,
                "clusterSize" => {
                    self.late_initializes_all || (*value != 1 && !self.uses_old_client(resource))
                }
                name => NOT_COMPUTED.contains(&name) && resource == Resource::V2(Side::After),
            };
            is_copied && for_provider.get(name).is_none() && init_provider.get(name).is_none()
        });
        let is_current =
            |database| self.changes(database, &spec, resource).is_empty() && !self.has_fraction(&id, &spec);
        Answer {
            observed,
            up_to_date: database.is_some_and(is_current),
            late_initialized,
            ..Answer::default()
        }
    }

    fn create(&mut self, spec: &Value, resource: Resource) -> String {
        self.created += 1;
        let id = (1000 + self.created).to_string();
        let mut database = json!({"status": "active"});
        json_patch::merge(&mut database, &requested(spec, &Value::Null, resource).into());
        self.ledger.push(format!("create {}", spec["label"].as_str().unwrap()));
        self.databases.insert(id.clone(), database);
        id
    }

    fn update(&mut self, id: &str, spec: &Value, resource: Resource) {
        let Some(mut database) = self.databases.get(id).cloned() else { return };
        let label = database["label"].as_str().unwrap().to_owned();
        for (field, wanted) in self.changes(&database, spec, resource) {
            self.ledger.push(match wanted {
                Value::Null => format!("remove {label} {field}"),
                _ => format!("change {label} {field} to {wanted}"),
            });
            json_patch::merge(&mut database, &json!({field: wanted}));
        }
        if self.has_fraction(id, spec) {
            self.reconfigured.insert(id.to_owned());
            self.ledger.push(format!("rewrite {label} engineConfig"));
        }
        self.databases.insert(id.to_owned(), database);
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
        Resource::Replaced => json!({"engineId": spec["engineId"], "replicationType": "none"}),
        Resource::V2(_) => json!({"platform": "rdbms-default"}),
    };
    json_patch::merge(&mut observed, &own);
    let live = window::of(database);
    // Before the upgrade, Terraform's state keeps the spec's spelling of a window that means the same.
    let keeps_spelling = resource != Resource::V2(Side::After);
    observed["updates"] = match spec.get("updates") {
        Some(updates) if keeps_spelling && window::laid_over(updates, &live) == live => updates.clone(),
        _ => window::spelt_for(resource, &live),
    };
    observed
}
