use proptest::prelude::*;

use super::PACK;
use super::generate::{object, seeded, surviving_object};
use crate::change::Side;
use crate::engine::kept::Kept;
use crate::engine::recover::recover;
use crate::engine::{Target, convert, convert_stored, restore};

const AFTER: Target = Target::All(Side::After);
const BEFORE: Target = Target::All(Side::Before);

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn converting_twice_equals_converting_once(object in object()) {
        let once = convert(&PACK, &object, &[]);
        prop_assert_eq!(&convert(&PACK, &once.object, &[]).object, &once.object);
        if once.needs_decision() {
            prop_assert_eq!(once.object, object);
        }
    }

    #[test]
    fn sweeping_twice_equals_sweeping_once(object in surviving_object(), target in prop_oneof![Just(AFTER), Just(BEFORE)]) {
        let once = convert_stored(&PACK, &object, &target).object;
        prop_assert_eq!(convert_stored(&PACK, &once, &target).object, once);
    }

    #[test]
    fn upgrade_downgrade_and_restore_give_back_the_spec(object in surviving_object()) {
        // Only what the old provider could have stored.
        let original = convert_stored(&PACK, &object, &BEFORE).object;
        // What recovery takes from status is an addition, and stays.
        prop_assume!(recover(&PACK, &original, &Kept::default(), &AFTER).values.is_empty());
        let upgraded = convert_stored(&PACK, &original, &AFTER).object;
        let downgraded = convert_stored(&PACK, &upgraded, &BEFORE).object;
        let restored = restore(&PACK, &downgraded).unwrap().object;
        prop_assert_eq!(without_nulls(&restored["spec"]), without_nulls(&original["spec"]));
    }
}

/// The API server stores no nulls.
fn without_nulls(value: &serde_json::Value) -> serde_json::Value {
    let mut pruned = serde_json::json!({});
    json_patch::merge(&mut pruned, value);
    pruned
}
