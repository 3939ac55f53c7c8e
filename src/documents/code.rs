//! Everything that can be said about a text that is not parsed.

use super::context::Context;
use super::net::{self, Known};
use super::remark::Remark;
use super::{silence, templates};

pub fn search(context: &Context<'_>, text: &str) -> Vec<Remark> {
    let mut remarks = templates::search(context, text);
    let known = Known::new(Vec::new(), remarks.iter().filter_map(|remark| remark.within.clone()));
    remarks.extend(net::in_code(context, text, &known));
    // Here already, or a silenced finding would still hold up the object around the code.
    silence::take_from_code(&mut remarks, text);
    remarks
}

/// For a single line, which the net judges together with the lines around it.
pub fn search_line(context: &Context<'_>, text: &str) -> Vec<Remark> {
    if text.contains("apiVersion") { templates::search(context, text) } else { Vec::new() }
}
