//! A finding, placed in the document that it is about.

use std::ops::Range;

use super::paths::location;
use crate::base::{Location, ObjectKey};
use crate::engine::{Finding, Severity};

#[derive(Clone, Debug)]
pub struct Remark {
    /// Its path starts at the document's root.
    pub finding: Finding,
    /// None where the text has no objects.
    pub object: Option<ObjectKey>,
    /// The place inside the string at that path, for code such as HCL.
    pub within: Option<Range<usize>>,
    /// Whether converting makes it go away.
    pub fixable: bool,
}

impl From<Finding> for Remark {
    fn from(finding: Finding) -> Self {
        Self { finding, object: None, within: None, fixable: false }
    }
}

impl Remark {
    pub fn headline(&self) -> String {
        let message = &self.finding.message;
        self.object.as_ref().map_or_else(|| message.clone(), |object| format!("{object}: {message}"))
    }

    /// For a change that only a person can make.
    pub(super) fn by_hand(mut self) -> Self {
        self.finding.severity = Severity::Error;
        self
    }

    pub(super) fn at(mut self, path: Location) -> Self {
        self.finding.path = path;
        self
    }

    pub(super) fn in_code(self, range: Range<usize>) -> Self {
        Self { within: Some(range), ..self.at(Location::default()) }
    }

    /// Says which part of the object is meant.
    pub(super) fn about(mut self, part: &str) -> Self {
        self.finding.message = format!("{part}: {}", self.finding.message);
        self
    }
}

/// Moves remarks about an embedded value to the place where it stands.
pub fn under(place: &Location, remarks: impl IntoIterator<Item = impl Into<Remark>>) -> Vec<Remark> {
    let moved = |remark: Remark| {
        let path = location(&[place.parts(), remark.finding.path.parts()].concat());
        remark.at(path)
    };
    remarks.into_iter().map(Into::into).map(moved).collect()
}

/// Whether the conversion behind these remarks may be kept. Marks them accordingly.
pub fn settle(remarks: &mut [Remark]) -> bool {
    let converts = !remarks.iter().any(|remark| remark.finding.is_error());
    for remark in remarks {
        remark.fixable = converts;
    }
    converts
}
