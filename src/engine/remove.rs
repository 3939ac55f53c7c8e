//! Fields that are gone.

use super::{Finding, Pass, Severity};
use crate::rules::Remove;

pub fn forward(pass: &mut Pass<'_>, action: &Remove) {
    for (at, value) in pass.matches() {
        let says_nothing = value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
        let harmless = says_nothing || at.in_status() || action.harmless.contains(&value);
        let (message, leaf) = (format!("{at} was removed: {}.", pass.rule.why), action.field.leaf());
        let asks = action.ask && !harmless;
        let question =
            asks.then(|| pass.run.ask(pass.rule, at.clone(), message.clone(), &action.instead, "drop it"));
        let finding = question.flatten().unwrap_or_else(|| {
            at.remove(pass.object);
            let severity = if harmless { Severity::Note } else { Severity::Warning };
            let fix = format!("Delete `{leaf}: {}`. {}", pass.show(&value), action.instead);
            Finding::new(severity, &pass.rule.id, at, message, fix)
        });
        pass.report(&value, finding);
    }
}
