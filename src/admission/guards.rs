//! Requests that would duplicate or strand a live resource.

use serde_json::Value;

use super::review::Operation;
use super::{Known, Request};
use crate::crossplane::Managed;
use crate::handover::{Link, is_declared, is_handed_over};
use crate::names::TOOL;
use crate::object::Object;
use crate::rules::{Kind, Succession};
use crate::text::{inline_str, join};
use crate::versioned::Versioned;

const NAMES_SHOWN: usize = 10;

/// Why a write to a successor kind is refused, if it is.
pub fn successor(known: &Known, succession: Succession<'_>, request: &Request) -> Option<String> {
    let (object, noun) = (&request.object, &succession.replace.noun);
    let held = |object: &Value| Link::on(object).ok().flatten().is_some_and(|link| !link.active);
    let refusal = match request.operation {
        Operation::Create if held(object) && object.is_observe_only() => None,
        Operation::Create => early_successor(known, succession, object),
        Operation::Update if request.field_manager() != TOOL && held(&request.old_object) => {
            let takes_over = object["spec"] != request.old_object["spec"]
                || (is_declared(&object.whole()) && !is_declared(&request.old_object.whole()));
            takes_over.then(|| format!("its {noun} is still being handed over. Run `{TOOL} migrate` to the end, then apply again."))
        }
        _ => None,
    };
    refusal.map(|why| format!("{}: {why}", object.title()))
}

fn early_successor(known: &Known, succession: Succession<'_>, object: &Value) -> Option<String> {
    let (aliases, noun) = (known.objects.get(succession.old)?, &succession.replace.noun);
    let id = object.external_name();
    let migrate = format!("Upgrade the provider and run `{TOOL} migrate`, then apply again.");
    if let Some(namesake) = aliases.get(object.name()) {
        let title = namesake.title();
        let next = if is_handed_over(namesake) {
            format!("To create a new one, delete {title} first.")
        } else {
            migrate.clone()
        };
        match namesake.external_name() {
            Some(held) if id != Some(held) => {
                let held = inline_str(held);
                return Some(format!(
                    "{title} holds the external name {held}, which this lacks, so it would create a second {noun}. {next}"
                ));
            }
            None if namesake.was_reconciled() => {
                return Some(format!(
                    "{title} may have created a {noun} already, so this would create a second. {next}"
                ));
            }
            _ => {}
        }
    }
    let manages = |alias: &&Value| {
        let needs_name = alias.name() == object.name();
        let competes = !object.is_observe_only() && !alias.is_observe_only();
        id.is_some()
            && alias.external_name() == id
            && (needs_name || competes)
            && !is_handed_over(alias)
            && !alias.is_deleting()
    };
    let holder = aliases.values().find(manages)?;
    Some(format!("{} still manages this {noun} and owns its connection Secret. {migrate}", holder.title()))
}

/// Why the deletion of a replaced kind's CRD is refused, if it is.
pub fn crd_deletion(known: &Known, kind: &Kind) -> Option<String> {
    let mut left: Vec<_> =
        known.objects.get(kind)?.values().filter(|alias| !is_handed_over(alias)).map(Object::name).collect();
    left.sort_unstable();
    let (count, names) = (left.len(), join(left.iter().take(NAMES_SHOWN)));
    (count > 0).then(|| {
        format!(
            "deleting {} would delete {count} object(s) that are not handed over, and their connection Secrets: {names}. \
             Run `{TOOL} migrate`, then `{TOOL} finish --remove-crds`.",
            kind.crd_name()
        )
    })
}
