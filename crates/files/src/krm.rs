//! Lets `convert` run as a KRM function (Kustomize, kpt): reads its settings from the input `ResourceList`, and adds
//! the findings to that list as `results`.

use linode_migrate_core::base::{Object, Part, items, text};
use linode_migrate_core::documents::{Remark, location};
use linode_migrate_core::findings::Severity;
use linode_migrate_core::rules::split_decision_ids;
use serde_json::{Value, json};

pub fn is_resource_list(document: &Value) -> bool {
    document.kind() == "ResourceList" && document.group() == "config.kubernetes.io"
}

/// The ids of the lossy changes to allow, from `data.accept` of the function's `ConfigMap`, which works like
/// `--accept`.
pub fn accepted(list: &Value) -> impl Iterator<Item = String> {
    split_decision_ids(text(&list["functionConfig"]["data"]["accept"])).map(str::to_owned)
}

pub fn add_results(list: &mut Value, remarks: &[Remark]) {
    let mut results = items(&list["results"]).to_vec();
    for Remark { finding, .. } in remarks {
        // A finding's path is `items`, the item's index, and then the field.
        let [_, Part::Index(index), field @ ..] = finding.path.parts() else { continue };
        let item = &list["items"][index];
        results.push(json!({
            "message": finding.to_string(),
            "severity": match finding.severity {
                Severity::Note => "info",
                Severity::Warning => "warning",
                Severity::Error => "error",
            },
            "resourceRef": {"apiVersion": item["apiVersion"], "kind": item.kind(), "name": item.name()},
            "field": {"path": location(field)},
            "tags": {"rule": finding.rule},
        }));
    }
    if !results.is_empty() {
        list["results"] = results.into();
    }
}
