//! One rule: an action, the kinds that it is for, and the sections that it covers.

use serde::Deserialize;

use super::{Action, Inherit, Rebuild, Refuse, Remove, Rename, Replace, Reshape, Rewrite};
use crate::base::FieldPath;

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
