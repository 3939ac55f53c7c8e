//! Helm's record of a deployed release, which is all that a client-side adoption sends.

use serde_json::Value;

use super::{Admission, Request, Verdict};
use crate::base::names::PREDECESSOR;
use crate::base::{Object, text};
use crate::handover::{helm_manifests, helm_release};

/// Never refuses. A record is unpacked only if its release has a successor of ours.
pub fn adoptions(admission: &Admission<'_>, request: &Request) -> Verdict {
    let metadata = &request.object["metadata"];
    let release = (text(&metadata["namespace"]), text(&metadata["labels"]["name"]));
    let mut adopted = Vec::new();
    for kind in admission.pack.successions().map(|succession| succession.new).filter(|_| !request.dry_run) {
        let is_in_release =
            |it: &Value| it.annotation(PREDECESSOR).is_some() && helm_release(it) == Some(release);
        if admission.known.of(kind).any(is_in_release) {
            let is_successor = |it: &Value| {
                kind.is_kind_of(it) && admission.known.get(kind, it.name()).is_some_and(is_in_release)
            };
            adopted.extend(
                helm_manifests(&request.object, &kind.name).into_iter().flatten().filter(is_successor),
            );
        }
    }
    Verdict { adopted, ..Verdict::default() }
}
