//! What a waiver leaves broken.

use crate::openapi::{Break, Change};

/// Whether nothing but a rule can make such an object work again.
pub fn is_unwaivable(found: &Break) -> bool {
    matches!(found.change, Change::Reshaped { .. } | Change::Retyped { .. })
}

pub fn consequence(found: &Break) -> String {
    let path = found.path.clone().unwrap_or_default();
    let (kind, version) = (&found.kind.name, &found.kind.version);
    match &found.change {
        Change::RemovedKind => format!("nothing manages the live resource of a {kind} any more"),
        Change::RemovedVersion => format!("every {kind} manifest in {version} is refused"),
        Change::ChangedScope => format!("every {kind} has to be created anew"),
        Change::RemovedProperty { .. } if path.in_status() => format!("what reads {path} gets nothing"),
        Change::RemovedProperty { .. } => {
            format!("a manifest that sets {path} is refused or loses the setting, and stored values are lost")
        }
        Change::Reshaped { .. } | Change::Retyped { .. } if path.in_status() => {
            format!("a stored object with {path} cannot be decoded, which stops the provider")
        }
        Change::Reshaped { .. } | Change::Retyped { .. } => {
            format!("a manifest that sets {path} is refused, and a stored object with it stops the provider")
        }
        Change::NewlyRequired => format!("an object without {path} is refused"),
        Change::Restricted { by } => format!("an object whose {path} does not meet {by} is refused"),
    }
}
