//! Lists what the server has to read from the cluster before it can decide an admission request. An alias is an object
//! of a replaced kind, and its successor is the object of the same name and the new kind.

use super::known::AdmissionContext;
use super::review::{Hook, Request};
use super::subject::Subject;
use super::{compositions, duplicates, guards, releases};
use crate::base::{Object, ObjectKey};
use crate::rules::{Kind, Succession};

#[derive(Default)]
pub struct RequiredReads<'a> {
    /// The kinds whose cached CRD has to be current.
    pub crds: Vec<&'a Kind>,
    /// The kinds whose cached objects have to be current.
    pub cached_objects: Vec<&'a Kind>,
    /// Objects to read whole and at this moment, by their kind and name.
    pub objects: Vec<(Kind, String)>,
    /// The composites that an update of a Composition may affect.
    pub composites: Vec<ObjectKey>,
}

impl<'a> RequiredReads<'a> {
    pub fn of(admission: &AdmissionContext<'_>, hook: Hook, subject: Subject<'a>, request: &Request) -> Self {
        // The guards are the checks that protect live resources from being duplicated or deleted.
        let runs_guards = hook == Hook::Validate && !request.writes_status();
        match subject {
            Subject::Alias(succession) | Subject::Successor(succession) if runs_guards => {
                let Succession { old, new, .. } = succession;
                let mut needs = Self { crds: vec![new, old], ..Self::default() };
                if guards::needs_counterpart(admission.cache, succession, request) {
                    let other_kind = if matches!(subject, Subject::Alias(_)) { new } else { old };
                    needs.objects.push((other_kind.clone(), request.object.name().to_owned()));
                }
                // Only a write that could give a live resource a second managing object needs the other objects. Other
                // writes, such as our conversion of all stored objects, must not wait for a list request that is queued
                // behind them.
                if duplicates::may_add_manager(request) {
                    needs.cached_objects = vec![old, new];
                }
                needs
            }
            // A CRD's deletion is checked against its objects.
            Subject::Crd(kind) if runs_guards => {
                Self { crds: vec![kind], cached_objects: vec![kind], ..Self::default() }
            }
            Subject::Successor(Succession { new: kind, .. })
            | Subject::InPlace(kind)
            | Subject::OldVersion(kind) => Self { crds: vec![kind], ..Self::default() },
            // The values in a Helm release are compared with the successors of its aliases.
            Subject::HelmRecord => {
                let aliases = releases::aliases_in_release(admission.pack, admission.cache, request);
                let successors =
                    aliases.map(|(succession, alias)| (succession.new.clone(), alias.name().to_owned()));
                Self { objects: successors.collect(), ..Self::default() }
            }
            Subject::MaybeComposition => {
                Self { composites: compositions::composites_at_risk(admission, request), ..Self::default() }
            }
            // No fresh read is needed: these reviews fail open, or only restore what the stored object had.
            Subject::Probe | Subject::Provider | Subject::Crd(_) | Subject::Alias(_) => Self::default(),
        }
    }
}
