//! Reviews writes to the provider's CRDs. A create or update gets the bridge, which widens the schema so that the API
//! server keeps both the old and the new form of a field. A deletion is denied while the CRD has objects that are
//! protected, or not yet handed over (moved to the new kind).

use super::guards::list_some_names;
use super::known::AdmissionContext;
use super::review::{Request, Verdict};
use crate::base::names::{ALLOW_DELETION, TOOL};
use crate::bridge::bridge_crd_write;
use crate::handover::{is_handed_over, is_protected};
use crate::rules::{Kind, Pack};

pub fn bridge(pack: &Pack, kind: &Kind, request: &Request) -> Verdict {
    match bridge_crd_write(pack, kind, &request.object, request.stored()) {
        Ok((bridged, warnings)) => Verdict { object: Some(bridged), warnings, ..Verdict::default() },
        // A later release of this tool wrote the bridge's record (its mark), so the CRD is already bridged. Only warn:
        // a denial would leave the provider without CRDs.
        Err(unreadable) => Verdict { warnings: vec![format!("the mark {unreadable}")], ..Verdict::default() },
    }
}

/// Why the deletion of a CRD is refused, if it is. The API server deletes a CRD's objects without admission, so this
/// is the only chance to protect them.
pub fn guard_deletion(admission: &AdmissionContext<'_>, kind: &Kind) -> Option<String> {
    let pack = admission.pack;
    let objects = admission.cache.objects_of(kind);
    let crd = kind.crd_name();
    if pack.succession_from(kind).is_some() {
        let not_handed_over: Vec<_> = objects.filter(|object| !is_handed_over(object)).collect();
        if !not_handed_over.is_empty() {
            let count = not_handed_over.len();
            let names = list_some_names(&not_handed_over);
            return Some(format!(
                "deleting {crd} would delete {count} object(s) that are not handed over, and their connection \
                 Secrets: {names}. Run `{TOOL} migrate`, then `{TOOL} finish --remove-crds`."
            ));
        }
    } else if admission.deletion_protection
        && let Some(succession) = pack.succession_to(kind)
    {
        let protected: Vec<_> = objects.filter(|object| is_protected(pack, kind, object)).collect();
        if !protected.is_empty() {
            let noun = &succession.replace.noun;
            let count = protected.len();
            let names = list_some_names(&protected);
            return Some(format!(
                "deleting {crd} would delete {count} protected object(s), each with its {noun} and its connection \
                 Secret: {names}. If you mean that, first annotate each `{ALLOW_DELETION}=true`."
            ));
        }
    }
    None
}
