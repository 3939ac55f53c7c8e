//! The schema changes between two provider releases, as text and as JSON. The JSON is a stable interface: only add to
//! it.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use crate::base::{FieldPath, one_line, text};
use crate::change::Form;
use crate::rules::Kind;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "change", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum SchemaChange {
    RemovedKind,
    RemovedVersion,
    ChangedScope,
    RemovedProperty {
        moved_to_status: bool,
    },
    Reshaped {
        from: Form,
        to: Form,
    },
    Retyped {
        from: Form,
        to: Form,
    },
    NewlyRequired,
    /// Fewer values are allowed.
    Restricted {
        by: String,
    },
}

/// The start of `Restricted::by` when the restriction is a CEL rule and not a schema keyword.
pub const BY_CEL: &str = "the CEL rule";

/// Each change's name in JSON, and its label in the text summary.
const COUNTED: [(&str, &str); 8] = [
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
pub fn outermost(breaks: &[Break]) -> impl Iterator<Item = &Break> {
    breaks.chunk_by(|a, b| a.kind == b.kind).flat_map(|of_kind| {
        let removed =
            of_kind.iter().filter(|found| matches!(found.change, SchemaChange::RemovedProperty { .. }));
        let removed: HashSet<_> = removed.filter_map(|found| found.path.as_ref()).collect();
        of_kind.iter().filter(move |inner| {
            !inner.path.iter().flat_map(|path| path.ancestors().skip(1)).any(|above| removed.contains(&above))
        })
    })
}

impl Break {
    pub fn to_json(&self) -> Value {
        let Kind { name, version, .. } = &self.kind;
        let mut entry =
            json!({"crd": self.kind.crd_name(), "kind": name, "version": version, "path": self.path});
        json_patch::merge(&mut entry, &json!(self.change));
        json_patch::merge(&mut entry, &json!({"newVersion": self.kind.new_version}));
        entry
    }
}

impl fmt::Display for Break {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, version) = (self.path.clone().unwrap_or_default(), &self.kind.version);
        f.write_str(&one_line(&match &self.change {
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
        }))
    }
}

impl Diff {
    fn count(&self, name: &str) -> usize {
        self.breaks.iter().filter(|found| text(&json!(found.change)["change"]) == name).count()
    }

    pub fn to_json(&self) -> Value {
        let summary: BTreeMap<_, _> = COUNTED.iter().map(|(name, _)| (name, self.count(name))).collect();
        let changes: Vec<_> = self.breaks.iter().map(Break::to_json).collect();
        json!({"changes": changes, "summary": summary, "added": self.added})
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for group in self.breaks.chunk_by(|a, b| a.kind == b.kind) {
            let kind = &group[0].kind;
            let next = kind.new_version.as_ref().map(|next| format!(" to {next}")).unwrap_or_default();
            writeln!(f, "{}", one_line(&format!("{} {}{next}", kind.crd_name(), kind.version)))?;
            group.iter().try_for_each(|found| writeln!(f, "  {found}"))?;
        }
        let counts =
            COUNTED.iter().map(|(name, words)| (self.count(name), words)).filter(|(count, _)| *count > 0);
        let counts = crate::base::join(counts.map(|(count, words)| format!("{words} {count}")));
        writeln!(f, "Breaking: {}.", if counts.is_empty() { "nothing" } else { &counts })?;
        let Added { kinds, versions, properties } = self.added;
        writeln!(f, "Added: kinds {kinds}, versions {versions}, properties {properties}.")
    }
}
