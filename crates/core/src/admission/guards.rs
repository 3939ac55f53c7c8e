//! Denies writes that would duplicate a live resource (a database), or make two objects manage it.
//!
//! A handover moves a live resource from an old-kind object to a successor: the new-kind object of the same name. We
//! create the successor inactive (observe-only), check it, and then activate it. The old object stays as a paused
//! alias, whose edits we forward. Each has a mark, a JSON annotation: `Handover` on the alias, `Link` on the successor.
//!
//! - The ID is Crossplane's external name.
//! - A slot is a composite's UID plus a resource's logical name in its Composition. It may hold only one object.
//! - An object's counterpart is the object of the same name and the other kind.
//! - A source is whatever keeps applying an object, such as a Helm release. Such an object is "declared".

use serde_json::Value;

use super::known::{AdmissionContext, ClusterCache, FreshReads};
use super::marks;
use super::review::Request;
use crate::base::names::{HANDOVER, PREDECESSOR, TOOL};
use crate::base::{EXTERNAL_NAME, Managed, Object, Versioned, escaped_scalar, join};
use crate::handover::{
    EffectiveRequest, Handover, Link, Phase, ProviderError, is_active_successor, is_declared, is_handed_over,
};
use crate::rules::{Pack, Succession};

const NAMES_SHOWN: usize = 10;

/// Returns the reason to deny a write to an object of either kind, if any. The first check that fails gives the reason.
/// Our own writes have to pass too.
pub fn check_write(
    admission: &AdmissionContext<'_>,
    fresh: &FreshReads,
    succession: Succession<'_>,
    request: &Request,
) -> Option<String> {
    let object = &request.object;
    let is_old_kind = succession.old.is_kind_of(object);
    let other_kind = if is_old_kind { succession.new } else { succession.old };
    let counterpart = fresh.object(other_kind, object.name());
    let guard = Guard { pack: admission.pack, cache: admission.cache, succession, object, counterpart };
    let refusal = match request.stored() {
        // A handover creates the successor inactive and observe-only, so it cannot change anything.
        None if is_inactive_successor(object) && object.is_observe_only() => None,
        // A create of the old kind.
        None if is_old_kind => guard.deny_alias_of_other_resource().or_else(|| guard.deny_duplicate_slot()),
        // A create of the new kind.
        None => guard
            .deny_name_of_old_object()
            .or_else(|| guard.deny_duplicate_id())
            .or_else(|| guard.deny_duplicate_slot()),
        // An update of either kind.
        Some(stored) => guard
            .deny_skipped_mutation(request)
            .or_else(|| guard.deny_early_takeover(stored))
            .or_else(|| guard.deny_unpausing_alias(stored))
            .or_else(|| guard.deny_taking_id_or_slot(stored)),
    };
    let refusal = refusal.or_else(|| guard.deny_create_under_broken_provider(request.stored()));
    refusal.map(|why| format!("{}: {why}", object.key()))
}

/// Whether the successor's mark says that it is not active yet, so that it has to stay observe-only.
fn is_inactive_successor(successor: &Value) -> bool {
    Link::on(successor).ok().flatten().is_some_and(|link| !link.active)
}

/// Whether the write could give a live resource, or a composite's logical name, one more manager.
pub fn may_add_manager(request: &Request) -> bool {
    let Some(stored) = request.stored() else { return true };
    let object = &request.object;
    let starts_managing = stored.is_observe_only() && !object.is_observe_only();
    starts_managing || stored.external_name() != object.external_name() || stored.slot() != object.slot()
}

/// Whether the server must read the counterpart from the API server before it calls [`check_write`].
pub fn needs_counterpart(cache: &ClusterCache, succession: Succession<'_>, request: &Request) -> bool {
    let object = &request.object;
    match request.stored() {
        // A new old-kind object is compared with its successor, if there is one.
        None if succession.old.is_kind_of(object) => cache.get(succession.new, object.name()).is_some(),
        // A new-kind create. The cache can be seconds old, so confirm that there really is no old object of this name.
        None => cache.get(succession.old, object.name()).is_none(),
        // A successor is activated only if its alias agrees, and an alias is unpaused only if no successor is active.
        Some(stored) => {
            let activates_successor = is_inactive_successor(stored) && !is_inactive_successor(object);
            activates_successor || drops_mark_or_pause(stored, object)
        }
    }
}

/// Whether the write removes the mark or the pause from an old object that has the mark.
fn drops_mark_or_pause(stored: &Value, object: &Value) -> bool {
    stored.annotation(HANDOVER).is_some() && (object.annotation(HANDOVER).is_none() || !object.is_paused())
}

/// Each check returns the reason for a refusal, or None.
struct Guard<'a> {
    pack: &'a Pack,
    cache: &'a ClusterCache,
    succession: Succession<'a>,
    object: &'a Value,
    /// The object of the same name and the other kind. It is fetched only if [`needs_counterpart`] says so.
    counterpart: Option<&'a Value>,
}

impl Guard<'_> {
    /// Denies a write that still has a fault which the mutating webhook corrects. That webhook fails open, so it must
    /// have been skipped.
    fn deny_skipped_mutation(&self, request: &Request) -> Option<String> {
        let noun = &self.succession.replace.noun;
        if marks::drops_id_by_accident(request) {
            return Some(format!(
                "this drops its external name, so the provider would create a second {noun}. Try again."
            ));
        }
        let lost_settings = marks::dropped_carried_settings(self.succession, request);
        if !lost_settings.is_empty() {
            let settings = join(&lost_settings);
            return Some(format!(
                "this drops {settings}, so the provider would change the {noun}. Try again."
            ));
        }
        // When a source first applies an active successor, mutation removes the fields that the source has dropped
        // since it applied the alias, and sets `declared` in the link.
        let is_first_apply =
            marks::source_write_method(request).is_some() && !is_declared(&request.old_object);
        if is_first_apply
            && let Ok(Some(link)) = Link::on(self.object)
            && link.active
            && !link.declared
        {
            let old_kind = &self.succession.old.name;
            return Some(format!("it was not compared with the manifest of its {old_kind}. Try again."));
        }
        None
    }

    /// Denies two writes to an inactive successor: a change of what it asks of the provider (its `EffectiveRequest`),
    /// and a source's first apply. Both are allowed once the alias's mark confirms that this successor passed our
    /// checks.
    fn deny_early_takeover(&self, stored: &Value) -> Option<String> {
        let alias_mark = self.counterpart.and_then(|alias| Handover::on(alias).ok().flatten());
        let is_confirmed =
            alias_mark.is_some_and(|mark| mark.phase == Phase::Confirmed && mark.refers_to(stored));
        if !is_inactive_successor(stored) || is_confirmed {
            return None;
        }
        let ignoring_pause =
            |object| EffectiveRequest { paused: false, ..EffectiveRequest::of(self.pack, object) };
        let changes_request = ignoring_pause(self.object) != ignoring_pause(stored);
        let takes_over = changes_request || (is_declared(self.object) && !is_declared(stored));
        takes_over.then(|| {
            format!(
                "its {} is still being handed over. Run `{TOOL} migrate` to the end, then apply again.",
                self.succession.replace.noun
            )
        })
    }

    /// Denies removing an alias's pause or mark while its successor is active. After a downgrade, the old provider
    /// would manage the live resource through the alias.
    fn deny_unpausing_alias(&self, stored: &Value) -> Option<String> {
        let successor = self.counterpart?;
        if !is_active_successor(successor) || !drops_mark_or_pause(stored, self.object) {
            return None;
        }
        Some(format!(
            "{} manages its {}, so it keeps its pause and the annotation {HANDOVER}. `{TOOL} rollback` gives control back.",
            successor.key(),
            self.succession.replace.noun
        ))
    }

    /// Denies a write that creates a live resource while the provider reports that it cannot decode an existing one.
    /// That provider would never record the new resource's ID.
    fn deny_create_under_broken_provider(&self, stored: Option<&Value>) -> Option<String> {
        let Succession { new, replace, .. } = self.succession;
        // After the upgrade, an old object that has no successor gets one, and that creates the live resource.
        let reaches_new_kind = new.is_kind_of(self.object)
            || (self.cache.crds.is_successor_installed(self.succession) && self.counterpart.is_none());
        let creates_resource = self.object.external_name().is_none()
            && !self.object.is_observe_only()
            && stored.is_none_or(Managed::is_observe_only);
        if !reaches_new_kind || !creates_resource {
            return None;
        }
        let mut new_kind_objects =
            self.pack.successions().flat_map(|succession| self.cache.objects_of(succession.new));
        let undecodable =
            new_kind_objects.find(|object| ProviderError::of(object) == Some(ProviderError::CannotDecode))?;
        Some(format!(
            "the installed provider fails to decode {}. So it would create this {} without recording the ID, and again \
             at each restart. Apply it under a release that passes `{TOOL} rehearse`.",
            undecodable.key(),
            replace.noun
        ))
    }

    /// Denies an update that takes an ID or a slot that another object manages.
    fn deny_taking_id_or_slot(&self, stored: &Value) -> Option<String> {
        let was_observe_only = stored.is_observe_only();
        // The provider's write of a newly created ID must pass, and does: no other object has that ID.
        let takes_id = was_observe_only || stored.external_name() != self.object.external_name();
        let takes_slot = was_observe_only || stored.slot() != self.object.slot();
        if takes_id && let Some(refusal) = self.deny_duplicate_id() {
            return Some(refusal);
        }
        if takes_slot { self.deny_duplicate_slot() } else { None }
    }

    /// An old-kind object that is created under the name of an active successor becomes its alias, and would edit its
    /// live resource. Denies that if the object seems to mean another resource: it has no ID, and an identifying field
    /// (such as `label`) matches neither the successor's current value nor the one that we last forwarded to it.
    fn deny_alias_of_other_resource(&self) -> Option<String> {
        if self.object.external_name().is_some() {
            return None;
        }
        let successor = self.counterpart?;
        let Ok(Some(link)) = Link::on(successor) else { return None };
        if !link.active {
            return None;
        }
        let requested = EffectiveRequest::of(self.pack, self.object).settings;
        let current = EffectiveRequest::of(self.pack, successor).settings;
        let last_forwarded = &link.forwarded["spec"]["forProvider"];
        let mut differing_fields = Vec::new();
        for field in &self.succession.replace.identified_by {
            let at = field.location_before_list();
            let value = at.get(&requested);
            if value != at.get(&current) && value != at.get(last_forwarded) {
                differing_fields.push(field);
            }
        }
        if differing_fields.is_empty() {
            return None;
        }
        // A successor without an ID has no live resource yet that the object could be mistaken for.
        let id = successor.external_name()?;
        let noun = &self.succession.replace.noun;
        Some(format!(
            "{} manages the {noun} {} under this name, with another {}. For a new {noun}, choose another name. \
             To change that one, add the annotation `{EXTERNAL_NAME}: {id:?}`.",
            successor.key(),
            escaped_scalar(id),
            join(differing_fields)
        ))
    }

    /// The objects of both kinds, except this one, its own alias or successor, and those that are being deleted.
    fn unrelated_objects(&self) -> impl Iterator<Item = &Value> {
        let objects =
            self.cache.objects_of(self.succession.old).chain(self.cache.objects_of(self.succession.new));
        objects.filter(move |other| !self.is_self_or_linked(other) && !other.is_deleting())
    }

    /// Whether `other` is this object, or its alias or successor.
    fn is_self_or_linked(&self, other: &Value) -> bool {
        let has_link =
            other.annotation(PREDECESSOR).is_some() || self.object.annotation(PREDECESSOR).is_some();
        other.name() == self.object.name() && (other.kind() == self.object.kind() || has_link)
    }

    /// Denies creating a new-kind object that conflicts with the old object of the same name.
    fn deny_name_of_old_object(&self) -> Option<String> {
        let old_object =
            self.counterpart.or_else(|| self.cache.get(self.succession.old, self.object.name()))?;
        let title = old_object.key();
        let noun = &self.succession.replace.noun;
        let remedy = if is_handed_over(old_object) {
            format!("To create a new one, delete {title} first.")
        } else {
            migrate_first_advice()
        };
        let Some(id) = old_object.external_name() else {
            return old_object.was_reconciled().then(|| {
                format!("{title} may have created a {noun} already, so this would create a second. {remedy}")
            });
        };
        if self.object.external_name() != Some(id) {
            return Some(format!(
                "{title} holds the external name {}, which this lacks, so it would create a second {noun}. {remedy}",
                escaped_scalar(id)
            ));
        }
        // If both objects have our marks, they are being restored from a backup.
        let is_restore =
            old_object.annotation(HANDOVER).is_some() && self.object.annotation(PREDECESSOR).is_some();
        if is_restore || is_handed_over(old_object) || old_object.is_deleting() {
            return None;
        }
        // The handover is still to come. Even an observe-only object would take the name that the successor needs.
        Some(self.already_managed_message(old_object))
    }

    /// Denies managing an ID that another object manages.
    fn deny_duplicate_id(&self) -> Option<String> {
        if self.object.is_observe_only() {
            return None;
        }
        let id = self.object.external_name()?;
        let holder = self.unrelated_objects().find(|other| {
            other.external_name() == Some(id) && !other.is_observe_only() && !is_handed_over(other)
        })?;
        Some(self.already_managed_message(holder))
    }

    /// The refusal for a live resource that `holder` manages already.
    fn already_managed_message(&self, holder: &Value) -> String {
        let title = holder.key();
        let noun = &self.succession.replace.noun;
        if self.succession.old.is_kind_of(holder) && self.succession.new.is_kind_of(self.object) {
            format!(
                "{title} still manages this {noun} and owns its connection Secret. {}",
                migrate_first_advice()
            )
        } else {
            format!("{title} manages this {noun}. Set `managementPolicies: [Observe]` on one of the two.")
        }
    }

    /// Denies a second object in one slot. A composite that has lost its reference to a resource creates it again under
    /// another name.
    fn deny_duplicate_slot(&self) -> Option<String> {
        if self.object.is_observe_only() {
            return None;
        }
        let slot = self.object.slot()?;
        let holder =
            self.unrelated_objects().find(|other| other.slot() == Some(slot) && !other.is_observe_only())?;
        Some(format!(
            "its composite has {} under the logical name {} already, so this would create a second {}. \
             `{TOOL} migrate` gives the composite its reference back, and `{TOOL} plan` says what that takes.",
            holder.key(),
            escaped_scalar(slot.logical_name),
            self.succession.replace.noun
        ))
    }
}

/// The first `NAMES_SHOWN` names in sorted order, for a message.
pub fn list_some_names(objects: &[&Value]) -> String {
    let mut names: Vec<_> = objects.iter().copied().map(Object::name).collect();
    names.sort_unstable();
    join(names.iter().take(NAMES_SHOWN))
}

/// The remedy for switching to the new kind before the handover.
pub fn migrate_first_advice() -> String {
    format!("Upgrade the provider and run `{TOOL} migrate`, then apply again.")
}
