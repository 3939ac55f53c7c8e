//! The JSON Patch of an answer. `json_patch::diff` spells out the path of every value that it compares, which
//! costs half as much as the conversion. Here only a difference gets one.

use json_patch::jsonptr::{PointerBuf, Token};
use json_patch::{AddOperation, PatchOperation, RemoveOperation, ReplaceOperation};
use serde_json::Value;

pub fn between(old: &Value, new: &Value) -> Vec<PatchOperation> {
    let mut operations = Vec::new();
    compare(Some(old), Some(new), None, &mut operations);
    operations
}

struct Trail<'a> {
    parent: Option<&'a Trail<'a>>,
    step: &'a str,
}

fn pointer(trail: Option<&Trail<'_>>) -> PointerBuf {
    let mut steps: Vec<_> =
        std::iter::successors(trail, |it| it.parent).map(|it| Token::new(it.step)).collect();
    steps.reverse();
    PointerBuf::from_tokens(steps)
}

fn compare(
    old: Option<&Value>,
    new: Option<&Value>,
    at: Option<&Trail<'_>>,
    found: &mut Vec<PatchOperation>,
) {
    let mut below = |step: &str, old, new| compare(old, new, Some(&Trail { parent: at, step }), found);
    match (old, new) {
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            let mut shared = 0;
            for (key, value) in new {
                let earlier = old.get(key);
                shared += usize::from(earlier.is_some());
                below(key, earlier, Some(value));
            }
            for (key, value) in old.iter().filter(|(key, _)| shared < old.len() && !new.contains_key(*key)) {
                below(key, Some(value), None);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                below(&index.to_string(), Some(old), Some(new));
            }
        }
        _ if old == new => {}
        (_, None) => found.push(PatchOperation::Remove(RemoveOperation { path: pointer(at) })),
        (None, Some(value)) => {
            found.push(PatchOperation::Add(AddOperation { path: pointer(at), value: value.clone() }));
        }
        (Some(_), Some(value)) => {
            found.push(PatchOperation::Replace(ReplaceOperation { path: pointer(at), value: value.clone() }));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::engine::tests::generate::seeded;

    /// Few keys and values, so that two of these overlap.
    fn value() -> impl Strategy<Value = Value> {
        let key = || select(&["a", "", "0", "-", "a/b", "~1"][..]);
        select(vec![Value::Null, 1.into(), "1".into()]).prop_recursive(4, 30, 4, move |inner| {
            prop_oneof![
                1 => vec(inner.clone(), 0..3).prop_map(Value::from),
                3 => vec((key(), inner), 0..5).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_patch_turns_the_old_into_the_new_and_is_empty_between_equals(mut old in value(), new in value()) {
            let patch = between(&old, &new);
            prop_assert_eq!(patch.is_empty(), old == new);
            json_patch::patch(&mut old, &patch).unwrap();
            prop_assert_eq!(between(&old, &new), []);
            prop_assert_eq!(old, new);
        }
    }
}
