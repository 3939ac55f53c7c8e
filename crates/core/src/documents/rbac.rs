//! Reports RBAC rules that grant a replaced kind but not the kind that replaces it. They are not rewritten, since
//! that would widen access.

use serde_json::Value;

use super::paths::entries;
use super::{Context, Remark};
use crate::base::{Location, Object, items, text};
use crate::findings::Finding;
use crate::rules::{Kind, Succession};

pub fn is_role(object: &Value) -> bool {
    matches!(object.kind(), "Role" | "ClusterRole") && object.group() == "rbac.authorization.k8s.io"
}

/// One error for each resource or subresource that `role` grants for an old kind and not for its new kind.
pub fn missing_grants(context: &Context<'_>, role: &Value) -> Vec<Remark> {
    let mut remarks = Vec::new();
    // A succession pairs an old kind with the kind that replaces it.
    for succession in context.pack.successions() {
        let granted: Vec<_> = granted_resources(role, succession.new).map(|(_, name)| name).collect();
        for (at, name) in granted_resources(role, succession.old) {
            // Only the old kind's plural counts, alone or with a subresource such as `/status`.
            let Some(subresource) = name.strip_prefix(&succession.old.plural) else { continue };
            if !subresource.is_empty() && !subresource.starts_with('/') {
                continue;
            }
            let new_resource = format!("{}{subresource}", succession.new.plural);
            if !granted.iter().any(|name| *name == new_resource || *name == "*") {
                remarks.push(missing_grant(succession, at, &new_resource).into());
            }
        }
    }
    remarks
}

fn missing_grant(succession: Succession<'_>, at: Location, new_resource: &str) -> Finding {
    let Succession { rule, old, new, .. } = succession;
    let message = format!("This rule covers {}, but not {}, which replaces it.", old.name, new.name);
    let fix = format!("Add `{new_resource}`. Remove `{}` once no {} is left.", old.plural, old.name);
    Finding::error(&rule.id, at, message, fix)
}

/// The resources that the role names in the kind's group.
fn granted_resources<'a>(role: &'a Value, kind: &'a Kind) -> impl Iterator<Item = (Location, &'a str)> {
    entries(role, "rules").filter(move |(_, rule)| covers_group(rule, kind)).flat_map(|(at, rule)| {
        let names = items(&rule["resources"]).iter().enumerate();
        names.map(move |(index, name)| (at.key("resources").index(index), text(name)))
    })
}

fn covers_group(rule: &Value, kind: &Kind) -> bool {
    items(&rule["apiGroups"]).iter().any(|group| *group == kind.group || group == "*")
}
