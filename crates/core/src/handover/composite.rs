//! Checks a Crossplane composite's `resourceRefs` entry for a resource whose kind changes, and builds the repair. Start
//! at [`ComposedObject::fault`].
//!
//! In a *handover*, the live resource moves from the old object to its *successor*, a new-kind object of the same name.
//! The old object is then an *alias*. A *logical name* is a resource's name in the Composition. A *finding* is a
//! problem for the user, with a fix.
//!
//! When the Composition changes the kind, the composite first writes the new kind into `resourceRefs`, and then applies
//! the object. If that apply is refused, the reference names no object (it is *dangling*), no reference names the old
//! object (it is *lost*), and the composite retries under other object names.

use serde_json::{Value, json};

use super::composition::{Composes, Composition};
use super::{is_active_successor, is_handed_over};
use crate::base::names::{ALLOW_DELETION, PREDECESSOR, TOOL};
use crate::base::{
    CompositeSettings, Location, Managed, Object, PAUSED, Write, composite_settings_at, escaped_scalar,
    inline, join,
};
use crate::findings::Finding;
use crate::findings::registry::{Entry, LOST_REFERENCE, TWO_DATABASES};
use crate::rules::Succession;

/// An old object, and what is needed to check its composite's reference to it.
pub struct ComposedObject<'a> {
    pub succession: Succession<'a>,
    pub old: &'a Value,
    pub successor: Option<&'a Value>,
    pub composite: &'a Value,
    /// The composite's revision of its Composition, if that can be found.
    pub revision: Option<&'a Value>,
    /// Every object of either kind.
    pub all: &'a [Value],
    /// The index in `resourceRefs` of a reference to a kind that the API server does not serve.
    pub unserved_reference_index: Option<usize>,
}

/// What is wrong with a reference.
pub struct Fault {
    /// If there is a `repair`, the finding's fix has the equivalent `kubectl` command.
    pub finding: Finding,
    /// None where a person has to act first.
    pub repair: Option<Write>,
}

/// What the composite's reference should be.
struct Expected<'a> {
    /// The kind that the Composition has under the old object's logical name. `Either` means that it is unknown.
    composed_kind: Composes,
    /// The successor, if the handover is complete and the successor manages the live resource.
    active_successor: Option<&'a Value>,
    /// The object that the composite should refer to.
    target: &'a Value,
    /// In `Resources` mode (no function pipeline), Crossplane stops reconciling a composite whose reference has another
    /// kind than its template.
    must_have_exact_kind: bool,
}

impl Expected<'_> {
    /// Whether the Composition has the new kind already, while the handover is still to be done.
    fn awaits_handover(&self) -> bool {
        self.composed_kind == Composes::New && self.active_successor.is_none()
    }
}

impl ComposedObject<'_> {
    /// Finds the first of three faults: a reference to an unserved kind, a reference with the wrong one of the two
    /// kinds, or no reference to this resource at all.
    pub fn fault(&self) -> Option<Fault> {
        if self.composite.is_deleting() || self.old.is_deleting() {
            return None;
        }
        let expected = self.expected_reference()?;
        if let Some(index) = self.unserved_reference_index {
            return Some(self.unserved_kind_fault(index, &expected));
        }
        if expected.must_have_exact_kind
            && !self.refers_to(expected.target)
            && let Some(index) = self.index_of_reference_by_name()
        {
            return self.wrong_kind_fault(index, &expected);
        }
        let refers_to_either_object = self.refers_to(self.old)
            || expected.active_successor.is_some_and(|successor| self.refers_to(successor));
        if refers_to_either_object { None } else { Some(self.missing_reference_fault(&expected)) }
    }

    /// None if the old object is an alias with no active successor, so that there is nothing to refer to.
    fn expected_reference(&self) -> Option<Expected<'_>> {
        let active_successor = if is_handed_over(self.old) {
            Some(self.successor.filter(|successor| is_active_successor(successor))?)
        } else {
            None
        };
        let composition = self.revision.map(|revision| Composition::read(self.succession, revision));
        let composed_kind = match &composition {
            Some(composition) => composition.composes(self.old.logical_name()),
            None => Composes::Either,
        };
        let managing_object = active_successor.unwrap_or(self.old);
        Some(Expected {
            composed_kind,
            active_successor,
            target: if composed_kind == Composes::Old { self.old } else { managing_object },
            must_have_exact_kind: composition.is_some_and(|composition| composition.resources_mode),
        })
    }

    /// The fault for the reference at `index`, whose kind the API server does not serve.
    fn unserved_kind_fault(&self, index: usize, expected: &Expected<'_>) -> Fault {
        let composite = self.composite.key();
        let kind = inline(&self.references()[index]["kind"]);
        let message = format!(
            "{composite} refers to the kind {kind}, which does not exist. It does nothing until that reference goes."
        );
        // The Composition has to change first, or the repaired reference would name an object that it does not compose.
        if expected.composed_kind == Composes::Neither || expected.awaits_handover() {
            let managing_kind =
                if expected.active_successor.is_some() { self.succession.new } else { self.succession.old };
            let kind = &managing_kind.name;
            let fix = format!("Write `kind: {kind}` in its Composition, then run `{TOOL} migrate`.");
            return fault_without_repair(message, fix);
        }
        self.replace_reference(message, expected.target, index)
    }

    /// The fault for the reference at `index`, which has the right name and the other kind. None if the Composition
    /// does not show which kind is right.
    fn wrong_kind_fault(&self, index: usize, expected: &Expected<'_>) -> Option<Fault> {
        if !matches!(expected.composed_kind, Composes::Old | Composes::New) {
            return None;
        }
        let composite = self.composite.key();
        let noun = &self.succession.replace.noun;
        let message = format!("{composite} refers to its {noun} by another kind than its Composition has.");
        Some(self.replace_reference(message, expected.target, index))
    }

    /// The fault for a composite that refers to neither the old object nor its successor.
    fn missing_reference_fault(&self, expected: &Expected<'_>) -> Fault {
        let composite = self.composite.key();
        let noun = &self.succession.replace.noun;
        let message =
            format!("{composite} no longer refers to it, and only that composite's Events show it.");
        if expected.awaits_handover() {
            let fix = format!(
                "Its Composition has {} already. Run `{TOOL} migrate`: it hands the {noun} over, and then puts the \
                 reference back. Until that is possible, go back to {} in the Composition.",
                self.succession.new.name, self.succession.old.name
            );
            return fault_without_repair(message, fix);
        }
        // If the Composition no longer has this resource, do not put the reference back: Crossplane deletes an object
        // that the composite refers to and does not compose.
        if expected.composed_kind == Composes::Neither || !self.has_dangling_reference_per_lost_object() {
            let fix = format!(
                "The composite does not ask for it, and would delete the {noun} if it got the reference back. Compose \
                 {} again and run `{TOOL} migrate`, or take the composite out of its ownerReferences.",
                escaped_scalar(self.old.logical_name())
            );
            return fault_without_repair(message, fix);
        }
        self.append_reference(message, expected.target)
    }

    fn refers_to(&self, object: &Value) -> bool {
        self.references().iter().any(|reference| reference.key() == object.key())
    }

    /// The index of the first reference that has the old object's name, under either kind.
    fn index_of_reference_by_name(&self) -> Option<usize> {
        self.references()
            .iter()
            .position(|reference| self.has_either_kind(reference) && reference["name"] == self.old.name())
    }

    fn references(&self) -> &[Value] {
        CompositeSettings::of(self.composite).references
    }

    fn has_either_kind(&self, reference: &Value) -> bool {
        self.succession.old.is_kind_of(reference) || self.succession.new.is_kind_of(reference)
    }

    /// Whether the composite has at least as many dangling references as lost old objects. A refused apply leaves one
    /// of each, so fewer dangling references suggest that the composite no longer composes one of the objects.
    fn has_dangling_reference_per_lost_object(&self) -> bool {
        let dangling_count = self.references().iter().filter(|reference| self.is_dangling(reference)).count();
        let lost_count = self.all.iter().filter(|object| self.is_lost(object)).count();
        dangling_count >= lost_count
    }

    /// Whether the reference has one of the two kinds, and names no object that exists.
    fn is_dangling(&self, reference: &Value) -> bool {
        self.has_either_kind(reference) && !self.all.iter().any(|object| reference.key() == object.key())
    }

    /// Whether `object` is an old object of this composite, and no reference names it or its successor.
    fn is_lost(&self, object: &Value) -> bool {
        let is_of_this_composite = object.composite().is_some_and(|owner| owner.uid == self.composite.uid());
        if !is_of_this_composite || object.kind() != self.old.kind() {
            return false;
        }
        // A successor has the same name as its old object.
        !self.all.iter().any(|other| other.name() == object.name() && self.refers_to(other))
    }

    /// The fault whose repair replaces the reference at `index` with one to `target`.
    fn replace_reference(&self, message: String, target: &Value, index: usize) -> Fault {
        let path = format!("{}/{index}", self.references_pointer());
        let operations = vec![
            json!({"op": "test", "path": path, "value": self.references()[index]}),
            json!({"op": "replace", "path": path, "value": target.key()}),
        ];
        let command = self.patch_command(operations.clone());
        self.fault_with_repair(message, operations, &command)
    }

    /// The fault whose repair appends a reference to `target`. Of two references for one logical name, Crossplane uses
    /// the last whose object exists.
    fn append_reference(&self, message: String, target: &Value) -> Fault {
        let path = format!("{}/-", self.references_pointer());
        let operations = vec![json!({"op": "add", "path": path, "value": target.key()})];
        let command = if self.composite.is_paused() {
            self.patch_command(operations.clone())
        } else {
            self.pausing_patch_command(operations.clone())
        };
        self.fault_with_repair(message, operations, &command)
    }

    /// `operations` are the repair as a JSON Patch of the composite, and `command` makes the same repair by hand.
    fn fault_with_repair(&self, message: String, operations: Vec<Value>, command: &str) -> Fault {
        let fix = format!("Run {TOOL} migrate with the right to patch the composite, or this: `{command}`");
        Fault {
            finding: finding_at_owners(&LOST_REFERENCE, message, fix),
            repair: Some(Write::JsonPatch(self.composite.clone(), operations)),
        }
    }

    /// `/spec/resourceRefs`, or since Crossplane 2 `/spec/crossplane/resourceRefs`.
    fn references_pointer(&self) -> String {
        format!("/{}/resourceRefs", composite_settings_at(self.composite).to_string().replace('.', "/"))
    }

    fn patch_command(&self, operations: Vec<Value>) -> String {
        format!("kubectl patch {} --type=json -p '{}'", self.kubectl_name(), Value::from(operations))
    }

    /// Like `patch_command`, but pauses the composite first, or its retries would overwrite the patch. The patch itself
    /// removes the pause again.
    fn pausing_patch_command(&self, mut operations: Vec<Value>) -> String {
        let pause_pointer = format!("/metadata/annotations/{}", PAUSED.replace('/', "~1"));
        operations.push(json!({"op": "remove", "path": pause_pointer}));
        let name = self.kubectl_name();
        let condition = r#"jsonpath={.status.conditions[?(@.type=="Synced")].reason}=ReconcilePaused"#;
        let patch_command = self.patch_command(operations);
        format!(
            "kubectl annotate {name} {PAUSED}=true && kubectl wait {name} --for='{condition}' && {patch_command}"
        )
    }

    /// The composite as `kind.group/name`.
    fn kubectl_name(&self) -> String {
        format!(
            "{}.{}/{}",
            self.composite.kind().to_lowercase(),
            self.composite.group(),
            self.composite.name()
        )
    }
}

fn fault_without_repair(message: String, fix: String) -> Fault {
    Fault { finding: finding_at_owners(&LOST_REFERENCE, message, fix), repair: None }
}

fn finding_at_owners(entry: &Entry, message: String, fix: String) -> Finding {
    entry.finding(Location::from_keys(&["metadata", "ownerReferences"]), message, fix)
}

/// The finding for an old object whose logical name is also another object's, in the same composite.
pub fn second_object_finding(succession: Succession<'_>, old: &Value, all: &[Value]) -> Option<Finding> {
    // A composite identifies a resource by this pair: its own UID and the logical name.
    let slot = old.slot()?;
    let mut others = Vec::new();
    for other in all {
        let is_itself_or_successor = other.name() == old.name()
            && (other.kind() == old.kind() || other.annotation(PREDECESSOR).is_some());
        if other.slot() == Some(slot) && !other.is_deleting() && !is_itself_or_successor {
            others.push(other.key());
        }
    }
    if others.is_empty() {
        return None;
    }
    let noun = &succession.replace.noun;
    let message = format!(
        "Its composite has another {noun} under the logical name {}: {}.",
        escaped_scalar(slot.logical_name),
        join(&others)
    );
    let fix = format!(
        "See which one holds the data. Delete the other's object, with the annotation `{ALLOW_DELETION}=true` if \
         that is refused, and run `{TOOL} migrate`. Nothing is deleted for you."
    );
    Some(finding_at_owners(&TWO_DATABASES, message, fix))
}
