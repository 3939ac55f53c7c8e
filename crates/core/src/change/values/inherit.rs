//! A field that takes its observed value if the spec lacks it.

use super::{Converter, Pass};
use crate::change::Section;
use crate::findings::Severity;

#[derive(Clone, Debug)]
pub struct Inherit;

impl Converter for Inherit {
    fn forward(&self, pass: &mut Pass<'_>) {
        let value_in = |section| {
            pass.change.old_in(section).anchor().get(pass.object).filter(|value| !value.is_null()).cloned()
        };
        let [None, None, Some(observed)] =
            [Section::Desired, Section::Initial, Section::Observed].map(value_in)
        else {
            return;
        };
        let at = pass.path().anchor();
        let message = format!("{at} is not set: {}.", pass.change.rule.why);
        let fix = format!("Add `{}: {}`, as observed.", pass.path().leaf(), pass.show(&observed));
        at.set(pass.object, observed.clone());
        pass.report(&observed, pass.finding(Severity::Note, at, message, fix));
    }

    fn reads_value(&self) -> bool {
        false
    }
}
