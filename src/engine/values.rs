//! Values that are respelled, refused or taken from status.

use std::collections::HashSet;

use serde_json::Value;

use super::{Finding, Pass, Severity};
use crate::base::{Part, Segment};
use crate::rules::{Inherit, Refuse, Rewrite, Section};

pub fn rewrite(pass: &mut Pass<'_>, action: &Rewrite) {
    let pattern = &action.pattern.0;
    let mut rewritten = false;
    for (at, old) in pass.matches() {
        if pass.findings.iter().any(|finding| finding.is_error() && finding.path == at) {
            continue;
        }
        let matching = old.as_str().filter(|text| pattern.is_match(text));
        let finding =
            match (matching.map(|text| Value::from(pattern.replace(text, &action.to))), &action.expected) {
                (Some(new), _) if new != old => {
                    let line = |value| match at.parts().last() {
                        Some(Part::Key(key)) => format!("`{key}: {}`", pass.show(value)),
                        _ => format!("`{}`", pass.show(value)),
                    };
                    let fix = format!("Replace {} with {}.", line(&old), line(&new));
                    at.set(pass.object, new);
                    rewritten = true;
                    let message = format!("{at} is written differently: {}.", pass.rule.why);
                    Finding::new(Severity::Note, &pass.rule.id, at, message, fix)
                }
                (None, Some(expected)) if !pass.path.in_status() && !old.is_null() => {
                    let message = format!("{at} is {}, which cannot be converted.", pass.show(&old));
                    Finding::error(&pass.rule.id, at, message, format!("Write {expected}."))
                }
                _ => continue,
            };
        pass.report(&old, finding);
    }
    if rewritten && pass.path.segments().last() == Some(&Segment::Each) {
        drop_repeats(pass);
    }
}

/// Two spellings of one entry are now equal, and the API server refuses repeats in a set.
fn drop_repeats(pass: &mut Pass<'_>) {
    let lists: Vec<_> = pass.path.parent().find(pass.object).into_iter().map(|(at, _)| at).collect();
    for at in lists {
        if let Some(Value::Array(entries)) = at.get_mut(pass.object) {
            let mut seen = HashSet::new();
            entries.retain(|entry| seen.insert(entry.to_string()));
        }
    }
}

pub fn refuse(pass: &mut Pass<'_>, action: &Refuse) {
    for (at, value) in pass.matches() {
        if value.as_str().is_some_and(|text| action.pattern.0.is_match(text)) {
            let message = format!("{at} is {}: {}.", pass.show(&value), pass.rule.why);
            pass.report(&value, Finding::error(&pass.rule.id, at, message, &action.instead));
        }
    }
}

pub fn inherit(pass: &mut Pass<'_>, action: &Inherit) {
    let value_in = |section: Section| {
        section.path().join(&action.field).anchor().get(pass.object).filter(|value| !value.is_null()).cloned()
    };
    let (None, None, Some(observed)) =
        (value_in(Section::Desired), value_in(Section::Initial), value_in(Section::Observed))
    else {
        return;
    };
    let at = pass.path.anchor();
    let message = format!("{at} is not set: {}.", pass.rule.why);
    let fix = format!("Add `{}: {}`, as observed.", action.field.leaf(), pass.show(&observed));
    at.set(pass.object, observed.clone());
    pass.report(&observed, Finding::new(Severity::Note, &pass.rule.id, at, message, fix));
}
