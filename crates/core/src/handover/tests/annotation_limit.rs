//! Our marks beside annotations that are nearly full.

use serde_json::{Value, json};

use crate::base::names::PREDECESSOR;
use crate::base::{
    EXTERNAL_NAME, LAST_APPLIED, Object, Versioned, Write, annotate, annotation_bytes_over_limit,
};
use crate::engine::tests::{PACK, object};
use crate::handover::digests::with_digests;
use crate::handover::{Actor, Handover, HandoverInput, Link, Step, add_prune_exemptions, next, successor};

fn database(key: &str, bytes: usize) -> Value {
    let mut old = object("MySQL", "spec: {forProvider: {engineId: mysql/8}}");
    annotate(&mut old, EXTERNAL_NAME, Some("1"));
    annotate(&mut old, key, Some(&"x".repeat(bytes)));
    add_prune_exemptions(&mut old);
    old
}

fn before_the_upgrade(old: &Value) -> HandoverInput<'_> {
    HandoverInput {
        pack: &PACK,
        succession: PACK.succession_from(PACK.kind_of(old).unwrap()).unwrap(),
        actor: Actor::Migrator,
        old,
        successor: None,
        secret: None,
        store: None,
        published_secret: None,
        usages: &[],
        new_kind_settings: &[],
        old_kind_settings: &[],
        admission_rules_for_old_kind: &[],
        helm_revisions: &[],
        earlier_secrets: &[],
        objects_with_same_id: &[],
        is_provider_upgraded: false,
        crd_terminating: false,
        observation_timed_out: false,
    }
}

#[test]
fn a_long_annotation_is_copied_once_and_sent_again_only_when_it_changes() {
    let old = database("notes", 135_000);
    let world = before_the_upgrade(&old);
    let mark = Handover::initial(&old);
    let desired = successor::desired_state(&world, &mark).unwrap();
    let created = successor::create(&world, desired.clone()).object().clone();
    assert_eq!(created.annotation("notes"), old.annotation("notes"));
    assert_eq!(annotation_bytes_over_limit(&created, 0), None);

    let link = Link::on(&created).unwrap().unwrap();
    let Write::Patch(_, patch) = successor::activate(&world, &mark, (&created, &link), &desired) else {
        unreachable!()
    };
    assert_eq!(patch.annotation("notes"), None);
    let link = Link::decode(patch.annotation(PREDECESSOR).unwrap()).unwrap();
    // A stored link may hold the long values themselves instead of digests.
    for link in [Link { forwarded: desired.clone(), ..link.clone() }, link] {
        assert_eq!(link.changes_to(&desired), json!({}));
        for value in [Some("y".repeat(135_000)), None] {
            let mut edited = desired.clone();
            annotate(&mut edited, "notes", value.as_deref());
            let changes = link.changes_to(&edited);
            assert_eq!(changes["metadata"]["annotations"].get("notes"), Some(&json!(value)));
        }
    }
}

#[test]
fn a_digest_never_changes() {
    assert_eq!(
        with_digests(&json!({"a": "x".repeat(200), "b": "x"})),
        json!({"a": "sha256:nZYT/LWEsgshEt6MHCBfA16nfDnCjVGyeUnnzFACnXs=", "b": "x"})
    );
}

#[test]
fn what_cannot_fit_blocks_before_the_old_object_is_touched() {
    for (key, bytes, kind) in [("notes", 260_400, "MySQLv2"), (LAST_APPLIED, 262_000, "MySQL")] {
        let old = database(key, bytes);
        assert_eq!(annotation_bytes_over_limit(&old, 0), None);
        let Step::Blocked(findings) = next(&before_the_upgrade(&old)) else { unreachable!("{key} passes") };
        assert!(findings[0].message.contains(&format!("would not fit on the {kind}:")), "{}", findings[0]);
    }
}
