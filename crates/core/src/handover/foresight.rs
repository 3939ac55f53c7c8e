//! The next step of a handover, from objects that are at hand instead of from a cluster.

use serde_json::Value;

use super::{Actor, Step, World, is_usage_of, next, rivals, secret_reference};
use crate::base::Object;
use crate::rules::{Pack, Succession};

/// What `migrate` would do after the upgrade. `others` holds what is known: old and new objects, Secrets, Usages.
pub fn foresee(pack: &Pack, succession: Succession<'_>, old: &Value, others: &[Value]) -> Step {
    let is_party = |it: &&Value| succession.old.is_kind_of(it) || succession.new.is_kind_of(it);
    let is_its_secret =
        |it: &&Value| it.kind() == "Secret" && secret_reference(old) == Some((it.namespace(), it.name()));
    let usages: Vec<_> =
        others.iter().filter(|it| is_usage_of(it, succession, old.name())).cloned().collect();
    next(&World {
        pack,
        succession,
        actor: Actor::Migrator,
        old,
        successor: others.iter().find(|it| it.name() == old.name() && succession.new.is_kind_of(it)),
        secret: others.iter().find(is_its_secret),
        store: None,
        published: None,
        usages: &usages,
        settable: &[],
        old_settable: &[],
        old_kind_rules: &[],
        helm_revisions: &[],
        earlier_secrets: &[],
        rivals: &rivals(old, others.iter().filter(is_party)),
        upgraded: true,
        crd_terminating: false,
        overdue: false,
    })
}
