//! Finds the admission rules and RBAC roles that name a replaced kind but not the kind that replaces it. They would
//! stop applying to a database after its handover, which is its move to an object of the new kind.

use futures::{TryStreamExt, future};
use linode_migrate_core::base::names::TOOL;
use linode_migrate_core::base::{Location, Object, ObjectKey};
use linode_migrate_core::bridge::Crds;
use linode_migrate_core::findings::registry::OLD_KIND_ROLE;
use linode_migrate_core::handover::{Actor, names_only_old_kind};
use linode_migrate_core::rules::{Kind, Succession};
use serde_json::{Value, json};

use super::Migrator;
use super::report::{Entry, Report, State};
use crate::client::{ApiError, Collection};

/// The API groups to search, each with its kinds that hold rules. None means every kind of the group.
const ADMISSION: [(&str, Option<&[&str]>); 5] = [
    ("admissionregistration.k8s.io", None),
    ("kyverno.io", Some(&["ClusterPolicy"])),
    ("policies.kyverno.io", Some(&["ValidatingPolicy", "MutatingPolicy"])),
    ("constraints.gatekeeper.sh", None),
    ("mutations.gatekeeper.sh", None),
];
const ROLES: [(&str, Option<&[&str]>); 1] = [("rbac.authorization.k8s.io", Some(&["ClusterRole", "Role"]))];

/// Each rule or role that names only the old kind, with that pair of old and new kind.
#[derive(Default)]
pub struct OldNames<'a>(Vec<(Succession<'a>, ObjectKey)>);

impl OldNames<'_> {
    pub fn of(&self, old: &Kind) -> Vec<ObjectKey> {
        self.0.iter().filter(|(succession, _)| succession.old == old).map(|(_, key)| key.clone()).collect()
    }
}

impl Migrator {
    /// Finds the admission rules that name only an old kind. They block `migrate` only, so a rollback gets none.
    pub(super) async fn admission_rules(
        &self,
        actor: Actor,
        crds: &Crds,
        report: &mut Report,
    ) -> Result<OldNames<'_>, ApiError> {
        if actor != Actor::Migrator {
            return Ok(OldNames::default());
        }
        self.old_names(&ADMISSION, "Admission rules", crds, report).await
    }

    pub(super) async fn survey_roles(&self, crds: &Crds, report: &mut Report) -> Result<(), ApiError> {
        for (Succession { old, new, .. }, key) in self.old_names(&ROLES, "Roles", crds, report).await?.0 {
            let message = format!("It grants rights on {}, and none on {}.", old.plural, new.plural);
            let fix = format!(
                "Add {} beside it, or its holders lose those rights with the change of kind.",
                new.plural
            );
            let finding = OLD_KIND_ROLE.finding(Location::from_keys(&["rules"]), message, fix);
            report.add(Entry::new(&json!(key), State::Current).with(vec![finding]));
        }
        Ok(())
    }

    /// Searches every object of `groups`, except our own. `what` names them in the note about missing list rights.
    async fn old_names(
        &self,
        groups: &[(&str, Option<&[&str]>)],
        what: &str,
        crds: &Crds,
        report: &mut Report,
    ) -> Result<OldNames<'_>, ApiError> {
        let pack = &self.cluster.pack;
        let served = self.kinds().filter(|kind| crds.get(kind).is_some());
        let successions: Vec<_> = served.filter_map(|kind| pack.succession_from(kind)).collect();
        if successions.is_empty() {
            return Ok(OldNames::default());
        }
        let (mut found, mut unread) = (Vec::new(), Vec::new());
        let not_ours = format!("app.kubernetes.io/name!={TOOL}");
        for (group, kinds) in groups {
            for resource in self.cluster.resources_of(group).await? {
                if kinds.is_some_and(|kinds| !kinds.contains(&resource.kind.as_str())) {
                    continue;
                }
                let check = |object: Value| {
                    // An aggregated role only repeats others.
                    if object.get("aggregationRule").is_none() {
                        let name = match object.namespace() {
                            "" => object.name().to_owned(),
                            namespace => format!("{namespace}/{}", object.name()),
                        };
                        let key = ObjectKey {
                            api_version: resource.api_version.clone(),
                            kind: resource.kind.clone(),
                            name,
                        };
                        let named = successions
                            .iter()
                            .filter(|succession| names_only_old_kind(**succession, &object));
                        found.extend(named.map(|succession| (*succession, key.clone())));
                    }
                    future::ok(())
                };
                let collection = Collection::new(&resource.api_version, None, &resource.plural);
                match self.cluster.list(collection, Some(&not_ours)).try_for_each(check).await {
                    Err(ApiError::Refused { code: 403, .. }) => unread.push(*group),
                    listed => listed?,
                }
            }
        }
        unread.dedup();
        if !unread.is_empty() {
            let groups = unread.join(", ");
            report
                .notes
                .push(format!("{what} were not checked: these credentials may not list those of {groups}."));
        }
        Ok(OldNames(found))
    }
}
