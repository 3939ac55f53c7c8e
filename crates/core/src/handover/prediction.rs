//! Predicts the next step of a *handover* (moving a live resource from its old object to one of the new kind) from
//! given objects, without reading a cluster.

use serde_json::Value;

use super::{Actor, HandoverInput, Step, is_usage_of, next, objects_with_same_id, secret_reference};
use crate::base::Object;
use crate::base::names::HANDOVER;
use crate::findings::registry::DEFER;
use crate::rules::{Pack, Succession};

/// What `migrate` would do after the upgrade. `others` holds what is known: old and new objects, Secrets, Usages.
pub fn predict_next_step(pack: &Pack, succession: Succession<'_>, old: &Value, others: &[Value]) -> Step {
    let successor =
        others.iter().find(|object| object.name() == old.name() && succession.new.is_kind_of(object));
    let secret = others.iter().find(|object| {
        object.kind() == "Secret" && secret_reference(old) == Some((object.namespace(), object.name()))
    });
    let usages: Vec<_> =
        others.iter().filter(|object| is_usage_of(object, succession, old.name())).cloned().collect();
    let objects_of_either_kind =
        others.iter().filter(|object| succession.old.is_kind_of(object) || succession.new.is_kind_of(object));
    next(&HandoverInput {
        successor,
        secret,
        usages: &usages,
        objects_with_same_id: &objects_with_same_id(old, objects_of_either_kind),
        ..HandoverInput::with_only_old_object(pack, succession, old)
    })
}

impl<'a> HandoverInput<'a> {
    /// The state that `migrate` sees after the upgrade, for an old object with no related objects.
    pub(super) fn with_only_old_object(pack: &'a Pack, succession: Succession<'a>, old: &'a Value) -> Self {
        Self {
            pack,
            succession,
            actor: Actor::Migrator,
            old,
            successor: None,
            secret: None,
            store: None,
            published_secret: None,
            usages: &[],
            new_kind_settings: &[],
            old_kind_settings: &[],
            admission_rules_for_old_kind: &[],
            helm_revisions: &[],
            earlier_secrets: &[],
            objects_with_same_id: &[],
            is_provider_upgraded: true,
            crd_terminating: false,
            observation_timed_out: false,
        }
    }
}

/// Whether the user has asked, by accepting `DEFER`, to leave this object for later. That is ignored once the handover
/// has begun, and while the object is being deleted.
pub fn is_deferred(pack: &Pack, old: &Value) -> bool {
    pack.accepts(old, DEFER.id) && old.annotation(HANDOVER).is_none() && !old.is_deleting()
}
