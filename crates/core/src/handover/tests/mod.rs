//! The step function, explored exhaustively against a model of everything else that acts.

mod annotation_limit;
mod composite;
mod explore;
mod model;
mod provider;
mod stored;

use serde_json::json;

use self::explore::{Safeguard, explore};
use self::model::Start;
use super::{Handover, Link, Phase};
use crate::base::Versioned;

fn assert_promise_holds(starts: &[Start]) {
    for &start in starts {
        let explored = explore(start, None).unwrap_or_else(|trace| panic!("{start:?}: {trace}"));
        println!("{start:?}: {} states", explored.states);
        // A step function that did nothing would keep the promise too.
        assert_eq!(explored.hands_over, !matches!(start, Start::Drifted | Start::Stale), "{start:?}");
        assert_eq!(explored.returns, start == Start::Switched, "{start:?}");
        assert!(explored.gives_back, "{start:?}");
    }
}

#[test]
fn the_promise_holds_for_stored_objects() {
    assert_promise_holds(&[Start::Live, Start::Drifted, Start::Stale]);
}

#[test]
fn the_promise_holds_for_new_aliases() {
    assert_promise_holds(&[Start::Fresh]);
}

#[test]
fn the_promise_holds_beside_a_composite_and_a_source_that_goes_back() {
    assert_promise_holds(&[Start::Composed, Start::Switched]);
}

#[test]
fn no_step_waits_for_the_providers_poll() {
    assert_promise_holds(&[Start::Unpolled]);
    assert!(!explore(Start::Unpolled, Some(Safeguard::FirstObservation)).unwrap().hands_over);
}

#[test]
fn without_any_one_safeguard_it_breaks() {
    for (safeguard, start, violation) in [
        (Safeguard::ObserveOnly, Start::Stale, "a database was created unasked"),
        (Safeguard::SecretMoves, Start::Live, "the Secret is gone"),
        (Safeguard::SecretKeepsBothOwners, Start::Live, "the Secret is gone"),
        (Safeguard::Pause, Start::Live, "two active managers"),
        (Safeguard::Comparison, Start::Drifted, "a database was resized unasked"),
        (Safeguard::ConditionalWrites, Start::Live, "a database was deleted unasked"),
        (Safeguard::DeletionProtection, Start::Live, "a database was deleted unasked"),
        (Safeguard::DeletionProtection, Start::Switched, "a database was deleted unasked"),
        (Safeguard::LogicalNames, Start::Composed, "a composite can create a second database"),
    ] {
        let trace =
            explore(start, Some(safeguard)).err().unwrap_or_else(|| panic!("{safeguard:?} is not needed"));
        assert!(trace.starts_with(violation), "{safeguard:?}: {trace}");
    }
}

/// Clusters hold this text, so it must stay readable.
#[test]
fn the_marks_have_format_1() {
    let handover = r#"{"adopted":true,"phase":"forwarding","userPaused":false,"version":1}"#;
    let mark = Handover {
        rescued: false,
        unknown_chart_paths: Vec::new(),
        last_copy: None,
        phase: Phase::Forwarding,
        had_id: true,
        user_paused: false,
        successor_uid: None,
        switch_backs: 0,
    };
    assert_eq!((mark.encode().as_str(), Handover::decode(handover)), (handover, Ok(mark)));
    let link = r#"{"active":true,"aliasUid":"1","forwarded":{"spec":{}},"version":1}"#;
    let mark =
        Link { alias_uid: "1".to_owned(), active: true, forwarded: json!({"spec": {}}), ..Link::default() };
    assert_eq!((mark.encode().as_str(), Link::decode(link)), (link, Ok(mark)));
}
