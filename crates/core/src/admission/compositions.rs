//! Reviews writes to a Composition. Denies an update that would make its composites lose a live resource and create
//! another. That happens if it switches a resource to the new kind before the handover (our move of the live resource
//! to a new-kind object), or changes the resource's logical name along with its kind.

use serde_json::Value;

use super::guards::{count_and_names, migrate_first};
use super::known::{Admission, FreshReads};
use super::review::{Request, Verdict, warning};
use crate::base::names::ACCEPT;
use crate::base::{Managed, Object, ObjectKey, group_of};
use crate::documents;
use crate::findings::registry::EARLY_SWITCH;
use crate::handover::{Composition, is_forwarding, is_handed_over};
use crate::rules::{Pack, Succession};

/// These are only warnings: each composed object is converted or refused when it is written.
pub fn warn_of_old_forms(pack: &Pack, composition: &Value) -> Verdict {
    let findings = documents::findings(pack, composition);
    let warnings = findings.iter().map(|finding| warning("", finding)).collect();
    Verdict { warnings, findings, ..Verdict::default() }
}

/// Old-kind objects that their composites would lose, all for the reason `why`, if the composites use this Composition.
struct Loss<'a> {
    succession: Succession<'a>,
    objects: Vec<&'a Value>,
    why: &'static str,
    fix: String,
}

/// What the update puts at risk. Empty for a create, or if the Composition's annotation accepts `EARLY_SWITCH`.
fn losses<'a>(admission: &Admission<'a>, request: &Request) -> Vec<Loss<'a>> {
    let Admission { pack, known, .. } = *admission;
    if request.stored().is_none() || pack.accepts(&request.object, EARLY_SWITCH.id) {
        return Vec::new();
    }
    let composite_type = &request.object["spec"]["compositeTypeRef"];
    let is_composed = |old: &&Value| {
        let is_of_type = old.composite().is_some_and(|owner| {
            owner.kind == composite_type.kind() && group_of(owner.api_version) == composite_type.group()
        });
        is_of_type && !old.is_deleting()
    };
    let mut losses = Vec::new();
    for succession in pack.successions() {
        let [now, earlier] = [&request.object, &request.old_object]
            .map(|composition| Composition::read(succession, composition));
        let composed = || known.of(succession.old).filter(is_composed);
        let is_renamed = |old: &&Value| {
            now.renames(&earlier, old.logical_name()) && (is_forwarding(old) || !is_handed_over(old))
        };
        let is_switched_early =
            |old: &&Value| now.switches(&earlier, old.logical_name()) && !is_handed_over(old);
        losses.push(Loss {
            succession,
            objects: composed().filter(is_renamed).collect(),
            why: "get another logical name with it",
            fix: "Keep each resource's name, by which a composite knows it.".to_owned(),
        });
        losses.push(Loss {
            succession,
            objects: composed().filter(is_switched_early).collect(),
            why: "are not handed over yet",
            fix: migrate_first(),
        });
    }
    losses
}

fn composite_of(old: &Value) -> Option<ObjectKey> {
    old.composite().map(ObjectKey::from)
}

/// The composites that the server must read before `guard` runs, to see whether they use this Composition.
pub fn composites_at_risk(admission: &Admission<'_>, request: &Request) -> Vec<ObjectKey> {
    losses(admission, request).into_iter().flat_map(|loss| loss.objects).filter_map(composite_of).collect()
}

/// Why the update is refused, if it is.
pub fn guard(admission: &Admission<'_>, fresh: &FreshReads, request: &Request) -> Option<String> {
    let is_affected = |old: &&Value| {
        composite_of(old).is_some_and(|composite| !fresh.unaffected_composites.contains(&composite))
    };
    losses(admission, request).into_iter().find_map(|Loss { succession, objects, why, fix }| {
        let (count, names) = count_and_names(objects.into_iter().filter(is_affected))?;
        Some(format!(
            "{}: it switches {} to {}, and {count} object(s) {why}: {names}. Their composites would lose them. {fix} \
             If none of them follows this Composition, annotate it `{ACCEPT}: {EARLY_SWITCH}`.",
            request.object.key(),
            succession.old.name,
            succession.new.name,
        ))
    })
}
