//! One database, the objects around it, and what users and the garbage collector do to them.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::explore::Safeguard;
use super::provider;
use super::stored::Stored;
use crate::base::names::PREDECESSOR;
use crate::base::{FINALIZER, LAST_APPLIED, LOGICAL_NAME, Managed, Object, Versioned, Write, items};
use crate::engine::tests::{PACK, object};
use crate::handover::{Handover, Link, Phase, is_declared, is_handed_over, is_protected};

const USER_ACTIONS: u8 = 2;
const SUCCESSORS: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Start {
    Live,
    /// The database has another size than the spec says.
    Drifted,
    /// The external name is of a database that is gone.
    Stale,
    /// The alias is new, and there is no database yet.
    Fresh,
    /// A composite owns the object, and has lost its reference.
    Composed,
    /// The handover is done, and the source has switched kind.
    Switched,
    /// The provider never polls: it reconciles only when the successor's spec or annotations have changed.
    Unpolled,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Model {
    pub start: Start,
    pub old: Option<Stored>,
    pub successor: Option<Stored>,
    pub secret: Option<Stored>,
    /// The database's size.
    pub database: Option<String>,
    pub upgraded: bool,
    pub asked: Asked,
    pub violation: Option<&'static str>,
    pub user_actions: u8,
    /// The successor is what a source has declared last.
    pub source_has_switched: bool,
    /// Under [`Start::Unpolled`], nothing has triggered the provider since its last reconcile.
    pub provider_sleeps: bool,
    successors: u8,
}

/// What users have asked for, and is not done yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Asked {
    pub creation: bool,
    pub resize: bool,
    pub deletion: bool,
}

static MANIFEST: LazyLock<Value> = LazyLock::new(|| {
    let policies = "managementPolicies: ['*'], deletionPolicy: Delete";
    let secret = "writeConnectionSecretToRef: {namespace: a, name: x}";
    object("MySQL", &format!("spec: {{forProvider: {{type: small}}, {policies}, {secret}}}"))
});

fn manifest(uid: &str) -> Value {
    let mut manifest = MANIFEST.clone();
    manifest["metadata"]["uid"] = uid.into();
    manifest
}

pub fn composed(mut object: Value) -> Value {
    let owner = json!({"apiVersion": "example.org/v1", "kind": "XDatabase", "name": "x", "uid": "xr", "controller": true});
    json_patch::merge(
        &mut object,
        &json!({"metadata": {"annotations": {LOGICAL_NAME: "db"}, "ownerReferences": [owner]}}),
    );
    object
}

impl Model {
    pub fn new(start: Start) -> Self {
        let mut old = manifest("old");
        let is_fresh = start == Start::Fresh;
        if !is_fresh {
            json_patch::merge(
                &mut old,
                &json!({"metadata": {"finalizers": [FINALIZER], "annotations": {"crossplane.io/external-name": provider::ID}}}),
            );
        }
        if start == Start::Composed {
            old = composed(old);
        }
        Self {
            start,
            secret: (!is_fresh).then(|| provider::secret_of(&old).into()),
            old: Some(old.into()),
            successor: None,
            database: match start {
                Start::Live | Start::Composed | Start::Switched | Start::Unpolled => Some("small".to_owned()),
                Start::Drifted => Some("huge".to_owned()),
                Start::Stale | Start::Fresh => None,
            },
            upgraded: true,
            asked: Asked { creation: is_fresh, ..Asked::default() },
            violation: None,
            user_actions: 0,
            source_has_switched: false,
            provider_sleeps: false,
            successors: 0,
        }
    }

    pub fn slot(&mut self, kind: &str) -> &mut Option<Stored> {
        match kind {
            "MySQL" => &mut self.old,
            "MySQLv2" => &mut self.successor,
            _ => &mut self.secret,
        }
    }

    /// Applies the write as the API server would. A conditional write compares contents instead of versions, which only
    /// lets more stale writes through.
    pub fn write(&mut self, write: &Write, conditional: bool) {
        let read = write.object();
        let current = self.slot(read.kind()).clone();
        let written = match (write, current) {
            (Write::Create(_), None) if self.successors < SUCCESSORS => {
                self.successors += 1;
                let mut created = read.clone();
                created["metadata"]["uid"] = format!("new-{}", self.successors).into();
                created
            }
            (Write::Create(_) | Write::JsonPatch(..), _) | (_, None) => return,
            (_, Some(current)) if conditional && *current != *read => return,
            (Write::Patch(_, patch) | Write::PatchStatus(_, patch), Some(current)) => {
                let mut current = Value::clone(&current);
                json_patch::merge(&mut current, patch);
                current
            }
            (Write::Delete(_), Some(current)) => {
                let mut current = Value::clone(&current);
                current["metadata"]["deletionTimestamp"] = "now".into();
                current
            }
        };
        if let Some(earlier) = self.successor.as_deref()
            && read.kind() == "MySQLv2"
        {
            let wakes_provider = ["/spec", "/metadata/annotations", "/metadata/deletionTimestamp"]
                .into_iter()
                .any(|part| earlier.pointer(part) != written.pointer(part));
            if wakes_provider {
                self.provider_sleeps = false;
            }
            if self.source_has_switched && is_declared(earlier) && !is_declared(&written) {
                self.violation = Some("an alias took the successor from its source");
            }
        }
        let is_gone = written.is_deleting() && items(&written["metadata"]["finalizers"]).is_empty();
        *self.slot(read.kind()) = if is_gone { None } else { Some(written.into()) };
    }

    /// Every next state that a provider, the garbage collector or a user can cause.
    pub fn external_moves(&self, without: Option<Safeguard>) -> Vec<(&'static str, Self)> {
        let mut next = Vec::new();
        let mut act = |what, change: &dyn Fn(&mut Self)| {
            let mut changed = self.clone();
            change(&mut changed);
            if changed != *self {
                next.push((what, changed));
            }
        };
        act("the provider reconciles the successor", &|model| provider::reconcile(model, "MySQLv2"));
        // The old provider can act at any time, as its Pod can outlive its CRDs. It is left out for a stale ID, with
        // which it would create a database all by itself.
        if self.start != Start::Stale {
            act("the old provider reconciles", &|model| provider::reconcile(model, "MySQL"));
        }
        act("garbage is collected", &Self::collect_garbage);
        act("the provider is downgraded", &|model| model.upgraded = false);
        let max_user_actions = match self.start {
            Start::Unpolled => 0,
            Start::Composed => 1,
            _ => USER_ACTIONS,
        };
        if self.user_actions < max_user_actions {
            for (what, kind) in
                [("a tool prunes the old object", "MySQL"), ("a tool prunes the successor", "MySQLv2")]
            {
                act(what, &|model| {
                    if model.prune(kind, without).is_some() {
                        model.user_actions += 1;
                    }
                });
            }
            for (what, change) in USERS {
                act(what, &|model| {
                    if change(model).is_some() {
                        model.user_actions += 1;
                    }
                });
            }
        }
        next
    }

    /// An unintended deletion. The chart's policy refuses it where [`is_protected`] says so.
    fn prune(&mut self, kind: &str, without: Option<Safeguard>) -> Option<()> {
        let object = self.slot(kind).clone().filter(|object| !object.is_deleting())?;
        let is_refused = is_protected(&PACK, PACK.kind_of(&object)?, &object);
        if is_refused && without != Some(Safeguard::DeletionProtection) {
            return None;
        }
        self.write(&Write::Delete(Value::clone(&object)), true);
        Some(())
    }

    pub fn switch_source(&mut self) -> Option<()> {
        let successor = self
            .successor
            .clone()
            .filter(|successor| is_active_successor(successor) && !self.source_has_switched)?;
        let link = Link::on(&successor).unwrap()?.mark_declared(self.old.as_deref());
        let annotations = json!({LAST_APPLIED: "{}", PREDECESSOR: link.encode()});
        self.write(&Write::patch(&successor, json!({"metadata": {"annotations": annotations}})), true);
        self.source_has_switched = true;
        Some(())
    }

    /// A source went back to the old kind, and its edits are forwarded again.
    pub fn has_returned(&self) -> bool {
        let is_forwarding =
            |old| Handover::on(old).unwrap().is_some_and(|mark| mark.phase == Phase::Forwarding);
        self.start == Start::Switched
            && self.old.as_deref().is_some_and(is_forwarding)
            && self
                .successor
                .as_deref()
                .is_some_and(|successor| successor.uid() == "new-1" && !is_declared(successor))
    }

    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.old.as_deref().into_iter().chain(self.successor.as_deref())
    }

    fn collect_garbage(&mut self) {
        let exists = |owner: &Value| self.objects().any(|object| owner["uid"] == object.uid());
        if self
            .secret
            .as_ref()
            .is_some_and(|secret| !items(&secret["metadata"]["ownerReferences"]).iter().any(exists))
        {
            self.secret = None;
            let needs_secret = |object: &Value| {
                !object.is_deleting() && !is_handed_over(object) && !object.is_observe_only()
            };
            // A database that the successor created has its first Secret only from the successor.
            if self.start != Start::Fresh && !self.asked.deletion && self.objects().any(needs_secret) {
                self.violation = Some("the Secret is gone");
            }
        }
    }

    pub fn find_violation(&self) -> Option<&'static str> {
        let is_active = |object: &Value| {
            !object.is_paused() && !object.is_observe_only() && object.external_name().is_some()
        };
        let old_spec_is_whole = |old: &Value| {
            old["spec"] == MANIFEST["spec"]
                || (self.asked.resize && old["spec"]["forProvider"]["type"] == "large")
        };
        if self.violation.is_some() {
            self.violation
        } else if self.objects().filter(|object| is_active(object)).count() > 1 {
            Some("two active managers")
        } else if !self.old.as_deref().is_none_or(old_spec_is_whole) {
            Some("a stored value is lost")
        } else {
            None
        }
    }
}

type UserAction = fn(&mut Model) -> Option<()>;

/// Each returns None where it does not apply.
const USERS: [(&str, UserAction); 6] = [
    ("a user resizes through the old kind", |model| {
        if model.asked.resize {
            return None;
        }
        let old = model.old.clone()?;
        model.write(&Write::patch(&old, json!({"spec": {"forProvider": {"type": "large"}}})), true);
        model.asked.resize = true;
        Some(())
    }),
    ("a user deletes the old object, with the annotation", |model| {
        let old = model.old.clone().filter(|old| !old.is_deleting())?;
        model.asked.deletion |= !is_handed_over(&old);
        model.write(&Write::Delete(Value::clone(&old)), true);
        Some(())
    }),
    ("a user applies the old manifest again", |model| {
        if model.old.is_some() {
            return None;
        }
        model.asked.creation |= !model.successor.as_deref().is_some_and(is_active_successor);
        let mut old = manifest("again");
        if let Some(mark) =
            model.successor.as_ref().and_then(|successor| Handover::for_recreated_alias(&old, successor))
        {
            json_patch::merge(&mut old, &mark.patch_for_phase(mark.phase));
        }
        model.old = Some(if model.start == Start::Composed { composed(old) } else { old }.into());
        model.source_has_switched = false;
        Some(())
    }),
    ("a user deletes the successor, with the annotation", |model| {
        let successor = model.successor.clone().filter(|successor| !successor.is_deleting())?;
        model.asked.deletion |= is_active_successor(&successor);
        model.write(&Write::Delete(Value::clone(&successor)), true);
        Some(())
    }),
    // Admission refuses this while the successor is held.
    ("a user declares the successor", Model::switch_source),
    ("the source goes back to the alias", |model| {
        let old = model.old.clone().filter(|old| !old.is_deleting())?;
        let successor = model.successor.clone()?;
        let mark = Handover::on(&old).unwrap()?.resumed_forwarding(&successor)?;
        model.write(&Write::patch(&old, mark.patch_for_phase(mark.phase)), true);
        model.source_has_switched = false;
        Some(())
    }),
];

fn is_active_successor(successor: &Value) -> bool {
    Link::on(successor).unwrap().is_some_and(|link| link.active) && !successor.is_deleting()
}
