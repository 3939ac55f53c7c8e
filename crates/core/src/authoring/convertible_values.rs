//! Picks a random old value that a given conversion rule accepts, for the sample objects of `rules verify`. Each function
//! returns None where the rule accepts any value of the field's schema.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::base::FieldPath;
use crate::change::values::{Member, MemberType, OldShape, Reshape};
use crate::change::{FieldChange, JsonType, Rebuild, ValueConversion};

/// A `rebuild` rule copies fields into an object of another kind. Where it translates a field's values, such as `running`
/// to `true`, it accepts only those that it lists.
pub fn for_rebuild(random: &mut Rng, rebuild: &Rebuild, path: &FieldPath) -> Option<Value> {
    let field = rebuild.fields.iter().find(|field| field.from.iter().any(|source| source == path))?;
    let listed_values = field.values.keys();
    random.choice(listed_values).map(|value| json!(value))
}

/// `path` is the old or the new path of the field that `change` converts.
pub fn for_change(
    random: &mut Rng,
    table_row_seed: u64,
    change: FieldChange<'_>,
    path: &FieldPath,
) -> Option<Value> {
    let is_old_path = path == change.old;
    if let Some(lookup) = change.lookup() {
        // Seed a new `Rng`, so that every call for this sample picks the same table row. The old and the new field then
        // agree.
        let (old, new) = Rng::with_seed(table_row_seed).choice(&lookup.table)?;
        return Some(json!(if is_old_path { old } else { new }));
    }
    if !is_old_path {
        return None;
    }
    match change.conversion {
        ValueConversion::Reshape(reshape) => Some(before_reshape(random, reshape)),
        // A regex replacement. The pack gives an example of a text that it matches.
        ValueConversion::Rewrite(rewrite) => rewrite.example.clone().map(Value::from),
        // A fixed list of old and new values.
        ValueConversion::Mapping(mapping) => random.choice(&mapping.pairs).map(|pair| pair.from.clone()),
        // A string changes its type only if it parses.
        ValueConversion::Retype(retype) if retype.from == JsonType::String => match retype.to {
            JsonType::Boolean => Some(random.bool().to_string().into()),
            JsonType::Number | JsonType::Integer => Some(random.u8(..).to_string().into()),
            _ => None,
        },
        _ => None,
    }
}

/// A `reshape` rule turns a field into an object with typed members (keys). The old value is `[{dayOfWeek: monday}]` if
/// the field was a list, and `{day_of_week: monday}` if it was a map of strings.
fn before_reshape(random: &mut Rng, reshape: &Reshape) -> Value {
    let mut entry = Map::new();
    for (name, member) in &reshape.shape.members {
        let value = member_value(random, member);
        match reshape.was {
            OldShape::List => {
                entry.insert(name.clone(), value);
            }
            OldShape::Map => {
                let old_key = member.old_key.as_ref().unwrap_or(name);
                let text = if value.is_string() { value } else { Value::String(value.to_string()) };
                entry.insert(old_key.clone(), text);
            }
        }
    }
    match reshape.was {
        OldShape::List => json!([entry]),
        OldShape::Map => Value::Object(entry),
    }
}

fn member_value(random: &mut Rng, member: &Member) -> Value {
    // `names` has the words that stand for numbers, such as `monday` for 1.
    if let Some(name) = random.choice(member.names.keys()) {
        return json!(name);
    }
    if let Some(allowed_string) = random.choice(&member.values) {
        return json!(allowed_string);
    }
    match member.value_type {
        MemberType::String => "text".into(),
        MemberType::Number => {
            // A bound is always valid. Without one, any number is.
            let bounds: Vec<_> = [member.min, member.max].into_iter().flatten().collect();
            random.choice(bounds).unwrap_or(1).into()
        }
    }
}
