//! Who still declares an old form. Converting the stored object does not change its source.

use serde_json::Value;

use crate::engine::{Finding, Severity, convert};
use crate::object::{Object, owned_below, text};
use crate::path::FieldPath;
use crate::rules::{Action, Kind, Pack};
use crate::schema::covered_fields;
use crate::text::{inline_str, join};

pub const STILL_DECLARED: &str = "still-declared";

pub fn findings(pack: &Pack, kind: &Kind, object: &Value) -> Vec<Finding> {
    let last_applied = convert(pack, &object.last_applied(), &[]).findings;
    let declared = |(action, path): (&Action, &FieldPath)| {
        let by_kubectl = last_applied.iter().any(|finding| finding.path.pattern() == *path);
        let appliers = object.managers_of(path).filter(|entry| declares(entry, action, path));
        let mut who: Vec<_> = appliers.map(|entry| inline_str(text(&entry["manager"]))).collect();
        who.extend(by_kubectl.then(|| "the manifest last applied with kubectl".to_owned()));
        let fix = match action {
            Action::Reshape(_) => {
                "It is converted while the webhook runs. Run `convert --write` on the source before `finish`."
            }
            _ => {
                "After the upgrade that apply is rejected. Run `convert --write` on the source, or install the chart with \
                 `removedFields=convert`."
            }
        };
        let message = format!("{path} is still declared in its old form by {}.", join(&who));
        (!who.is_empty())
            .then(|| Finding::new(Severity::Warning, STILL_DECLARED, path.anchor(), message, fix))
    };
    covered_fields(pack, kind).filter(|(_, path)| !path.anchor().in_status()).filter_map(declared).collect()
}

/// The provider and one-off edits own fields too, but will not write them again.
fn declares(entry: &Value, action: &Action, path: &FieldPath) -> bool {
    // A list is owned whole; owning members means that a map was sent.
    let as_map =
        owned_below(entry, path).and_then(Value::as_object).is_some_and(|members| !members.is_empty());
    (entry["operation"] == "Apply" || entry["manager"] == "helm")
        && (as_map || !matches!(action, Action::Reshape(_)))
}
