//! A maintenance window in its three forms. The cloud holds the new provider's.

use serde_json::{Value, json};

use super::Side;
use super::cloud::Resource;

pub const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const NUMBERS: [(&str, &str); 3] =
    [("dayOfWeek", "day_of_week"), ("duration", "duration"), ("hourOfDay", "hour_of_day")];

/// Linode picks one if the create names none.
pub fn of(database: &Value) -> Value {
    let picked = || json!([{"dayOfWeek": 1, "duration": 1, "frequency": "weekly", "hourOfDay": 3}]);
    database.get("updates").cloned().unwrap_or_else(picked)
}

/// `live` with the members that a spec names, in any form.
pub fn laid_over(updates: &Value, live: &Value) -> Value {
    let (members, mut window) = (updates.get(0).unwrap_or(updates), live.clone());
    for (key, old_key) in NUMBERS {
        let number = match members.get(key).or(members.get(old_key)) {
            Some(Value::String(text)) => {
                text.parse().ok().or((1..).zip(DAYS).find(|day| day.1 == text).map(|day| day.0))
            }
            other => other.and_then(Value::as_u64),
        };
        if let Some(number) = number {
            window[0][key] = number.into();
        }
    }
    window
}

pub fn spelt_for(resource: Resource, window: &Value) -> Value {
    let mut window = window.clone();
    match resource {
        Resource::V2(Side::After | Side::Objects) => window,
        Resource::V2(Side::Before) => {
            let numbers = NUMBERS.map(|(key, old_key)| (old_key, window[0][key].to_string()));
            numbers.into_iter().chain([("frequency", "weekly".to_owned())]).collect()
        }
        Resource::Replaced => {
            let day = (1..).zip(DAYS).find(|day| window[0]["dayOfWeek"] == day.0).unwrap();
            window[0]["dayOfWeek"] = day.1.into();
            window
        }
    }
}
