//! The schema changes between two provider releases, as text and as JSON. The JSON is a stable interface: only add to
//! it.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use crate::base::{FieldPath, join, one_line, text};
use crate::change::JsonType;
use crate::rules::Kind;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "change", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum SchemaChange {
    RemovedKind,
    RemovedVersion,
    ChangedScope,
    RemovedProperty {
        /// The new schema has the field under `status.atProvider`.
        moved_to_status: bool,
    },
    /// The type changed, and at least one of the two types is not a scalar.
    Reshaped {
        from: JsonType,
        to: JsonType,
    },
    /// One scalar type became another.
    Retyped {
        from: JsonType,
        to: JsonType,
    },
    NewlyRequired,
    /// Fewer values are allowed.
    Restricted {
        /// The keyword or CEL rule, as text for a message.
        by: String,
    },
}

/// The start of `Restricted::by` when the restriction is a CEL rule and not a schema keyword.
pub const CEL_RESTRICTION_PREFIX: &str = "the CEL rule";

/// Each change's name in JSON, and its label in the text summary.
const JSON_NAMES_AND_LABELS: [(&str, &str); 8] = [
    ("removedKind", "removed kinds"),
    ("removedVersion", "removed versions"),
    ("changedScope", "changed scopes"),
    ("removedProperty", "removed properties"),
    ("reshaped", "reshaped paths"),
    ("retyped", "changed types"),
    ("newlyRequired", "newly required"),
    ("restricted", "restricted values"),
];

/// A change that can break an object that was valid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Break {
    /// If the schema was compared with that of another API version, `kind.new_version` names that version.
    pub kind: Kind,
    /// None for a change to the CRD as a whole.
    pub path: Option<FieldPath>,
    pub change: SchemaChange,
}

#[derive(Default, Serialize)]
pub struct Added {
    pub kinds: usize,
    pub versions: usize,
    pub properties: usize,
}

#[derive(Default)]
pub struct Diff {
    pub breaks: Vec<Break>,
    pub added: Added,
}

/// The breaks, without those inside a property that is removed itself.
pub fn outermost_breaks(breaks: &[Break]) -> impl Iterator<Item = &Break> {
    breaks.chunk_by(|a, b| a.kind == b.kind).flat_map(|breaks_of_kind| {
        let removed_paths: HashSet<_> = breaks_of_kind.iter().filter_map(Break::removed_path).collect();
        breaks_of_kind.iter().filter(move |schema_break| !schema_break.is_inside_one_of(&removed_paths))
    })
}

impl Break {
    /// The path, if this break is the removal of a property.
    fn removed_path(&self) -> Option<&FieldPath> {
        if matches!(self.change, SchemaChange::RemovedProperty { .. }) { self.path.as_ref() } else { None }
    }

    fn is_inside_one_of(&self, paths: &HashSet<&FieldPath>) -> bool {
        let Some(path) = &self.path else { return false };
        path.ancestors().skip(1).any(|ancestor| paths.contains(&ancestor))
    }

    pub fn to_json(&self) -> Value {
        let Kind { name, version, .. } = &self.kind;
        let mut entry =
            json!({"crd": self.kind.crd_name(), "kind": name, "version": version, "path": self.path});
        json_patch::merge(&mut entry, &json!(self.change));
        // A merge patch skips null, so the key is absent if there is no new version.
        json_patch::merge(&mut entry, &json!({"newVersion": self.kind.new_version}));
        entry
    }
}

impl fmt::Display for Break {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.clone().unwrap_or_default();
        let version = &self.kind.version;
        let description = match &self.change {
            SchemaChange::RemovedKind => format!("the kind {} was removed", self.kind.name),
            SchemaChange::RemovedVersion => format!("the version {version} was removed"),
            SchemaChange::ChangedScope => "the scope changed".to_owned(),
            SchemaChange::RemovedProperty { moved_to_status: false } => format!("{path} was removed"),
            SchemaChange::RemovedProperty { moved_to_status: true } => {
                format!("{path} was removed, and is in status only")
            }
            SchemaChange::Reshaped { from, to } | SchemaChange::Retyped { from, to } => {
                format!("{path} changed from {from} to {to}")
            }
            SchemaChange::NewlyRequired => format!("{path} is now required"),
            SchemaChange::Restricted { by } => format!("{path} is restricted by {by}"),
        };
        f.write_str(&one_line(&description))
    }
}

impl Diff {
    /// The number of breaks whose change has this `name` in JSON.
    fn count(&self, name: &str) -> usize {
        self.breaks.iter().filter(|schema_break| text(&json!(schema_break.change)["change"]) == name).count()
    }

    pub fn to_json(&self) -> Value {
        let summary: BTreeMap<_, _> =
            JSON_NAMES_AND_LABELS.iter().map(|(name, _)| (name, self.count(name))).collect();
        let changes: Vec<_> = self.breaks.iter().map(Break::to_json).collect();
        json!({"changes": changes, "summary": summary, "added": self.added})
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for breaks_of_kind in self.breaks.chunk_by(|a, b| a.kind == b.kind) {
            let kind = &breaks_of_kind[0].kind;
            let heading = match &kind.new_version {
                Some(new_version) => format!("{} {} to {new_version}", kind.crd_name(), kind.version),
                None => format!("{} {}", kind.crd_name(), kind.version),
            };
            writeln!(f, "{}", one_line(&heading))?;
            for schema_break in breaks_of_kind {
                writeln!(f, "  {schema_break}")?;
            }
        }
        let mut totals = Vec::new();
        for (name, label) in JSON_NAMES_AND_LABELS {
            let count = self.count(name);
            if count > 0 {
                totals.push(format!("{label} {count}"));
            }
        }
        if totals.is_empty() {
            writeln!(f, "Breaking: nothing.")?;
        } else {
            writeln!(f, "Breaking: {}.", join(totals))?;
        }
        let Added { kinds, versions, properties } = self.added;
        writeln!(f, "Added: kinds {kinds}, versions {versions}, properties {properties}.")
    }
}
