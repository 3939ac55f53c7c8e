use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::bridge::CrdSummary;
use crate::change::Side;
use crate::engine::tests::PACK;
use crate::engine::tests::generate::{seeded, surviving_object};
use crate::engine::{Target, convert, convert_stored};

/// The answer's refusal, or the request's object with the answer's patch applied, as the API server does it.
fn admit(request: &Value) -> Result<Value, String> {
    let mut known = ClusterCache::default();
    let crd = CrdSummary {
        uid: String::new(),
        generation: None,
        target: Target::All(Side::After),
        side: Side::After,
        is_side_inconclusive: false,
        is_stored_in_other_version: false,
        field_removed_by_earlier_pack: None,
        fields_without_rule: Vec::new(),
        is_fully_bridged: true,
        is_partly_or_fully_bridged: true,
        is_terminating: false,
        is_stand_in: false,
        at_provider_fields: Vec::new(),
        for_provider_fields: Vec::new(),
    };
    known.crds.set(PACK.kind_of(&request["object"]).unwrap(), Some(crd));
    let mut object = request["object"].clone();
    let request: Request = serde_json::from_str(&request.to_string()).unwrap();
    let admission = AdmissionContext {
        pack: &PACK,
        cache: &known,
        removed_fields: RemovedFields::Convert,
        deletion_protection: true,
    };
    let verdict =
        decide(&admission, &FreshReads::default(), Hook::Mutate, Subject::of(&PACK, &request), &request);
    let response = &json!(verdict.to_review(&request))["response"];
    assert_eq!(response["uid"], "1");
    if response["allowed"] == false {
        return Err(response["status"]["message"].to_string());
    }
    if let Some(patch) = response["patch"].as_str() {
        let patch = BASE64_STANDARD.decode(patch).unwrap();
        json_patch::patch(&mut object, &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap())
            .unwrap();
    }
    Ok(object)
}

fn written_at(updates: &Value, time: &str) -> Value {
    json!({
        "apiVersion": "database.linode.upbound.io/v1alpha1",
        "kind": "MySQLv2",
        "metadata": {"name": "a", "managedFields": [{"manager": "kubectl", "operation": "Update", "time": time}]},
        "spec": {"forProvider": {"updates": updates}, "managedFields": "not the metadata's"},
    })
}

#[test]
fn managed_fields_stay_as_sent_unless_only_their_times_would_change() {
    let map = |hour: &str| json!({"hour_of_day": hour});
    let list = |hour: u8| json!([{"hourOfDay": hour}]);
    let stored = written_at(&list(1), "then");
    let update = |object: Value| {
        admit(&json!({"uid": "1", "operation": "UPDATE", "object": object, "oldObject": stored})).unwrap()
    };
    assert_eq!(update(written_at(&map("1"), "now")), stored);
    assert_eq!(update(written_at(&map("2"), "now")), written_at(&list(2), "now"));

    let by_another = |mut object: Value| {
        object["metadata"]["managedFields"][0]["manager"] = "helm".into();
        object
    };
    assert_eq!(update(by_another(written_at(&map("1"), "now"))), by_another(written_at(&list(1), "now")));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_patch_of_a_create_gives_the_engines_result(mut object in surviving_object()) {
        object.as_object_mut().unwrap().remove("status");
        let expected = convert(&PACK, &object, &[]);
        match admit(&json!({"uid": "1", "operation": "CREATE", "object": object})) {
            Ok(patched) => prop_assert_eq!((patched, false), (expected.object.clone(), expected.needs_decision())),
            Err(refusal) => {
                let cause = expected.findings.iter().find(|finding| finding.is_error()).unwrap();
                prop_assert!(refusal.contains(&cause.path.to_string()), "{}", refusal);
            }
        }
    }

    #[test]
    fn an_empty_write_is_never_refused_and_gives_the_engines_result(object in surviving_object()) {
        let expected = convert_stored(&PACK, &object, &Target::All(Side::After)).object;
        for (sub_resource, parts) in [("", &["spec", "metadata"][..]), ("status", &["status"])] {
            let request = json!({"uid": "1", "operation": "UPDATE", "subResource": sub_resource, "object": object, "oldObject": object});
            let patched = admit(&request).unwrap();
            for part in parts {
                prop_assert_eq!(&patched[part], &expected[part]);
            }
        }
    }
}
