//! One rule, and the actions that it can take.

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::Rebuild;
use crate::path::FieldPath;

/// The three places where a managed resource repeats the same fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub enum Section {
    #[serde(rename = "forProvider")]
    Desired,
    #[serde(rename = "initProvider")]
    Initial,
    #[serde(rename = "atProvider")]
    Observed,
}

impl Section {
    /// Status comes last, because converting the spec reads it.
    pub const ALL: [Self; 3] = [Self::Desired, Self::Initial, Self::Observed];

    pub fn path(self) -> FieldPath {
        FieldPath::from_keys(match self {
            Self::Desired => &["spec", "forProvider"],
            Self::Initial => &["spec", "initProvider"],
            Self::Observed => &["status", "atProvider"],
        })
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenRule")]
pub struct Rule {
    pub id: String,
    /// The reason, as a clause that follows a colon.
    pub why: String,
    pub action: Action,
    /// The action's field in each section that the rule covers. Empty when the action has no field.
    pub paths: Vec<(Section, FieldPath)>,
    pub(super) kinds: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Action {
    Remove(Remove),
    Rename(Rename),
    Reshape(Reshape),
    Rewrite(Rewrite),
    Refuse(Refuse),
    Inherit(Inherit),
    Replace(Replace),
    Rebuild(Rebuild),
}

impl Action {
    /// The field that the action works on, relative to a section.
    pub fn field(&self) -> Option<&FieldPath> {
        match self {
            Self::Remove(Remove { field, .. })
            | Self::Rename(Rename { field, .. })
            | Self::Reshape(Reshape { field, .. })
            | Self::Rewrite(Rewrite { field, .. })
            | Self::Refuse(Refuse { field, .. })
            | Self::Inherit(Inherit { field }) => Some(field),
            Self::Replace(_) | Self::Rebuild(_) => None,
        }
    }
}

/// The field is gone.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Remove {
    pub field: FieldPath,
    pub instead: String,
    /// Values whose loss changes nothing.
    #[serde(default)]
    pub harmless: Vec<Value>,
}

/// The field gives way to a sibling.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rename {
    pub field: FieldPath,
    pub to: String,
    /// Where the sibling's value is looked up. Without one, the value moves as it is.
    pub table: Option<String>,
    /// The members that pair a list entry in the spec with its entry in status.
    #[serde(default)]
    pub match_by: Vec<String>,
}

/// The field becomes a list of one object with typed members.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reshape {
    pub field: FieldPath,
    pub was: OldShape,
    pub(super) shape: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OldShape {
    /// A map of strings.
    Map,
    /// Already a list of one object, with names where numbers go now.
    List,
}

/// A string is spelled differently.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rewrite {
    pub field: FieldPath,
    pub pattern: Pattern,
    pub to: String,
    /// When given, a value that does not match needs a decision, and this says what would.
    pub expected: Option<String>,
    /// An old value that matches, for the objects that `rules verify` generates.
    pub example: Option<String>,
}

/// Some values have no counterpart.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refuse {
    pub field: FieldPath,
    pub pattern: Pattern,
    pub instead: String,
}

/// A field that the spec lacks takes the observed value.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Inherit {
    pub field: FieldPath,
}

/// The kind gives way to another that manages the same live resources.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Replace {
    pub(super) with: String,
    /// What messages call the live resource.
    pub noun: String,
    /// Fields on which a difference between spec and observation stops a handover.
    #[serde(default)]
    pub must_match: Vec<FieldPath>,
    pub settled: Option<Settled>,
    /// The successor's fields that the provider resets or removes when the spec lacks them.
    #[serde(default)]
    pub carried: Vec<FieldName>,
    /// Those that it leaves alone.
    #[serde(default)]
    pub computed: Vec<FieldName>,
}

/// A field directly under `forProvider`. With a `*` at the end, every field that starts so.
#[derive(Clone, Debug, Deserialize)]
pub struct FieldName(String);

impl FieldName {
    pub fn matches(&self, name: &str) -> bool {
        self.0.strip_suffix('*').map_or(self.0 == name, |prefix| name.starts_with(prefix))
    }
}

/// The observed values under which no operation is in flight.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settled {
    pub field: FieldPath,
    pub values: Vec<Value>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(pub Regex);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, regex::Error> {
        Regex::new(&text).map(Self)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRule {
    id: String,
    kinds: Vec<String>,
    why: String,
    #[serde(rename = "in")]
    sections: Option<Vec<Section>>,
    remove: Option<Remove>,
    rename: Option<Rename>,
    reshape: Option<Reshape>,
    rewrite: Option<Rewrite>,
    refuse: Option<Refuse>,
    inherit: Option<Inherit>,
    replace: Option<Replace>,
    rebuild: Option<Rebuild>,
}

impl TryFrom<WrittenRule> for Rule {
    type Error = String;

    fn try_from(written: WrittenRule) -> Result<Self, String> {
        let actions = [
            written.remove.map(Action::Remove),
            written.rename.map(Action::Rename),
            written.reshape.map(Action::Reshape),
            written.rewrite.map(Action::Rewrite),
            written.refuse.map(Action::Refuse),
            written.inherit.map(Action::Inherit),
            written.replace.map(Action::Replace),
            written.rebuild.map(Action::Rebuild),
        ];
        let mut actions = actions.into_iter().flatten();
        let (Some(action), None) = (actions.next(), actions.next()) else {
            return Err(format!("rule {}: it needs exactly one action", written.id));
        };
        let paths = Section::ALL
            .into_iter()
            .filter(|section| written.sections.as_ref().is_none_or(|sections| sections.contains(section)))
            .filter_map(|section| Some((section, section.path().join(action.field()?))))
            .collect();
        Ok(Self { id: written.id, why: written.why, action, paths, kinds: written.kinds })
    }
}
