//! Requests that would duplicate or strand a live resource.

use serde_json::Value;

use super::{Admission, Known, Request, Verdict, marks};
use crate::base::names::{ACCEPT, ALLOW_DELETION, HANDOVER, PREDECESSOR, TOOL};
use crate::base::{Managed, Object, Versioned, inline_str, join};
use crate::handover::{Composition, Link, is_declared, is_handed_over, is_protected};
use crate::rules::{Kind, Succession};

const NAMES_SHOWN: usize = 10;
/// The decision that lets a Composition switch kind ahead of `migrate`.
const EARLY_SWITCH: &str = "early-switch";

/// Why a write to an object of either kind is refused, if it is.
pub fn write(known: &Known, succession: Succession<'_>, request: &Request) -> Option<String> {
    let (object, noun) = (&request.object, &succession.replace.noun);
    let held = |object: &Value| Link::on(object).ok().flatten().is_some_and(|link| !link.active);
    let guard = Guard { known, succession, object };
    let is_old = succession.old.is_kind_of(object);
    let refusal = match request.stored() {
        None if held(object) && object.is_observe_only() => None,
        None if is_old => guard.same_slot(),
        None => guard.namesake().or_else(|| guard.same_id()).or_else(|| guard.same_slot()),
        Some(_) if request.field_manager() == TOOL => None,
        // Mutation puts it back, unless it has failed open.
        Some(_) if marks::loses_id(request) => Some(format!(
            "this drops its external name, so the provider would create a second {noun}. Try again."
        )),
        Some(stored) if held(stored) => {
            let takes_over =
                object["spec"] != stored["spec"] || (is_declared(object) && !is_declared(stored));
            takes_over.then(|| {
                format!("its {noun} is still being handed over. Run `{TOOL} migrate` to the end, then apply again.")
            })
        }
        Some(stored) => {
            let widens = stored.is_observe_only();
            // The provider's note of the ID that it has just created must never be refused, and matches no other.
            let takes_id = widens || stored.external_name() != object.external_name();
            let takes_slot = widens || stored.slot() != object.slot();
            let by_id = takes_id.then(|| guard.same_id()).flatten();
            by_id.or_else(|| takes_slot.then(|| guard.same_slot()).flatten())
        }
    };
    refusal.map(|why| format!("{}: {why}", object.key()))
}

struct Guard<'a> {
    known: &'a Known,
    succession: Succession<'a>,
    object: &'a Value,
}

fn migrate_first() -> String {
    format!("Upgrade the provider and run `{TOOL} migrate`, then apply again.")
}

impl Guard<'_> {
    /// The objects of both kinds, without this one and without its own alias or successor.
    fn others(&self) -> impl Iterator<Item = &Value> {
        let is_same_resource = |other: &Value| {
            let is_linked = [other, self.object].iter().any(|it| it.annotation(PREDECESSOR).is_some());
            other.name() == self.object.name() && (other.kind() == self.object.kind() || is_linked)
        };
        let all = [self.succession.old, self.succession.new].map(|kind| self.known.of(kind));
        all.into_iter().flatten().filter(move |other| !is_same_resource(other) && !other.is_deleting())
    }

    fn namesake(&self) -> Option<String> {
        let namesake = self.known.get(self.succession.old, self.object.name())?;
        let (title, noun) = (namesake.key(), &self.succession.replace.noun);
        let next = if is_handed_over(namesake) {
            format!("To create a new one, delete {title} first.")
        } else {
            migrate_first()
        };
        match namesake.external_name() {
            Some(held) if self.object.external_name() != Some(held) => Some(format!(
                "{title} holds the external name {}, which this lacks, so it would create a second {noun}. {next}",
                inline_str(held)
            )),
            // Both come from a backup that was made during their handover.
            Some(_) if namesake.annotation(HANDOVER).and(self.object.annotation(PREDECESSOR)).is_some() => {
                None
            }
            // Even an observer would take the name that the successor needs.
            Some(_) => {
                (!is_handed_over(namesake) && !namesake.is_deleting()).then(|| self.managed_by(namesake))
            }
            None => namesake.was_reconciled().then(|| {
                format!("{title} may have created a {noun} already, so this would create a second. {next}")
            }),
        }
    }

    fn same_id(&self) -> Option<String> {
        let id = self.object.external_name().filter(|_| !self.object.is_observe_only())?;
        let manages = |other: &&Value| {
            other.external_name() == Some(id) && !other.is_observe_only() && !is_handed_over(other)
        };
        self.others().find(manages).map(|holder| self.managed_by(holder))
    }

    fn managed_by(&self, holder: &Value) -> String {
        let (title, noun) = (holder.key(), &self.succession.replace.noun);
        if self.succession.old.is_kind_of(holder) && self.succession.new.is_kind_of(self.object) {
            format!("{title} still manages this {noun} and owns its connection Secret. {}", migrate_first())
        } else {
            format!("{title} manages this {noun}. Set `managementPolicies: [Observe]` on one of the two.")
        }
    }

    /// A composite that has lost its reference tries again under another name.
    fn same_slot(&self) -> Option<String> {
        let slot = self.object.slot().filter(|_| !self.object.is_observe_only())?;
        let holder = self.others().find(|other| other.slot() == Some(slot) && !other.is_observe_only())?;
        Some(format!(
            "its composite has {} under the logical name {} already, so this would create a second {}. \
             `{TOOL} migrate` gives the composite its reference back, and `{TOOL} plan` says what that takes.",
            holder.key(),
            inline_str(slot.logical_name),
            self.succession.replace.noun
        ))
    }
}

/// The refusal of a Composition's update, if it is refused.
pub fn early_switch(admission: &Admission<'_>, request: &Request) -> Option<Verdict> {
    let Admission { pack, known, not_following, .. } = admission;
    let (composition, earlier) = (&request.object, request.stored()?);
    let composite_type = &composition["spec"]["compositeTypeRef"];
    let refusal = |succession: Succession<'_>| {
        let [now, earlier] = [composition, earlier].map(|it| Composition::read(succession, it));
        let is_ahead = |old: &&Value| {
            let is_of_type = |owner: &Value| {
                owner.kind() == composite_type.kind()
                    && owner.group() == composite_type.group()
                    && !not_following.iter().any(|uid| owner["uid"] == *uid)
            };
            old.composite().is_some_and(is_of_type)
                && now.switches(&earlier, old.logical_name())
                && !old.is_deleting()
                && !is_handed_over(old)
        };
        let ahead = || known.of(succession.old).filter(is_ahead);
        let (count, names) = listed(ahead())?;
        let message = format!(
            "{}: it switches {} to {}, and {count} object(s) are not handed over yet: {names}. Their composites would \
             lose them. {} If none of them follows this Composition, annotate it `{ACCEPT}: {EARLY_SWITCH}`.",
            composition.key(),
            succession.old.name,
            succession.new.name,
            migrate_first()
        );
        Some(Verdict {
            composites: ahead().filter_map(Managed::composite).cloned().collect(),
            ..Verdict::deny(message)
        })
    };
    pack.successions().filter(|_| !pack.accepts(composition, EARLY_SWITCH)).find_map(refusal)
}

/// Why the deletion of a CRD is refused, if it is. Its objects would go without admission.
pub fn crd_deletion(admission: &Admission<'_>, kind: &Kind) -> Option<String> {
    let (objects, crd) = (admission.known.of(kind), kind.crd_name());
    if admission.pack.succession_from(kind).is_some() {
        let (count, names) = listed(objects.filter(|old| !is_handed_over(old)))?;
        Some(format!(
            "deleting {crd} would delete {count} object(s) that are not handed over, and their connection Secrets: \
             {names}. Run `{TOOL} migrate`, then `{TOOL} finish --remove-crds`."
        ))
    } else {
        let noun =
            &admission.pack.succession_to(kind).filter(|_| admission.deletion_protection)?.replace.noun;
        let (count, names) = listed(objects.filter(|it| is_protected(admission.pack, kind, it)))?;
        Some(format!(
            "deleting {crd} would delete {count} protected object(s), each with its {noun} and its connection Secret: \
             {names}. If you mean that, first annotate each `{ALLOW_DELETION}=true`."
        ))
    }
}

/// How many there are, and the first names. None for no object.
fn listed<'a>(objects: impl Iterator<Item = &'a Value>) -> Option<(usize, String)> {
    let mut names: Vec<_> = objects.map(Object::name).collect();
    names.sort_unstable();
    (!names.is_empty()).then(|| (names.len(), join(names.iter().take(NAMES_SHOWN))))
}
