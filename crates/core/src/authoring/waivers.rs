//! Describes what stays broken under a waiver: an entry in a rule pack that leaves a schema change without a rule.

use crate::openapi::{Break, SchemaChange};

/// Whether the change needs a rule, so that no waiver can cover it. That holds for a change of type, after which one
/// stored object in the old form stops the provider.
pub fn is_unwaivable(breakage: &Break) -> bool {
    matches!(breakage.change, SchemaChange::Reshaped { .. } | SchemaChange::Retyped { .. })
}

/// What goes wrong if the change has no rule, as a clause for a message.
pub fn consequence(breakage: &Break) -> String {
    let path = breakage.path.clone().unwrap_or_default();
    let kind = &breakage.kind.name;
    let version = &breakage.kind.version;
    match &breakage.change {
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
