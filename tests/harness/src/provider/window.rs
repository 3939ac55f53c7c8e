//! A database's maintenance window (`updates`), which has three forms. The fake cloud stores the first.
//!
//! - v2 kinds after the upgrade: `[{dayOfWeek: 7, ...}]`
//! - v2 kinds before it: `{day_of_week: "7", ...}`
//! - the old kinds: `[{dayOfWeek: sunday, ...}]`

use serde_json::{Value, json};

use super::Side;
use super::cloud::TerraformResource;

pub const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const NUMBERS: [(&str, &str); 3] =
    [("dayOfWeek", "day_of_week"), ("duration", "duration"), ("hourOfDay", "hour_of_day")];

/// The database's window. Linode picks one if the create names none.
pub fn of_database(database: &Value) -> Value {
    let picked = || json!([{"dayOfWeek": 1, "duration": 1, "frequency": "weekly", "hourOfDay": 3}]);
    database.get("updates").cloned().unwrap_or_else(picked)
}

/// The cloud's window `live`, with the numbers that a spec's `updates` sets, in any of the three forms.
pub fn merge_spec_into(updates: &Value, live: &Value) -> Value {
    let members = updates.get(0).unwrap_or(updates);
    let mut window = live.clone();
    for (key, old_key) in NUMBERS {
        let number = match members.get(key).or(members.get(old_key)) {
            Some(Value::String(text)) => text.parse().ok().or_else(|| day_number(text)),
            other => other.and_then(Value::as_u64),
        };
        if let Some(number) = number {
            window[0][key] = number.into();
        }
    }
    window
}

/// Monday is 1.
fn day_number(name: &str) -> Option<u64> {
    let index = DAYS.iter().position(|day| *day == name)?;
    Some(index as u64 + 1)
}

/// The cloud's window, in the form that this Terraform resource reports.
pub fn as_reported_by(resource: TerraformResource, window: &Value) -> Value {
    let mut window = window.clone();
    match resource {
        TerraformResource::V2(Side::After | Side::Objects) => window,
        TerraformResource::V2(Side::Before) => {
            let numbers = NUMBERS.map(|(key, old_key)| (old_key, window[0][key].to_string()));
            numbers.into_iter().chain([("frequency", "weekly".to_owned())]).collect()
        }
        TerraformResource::OldKind => {
            let day = DAYS.into_iter().find(|day| window[0]["dayOfWeek"].as_u64() == day_number(day));
            window[0]["dayOfWeek"] = day.unwrap().into();
            window
        }
    }
}
