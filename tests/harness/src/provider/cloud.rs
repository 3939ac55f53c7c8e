//! A fake of Linode's cloud together with the Terraform layer in front of it: the databases that exist, and a ledger of
//! each write to them. The test provider calls `Cloud::perform` for each observe, create, update and delete.
//!
//! The behaviour depends on the kind and on the provider's release. The old kinds (`MySQL`, `PostgreSQL`) use the "old
//! client", which cannot resize or upgrade a database. The v2 kinds that replace them use the new client, which can.
//! `Side` is the release: `Before` or `After` the upgrade, or `Objects`, which is `After` with plain objects in place
//! of lists of one. A database's `updates` is its maintenance window.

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
    /// One line for each write, such as `create orders` or `change orders type to "g6-standard-1"`.
    pub ledger: Vec<String>,
    /// How often each ID was observed.
    pub observe_counts: BTreeMap<String, usize>,
    pub faults: Faults,
    /// How long each call takes.
    pub latency: Duration,
    /// Treats the new kinds as the old provider treats the old ones. The differential test's control cluster sets this.
    pub has_only_the_old_client: bool,
    /// Late initialization copies observed values into a spec that lacks them. If set, that includes `clusterSize` and
    /// `allowList`, as in the real provider. Otherwise only the new client copies `clusterSize`, and only above 1, so
    /// that tests can compare a spec with its manifest.
    pub late_initializes_all: bool,
    /// The release of the provider that is calling.
    pub(super) side: Option<Side>,
    /// The IDs that have had the one update which `has_spurious_fraction_diff` causes.
    rewritten_for_fraction: BTreeSet<String>,
    created_count: u32,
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
    /// Tells the provider to keep a created ID only in its memory, and not in the external name.
    loses_id: bool,
}

impl Answer {
    /// An answer that has nothing but `error`. `None` gives an empty success.
    pub fn failing(error: Option<String>) -> Self {
        Self { error, ..Self::default() }
    }
}

/// The cloud holds these as lists of one.
const SINGLE_OBJECT_FIELDS: [&str; 2] = ["updates", "privateNetwork"];

fn map_single_object_fields(fields: Option<&mut Map<String, Value>>, reshape: fn(Value) -> Value) {
    for (_, block) in
        fields.into_iter().flatten().filter(|(name, _)| SINGLE_OBJECT_FIELDS.contains(&name.as_str()))
    {
        *block = reshape(block.take());
    }
}

/// Which Terraform resource makes a call.
#[derive(Clone, Copy, PartialEq)]
pub enum TerraformResource {
    OldKind,
    V2(Side),
}

/// The fields that Terraform would send to Linode for `spec`. Null asks for a removal. `database` is null for a create.
fn fields_to_send(spec: &Value, database: &Value, resource: TerraformResource) -> Map<String, Value> {
    let mut request = json!({
        "label": spec["label"], "region": spec["region"], "type": spec["type"], "engineId": spec["engineId"],
    });
    // Both clients fall back to one node.
    request["clusterSize"] = spec.get("clusterSize").cloned().unwrap_or(json!(1));
    // The old kinds send a single address as a `/32` range.
    if let Some(addresses) = spec["allowList"].as_array() {
        let range = |address: &str| {
            let is_bare = resource == TerraformResource::OldKind && !address.contains('/');
            if is_bare { format!("{address}/32") } else { address.to_owned() }
        };
        let ranges: BTreeSet<_> = addresses.iter().map(|address| range(address.as_str().unwrap())).collect();
        request["allowList"] = json!(ranges);
    }
    if let Some(updates) = spec.get("updates") {
        let wanted = window::merge_spec_into(updates, &window::of_database(database));
        if wanted != window::of_database(database) {
            request["updates"] = wanted;
        }
    }
    match resource {
        TerraformResource::OldKind => {
            request["engineId"] = spec["engineId"].as_str().map(offered_engine).into();
        }
        TerraformResource::V2(Side::Before) => {}
        // Only the upgraded provider knows the engine settings, the `NOT_COMPUTED` fields and `suspended`.
        TerraformResource::V2(Side::After | Side::Objects) => {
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

/// The engine that Linode runs for a version: `mysql/8.0.30` gives `mysql/8`. Only `mysql/8.4` keeps its minor.
fn offered_engine(version: &str) -> &str {
    if version.starts_with("mysql/8.4") { "mysql/8.4" } else { version.split('.').next().unwrap() }
}

impl Cloud {
    pub fn database_with_label(&mut self, label: &str) -> &mut Value {
        self.databases.values_mut().find(|database| database["label"] == label).unwrap()
    }

    fn uses_old_client(&self, resource: TerraformResource) -> bool {
        resource == TerraformResource::OldKind || self.has_only_the_old_client
    }

    /// What an update would set. The old client refuses to resize or upgrade. The new one does it.
    fn pending_changes(
        &self,
        database: &Value,
        spec: &Value,
        resource: TerraformResource,
    ) -> Vec<(String, Value)> {
        let can_change = |field: &str| {
            !self.uses_old_client(resource) || ["label", "allowList", "updates"].contains(&field)
        };
        let request = fields_to_send(spec, database, resource).into_iter();
        request.filter(|(field, wanted)| database[field] != *wanted && can_change(field)).collect()
    }

    /// Terraform reads an engine setting such as 0.1 at another precision than the API's, and so sees a change where
    /// there is none. One update ends that.
    fn has_spurious_fraction_diff(&self, id: &str, spec: &Value) -> bool {
        let is_fraction =
            |(name, value): (&String, &Value)| name.starts_with("engineConfig") && value.is_f64();
        !self.rewritten_for_fraction.contains(id) && spec.as_object().unwrap().iter().any(is_fraction)
    }

    /// Answers one call of the provider, with the faults that are set. For `Side::Objects`, it wraps the
    /// `SINGLE_OBJECT_FIELDS` in lists, answers as for `Side::After`, and unwraps them again.
    pub(super) fn perform(&mut self, operation: Operation, mut request: Request) -> Answer {
        let side = self.side.unwrap();
        // Linode is asked about an existing database only if there is an ID, so only then can that call fail.
        if !request.id.is_empty()
            && let Some(error) = self.faults.on_call(&request)
        {
            return Answer::failing(Some(error));
        }
        let observation_error = self.faults.on_observation(&request, side);
        let loses_id = self.faults.fails_to_decode(&request);
        if side == Side::Objects {
            for spec in [&mut request.for_provider, &mut request.init_provider] {
                map_single_object_fields(spec.as_object_mut(), |object| json!([object]));
            }
        }
        let mut answer =
            self.perform_on_lists(operation, request, if side == Side::Before { side } else { Side::After });
        if side == Side::Objects {
            for fields in
                [answer.observed.as_mut().and_then(Value::as_object_mut), Some(&mut answer.late_initialized)]
            {
                map_single_object_fields(fields, |mut list| list[0].take());
            }
        }
        let has_observed = operation == Operation::Observe && answer.observed.is_some();
        Answer { error: if has_observed { observation_error } else { None }, loses_id, ..answer }
    }

    /// Performs the operation, and then reports the database as it is afterwards. `side` is `Before` or `After`.
    fn perform_on_lists(&mut self, operation: Operation, request: Request, side: Side) -> Answer {
        let Request { kind, mut id, for_provider, init_provider, .. } = request;
        let resource =
            if kind.ends_with("v2") { TerraformResource::V2(side) } else { TerraformResource::OldKind };
        // The old client reads `initProvider` only for the create.
        let reads_init_provider = operation == Operation::Create || !self.uses_old_client(resource);
        let mut spec = if reads_init_provider { init_provider.clone() } else { json!({}) };
        spec.as_object_mut().unwrap().extend(for_provider.as_object().unwrap().clone());
        match operation {
            Operation::Observe => *self.observe_counts.entry(id.clone()).or_default() += 1,
            Operation::Create => id = self.create(&spec, resource),
            Operation::Update => self.update(&id, &spec, resource),
            Operation::Delete => self.delete(&id),
        }
        let database = self.databases.get(&id);
        let observed = database.map(|database| at_provider(database, &id, &spec, resource));
        let mut late_initialized = observed.as_ref().and_then(Value::as_object).cloned().unwrap_or_default();
        late_initialized.retain(|name, value| {
            let is_late_initialized = match name.as_str() {
                "updates" => true,
                "allowList" => self.late_initializes_all,
                "clusterSize" => {
                    self.late_initializes_all || (*value != 1 && !self.uses_old_client(resource))
                }
                name => NOT_COMPUTED.contains(&name) && resource == TerraformResource::V2(Side::After),
            };
            is_late_initialized && for_provider.get(name).is_none() && init_provider.get(name).is_none()
        });
        let is_current = |database| {
            self.pending_changes(database, &spec, resource).is_empty()
                && !self.has_spurious_fraction_diff(&id, &spec)
        };
        Answer {
            observed,
            up_to_date: database.is_some_and(is_current),
            late_initialized,
            ..Answer::default()
        }
    }

    fn create(&mut self, spec: &Value, resource: TerraformResource) -> String {
        self.created_count += 1;
        let id = (1000 + self.created_count).to_string();
        let mut database = json!({"status": "active"});
        json_patch::merge(&mut database, &fields_to_send(spec, &Value::Null, resource).into());
        self.ledger.push(format!("create {}", spec["label"].as_str().unwrap()));
        self.databases.insert(id.clone(), database);
        id
    }

    fn update(&mut self, id: &str, spec: &Value, resource: TerraformResource) {
        let Some(mut database) = self.databases.get(id).cloned() else { return };
        let label = database["label"].as_str().unwrap().to_owned();
        for (field, wanted) in self.pending_changes(&database, spec, resource) {
            self.ledger.push(match wanted {
                Value::Null => format!("remove {label} {field}"),
                _ => format!("change {label} {field} to {wanted}"),
            });
            json_patch::merge(&mut database, &json!({field: wanted}));
        }
        if self.has_spurious_fraction_diff(id, spec) {
            self.rewritten_for_fraction.insert(id.to_owned());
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
fn at_provider(database: &Value, id: &str, spec: &Value, resource: TerraformResource) -> Value {
    let mut observed = database.clone();
    observed["id"] = id.into();
    let kind_specific = match resource {
        TerraformResource::OldKind => json!({"engineId": spec["engineId"], "replicationType": "none"}),
        TerraformResource::V2(_) => json!({"platform": "rdbms-default"}),
    };
    json_patch::merge(&mut observed, &kind_specific);
    let live = window::of_database(database);
    // Before the upgrade, Terraform's state keeps the spec's spelling of a window that means the same.
    let keeps_spelling = resource != TerraformResource::V2(Side::After);
    observed["updates"] = match spec.get("updates") {
        Some(updates) if keeps_spelling && window::merge_spec_into(updates, &live) == live => updates.clone(),
        _ => window::as_reported_by(resource, &live),
    };
    observed
}
