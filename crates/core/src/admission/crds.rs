//! Reviews writes to the provider's CRDs. A create or update gets the bridge, which widens the schema so that the API
//! server keeps both the old and the new form of a field. A deletion is denied while the CRD has objects that are
//! protected, or not yet handed over (moved to the new kind).

use super::guards::count_and_names;
use super::known::Admission;
use super::review::{Request, Verdict};
use crate::base::names::{ALLOW_DELETION, TOOL};
use crate::bridge::bridged_over;
use crate::handover::{is_handed_over, is_protected};
use crate::rules::{Kind, Pack};

pub fn bridge(pack: &Pack, kind: &Kind, request: &Request) -> Verdict {
    match bridged_over(pack, kind, &request.object, request.stored()) {
        Ok((bridged, warnings)) => Verdict { object: Some(bridged), warnings, ..Verdict::default() },
        // A later release of this tool wrote the bridge's record (its mark), so the CRD is already bridged. Only warn:
        // a denial would leave the provider without CRDs.
        Err(unreadable) => Verdict { warnings: vec![format!("the mark {unreadable}")], ..Verdict::default() },
    }
}

/// Why the deletion of a CRD is refused, if it is. Its objects would be deleted without admission.
pub fn guard_deletion(admission: &Admission<'_>, kind: &Kind) -> Option<String> {
    let (objects, crd) = (admission.known.of(kind), kind.crd_name());
    if admission.pack.succession_from(kind).is_some() {
        let (count, names) = count_and_names(objects.filter(|old| !is_handed_over(old)))?;
        Some(format!(
            "deleting {crd} would delete {count} object(s) that are not handed over, and their connection Secrets: \
             {names}. Run `{TOOL} migrate`, then `{TOOL} finish --remove-crds`."
        ))
    } else if admission.deletion_protection {
        let noun = &admission.pack.succession_to(kind)?.replace.noun;
        let (count, names) =
            count_and_names(objects.filter(|object| is_protected(admission.pack, kind, object)))?;
        Some(format!(
            "deleting {crd} would delete {count} protected object(s), each with its {noun} and its connection Secret: \
             {names}. If you mean that, first annotate each `{ALLOW_DELETION}=true`."
        ))
    } else {
        None
    }
}
