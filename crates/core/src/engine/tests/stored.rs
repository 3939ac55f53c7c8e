//! What happens to values that a cluster already holds.

use serde_json::json;

use super::{PACK, object};
use crate::base::names::{ACCEPT, KEPT};
use crate::base::{LAST_APPLIED, Object, annotate};
use crate::change::Side;
use crate::engine::{Target, convert_stored, convert_write, restore};

const AFTER: &Target = &Target::All(Side::After);

/// Releases have stored this text, so it must stay readable.
const KEPT_V1: &str = r#"{"changes":[{"path":"spec.forProvider.cluster","rule":"storage-cluster","was":"de-fra-1"},{"now":"de-fra-2","path":"spec.forProvider.region","rule":"storage-cluster"}],"version":1}"#;

#[test]
fn the_kept_annotation_has_format_1() {
    let bucket = object("Bucket", "spec: {forProvider: {cluster: de-fra-1}}");
    let converted = convert_stored(&PACK, &bucket, AFTER).object;
    assert_eq!(converted.annotation(KEPT), Some(KEPT_V1));
    assert_eq!(restore(&PACK, &converted).unwrap().object["spec"], bucket["spec"]);
}

#[test]
fn a_value_that_a_write_drops_is_kept() {
    let stored = object("Instance", "spec: {forProvider: {group: web}}");
    let written = convert_write(&PACK, &object("Instance", "spec: {forProvider: {}}"), Some(&stored), AFTER);
    assert!(written.object.annotation(KEPT).unwrap().contains(r#""was":"web""#));
}

#[test]
fn a_pruned_window_that_does_not_come_back_is_reported() {
    let pruned = object("MySQLv2", "spec: {forProvider: {updates: {}}}");
    let swept = convert_stored(&PACK, &pruned, AFTER).object;
    let dropped = object("MySQLv2", "spec: {forProvider: {}}");
    let applied = json!({"spec": {"forProvider": {"updates": {"hour_of_day": "3"}}}}).to_string();
    let applied = json!({"metadata": {"annotations": {LAST_APPLIED: applied}}});
    let fields = json!({"f:spec": {"f:forProvider": {"f:updates": {"f:hour_of_day": {}}}}});
    let observed = |updates| json!({"status": {"atProvider": {"updates": updates}}});
    for (object, more, fix) in [
        (&swept, observed(json!([{"hourOfDay": 3}])), "The provider observes `updates: [{hourOfDay: 3}]`"),
        (&swept, applied.clone(), "Its last applied manifest has `updates: {hour_of_day: \"3\"}`"),
        (&dropped, applied, "Its last applied manifest has"),
        (
            &dropped,
            json!({"metadata": {"managedFields": [{"fieldsV1": fields}]}}),
            "apply its manifest again",
        ),
        (&pruned, observed(json!([])), "apply its manifest again"),
    ] {
        let mut object = object.clone();
        json_patch::merge(&mut object, &more);
        let findings = convert_stored(&PACK, &object, AFTER).findings;
        assert!(
            findings.iter().any(|finding| finding.rule == "not-recoverable" && finding.fix.contains(fix)),
            "{object}"
        );
    }
    assert_eq!(convert_stored(&PACK, &dropped, AFTER).findings, []);
}

#[test]
fn a_parked_window_is_reported_until_it_is_accepted() {
    let stored = object("MySQLv2", "spec: {forProvider: {updates: {frequency: monthly}}}");
    let parked = convert_stored(&PACK, &stored, AFTER).object;
    assert_eq!(parked["spec"]["forProvider"], json!({}));
    let again = convert_stored(&PACK, &parked, AFTER);
    assert_eq!(again.object, parked);
    assert_eq!(again.findings[0].rule, "monthly-window");

    let mut accepted = parked.clone();
    annotate(&mut accepted, ACCEPT, Some("monthly-window"));
    let converted = convert_write(&PACK, &accepted, Some(&parked), AFTER);
    assert_eq!(converted.object["spec"]["forProvider"]["updates"], json!([{"frequency": "weekly"}]));
    assert!(!convert_stored(&PACK, &converted.object, AFTER).needs_decision());
}

#[test]
fn an_unknown_cluster_stays_in_the_spec_and_is_copied() {
    let stored = object("Bucket", "spec: {forProvider: {cluster: xx-new-1}}");
    let converted = convert_stored(&PACK, &stored, AFTER);
    assert!(converted.needs_decision());
    assert_eq!(converted.object["spec"], stored["spec"]);
    assert!(converted.object.annotation(KEPT).unwrap().contains("xx-new-1"));
}

#[test]
fn a_stored_region_gives_way_to_the_observed_one() {
    let stored = object(
        "Bucket",
        "{spec: {forProvider: {cluster: de-fra-1, region: de-fra}}, status: {atProvider: {cluster: de-fra-1, region: de-fra-2}}}",
    );
    let converted = convert_stored(&PACK, &stored, AFTER).object;
    assert_eq!(converted["spec"]["forProvider"], json!({"region": "de-fra-2"}));
    assert_eq!(restore(&PACK, &converted).unwrap().object["spec"], stored["spec"]);
}

#[test]
fn nothing_is_dropped_when_it_cannot_be_kept() {
    for (key, value, cause) in [
        (KEPT, r#"{"version":2}"#.to_owned(), "format version is 2"),
        ("big", "x".repeat(262_100), "256 KiB"),
    ] {
        let mut stored = object("Instance", "spec: {forProvider: {group: web}}");
        annotate(&mut stored, key, Some(&value));
        let converted = convert_stored(&PACK, &stored, AFTER);
        assert_eq!(converted.object, stored);
        assert!(converted.findings.last().unwrap().message.contains(cause));
    }
}

#[test]
fn an_edit_made_after_the_upgrade_survives_restoring() {
    let mut edited =
        convert_stored(&PACK, &object("Bucket", "spec: {forProvider: {cluster: de-fra-1}}"), AFTER).object;
    edited["spec"]["forProvider"]["region"] = "us-sea".into();
    let restored = restore(&PACK, &edited).unwrap();
    assert_eq!(restored.object["spec"], edited["spec"]);
    assert!(restored.findings[0].message.contains("was de-fra-1 before the upgrade"));
}

#[test]
fn a_region_recovered_from_status_is_never_restored_as_a_cluster() {
    let pruned = object("Bucket", "{spec: {forProvider: {}}, status: {atProvider: {region: de-fra-2}}}");
    let swept = convert_stored(&PACK, &pruned, &Target::All(Side::After)).object;
    assert_eq!(swept["spec"]["forProvider"], json!({"region": "de-fra-2"}));
    assert_eq!(restore(&PACK, &swept).unwrap().object["spec"], swept["spec"]);
}

#[test]
fn a_map_that_has_to_stay_is_said_to_stop_the_provider() {
    for (kind, fields, stops) in
        [("MySQLv2", "updates: {duration: '4'}", true), ("Instance", "group: web", false)]
    {
        let mut stored = object(kind, &format!("spec: {{forProvider: {{{fields}}}}}"));
        annotate(&mut stored, "big", Some(&"x".repeat(262_100)));
        let message = convert_stored(&PACK, &stored, AFTER).findings.last().unwrap().to_string();
        assert_eq!(message.contains("stops the whole provider"), stops, "{message}");
        assert!(message.contains("bytes or more"), "{message}");
    }
}

#[test]
fn an_accepted_window_comes_back_monthly_after_two_attempts() {
    let mut original =
        object("MySQLv2", "spec: {forProvider: {updates: {frequency: monthly, week_of_month: '2'}}}");
    annotate(&mut original, ACCEPT, Some("monthly-window"));
    let attempts = [Side::After, Side::Before, Side::After, Side::Before].map(Target::All);
    let stored = attempts
        .iter()
        .fold(original.clone(), |stored, target| convert_stored(&PACK, &stored, target).object);
    assert_eq!(stored["spec"]["forProvider"]["updates"], json!({"frequency": "weekly"}));
    assert_eq!(restore(&PACK, &stored).unwrap().object, original);
}
