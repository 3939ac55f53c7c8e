//! The next step of a handover, predicted from given objects without reading a cluster.

use serde_json::Value;

use super::{Actor, Step, World, is_usage_of, next, rivals, secret_reference};
use crate::base::Object;
use crate::rules::{Pack, Succession};

/// What `migrate` would do after the upgrade. `others` holds what is known: old and new objects, Secrets, Usages.
pub fn predict_next_step(pack: &Pack, succession: Succession<'_>, old: &Value, others: &[Value]) -> Step {
    let has_either_kind =
        |object: &&Value| succession.old.is_kind_of(object) || succession.new.is_kind_of(object);
    let is_connection_secret = |object: &&Value| {
        object.kind() == "Secret" && secret_reference(old) == Some((object.namespace(), object.name()))
    };
    let usages: Vec<_> =
        others.iter().filter(|object| is_usage_of(object, succession, old.name())).cloned().collect();
    next(&World {
        pack,
        succession,
        actor: Actor::Migrator,
        old,
        successor: others
            .iter()
            .find(|object| object.name() == old.name() && succession.new.is_kind_of(object)),
        secret: others.iter().find(is_connection_secret),
        store: None,
        published: None,
        usages: &usages,
        settable: &[],
        old_settable: &[],
        old_kind_rules: &[],
        helm_revisions: &[],
        earlier_secrets: &[],
        rivals: &rivals(old, others.iter().filter(has_either_kind)),
        upgraded: true,
        crd_terminating: false,
        overdue: false,
    })
}
