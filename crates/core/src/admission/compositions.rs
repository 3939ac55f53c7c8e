//! Reviews writes to a Composition. Denies an update that would make its composites lose a live resource and create
//! another. That happens if it switches a resource to the new kind before the handover (our move of the live resource
//! to a new-kind object), or changes the resource's logical name (its name in the Composition) along with its kind.
//!
//! After its handover, an old-kind object is an alias. An alias is *forwarding* while its edits are passed on to the
//! new-kind object. It is *released* once the new-kind object is applied directly, or is gone.

use serde_json::Value;

use super::duplicates::migrate_first_advice;
use super::guards::list_some_names;
use super::known::{AdmissionContext, FreshReads};
use super::review::{Request, Verdict, warning};
use crate::base::names::ACCEPT;
use crate::base::{Managed, Object, ObjectKey, group_of};
use crate::documents;
use crate::findings::registry::EARLY_SWITCH;
use crate::handover::{Composition, is_forwarding, is_handed_over};
use crate::rules::{Pack, Succession};

/// Warns about the old fields and kinds in a Composition. It denies nothing, because each composed object is converted
/// or refused when it is written.
pub fn warn_of_old_forms(pack: &Pack, composition: &Value) -> Verdict {
    let findings = documents::findings(pack, composition);
    let warnings = findings.iter().map(warning).collect();
    Verdict { warnings, findings, ..Verdict::default() }
}

/// Why a composite would lose one of its objects.
#[derive(Clone, Copy)]
enum Cause {
    /// The resource gets another logical name together with its new kind.
    Renamed,
    /// The resource gets its new kind before its handover.
    SwitchedEarly,
}

/// Old-kind objects that their composites would lose, if the composites use this Composition.
struct Loss<'a> {
    succession: Succession<'a>,
    cause: Cause,
    objects: Vec<&'a Value>,
}

/// The objects that the update puts at risk, by replaced kind and cause. Empty for a create, or if the user has
/// accepted the risk (`EARLY_SWITCH`) in an annotation on the Composition.
fn possible_losses<'a>(admission: &AdmissionContext<'a>, request: &Request) -> Vec<Loss<'a>> {
    let AdmissionContext { pack, cache, .. } = *admission;
    let Some(stored) = request.stored() else { return Vec::new() };
    if pack.accepts(&request.object, EARLY_SWITCH.id) {
        return Vec::new();
    }
    let composite_type = &request.object["spec"]["compositeTypeRef"];
    let mut losses = Vec::new();
    for succession in pack.successions() {
        let proposed = Composition::read(succession, &request.object);
        let current = Composition::read(succession, stored);
        let mut renamed = Vec::new();
        let mut switched_early = Vec::new();
        for object in cache.objects_of(succession.old) {
            if !has_composite_of_type(object, composite_type) || object.is_deleting() {
                continue;
            }
            // A rename also matters after the handover, because a composite knows its live resource through the
            // forwarding alias. Only a released alias no longer stands for a live resource.
            if proposed.renames_resource(&current, object.logical_name()) && !is_released(object) {
                renamed.push(object);
            }
            if proposed.may_switch_kind(&current, object.logical_name()) && !is_handed_over(object) {
                switched_early.push(object);
            }
        }
        losses.push(Loss { succession, cause: Cause::Renamed, objects: renamed });
        losses.push(Loss { succession, cause: Cause::SwitchedEarly, objects: switched_early });
    }
    losses
}

fn has_composite_of_type(object: &Value, composite_type: &Value) -> bool {
    object.composite().is_some_and(|owner| {
        owner.kind == composite_type.kind() && group_of(owner.api_version) == composite_type.group()
    })
}

fn is_released(object: &Value) -> bool {
    is_handed_over(object) && !is_forwarding(object)
}

fn composite_of(object: &Value) -> Option<ObjectKey> {
    object.composite().map(ObjectKey::from)
}

/// The composites that the server must read before `guard` runs, to see whether they use this Composition.
pub fn composites_at_risk(admission: &AdmissionContext<'_>, request: &Request) -> Vec<ObjectKey> {
    possible_losses(admission, request)
        .into_iter()
        .flat_map(|loss| loss.objects)
        .filter_map(composite_of)
        .collect()
}

/// Why the update is refused, if it is: the first loss that hits a composite which uses this Composition.
pub fn guard(admission: &AdmissionContext<'_>, fresh: &FreshReads, request: &Request) -> Option<String> {
    for mut loss in possible_losses(admission, request) {
        loss.objects.retain(|object| {
            composite_of(object).is_some_and(|composite| !fresh.unaffected_composites.contains(&composite))
        });
        if !loss.objects.is_empty() {
            return Some(refusal(&request.object, &loss));
        }
    }
    None
}

fn refusal(composition: &Value, loss: &Loss<'_>) -> String {
    let old_kind = &loss.succession.old.name;
    let new_kind = &loss.succession.new.name;
    let count = loss.objects.len();
    let names = list_some_names(&loss.objects);
    let explanation = match loss.cause {
        Cause::Renamed => format!(
            "it switches {old_kind} to {new_kind}, and {count} object(s) get another logical name with it: {names}. \
             Their composites would lose them. Keep each resource's name, by which a composite knows it."
        ),
        Cause::SwitchedEarly => format!(
            "it switches {old_kind} to {new_kind}, and {count} object(s) are not handed over yet: {names}. \
             Their composites would lose them. {}",
            migrate_first_advice()
        ),
    };
    format!(
        "{}: {explanation} If none of them follows this Composition, annotate it `{ACCEPT}: {EARLY_SWITCH}`.",
        composition.key()
    )
}
