//! The result of one pass over an HCL file: text edits (splices) and located findings (remarks).

use crate::base::Location;
use crate::documents::Remark;
use crate::findings::registry::UNREADABLE_HCL;
use crate::syntax::edit::Splice;

/// The ranges in both lists are relative to the file, not to the archive that contains it.
#[derive(Default)]
pub struct Pass {
    pub splices: Vec<Splice>,
    pub remarks: Vec<Remark>,
}

/// The remark for HCL that cannot be parsed or edited, at a byte offset in its file.
pub fn unreadable(offset: usize, message: String, fix: &str) -> Remark {
    Remark::from(UNREADABLE_HCL.finding(Location::default(), message, fix)).at_byte_range(offset..offset)
}
