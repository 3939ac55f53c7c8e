//! One rule: an action, the kinds that it is for, and the sections that it covers.

use serde::Deserialize;

use super::{
    Action, Inherit, Move, Rebuild, Refuse, Remove, Rename, Replace, Require, Reshape, Retype, Rewrite,
    Secret, Stop,
};
use crate::base::FieldPath;

/// The places in an object at which a rule's field can start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub enum Section {
    #[serde(rename = "forProvider")]
    Desired,
    #[serde(rename = "initProvider")]
    Initial,
    #[serde(rename = "atProvider")]
    Observed,
    #[serde(rename = "spec")]
    Spec,
    #[serde(rename = "status")]
    Status,
    #[serde(rename = "root")]
    Root,
}

impl Section {
    /// Where a managed resource repeats the same fields. Status comes last, because converting the spec reads it.
    pub const ALL: [Self; 3] = [Self::Desired, Self::Initial, Self::Observed];
    /// With those around them, innermost first.
    const EVERY: [Self; 6] =
        [Self::Desired, Self::Initial, Self::Observed, Self::Spec, Self::Status, Self::Root];

    /// The innermost section that holds `path`, and the way from there.
    pub fn split(path: &FieldPath) -> Option<(Self, FieldPath)> {
        Self::EVERY.into_iter().find_map(|section| Some((section, path.below(&section.path())?)))
    }

    /// As `in` has it.
    pub fn name(self) -> String {
        self.path().keys().last().unwrap_or("root").to_owned()
    }

    pub fn path(self) -> FieldPath {
        FieldPath::from_keys(match self {
            Self::Desired => &["spec", "forProvider"],
            Self::Initial => &["spec", "initProvider"],
            Self::Observed => &["status", "atProvider"],
            Self::Spec => &["spec"],
            Self::Status => &["status"],
            Self::Root => &[],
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
    /// The release that made the change, in a pack that takes several. A user may have it already.
    pub since: Option<String>,
    /// Keys or patterns as written, and only keys once the pack is loaded.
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
    since: Option<String>,
    remove: Option<Remove>,
    rename: Option<Rename>,
    reshape: Option<Reshape>,
    rewrite: Option<Rewrite>,
    refuse: Option<Refuse>,
    inherit: Option<Inherit>,
    replace: Option<Replace>,
    rebuild: Option<Rebuild>,
    #[serde(rename = "move")]
    relocate: Option<Move>,
    retype: Option<Retype>,
    secret: Option<Secret>,
    require: Option<Require>,
    stop: Option<Stop>,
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
            written.relocate.map(Action::Move),
            written.retype.map(Action::Retype),
            written.secret.map(Action::Secret),
            written.require.map(Action::Require),
            written.stop.map(Action::Stop),
        ];
        let mut actions = actions.into_iter().flatten();
        let (Some(action), None) = (actions.next(), actions.next()) else {
            return Err(format!("rule {}: it needs exactly one action", written.id));
        };
        let paths = Section::EVERY
            .into_iter()
            .filter(|section| written.sections.as_deref().unwrap_or(&Section::ALL).contains(section))
            .filter_map(|section| Some((section, section.path().join(action.field()?))))
            .collect();
        Ok(Self {
            id: written.id,
            why: written.why,
            action,
            paths,
            since: written.since,
            kinds: written.kinds,
        })
    }
}
