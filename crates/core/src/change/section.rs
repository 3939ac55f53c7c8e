//! Sections: the parts of an object, such as `spec.forProvider`, that a rule's field path is relative to.

use serde::Deserialize;

use crate::base::FieldPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Section {
    #[serde(rename = "forProvider")]
    ForProvider,
    #[serde(rename = "initProvider")]
    InitProvider,
    #[serde(rename = "atProvider")]
    AtProvider,
    #[serde(rename = "spec")]
    Spec,
    #[serde(rename = "status")]
    Status,
    #[serde(rename = "root")]
    Root,
}

impl Section {
    /// The three sections in which a managed resource repeats its fields. Status comes last, because converting the
    /// spec reads the unconverted status.
    pub const MANAGED: [Self; 3] = [Self::ForProvider, Self::InitProvider, Self::AtProvider];
    /// Every section, innermost first.
    pub const ALL: [Self; 6] =
        [Self::ForProvider, Self::InitProvider, Self::AtProvider, Self::Spec, Self::Status, Self::Root];

    /// The innermost section that holds `path`, and the path relative to it.
    pub fn split(path: &FieldPath) -> Option<(Self, FieldPath)> {
        Self::ALL.into_iter().find_map(|section| path.below(&section.path()).map(|rest| (section, rest)))
    }

    /// The section's name, as a rule's `in` key spells it.
    pub fn name(self) -> String {
        self.path().keys().last().unwrap_or("root").to_owned()
    }

    pub fn path(self) -> FieldPath {
        FieldPath::from_keys(match self {
            Self::ForProvider => &["spec", "forProvider"],
            Self::InitProvider => &["spec", "initProvider"],
            Self::AtProvider => &["status", "atProvider"],
            Self::Spec => &["spec"],
            Self::Status => &["status"],
            Self::Root => &[],
        })
    }
}
