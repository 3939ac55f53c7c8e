//! A change of the provider's package. After it the old provider has stopped, or started, and a warning is late.

use super::{Admission, Request, Verdict};
use crate::base::names::TOOL;
use crate::base::{Managed, Object, text};

/// Warns of the deletions that only the old provider would carry out.
pub fn package_change(admission: &Admission<'_>, request: &Request) -> Verdict {
    let package = text(&request.object["spec"]["package"]);
    let mut warnings = Vec::new();
    for succession in admission.pack.successions().filter(|it| admission.known.crds.has_replaced(*it)) {
        // A provider's package is named like the label after the service in its groups.
        let is_its_provider =
            succession.old.group.split('.').nth(1).is_some_and(|name| package.contains(name));
        let pending =
            admission.known.of(succession.old).filter(|old| old.is_deleting() && old.has_finalizer());
        let noun = &succession.replace.noun;
        warnings.extend(pending.filter(|_| is_its_provider).map(|old| {
            format!(
                "{} is being deleted: a downgrade deletes its {noun}. See `{TOOL} rollback --dry-run`",
                old.key()
            )
        }));
    }
    warnings.sort();
    Verdict { warnings, ..Verdict::default() }
}
