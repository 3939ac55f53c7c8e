//! Any sequence of upgrades, downgrades and edits, and then `rollback`.

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::PACK;
use super::generate::{section, seeded, surviving_object};
use crate::base::names::KEPT;
use crate::base::{Location, annotate};
use crate::change::Side;
use crate::engine::{Target, convert_stored, convert_write, restore};

#[derive(Clone, Debug)]
enum Event {
    /// The provider is upgraded or downgraded, and the object is swept.
    Switch,
    /// A field that a rule covers, or with none of them another one, takes its value from this section.
    Edit(prop::sample::Index, Value),
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let edit =
        (any::<prop::sample::Index>(), section()).prop_map(|(field, values)| Event::Edit(field, values));
    prop::collection::vec(prop_oneof![2 => Just(Event::Switch), 1 => edit], 0..9)
}

/// The keys in `forProvider` that make up one setting, for each setting that is worth editing.
fn settings(object: &Value) -> Vec<Vec<String>> {
    let in_spec = PACK.field_changes(PACK.kind_of(object).unwrap()).filter(|change| !change.old.in_status());
    let keys = in_spec.map(|change| {
        let paths = [change.old].into_iter().chain(change.destination().filter(|new| !new.crosses_list()));
        paths.map(|path| path.before_list().leaf().to_owned()).collect()
    });
    keys.chain([vec!["clusterSize".to_owned()]]).collect()
}

fn at(section: &str, key: &str) -> Location {
    Location::from_keys(&["spec", section, key])
}

/// An empty map counts as pruned, and is filled from status.
fn is_set(value: &Value) -> bool {
    !value.is_null() && *value != json!({})
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 800, ..seeded() })]

    #[test]
    fn rollback_finds_every_value_that_was_not_edited(object in surviving_object(), events in events()) {
        let mut side = Side::Before;
        let mut stored = convert_stored(&PACK, &object, &Target::All(side)).object;
        annotate(&mut stored, KEPT, None);
        let mut expected = BTreeMap::new();
        for section in ["forProvider", "initProvider"] {
            let fields = stored["spec"][section].as_object().into_iter().flatten();
            expected.extend(fields.map(|(key, value)| ((section, key.clone()), value.clone())));
        }
        for event in events {
            let Event::Edit(field, values) = event else {
                side = if side == Side::Before { Side::After } else { Side::Before };
                stored = convert_stored(&PACK, &stored, &Target::All(side)).object;
                continue;
            };
            let editable = settings(&stored);
            let keys = field.get(&editable);
            let mut sent = stored.clone();
            for key in keys {
                at("forProvider", key).assign(&mut sent, values.get(key).filter(|value| is_set(value)).cloned());
            }
            let written = convert_write(&PACK, &sent, Some(&stored), &Target::All(side));
            if sent == stored || written.findings.iter().any(|finding| finding.is_error() && !finding.preexisting) {
                continue;
            }
            let edited_at = at("forProvider", &keys[0]);
            let before = edited_at.get(&stored).cloned();
            let after = edited_at.get(&written.object).cloned();
            expected.retain(|(section, key), _| *section != "forProvider" || !keys.contains(key));
            // What is written under the old provider must be restored too.
            if let Some(value) = after.filter(|value| side == Side::Before && before.as_ref() != Some(value)) {
                expected.insert(("forProvider", keys[0].clone()), value);
            }
            stored = written.object;
        }
        let downgraded = convert_stored(&PACK, &stored, &Target::All(Side::Before)).object;
        let restored = restore(&PACK, &downgraded).unwrap().object;
        for ((section, key), value) in expected.iter().filter(|(_, value)| is_set(value)) {
            prop_assert_eq!(at(section, key).get(&restored), Some(value), "{}.{} of {}", section, key, downgraded);
        }
    }
}
