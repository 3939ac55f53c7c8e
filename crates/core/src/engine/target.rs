//! The schema that a conversion aims at.

use std::collections::HashMap;

use crate::base::FieldPath;
use crate::change::{Form, Side};

/// What a CRD says about one field that a rule covers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldSchema {
    pub side: Side,
    /// The members of a reshaped field. The provider may have added some that the pack does not know.
    pub members: Vec<String>,
    /// `List` or `Object`, for a field that a release may have in either form.
    pub form: Option<Form>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// Every rule is on one side, as for files.
    All(Side),
    /// Each field is where a cluster's own CRD has it. A field that is not listed is left alone.
    Fields(HashMap<FieldPath, FieldSchema>),
}

impl Target {
    pub fn side(&self, path: &FieldPath) -> Option<Side> {
        match self {
            Self::All(side) => Some(*side),
            Self::Fields(fields) => fields.get(path).map(|field| field.side),
        }
    }

    pub fn form(&self, path: &FieldPath) -> Option<Form> {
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
