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

/// A spec without one of these asks for its removal. In Terraform's schema they are Optional and not Computed.
const REMOVED_IF_UNSET: [&str; 3] =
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

/// The cloud holds these as lists of one, and `Side::Objects` as plain objects.
const SINGLE_OBJECT_FIELDS: [&str; 2] = ["updates", "privateNetwork"];

fn map_single_object_fields(fields: &mut Map<String, Value>, convert: fn(Value) -> Value) {
    for name in SINGLE_OBJECT_FIELDS {
        if let Some(value) = fields.get_mut(name) {
            *value = convert(value.take());
        }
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
    if let Some(addresses) = spec["allowList"].as_array() {
        request["allowList"] = json!(allow_list_to_send(addresses, resource));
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
        // Only the upgraded provider knows the engine settings, the `REMOVED_IF_UNSET` fields and `suspended`.
        TerraformResource::V2(Side::After | Side::Objects) => {
            let is_configuration = |name: &&String| name.starts_with("engineConfig");
            let configured = spec.as_object().unwrap().keys().filter(is_configuration).map(String::as_str);
            for name in configured.chain(REMOVED_IF_UNSET) {
                request[name] = spec[name].clone();
            }
            let wants_suspended = spec["suspended"] == true;
            let is_suspended = database["suspended"] == true;
            if wants_suspended != is_suspended {
                request["suspended"] = wants_suspended.into();
            }
        }
    }
    serde_json::from_value(request).unwrap()
}

/// The old kinds send a single address as a `/32` range.
fn allow_list_to_send(addresses: &[Value], resource: TerraformResource) -> BTreeSet<String> {
    let as_sent = |address: &str| {
        let needs_suffix = resource == TerraformResource::OldKind && !address.contains('/');
        if needs_suffix { format!("{address}/32") } else { address.to_owned() }
    };
    addresses.iter().map(|address| as_sent(address.as_str().unwrap())).collect()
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

    /// The fields that an update would set, with their new values.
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

    /// Answers one call of the provider, with the faults that are set.
    pub(super) fn perform(&mut self, operation: Operation, request: Request) -> Answer {
        let side = self.side.unwrap();
        // Linode is asked about an existing database only if there is an ID, so only then can that call fail.
        if !request.id.is_empty()
            && let Some(error) = self.faults.on_call(&request)
        {
            return Answer::failing(Some(error));
        }
        let observation_error = self.faults.on_observation(&request, side);
        let loses_id = self.faults.fails_to_decode(&request);
        let answer = match side {
            Side::Before | Side::After => self.perform_without_faults(operation, request, side),
            Side::Objects => self.perform_with_plain_objects(operation, request),
        };
        let has_observed = operation == Operation::Observe && answer.observed.is_some();
        Answer { error: if has_observed { observation_error } else { None }, loses_id, ..answer }
    }

    /// Wraps the `SINGLE_OBJECT_FIELDS` in lists, answers as for `Side::After`, and unwraps them again.
    fn perform_with_plain_objects(&mut self, operation: Operation, mut request: Request) -> Answer {
        let specs = [&mut request.for_provider, &mut request.init_provider];
        for spec in specs.into_iter().filter_map(Value::as_object_mut) {
            map_single_object_fields(spec, |object| json!([object]));
        }
        let mut answer = self.perform_without_faults(operation, request, Side::After);
        let first_entry = |mut list: Value| list[0].take();
        if let Some(Value::Object(observed)) = &mut answer.observed {
            map_single_object_fields(observed, first_entry);
        }
        map_single_object_fields(&mut answer.late_initialized, first_entry);
        answer
    }

    /// Performs the operation, and then reports the database as it is afterwards. `side` is `Before` or `After`.
    fn perform_without_faults(&mut self, operation: Operation, request: Request, side: Side) -> Answer {
        let Request { kind, mut id, for_provider, init_provider, .. } = request;
        let resource =
            if kind.ends_with("v2") { TerraformResource::V2(side) } else { TerraformResource::OldKind };
        // `forProvider` overrides `initProvider`, which the old client reads only for the create.
        let reads_init_provider = operation == Operation::Create || !self.uses_old_client(resource);
        let mut spec = if reads_init_provider { init_provider.clone() } else { json!({}) };
        spec.as_object_mut().unwrap().extend(for_provider.as_object().unwrap().clone());
        match operation {
            Operation::Observe => *self.observe_counts.entry(id.clone()).or_default() += 1,
            Operation::Create => id = self.create(&spec, resource),
            Operation::Update => self.update(&id, &spec, resource),
            Operation::Delete => self.delete(&id),
        }

        let Some(database) = self.databases.get(&id) else { return Answer::default() };
        let observed = at_provider(database, &id, &spec, resource);
        let mut late_initialized = observed.as_object().unwrap().clone();
        late_initialized.retain(|name, value| {
            let is_in_spec = for_provider.get(name).is_some() || init_provider.get(name).is_some();
            !is_in_spec && self.is_late_initialized(name, value, resource)
        });
        let up_to_date = self.pending_changes(database, &spec, resource).is_empty()
            && !self.has_spurious_fraction_diff(&id, &spec);
        Answer { observed: Some(observed), up_to_date, late_initialized, ..Answer::default() }
    }

    /// Whether the provider copies this observed field into a spec that lacks it.
    fn is_late_initialized(&self, name: &str, value: &Value, resource: TerraformResource) -> bool {
        match name {
            "updates" => true,
            "allowList" => self.late_initializes_all,
            "clusterSize" => self.late_initializes_all || (*value != 1 && !self.uses_old_client(resource)),
            _ => REMOVED_IF_UNSET.contains(&name) && resource == TerraformResource::V2(Side::After),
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
