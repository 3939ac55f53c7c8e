//! Denies a write if another object already has the same live resource (a database), or the same slot.
//!
//! - The ID of a live resource is Crossplane's external name.
//! - A slot is a composite's UID plus a resource's logical name in its Composition. It may hold only one object.
//! - A handover moves a live resource from an old-kind object to its successor, the new-kind object of the same name.
//!   We annotate the old object `HANDOVER`, and the successor `PREDECESSOR`.

use serde_json::Value;

use super::known::ClusterCache;
use super::review::Request;
use crate::base::names::{HANDOVER, PREDECESSOR, TOOL};
use crate::base::{Managed, Object, escaped_scalar};
use crate::handover::is_handed_over;
use crate::rules::Succession;

/// Whether the write could give a live resource, or a composite's logical name, one more manager.
pub fn may_add_manager(request: &Request) -> bool {
    let Some(stored) = request.stored() else { return true };
    let object = &request.object;
    let starts_managing = stored.is_observe_only() && !object.is_observe_only();
    starts_managing || stored.external_name() != object.external_name() || stored.slot() != object.slot()
}

/// Each `deny_*` method returns the reason to refuse the write of `object`, or None.
pub struct DuplicateCheck<'a> {
    pub cache: &'a ClusterCache,
    /// The old kind and the new kind. `object` is of one of them.
    pub succession: Succession<'a>,
    pub object: &'a Value,
}

impl DuplicateCheck<'_> {
    /// Denies an update that takes an ID or a slot that another object manages.
    pub fn deny_taking_id_or_slot(&self, stored: &Value) -> Option<String> {
        let was_observe_only = stored.is_observe_only();
        // The provider's write of a newly created ID must pass, and does: no other object has that ID.
        let takes_id = was_observe_only || stored.external_name() != self.object.external_name();
        let takes_slot = was_observe_only || stored.slot() != self.object.slot();
        if takes_id && let Some(refusal) = self.deny_duplicate_id() {
            return Some(refusal);
        }
        if takes_slot { self.deny_duplicate_slot() } else { None }
    }

    /// Denies managing an ID that another object manages.
    pub fn deny_duplicate_id(&self) -> Option<String> {
        if self.object.is_observe_only() {
            return None;
        }
        let id = self.object.external_name()?;
        let holder = self.unrelated_objects().find(|other| {
            other.external_name() == Some(id) && !other.is_observe_only() && !is_handed_over(other)
        })?;
        Some(self.already_managed_message(holder))
    }

    /// Denies a second object in one slot. A composite that has lost its reference to a resource creates it again under
    /// another name.
    pub fn deny_duplicate_slot(&self) -> Option<String> {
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

    /// Denies creating a new-kind object that conflicts with the old object of the same name. `freshly_read` is that
    /// old object, if the server has just read it.
    pub fn deny_name_of_old_object(&self, freshly_read: Option<&Value>) -> Option<String> {
        let old_object = freshly_read.or_else(|| self.cache.get(self.succession.old, self.object.name()))?;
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

    /// The objects of both kinds, except this one, the other object of its handover, and those that are being deleted.
    fn unrelated_objects(&self) -> impl Iterator<Item = &Value> {
        let objects =
            self.cache.objects_of(self.succession.old).chain(self.cache.objects_of(self.succession.new));
        objects.filter(move |other| !self.is_self_or_own_pair(other) && !other.is_deleting())
    }

    /// Whether `other` is this object, or the other object of its handover.
    fn is_self_or_own_pair(&self, other: &Value) -> bool {
        let has_successor_mark =
            other.annotation(PREDECESSOR).is_some() || self.object.annotation(PREDECESSOR).is_some();
        other.name() == self.object.name() && (other.kind() == self.object.kind() || has_successor_mark)
    }
}

/// The remedy for switching to the new kind before the handover.
pub fn migrate_first_advice() -> String {
    format!("Upgrade the provider and run `{TOOL} migrate`, then apply again.")
}
