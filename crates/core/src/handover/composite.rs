//! Checks and repairs a composite's `resourceRefs` entry for an old object or its *successor* (the new-kind object that
//! takes over). An *alias* is the old object after that. A *logical name* is a resource's name in the Composition. A
//! composite records a resource's new kind before it applies it. If that apply is refused, the reference names no
//! object, and the composite retries under other names.

use serde_json::{Value, json};

use super::composition::{Composes, Composition};
use super::{is_active_successor, is_handed_over};
use crate::base::names::{ALLOW_DELETION, PREDECESSOR, TOOL};
use crate::base::{
    CompositeSettings, Location, Managed, Object, PAUSED, Write, composite_settings_at, inline, inline_str,
    join,
};
use crate::findings::Finding;
use crate::findings::registry::{Entry, LOST_REFERENCE, TWO_DATABASES};
use crate::rules::Succession;

/// An old object, and what is needed to check its composite's reference to it.
pub struct Composed<'a> {
    pub succession: Succession<'a>,
    pub old: &'a Value,
    pub successor: Option<&'a Value>,
    pub composite: &'a Value,
    /// The composite's revision of its Composition, if that can be found.
    pub revision: Option<&'a Value>,
    /// Every object of either kind.
    pub all: &'a [Value],
    /// The index in `resourceRefs` of a reference to a kind that the API server does not serve.
    pub unserved: Option<usize>,
}

/// What is wrong with a reference.
pub struct Fault {
    /// If there is a `repair`, the finding's fix has the equivalent `kubectl` command.
    pub finding: Finding,
    /// None where a person has to act first.
    pub repair: Option<Write>,
}

fn about_owner(entry: &Entry, message: String, fix: String) -> Finding {
    entry.finding(Location::from_keys(&["metadata", "ownerReferences"]), message, fix)
}

/// The finding for an old object whose logical name is also another object's, in the same composite.
pub fn second_object(succession: Succession<'_>, old: &Value, all: &[Value]) -> Option<Finding> {
    // The slot is the composite's UID together with the logical name.
    let slot = old.slot()?;
    let is_other = |other: &&Value| {
        let is_counterpart = other.kind() == old.kind() || other.annotation(PREDECESSOR).is_some();
        other.slot() == Some(slot) && !other.is_deleting() && !(other.name() == old.name() && is_counterpart)
    };
    let others: Vec<_> = all.iter().filter(is_other).map(Object::key).collect();
    let noun = &succession.replace.noun;
    let message = format!(
        "Its composite has another {noun} under the logical name {}: {}.",
        inline_str(slot.logical_name),
        join(&others)
    );
    let fix = format!(
        "See which one holds the data. Delete the other's object, with the annotation `{ALLOW_DELETION}=true` if \
         that is refused, and run `{TOOL} migrate`. Nothing is deleted for you."
    );
    (!others.is_empty()).then(|| about_owner(&TWO_DATABASES, message, fix))
}

impl Composed<'_> {
    /// Finds the first of three faults: a reference to an unserved kind, a reference with the wrong one of the two
    /// kinds, or no reference to this resource at all.
    pub fn fault(&self) -> Option<Fault> {
        let Succession { old: old_kind, new: new_kind, replace, .. } = self.succession;
        let is_alias = is_handed_over(self.old);
        let active_successor = self.successor.filter(|successor| is_alias && is_active_successor(successor));
        if self.composite.is_deleting() || self.old.is_deleting() || (is_alias && active_successor.is_none())
        {
            return None;
        }
        let composition = self.revision.map(|revision| Composition::read(self.succession, revision));
        let wanted = composition
            .as_ref()
            .map_or(Composes::Either, |composition| composition.composes(self.old.logical_name()));
        // The object that the composite should refer to.
        let target = if wanted == Composes::Old { self.old } else { active_successor.unwrap_or(self.old) };
        let position =
            |object: &Value| self.references().iter().position(|reference| reference.key() == object.key());
        let (composite, noun) = (self.composite.key(), &replace.noun);
        let without_repair =
            |message, fix| Some(Fault { finding: about_owner(&LOST_REFERENCE, message, fix), repair: None });

        if let Some(index) = self.unserved {
            let kind = inline(&self.references()[index]["kind"]);
            let message = format!(
                "{composite} refers to the kind {kind}, which does not exist. It does nothing until that reference goes."
            );
            if wanted == Composes::Neither || (wanted == Composes::New && active_successor.is_none()) {
                let kind = if active_successor.is_some() { &new_kind.name } else { &old_kind.name };
                return without_repair(
                    message,
                    format!("Write `kind: {kind}` in its Composition, then run `{TOOL} migrate`."),
                );
            }
            return Some(self.repair(message, target, Some(index)));
        }
        let same_name_index = self
            .references()
            .iter()
            .position(|reference| self.has_either_kind(reference) && reference["name"] == self.old.name());
        // In `Resources` mode, Crossplane stops at a change of kind until the reference has changed too.
        if composition.is_some_and(|composition| composition.resources_mode)
            && position(target).is_none()
            && same_name_index.is_some()
        {
            let message =
                format!("{composite} refers to its {noun} by another kind than its Composition has.");
            let is_unambiguous = matches!(wanted, Composes::Old | Composes::New);
            return is_unambiguous.then(|| self.repair(message, target, same_name_index));
        }
        if position(self.old).or(active_successor.and_then(position)).is_some() {
            return None;
        }
        let message =
            format!("{composite} no longer refers to it, and only that composite's Events show it.");
        if wanted == Composes::New && active_successor.is_none() {
            let fix = format!(
                "Its Composition has {} already. Run `{TOOL} migrate`: it hands the {noun} over, and then puts the \
                 reference back. Until that is possible, go back to {} in the Composition.",
                new_kind.name, old_kind.name
            );
            return without_repair(message, fix);
        }
        // Crossplane deletes a resource that it finds among its references and does not compose.
        if wanted == Composes::Neither || !self.has_dangling_reference_per_lost_object() {
            let fix = format!(
                "The composite does not ask for it, and would delete the {noun} if it got the reference back. Compose \
                 {} again and run `{TOOL} migrate`, or take the composite out of its ownerReferences.",
                inline_str(self.old.logical_name())
            );
            return without_repair(message, fix);
        }
        Some(self.repair(message, target, None))
    }

    fn references(&self) -> &[Value] {
        CompositeSettings::of(self.composite).references
    }

    fn has_either_kind(&self, reference: &Value) -> bool {
        self.succession.old.is_kind_of(reference) || self.succession.new.is_kind_of(reference)
    }

    /// Whether the composite has at least as many dangling references (which name no object) as lost old objects (where
    /// no reference names the object or its successor). A refused apply leaves one of each, so fewer dangling
    /// references suggest that the composite no longer composes one of the objects.
    fn has_dangling_reference_per_lost_object(&self) -> bool {
        let is_dangling = |reference: &&Value| {
            self.has_either_kind(reference) && !self.all.iter().any(|object| reference.key() == object.key())
        };
        let is_found = |old: &Value| {
            let namesakes = || self.all.iter().filter(|object| object.name() == old.name());
            self.references()
                .iter()
                .any(|reference| namesakes().any(|object| reference.key() == object.key()))
        };
        let is_lost = |object: &&Value| {
            let is_own = object.composite().is_some_and(|owner| owner.uid == self.composite.uid());
            is_own && object.kind() == self.old.kind() && !is_found(object)
        };
        self.references().iter().filter(is_dangling).count() >= self.all.iter().filter(is_lost).count()
    }

    /// Puts a reference to `target` at `index`, or appends it. Of two references for one logical name, Crossplane
    /// uses the last whose object exists.
    fn repair(&self, message: String, target: &Value, index: Option<usize>) -> Fault {
        let reference = json!(target.key());
        let list =
            format!("/{}/resourceRefs", composite_settings_at(self.composite).to_string().replace('.', "/"));
        let mut operations = match index.map(|index| (format!("{list}/{index}"), &self.references()[index])) {
            Some((path, earlier)) => vec![
                json!({"op": "test", "path": path, "value": earlier}),
                json!({"op": "replace", "path": path, "value": reference}),
            ],
            None => vec![json!({"op": "add", "path": format!("{list}/-"), "value": reference})],
        };
        let repair = Some(Write::Amend(self.composite.clone(), operations.clone()));
        let kubectl_name = format!(
            "{}.{}/{}",
            self.composite.kind().to_lowercase(),
            self.composite.group(),
            self.composite.name()
        );
        let mut command = String::new();
        // Pause the composite, or its retries overwrite the patch.
        if index.is_none() && !self.composite.is_paused() {
            let paused = r#"jsonpath={.status.conditions[?(@.type=="Synced")].reason}=ReconcilePaused"#;
            command = format!(
                "kubectl annotate {kubectl_name} {PAUSED}=true && kubectl wait {kubectl_name} --for='{paused}' && "
            );
            operations.push(json!({"op": "remove", "path": format!("/metadata/annotations/{}", PAUSED.replace('/', "~1"))}));
        }
        let fix = format!(
            "Run {TOOL} migrate with the right to patch the composite, or this: \
             `{command}kubectl patch {kubectl_name} --type=json -p '{}'`",
            Value::from(operations)
        );
        Fault { finding: about_owner(&LOST_REFERENCE, message, fix), repair }
    }
}
