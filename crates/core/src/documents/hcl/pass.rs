//! What one pass over an HCL file gives.

use crate::base::Location;
use crate::documents::Remark;
use crate::findings::registry::UNREADABLE_HCL;
use crate::syntax::edit::Splice;

/// The ranges in both lists are within that file.
#[derive(Default)]
pub struct Pass {
    pub splices: Vec<Splice>,
    pub remarks: Vec<Remark>,
}

pub fn unreadable(offset: usize, message: String, fix: &str) -> Remark {
    Remark::from(UNREADABLE_HCL.finding(Location::default(), message, fix)).in_code(offset..offset)
}
