//! The default pack against the provider's CRDs. These need the harness's CRDs, and no control plane.

use std::fs;
use std::process::Command;

use harness::*;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const PACK: &str = include_str!("../../conversions/provider-linode-v4.yaml");

/// A directory to run the binary in.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Returns the file's path.
    pub fn write(&self, name: &str, content: &(impl ToString + ?Sized)) -> String {
        let path = self.0.path().join(name);
        fs::write(&path, content.to_string()).unwrap();
        path.display().to_string()
    }

    pub fn write_crds<'a>(&self, name: &str, crds: impl IntoIterator<Item = &'a Value>) {
        self.write(name, &json!({"kind": "List", "items": crds.into_iter().collect::<Vec<_>>()}));
    }

    pub fn run(&self, args: &str) -> Output {
        Command::new(binary()).args(args.split(' ')).current_dir(&self.0).output().unwrap().into()
    }
}

const FIELDS: &str =
    "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/forProvider/properties";

fn without(crds: impl Iterator<Item = &'static Value>, kind: &str, field: &str) -> Vec<Value> {
    let mut crds: Vec<_> = crds.cloned().collect();
    let crd = crds.iter_mut().find(|crd| crd["metadata"]["name"] == crds::name(kind)).unwrap();
    for pointer in [FIELDS.to_owned(), FIELDS.replace("forProvider", "initProvider")] {
        crd.pointer_mut(&pointer).unwrap().as_object_mut().unwrap().remove(field);
    }
    crds
}

#[test]
fn the_diff_finds_the_known_changes() {
    let folder = Folder::new();
    folder.write_crds("old.json", crds::all(Side::Before));
    folder.write_crds("new.json", crds::all(Side::After));
    let report = folder.run("rules diff old.json new.json --format json").succeeds().json();
    let expected = "{removedKind: 2, removedProperty: 30, reshaped: 7, newlyRequired: 2,
                     removedVersion: 0, changedScope: 0, retyped: 0, restricted: 0}";
    assert_eq!(report["summary"], yaml(expected));
    let changes = report["changes"].as_array().unwrap();
    let paths = |key: &str, value: Value| -> Vec<_> {
        changes.iter().filter(|change| change[key] == value).map(|change| &change["path"]).collect()
    };
    assert_eq!(paths("change", json!("newlyRequired")), ["spec.forProvider.region"; 2]);
    assert_eq!(paths("kind", json!("IP")), ["status.atProvider.vpcNat11"]);
    assert_eq!(paths("movedToStatus", json!(true)).len(), 2);
}

#[test]
fn the_pack_verifies_and_needs_each_of_its_rules() {
    let folder = Folder::new();
    folder.write_crds("old.json", crds::affected(Side::Before));
    folder.write_crds("new.json", crds::affected(Side::After));
    folder.run("rules verify old.json new.json").succeeds().says("Checked 41 breaking change(s)");

    folder.write_crds("objects.json", crds::affected(Side::Objects));
    folder.run("rules verify old.json objects.json").succeeds().says("Checked 41 breaking change(s)");

    let fails_without = |ids: &[(&str, &str)]| {
        let mut pack = yaml(PACK);
        pack["rules"].as_array_mut().unwrap().retain(|rule| ids.iter().all(|(id, _)| rule["id"] != *id));
        folder.write("pack.json", &pack);
        let run = folder.run("rules verify old.json new.json --pack pack.json").exits(1);
        ids.iter().fold(run, |run, (_, said)| run.says(said));
    };
    fails_without(&[(
        "dashboard-url",
        "status.atProvider.dashboardUrl was removed, and no rule covers that",
    )]);
    fails_without(&[
        ("updates-list", "spec.initProvider.updates changed from map to list, and no rule"),
        ("vpc-nat-list", "vpcNat11 changed from map to list, and no rule"),
        ("storage-cluster", "spec.forProvider.region is now required, and no rule"),
        ("key-cluster", "bucketAccess[].cluster was removed"),
        ("display-group", "spec.forProvider.group was removed"),
        ("placement-group-grant", "placementGroupGrant[].id was removed"),
        ("add-placement-groups", "globalGrants[].addPlacementGroups was removed"),
        ("longview-subscription", "longviewSubscription was removed, and is in status only"),
        ("replication-type", "in a converted MySQLv2, spec.forProvider.replicationType is not in the schema"),
    ]);

    folder.write_crds("new.json", &without(crds::affected(Side::After), "Instance", "tags"));
    folder.run("rules verify old.json new.json").exits(1).says("spec.forProvider.tags was removed");
}
