//! `Target`: says for each field which side to convert it to, meaning the provider release before or after the upgrade.

use std::collections::HashMap;

use crate::base::FieldPath;
use crate::change::{JsonType, Side};

/// What a CRD says about one field that a rule covers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldSchema {
    pub side: Side,
    /// The keys that the CRD lists inside the field. They may include some that the rule does not know.
    pub members: Vec<String>,
    /// `List` or `Object`, for a field that a release may have in either form.
    pub form: Option<JsonType>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// Convert every field to the same side, as for files.
    All(Side),
    /// Convert each field, keyed by its old path, to the side that the cluster's CRD has. Skip unlisted fields.
    Fields(HashMap<FieldPath, FieldSchema>),
}

impl Target {
    pub fn side(&self, path: &FieldPath) -> Option<Side> {
        match self {
            Self::All(side) => Some(*side),
            Self::Fields(fields) => fields.get(path).map(|field| field.side),
        }
    }

    pub fn form(&self, path: &FieldPath) -> Option<JsonType> {
        match self {
            Self::All(_) => None,
            Self::Fields(fields) => fields.get(path)?.form,
        }
    }

    pub fn members(&self, path: &FieldPath) -> &[String] {
        match self {
            Self::All(_) => &[],
            Self::Fields(fields) => fields.get(path).map_or(&[], |field| &field.members),
        }
    }
}
