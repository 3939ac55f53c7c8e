//! Denies writes that would duplicate a live resource (a database), or make two objects manage it.
//!
//! A handover moves a live resource from an old-kind object to a successor: the new-kind object of the same name. We
//! create the successor inactive (observe-only), check it, and then activate it. The old object stays as a paused
//! alias, whose edits we forward. Each has a mark, a JSON annotation: `Handover` on the alias, `Link` on the successor.
//!
//! The ID is Crossplane's external name. An object is "declared" once a source, such as a Helm release, keeps applying
//! it. The checks for a second object with the same name, ID or place in a composite are in `duplicates.rs`.

use serde_json::Value;

use super::duplicates::DuplicateCheck;
use super::known::{AdmissionContext, ClusterCache, FreshReads};
use super::marks;
use super::review::Request;
use crate::base::names::{HANDOVER, TOOL};
use crate::base::{EXTERNAL_NAME, Managed, Object, Versioned, escaped_scalar, join};
use crate::handover::{
    EffectiveRequest, Handover, Link, Phase, ProviderError, is_active_successor, is_declared,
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
    let other_kind = if succession.old.is_kind_of(object) { succession.new } else { succession.old };
    let counterpart = fresh.object(other_kind, object.name());
    let guard = Guard { pack: admission.pack, cache: admission.cache, succession, object, counterpart };
    let refusal = match request.stored() {
        None => guard.check_create(),
        Some(stored) => guard.check_update(request, stored),
    };
    let refusal = refusal.or_else(|| guard.deny_create_under_broken_provider(request.stored()));
    refusal.map(|why| format!("{}: {why}", object.key()))
}

/// Whether the successor's mark says that it is not active yet, so that it has to stay observe-only.
fn is_inactive_successor(successor: &Value) -> bool {
    Link::on(successor).ok().flatten().is_some_and(|mark| !mark.active)
}

/// Whether the server must read the counterpart, the object of the same name and the other kind, from the API server
/// before it calls [`check_write`].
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
    /// None if it does not exist, or if [`needs_counterpart`] did not ask for it.
    counterpart: Option<&'a Value>,
}

impl Guard<'_> {
    fn check_create(&self) -> Option<String> {
        // This is how a handover creates the successor. Such an object cannot change anything.
        if is_inactive_successor(self.object) && self.object.is_observe_only() {
            return None;
        }
        let duplicates = self.duplicate_check();
        if self.succession.old.is_kind_of(self.object) {
            return self.deny_alias_of_other_resource().or_else(|| duplicates.deny_duplicate_slot());
        }
        duplicates
            .deny_name_of_old_object(self.counterpart)
            .or_else(|| duplicates.deny_duplicate_id())
            .or_else(|| duplicates.deny_duplicate_slot())
    }

    fn check_update(&self, request: &Request, stored: &Value) -> Option<String> {
        self.deny_skipped_mutation(request)
            .or_else(|| self.deny_early_takeover(stored))
            .or_else(|| self.deny_unpausing_alias(stored))
            .or_else(|| self.duplicate_check().deny_taking_id_or_slot(stored))
    }

    fn duplicate_check(&self) -> DuplicateCheck<'_> {
        DuplicateCheck { cache: self.cache, succession: self.succession, object: self.object }
    }

    /// Denies a write that still has a fault which the mutating webhook corrects. That webhook fails open, so it must
    /// have been skipped.
    fn deny_skipped_mutation(&self, request: &Request) -> Option<String> {
        let noun = &self.succession.replace.noun;
        if marks::drops_id_by_accident(request) {
            return Some(format!(
                "this drops its external name, so the provider would create a second {noun}. Try again."
            ));
        }
        // These are `forProvider` fields that we set on the successor, because the provider would reset them otherwise.
        let lost_settings = marks::dropped_carried_settings(self.succession, request);
        if !lost_settings.is_empty() {
            let settings = join(&lost_settings);
            return Some(format!(
                "this drops {settings}, so the provider would change the {noun}. Try again."
            ));
        }
        // At a source's first apply to an active successor, the mutating webhook removes the fields that only the
        // alias's manifest had, and sets `declared` in the mark. So if `declared` is unset, it has not done that.
        let is_first_apply =
            marks::source_write_method(request).is_some() && !is_declared(&request.old_object);
        if is_first_apply
            && let Ok(Some(mark)) = Link::on(self.object)
            && mark.active
            && !mark.declared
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
        let is_first_apply = is_declared(self.object) && !is_declared(stored);
        (changes_request || is_first_apply).then(|| {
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
        let will_get_successor =
            self.cache.crds.is_successor_installed(self.succession) && self.counterpart.is_none();
        let reaches_new_kind = new.is_kind_of(self.object) || will_get_successor;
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

    /// An old-kind object that is created under the name of an active successor becomes its alias, and would edit its
    /// live resource. Denies that if the object seems to mean another resource: it has no ID, and an identifying field
    /// (such as `label`) matches neither the successor's current value nor the one that we last forwarded to it.
    fn deny_alias_of_other_resource(&self) -> Option<String> {
        if self.object.external_name().is_some() {
            return None;
        }
        let successor = self.counterpart?;
        let Ok(Some(mark)) = Link::on(successor) else { return None };
        if !mark.active {
            return None;
        }
        let requested = EffectiveRequest::of(self.pack, self.object).settings;
        let current = EffectiveRequest::of(self.pack, successor).settings;
        let last_forwarded = &mark.forwarded["spec"]["forProvider"];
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
}

/// The first `NAMES_SHOWN` names in sorted order, for a message.
pub fn list_some_names(objects: &[&Value]) -> String {
    let mut names: Vec<_> = objects.iter().copied().map(Object::name).collect();
    names.sort_unstable();
    join(names.iter().take(NAMES_SHOWN))
}
