//! A new field that holds one object. A release of the provider may put that in a list, or not.

use serde_json::{Value, json};

use super::members::{self, Entry, Problem};
use super::{Converter, Pass, SchemaEffect};
use crate::base::{Location, Managed, inline_str, join};
use crate::change::Form;
use crate::findings::{Finding, Severity};

#[derive(Clone, Debug)]
pub struct Block {
    /// `List` or `Object`. A cluster's own schema overrides it.
    pub becomes: Form,
}

/// The object in a list of one. Any other value is returned as it is.
pub fn unwrapped(value: &Value) -> &Value {
    match value.as_array().map(Vec::as_slice) {
        Some([entry]) if entry.is_object() => entry,
        _ => value,
    }
}

pub(super) fn wrapped(form: Form, entry: &Entry) -> Value {
    if form == Form::List { json!([entry]) } else { json!(entry) }
}

/// The reason for a change between a list and an object, as a clause that follows a colon.
pub fn why_wrapped(form: Form) -> &'static str {
    if form == Form::List {
        "it is now a list of one object"
    } else {
        "it is now one object with typed members"
    }
}

impl Converter for Block {
    fn forward(&self, pass: &mut Pass<'_>) {
        let Some((at, old)) = pass.matches().pop() else { return };
        let form = pass.form.unwrap_or(self.becomes);
        let is_settled = old.is_null() || (form.takes(&old) && pass.is_stored(&old));
        if is_settled {
            return;
        }
        let finding = match members::sole_entry(&old).and_then(|entry| with_known_keys(pass, &old, entry)) {
            Ok(_) if form.takes(&old) => return,
            Ok(entry) => rewrap(pass, at, entry.map(|entry| wrapped(form, entry)), form),
            // A stored value stays in place. Without it, the provider would change the live resource.
            Err(Problem { what, fix }) => {
                pass.finding(Severity::Error, at.clone(), format!("{at} {what}."), fix)
            }
        };
        pass.report(&old, finding);
    }

    /// The bridge keeps the field under the earlier provider, for the next upgrade. That provider ignores it.
    fn backward(&self, pass: &mut Pass<'_>) {
        let Some((at, value)) = pass.matches().pop() else { return };
        if value.is_null() || pass.is_stored(&value) {
            return;
        }
        let message = format!("The installed provider has no {at}, and would ignore it.");
        let finding = pass.finding(Severity::Error, at, message, "Set it once the provider is upgraded.");
        // An object with an ID may come from a backup, and has to get its value back.
        pass.findings.push(match pass.input.external_name() {
            Some(_) => Finding { preexisting: true, ..finding.with_severity(Severity::Warning) },
            None => finding,
        });
    }

    fn schema_effect(&self) -> SchemaEffect<'_> {
        SchemaEffect::Wrapping
    }

    fn keeps_old_value(&self, _: &Pass<'_>) -> bool {
        false
    }
}

/// The API server cannot refuse a misspelt member of a field that the bridge has opened.
fn with_known_keys<'a>(
    pass: &Pass<'_>,
    value: &Value,
    entry: Option<&'a Entry>,
) -> Result<Option<&'a Entry>, Problem> {
    let known = pass.schema_members;
    let is_checked = !known.is_empty() && !pass.path().in_status() && !pass.is_stored(value);
    match entry.into_iter().flat_map(Entry::keys).find(|key| is_checked && !known.contains(key)) {
        Some(key) => Err(Problem {
            what: format!("has the unknown key {}", inline_str(key)),
            fix: format!("Use only {}.", join(known)),
        }),
        None => Ok(entry),
    }
}

/// Puts `new` in the field's place, and returns the note about that.
pub(super) fn rewrap(pass: &mut Pass<'_>, at: Location, new: Option<Value>, form: Form) -> Finding {
    rewrite(pass, at, new, why_wrapped(form))
}

pub(super) fn rewrite(pass: &mut Pass<'_>, at: Location, new: Option<Value>, why: &str) -> Finding {
    let key = pass.path().leaf();
    let fix = match &new {
        Some(new) => format!("Write `{key}: {}`.", pass.show(new)),
        None => format!("Delete the empty `{key}`."),
    };
    at.assign(pass.object, new);
    let message = format!("{at} is written differently: {why}.");
    pass.finding(Severity::Note, at, message, fix)
}
