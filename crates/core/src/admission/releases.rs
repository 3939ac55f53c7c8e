//! Reviews the release record (a Secret or ConfigMap) that Helm creates before an upgrade. Denying it stops the upgrade
//! before anything has changed.
//!
//! An alias is an old-kind object whose edits we forward to its successor, the new-kind object that now manages the
//! live resource. When a chart switches to the new kind, Helm adopts the existing successor. Client-side Helm sends
//! only the difference between two manifests of one object, and so nothing for an adopted one. A value that changes in
//! that same release would silently never be applied.

use serde_json::Value;

use super::known::{AdmissionContext, ClusterCache, FreshReads};
use super::review::{Request, Verdict};
use crate::base::{Location, Object, Versioned, join};
use crate::handover::{Link, Revision, helm_release, is_forwarding, unsent_changes};
use crate::rules::{Pack, Succession};

/// Denies the record if it certainly changes a value that Helm would not send, and warns if it possibly does. The
/// answer names fields but no values, because anyone who may write a Secret can get it.
pub fn review(admission: &AdmissionContext<'_>, fresh: &FreshReads, request: &Request) -> Verdict {
    let pack = admission.pack;
    // Decoding the record is costly, and most releases have no alias.
    let mut candidates = aliases_in_release(pack, admission.cache, request).peekable();
    if candidates.peek().is_none() {
        return Verdict::default();
    }
    let Some(revision) = Revision::read(pack, &request.object) else { return Verdict::default() };
    if !revision.is_client_side {
        return Verdict::default();
    }

    let mut refusals = Vec::new();
    let mut warnings = Vec::new();
    for (succession, alias) in candidates {
        // The candidates match by the release's name alone. This also compares its namespace.
        if helm_release(alias) != Some(revision.release()) {
            continue;
        }
        let Some(manifest) = revision.manifest(succession, alias.name()) else { continue };
        let Some(successor) = fresh.object(succession.new, alias.name()) else { continue };
        let Ok(Some(link)) = Link::on(successor) else { continue };
        let changes = unsent_changes(pack, succession, manifest, alias, (successor, &link));
        if !changes.certain.is_empty() {
            refusals.push(refusal(succession, manifest, &changes.certain));
        }
        if !changes.possible.is_empty() {
            warnings.push(format!(
                "{} keeps its {}, which was edited by hand and differs from the chart",
                successor.key(),
                join(&changes.possible)
            ));
        }
    }
    if refusals.is_empty() {
        Verdict { warnings, ..Verdict::default() }
    } else {
        Verdict::deny(refusals.join(" "))
    }
}

/// The forwarding aliases that belong to a release with the record's release name, in any namespace.
pub fn aliases_in_release<'a>(
    pack: &'a Pack,
    cache: &'a ClusterCache,
    request: &'a Request,
) -> impl Iterator<Item = (Succession<'a>, &'a Value)> {
    let release = request.object.label("name").unwrap_or_default();
    pack.successions().flat_map(move |succession| {
        cache
            .objects_of(succession.old)
            .filter(move |alias| is_in_release(alias, release) && is_forwarding(alias))
            .map(move |alias| (succession, alias))
    })
}

fn is_in_release(object: &Value, release: &str) -> bool {
    helm_release(object).is_some_and(|(_namespace, name)| name == release)
}

/// Why the release is refused, given the `fields` of `manifest` that Helm would not send. For a manifest of the old
/// kind, that can only be the pause.
fn refusal(succession: Succession<'_>, manifest: &Value, fields: &[Location]) -> String {
    let Succession { old, new, .. } = succession;
    let title = manifest.key();
    let name = manifest.name();
    if old.is_kind_of(manifest) {
        return format!(
            "{title}: client-side Helm cannot pause it, as this old object is always paused. First run `kubectl \
             annotate {} {name} crossplane.io/paused=true`, then release again.",
            new.crd_name()
        );
    }
    format!(
        "{title}: this release changes {} together with the kind, and client-side Helm would not send that. Switch \
         the kind first, and change the value in the next release. If the chart has not changed the value, it was \
         removed by hand: make the two agree. If an earlier release has switched the kind, delete {} {name:?}.",
        join(fields),
        old.name
    )
}
