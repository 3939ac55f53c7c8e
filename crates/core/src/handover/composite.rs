//! A composite's reference to an object that is handed over.
//!
//! A composite notes a new kind before it applies it. When that apply is refused, the reference leads
//! nowhere, and the composite goes on trying under other names.

use serde_json::{Value, json};

use super::composition::{Composes, Composition};
use super::{Link, is_handed_over};
use crate::base::names::{ALLOW_DELETION, PREDECESSOR, TOOL};
use crate::base::{
    CompositeSettings, Location, Managed, Object, PAUSED, Versioned, Write, composite_settings_at, inline,
    inline_str, join,
};
use crate::findings::Finding;
use crate::findings::registry::{Entry, LOST_REFERENCE, TWO_DATABASES};
use crate::rules::Succession;

/// An old object, and everything that says whether its composite still knows it.
pub struct Composed<'a> {
    pub succession: Succession<'a>,
    pub old: &'a Value,
    pub successor: Option<&'a Value>,
    pub composite: &'a Value,
    /// The composite's revision of its Composition, if that can be found.
    pub revision: Option<&'a Value>,
    /// Every object of either kind.
    pub all: &'a [Value],
    /// The position of a reference to a kind that the API server does not serve.
    pub unserved: Option<usize>,
}

/// What is wrong with a reference.
pub struct Fault {
    /// Its fix is the command that does the same as the repair.
    pub finding: Finding,
    /// None where a person has to act first.
    pub repair: Option<Write>,
}

fn about_owner(entry: &Entry, message: String, fix: String) -> Finding {
    entry.finding(Location::from_keys(&["metadata", "ownerReferences"]), message, fix)
}

/// The finding for an old object whose logical name is also another object's, in the same composite.
pub fn second_object(succession: Succession<'_>, old: &Value, all: &[Value]) -> Option<Finding> {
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
    pub fn fault(&self) -> Option<Fault> {
        let Succession { old: old_kind, new: new_kind, replace, .. } = self.succession;
        let is_active = |successor: &&Value| {
            !successor.is_deleting() && Link::on(successor).is_ok_and(|link| link.is_some_and(|it| it.active))
        };
        let heir = self.successor.filter(is_active).filter(|_| is_handed_over(self.old));
        if self.composite.is_deleting()
            || self.old.is_deleting()
            || (is_handed_over(self.old) && heir.is_none())
        {
            return None;
        }
        let composition = self.revision.map(|revision| Composition::read(self.succession, revision));
        let wanted = composition.as_ref().map_or(Composes::Either, |it| it.composes(self.old.logical_name()));
        let target = heir.filter(|_| wanted != Composes::Old).unwrap_or(self.old);
        let position = |object: &Value| self.references().iter().position(|it| it.key() == object.key());
        let (composite, noun) = (self.composite.key(), &replace.noun);
        let stuck =
            |message, fix| Some(Fault { finding: about_owner(&LOST_REFERENCE, message, fix), repair: None });

        if let Some(index) = self.unserved {
            let kind = inline(&self.references()[index]["kind"]);
            let message = format!(
                "{composite} refers to the kind {kind}, which does not exist. It does nothing until that reference goes."
            );
            if wanted == Composes::Neither || (wanted == Composes::New && heir.is_none()) {
                let kind = if heir.is_some() { &new_kind.name } else { &old_kind.name };
                return stuck(
                    message,
                    format!("Write `kind: {kind}` in its Composition, then run `{TOOL} migrate`."),
                );
            }
            return Some(self.repair(message, target, Some(index)));
        }
        let to_namesake =
            self.references().iter().position(|it| self.is_either(it) && it["name"] == self.old.name());
        if composition.is_some_and(|it| it.resources_mode)
            && position(target).is_none()
            && to_namesake.is_some()
        {
            let message =
                format!("{composite} refers to its {noun} by another kind than its Composition has.");
            let is_clear = matches!(wanted, Composes::Old | Composes::New);
            return is_clear.then(|| self.repair(message, target, to_namesake));
        }
        if position(self.old).or(heir.and_then(position)).is_some() {
            return None;
        }
        let message =
            format!("{composite} no longer refers to it, and only that composite's Events show it.");
        if wanted == Composes::New && heir.is_none() {
            let fix = format!(
                "Its Composition has {} already. Run `{TOOL} migrate`: it hands the {noun} over, and then puts the \
                 reference back. Until that is possible, go back to {} in the Composition.",
                new_kind.name, old_kind.name
            );
            return stuck(message, fix);
        }
        // Crossplane deletes a resource that it finds among its references and does not compose.
        if wanted == Composes::Neither || !self.misses_every_lost_one() {
            let fix = format!(
                "The composite does not ask for it, and would delete the {noun} if it got the reference back. Compose \
                 {} again and run `{TOOL} migrate`, or take the composite out of its ownerReferences.",
                inline_str(self.old.logical_name())
            );
            return stuck(message, fix);
        }
        Some(self.repair(message, target, None))
    }

    fn references(&self) -> &[Value] {
        CompositeSettings::of(self.composite).references
    }

    fn is_either(&self, reference: &Value) -> bool {
        self.succession.old.is_kind_of(reference) || self.succession.new.is_kind_of(reference)
    }

    /// Whether the composite has a reference that leads nowhere for each old object that it has lost.
    fn misses_every_lost_one(&self) -> bool {
        let leads_nowhere =
            |it: &&Value| self.is_either(it) && !self.all.iter().any(|object| it.key() == object.key());
        let is_found = |old: &Value| {
            let namesakes = || self.all.iter().filter(|object| object.name() == old.name());
            self.references().iter().any(|it| namesakes().any(|object| it.key() == object.key()))
        };
        let is_lost = |object: &&Value| {
            let is_own = object.composite().is_some_and(|owner| owner.uid == self.composite.uid());
            is_own && object.kind() == self.old.kind() && !is_found(object)
        };
        self.references().iter().filter(leads_nowhere).count() >= self.all.iter().filter(is_lost).count()
    }

    /// Puts a reference to `target` at `index`, or last: of two for one logical name, the last that exists counts.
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
        let named = format!(
            "{}.{}/{}",
            self.composite.kind().to_lowercase(),
            self.composite.group(),
            self.composite.name()
        );
        let mut command = String::new();
        // One that goes on trying would often write over a single patch.
        if index.is_none() && !self.composite.is_paused() {
            let paused = r#"jsonpath={.status.conditions[?(@.type=="Synced")].reason}=ReconcilePaused"#;
            command = format!(
                "kubectl annotate {named} {PAUSED}=true && kubectl wait {named} --for='{paused}' && "
            );
            operations.push(json!({"op": "remove", "path": format!("/metadata/annotations/{}", PAUSED.replace('/', "~1"))}));
        }
        let fix = format!(
            "Run {TOOL} migrate with the right to patch the composite, or this: \
             `{command}kubectl patch {named} --type=json -p '{}'`",
            Value::from(operations)
        );
        Fault { finding: about_owner(&LOST_REFERENCE, message, fix), repair }
    }
}
