//! What a cluster and its cloud hold of each database, and how that may differ from the control.

use std::collections::BTreeMap;

use harness::{Api, Provider, annotation, handover_phase};
use serde_json::{Value, json};

use super::tools::name_of;

/// The control cannot have these, as the old kind's manifest has no place for them.
pub const ONLY_AT_LINODE: [&str; 3] =
    ["privateNetwork", "engineConfigMysqlInnodbFtServerStopwordTable", "engineConfigMysqlLongQueryTime"];

#[derive(Default)]
pub struct View {
    /// The object that manages each database, by its name.
    pub managers: BTreeMap<String, Value>,
    /// By their label, which is that name.
    databases: BTreeMap<String, Vec<Value>>,
}

impl View {
    pub fn of(api: &Api, provider: &Provider) -> Self {
        let old = api
            .try_list("MySQL")
            .unwrap_or_default()
            .into_iter()
            .filter(|old| handover_phase(old).is_empty());
        let managers =
            old.chain(api.list("MySQLv2")).map(|object| (name_of(&object).to_owned(), object)).collect();
        let mut databases = BTreeMap::<_, Vec<_>>::new();
        for database in provider.cloud().databases.values() {
            let mut database = database.clone();
            database.as_object_mut().unwrap().retain(|field, _| !ONLY_AT_LINODE.contains(&field.as_str()));
            databases.entry(database["label"].as_str().unwrap().to_owned()).or_default().push(database);
        }
        Self { managers, databases }
    }

    /// What Linode has, and what else decides the provider's next request.
    fn outcome(&self, name: &str) -> Value {
        let manager = self.managers.get(name).unwrap_or(&Value::Null);
        json!({
            "at Linode": self.databases.get(name),
            "paused": annotation(manager, "crossplane.io/paused") == "true",
            "managementPolicies": manager["spec"]["managementPolicies"],
            "deletionPolicy": manager["spec"]["deletionPolicy"],
            "Secret": manager["spec"]["writeConnectionSecretToRef"],
        })
    }

    /// Rule 2: an edit ends as it does on the control.
    pub fn difference(&self, control: &Self, name: &str) -> Option<String> {
        let operations = json_patch::diff(&control.outcome(name), &self.outcome(name)).0;
        let describe = |operation: &json_patch::PatchOperation| {
            let path = operation.path().as_str();
            let [own, wanted] = [self, control].map(|view| json!(view.outcome(name).pointer(path)));
            format!("{} is {own}, and {wanted} on the control", &path[1..])
        };
        (!operations.is_empty()).then(|| operations.iter().map(describe).collect::<Vec<_>>().join("; "))
    }
}

/// Rule 1: the writes in `ledger` that the control did not get, each with its database's name.
pub fn unasked_writes<'a>(
    ledger: &'a [String],
    control: &'a [String],
) -> impl Iterator<Item = (&'a str, &'a String)> {
    ledger
        .iter()
        .filter(|write| !control.contains(write))
        .map(|write| (write.split(' ').nth(1).unwrap(), write))
}
