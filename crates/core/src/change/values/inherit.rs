//! Copies a field's value from `status.atProvider` into the spec, if neither `forProvider` nor `initProvider` sets it.

use serde_json::Value;

use super::{Converter, Pass};
use crate::change::Section;
use crate::findings::Severity;

#[derive(Clone, Debug)]
pub struct Inherit;

impl Converter for Inherit {
    fn forward(&self, pass: &mut Pass<'_>) {
        if value_in(pass, Section::ForProvider).is_some() || value_in(pass, Section::InitProvider).is_some() {
            return;
        }
        let Some(observed) = value_in(pass, Section::AtProvider) else { return };
        let at = pass.source_path().location_before_list();
        let message = format!("{at} is not set: {}.", pass.change.rule.why);
        let fix =
            format!("Add `{}: {}`, as observed.", pass.source_path().leaf(), pass.quote_value(&observed));
        at.set(pass.object, observed.clone());
        pass.add_finding(&observed, pass.new_finding(Severity::Note, at, message, fix));
    }

    fn reads_value(&self) -> bool {
        false
    }
}

/// The field's value in `section`. None if it is absent or null.
fn value_in(pass: &Pass<'_>, section: Section) -> Option<Value> {
    let at = pass.change.old_path_in(section).location_before_list();
    at.get(pass.object).filter(|value| !value.is_null()).cloned()
}
