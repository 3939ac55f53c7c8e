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

/// An API group to search.
struct ApiGroup {
    name: &'static str,
    /// The kinds that hold rules. None means every kind of the group.
    kinds: Option<&'static [&'static str]>,
}

const ADMISSION: [ApiGroup; 5] = [
    ApiGroup { name: "admissionregistration.k8s.io", kinds: None },
    ApiGroup { name: "kyverno.io", kinds: Some(&["ClusterPolicy"]) },
    ApiGroup { name: "policies.kyverno.io", kinds: Some(&["ValidatingPolicy", "MutatingPolicy"]) },
    ApiGroup { name: "constraints.gatekeeper.sh", kinds: None },
    ApiGroup { name: "mutations.gatekeeper.sh", kinds: None },
];
const ROLES: [ApiGroup; 1] =
    [ApiGroup { name: "rbac.authorization.k8s.io", kinds: Some(&["ClusterRole", "Role"]) }];

/// The rules or roles that name only an old kind.
#[derive(Default)]
pub struct OldKindMentions<'a> {
    mentions: Vec<Mention<'a>>,
}

/// The rule or role `key` names the old kind of `succession`, and not the new one.
struct Mention<'a> {
    succession: Succession<'a>,
    key: ObjectKey,
}

impl OldKindMentions<'_> {
    /// The rules or roles that name the kind `old`.
    pub fn mentioning(&self, old: &Kind) -> Vec<ObjectKey> {
        let mentions = self.mentions.iter().filter(|mention| mention.succession.old == old);
        mentions.map(|mention| mention.key.clone()).collect()
    }
}

impl Migrator {
    /// Finds the admission rules that name only an old kind. They block `migrate` only, so a rollback gets none.
    pub(super) async fn find_old_kind_admission_rules(
        &self,
        actor: Actor,
        crds: &Crds,
        report: &mut Report,
    ) -> Result<OldKindMentions<'_>, ApiError> {
        if actor != Actor::Migrator {
            return Ok(OldKindMentions::default());
        }
        self.find_mentions(&ADMISSION, "Admission rules", crds, report).await
    }

    /// Adds an entry to `report` for each role that grants rights only on an old kind.
    pub(super) async fn report_old_kind_roles(
        &self,
        crds: &Crds,
        report: &mut Report,
    ) -> Result<(), ApiError> {
        let roles = self.find_mentions(&ROLES, "Roles", crds, report).await?;
        for Mention { succession, key } in roles.mentions {
            let Succession { old, new, .. } = succession;
            let message = format!("It grants rights on {}, and none on {}.", old.plural, new.plural);
            let fix = format!(
                "Add {} beside it, or its holders lose those rights with the change of kind.",
                new.plural
            );
            let finding = OLD_KIND_ROLE.finding(Location::from_keys(&["rules"]), message, fix);
            report.add(Entry::new(&json!(key), State::Current).with_findings(vec![finding]));
        }
        Ok(())
    }

    /// Searches every object of `groups`, except our own. `subject` names them in the note about missing list rights.
    async fn find_mentions(
        &self,
        groups: &[ApiGroup],
        subject: &str,
        crds: &Crds,
        report: &mut Report,
    ) -> Result<OldKindMentions<'_>, ApiError> {
        let pack = &self.cluster.pack;
        let installed_kinds = self.selected_kinds().filter(|kind| crds.get(kind).is_some());
        let successions: Vec<_> = installed_kinds.filter_map(|kind| pack.succession_from(kind)).collect();
        if successions.is_empty() {
            return Ok(OldKindMentions::default());
        }
        let mut mentions = Vec::new();
        let mut forbidden_groups = Vec::new();
        let not_ours = format!("app.kubernetes.io/name!={TOOL}");
        for group in groups {
            for resource in self.cluster.resources_of(group.name).await? {
                if group.kinds.is_some_and(|kinds| !kinds.contains(&resource.kind.as_str())) {
                    continue;
                }
                let record_mentions = |object: Value| {
                    // An aggregated role only repeats others.
                    let is_aggregated = object.get("aggregationRule").is_some();
                    for &succession in &successions {
                        if !is_aggregated && names_only_old_kind(succession, &object) {
                            let key = ObjectKey {
                                api_version: resource.api_version.clone(),
                                kind: resource.kind.clone(),
                                name: qualified_name(&object),
                            };
                            mentions.push(Mention { succession, key });
                        }
                    }
                    future::ok(())
                };
                let collection = Collection::new(&resource.api_version, None, &resource.plural);
                match self.cluster.list(collection, Some(&not_ours)).try_for_each(record_mentions).await {
                    Err(ApiError::Refused { code: 403, .. }) => forbidden_groups.push(group.name),
                    result => result?,
                }
            }
        }
        forbidden_groups.dedup();
        if !forbidden_groups.is_empty() {
            // Use a plain note, which unlike `note_forbidden_check` does not block `finish`: an unchecked rule or role
            // cannot make `finish` lose a database.
            let names = forbidden_groups.join(", ");
            report.notes.push(format!(
                "{subject} were not checked: these credentials may not list those of {names}."
            ));
        }
        Ok(OldKindMentions { mentions })
    }
}

/// `NAMESPACE/NAME`, or only the name of a cluster-scoped object.
fn qualified_name(object: &Value) -> String {
    match object.namespace() {
        "" => object.name().to_owned(),
        namespace => format!("{namespace}/{}", object.name()),
    }
}
