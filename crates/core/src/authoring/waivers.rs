//! Describes what stays broken under a waiver: an entry in a rule pack that leaves a schema change without a rule.

use crate::openapi::{Break, SchemaChange};

/// Whether the change needs a rule. After a change of type, one stored object in the old form stops the provider.
pub fn is_unwaivable(found: &Break) -> bool {
    matches!(found.change, SchemaChange::Reshaped { .. } | SchemaChange::Retyped { .. })
}

pub fn consequence(found: &Break) -> String {
    let path = found.path.clone().unwrap_or_default();
    let (kind, version) = (&found.kind.name, &found.kind.version);
    match &found.change {
        SchemaChange::RemovedKind => format!("nothing manages the live resource of a {kind} any more"),
        SchemaChange::RemovedVersion => format!("every {kind} manifest in {version} is refused"),
        SchemaChange::ChangedScope => format!("every {kind} has to be created anew"),
        SchemaChange::RemovedProperty { .. } if path.in_status() => format!("what reads {path} gets nothing"),
        SchemaChange::RemovedProperty { .. } => {
            format!("a manifest that sets {path} is refused or loses the setting, and stored values are lost")
        }
        SchemaChange::Reshaped { .. } | SchemaChange::Retyped { .. } if path.in_status() => {
            format!("a stored object with {path} cannot be decoded, which stops the provider")
        }
        SchemaChange::Reshaped { .. } | SchemaChange::Retyped { .. } => {
            format!("a manifest that sets {path} is refused, and a stored object with it stops the provider")
        }
        SchemaChange::NewlyRequired => format!("an object without {path} is refused"),
        SchemaChange::Restricted { by } => format!("an object whose {path} does not meet {by} is refused"),
    }
}
