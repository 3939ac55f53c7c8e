//! Edits that are made in one version while the annotation holds values of the other.

use serde_json::{Value, json};

use crate::change::Side;
use crate::engine::convert_version;
use crate::openapi::VersionSchemas;
use crate::rules::Pack;

const PACK: &str = "
formatVersion: 1
name: test
kinds: {Q: {group: g, version: v1, newVersion: v2, kind: Q, plural: qs}}
tables: {sites: {a-1: a, a-2: a, b-1: b}}
rules:
  - {id: site, kinds: [Q], why: x, rename: {field: rack, to: site, table: sites}}
  - {id: ttl, kinds: [Q], why: x, rename: {field: ttl, to: seconds}}
";

fn in_version(object: &Value, to: Side) -> Result<Value, String> {
    let pack = Pack::from_yaml(PACK).unwrap();
    let (kind, _) = pack.kinds_with_new_version().next().unwrap();
    let version = |name, fields| {
        let spec = json!({"properties": {"forProvider": {"properties": fields}}});
        json!({"name": name, "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}})
    };
    let old = json!({"rack": {}, "ttl": {}, "disks": {"items": {"properties": {"size": {}}}}});
    let new =
        json!({"site": {}, "seconds": {}, "disks": {"items": {"properties": {"size": {}, "tier": {}}}}});
    let crd = json!({"spec": {"versions": [version("v1", old), version("v2", new)]}});
    convert_version(&pack, kind, &VersionSchemas::read(kind, "v2", &crd).unwrap(), object, to)
        .map_err(|error| error.to_string())
}

#[test]
fn an_edit_wins_and_the_rest_comes_back() {
    for (start, written, edit, expected) in [
        ("v1", "{rack: a-2, ttl: 5}", "{}", "{rack: a-2, ttl: 5}"),
        ("v1", "{rack: a-2, ttl: 5}", "{seconds: 6}", "{rack: a-2, ttl: 6}"),
        ("v1", "{rack: a-2}", "{site: b}", "{rack: b-1}"),
        ("v1", "{rack: unlisted}", "{}", "{rack: unlisted}"),
        ("v2", "{site: a}", "{ttl: 1}", "{site: a, seconds: 1}"),
        ("v2", "{site: a}", "{rack: b-1}", "{site: b}"),
        (
            "v2",
            "{disks: [{size: 1, tier: hot}, {size: 2, tier: cold}]}",
            "{disks: [{size: 2}, {size: 3}]}",
            "{disks: [{size: 2, tier: cold}, {size: 3}]}",
        ),
    ] {
        let spec = |fields| json!({"forProvider": serde_saphyr::from_str::<Value>(fields).unwrap()});
        let (here, there) =
            if start == "v1" { (Side::Before, Side::After) } else { (Side::After, Side::Before) };
        let object =
            json!({"apiVersion": format!("g/{start}"), "kind": "Q", "metadata": {}, "spec": spec(written)});
        let mut other = in_version(&object, there).unwrap();
        json_patch::merge(&mut other["spec"], &spec(edit));
        let back = in_version(&other, here).unwrap();
        assert_eq!(back["spec"], spec(expected), "{written} with {edit}");
        assert_eq!(in_version(&back, there).unwrap()["spec"], other["spec"], "{written} with {edit}");
    }
}

#[test]
fn a_record_of_a_later_release_is_refused() {
    let annotations = json!({"linode-migrate/other-version": "{\"version\":2}"});
    let object = json!({"apiVersion": "g/v1", "kind": "Q", "metadata": {"annotations": annotations}});
    assert!(in_version(&object, Side::After).unwrap_err().contains("format version is 2"));
}
