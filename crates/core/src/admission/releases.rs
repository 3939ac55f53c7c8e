//! Reviews the release record (a Secret or ConfigMap) that Helm creates before an upgrade. Denying it stops the upgrade
//! before anything has changed. An alias is an old-kind object whose edits are forwarded to its successor, the new-kind
//! object that now manages the live resource.

use serde_json::Value;

use super::known::{Admission, ClusterCache, FreshReads};
use super::review::{Request, Verdict};
use crate::base::{Location, Object, Versioned, join};
use crate::handover::{Link, Revision, helm_release, is_forwarding, unsent_changes};
use crate::rules::{Pack, Succession};

/// The forwarding aliases that belong to a release with the record's release name, in any namespace.
pub fn aliases<'a>(
    pack: &'a Pack,
    known: &'a ClusterCache,
    request: &'a Request,
) -> impl Iterator<Item = (Succession<'a>, &'a Value)> {
    let release = request.object.label("name").unwrap_or_default();
    let is_in_release = move |alias: &&Value| {
        helm_release(alias).is_some_and(|(_, name)| name == release) && is_forwarding(alias)
    };
    pack.successions().flat_map(move |succession| {
        known.of(succession.old).filter(is_in_release).map(move |alias| (succession, alias))
    })
}

/// Denies the record if it changes a value that client-side Helm would never send, as Helm sends nothing for a
/// successor that it adopts. The answer names fields but no values, because anyone who may write a Secret can get it.
pub fn review(admission: &Admission<'_>, fresh: &FreshReads, request: &Request) -> Verdict {
    let pack = admission.pack;
    let mut verdict = Verdict::default();
    let mut refusals = Vec::new();
    let mut aliases = aliases(pack, admission.known, request).peekable();
    if aliases.peek().is_none() {
        return verdict;
    }
    let revision = Revision::read(pack, &request.object);
    let Some(revision) = revision.filter(|revision| revision.is_client_side) else { return verdict };
    for (succession, alias) in aliases.filter(|(_, alias)| helm_release(alias) == Some(revision.release())) {
        let manifest = revision.manifest(succession, alias.name());
        let Some((manifest, successor)) = manifest.zip(fresh.object(succession.new, alias.name())) else {
            continue;
        };
        let Ok(Some(link)) = Link::on(successor) else { continue };
        let changes = unsent_changes(pack, succession, manifest, alias, (successor, &link));
        if !changes.certain.is_empty() {
            refusals.push(refusal(succession, manifest, &changes.certain));
        }
        if !changes.possible.is_empty() {
            verdict.warnings.push(format!(
                "{} keeps its {}, which was edited by hand and differs from the chart",
                successor.key(),
                join(&changes.possible)
            ));
        }
    }
    if refusals.is_empty() { verdict } else { Verdict::deny(refusals.join(" ")) }
}

fn refusal(succession: Succession<'_>, manifest: &Value, fields: &[Location]) -> String {
    let (title, name, Succession { old, new, .. }) = (manifest.key(), manifest.name(), succession);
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
