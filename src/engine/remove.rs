//! Fields that are gone.

use super::{Finding, Pass, Severity};
use crate::rules::{Remove, Section};

pub fn forward(pass: &mut Pass<'_>, action: &Remove) {
    for (at, value) in pass.matches() {
        at.remove(pass.object);
        let says_nothing = value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
        let harmless = says_nothing || pass.section == Section::Observed || action.harmless.contains(&value);
        let severity = if harmless { Severity::Note } else { Severity::Warning };
        let message = format!("{at} was removed: {}.", pass.rule.why);
        let fix = format!("Delete `{}: {}`. {}", action.field.leaf(), pass.show(&value), action.instead);
        pass.report(&value, Finding::new(severity, &pass.rule.id, at, message, fix));
    }
}
