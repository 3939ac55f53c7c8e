//! Applies a `block` rule. Its field exists only in the new provider release, and holds one object. A release may
//! declare it as a list of one (`[{a: 1}]`) or as a plain object (`{a: 1}`), so the value is changed to match the CRD.
//! Each edit or problem is reported as a finding (a message to the user). `reshape` rules share the helpers here.

use serde_json::{Value, json};

use super::members::{self, Entry, Problem};
use super::{Converter, Pass, SchemaEffect};
use crate::base::{Location, Managed, escaped_scalar, join};
use crate::change::JsonType;
use crate::findings::{Finding, Severity};

#[derive(Clone, Debug)]
pub struct Block {
    /// `List` or `Object`. A cluster's own schema overrides it.
    pub becomes: JsonType,
}

/// The object in a list of one. Any other value is returned as it is.
pub fn without_list_of_one(value: &Value) -> &Value {
    match value.as_array().map(Vec::as_slice) {
        Some([entry]) if entry.is_object() => entry,
        _ => value,
    }
}

/// `entry` as a list of one if `form` is `List`, and otherwise as a plain object.
pub(super) fn in_form(form: JsonType, entry: &Entry) -> Value {
    if form == JsonType::List { json!([entry]) } else { json!(entry) }
}

/// The reason for a change between a list and an object, as a clause that follows a colon.
pub fn reason_for_form(form: JsonType) -> &'static str {
    if form == JsonType::List {
        "it is now a list of one object"
    } else {
        "it is now one object with typed members"
    }
}

impl Converter for Block {
    fn forward(&self, pass: &mut Pass<'_>) {
        let Some((at, old)) = pass.field_values().pop() else { return };
        let form = pass.form_in_crd.unwrap_or(self.becomes);
        let has_right_form = form.matches_value(&old);
        // A value in the right form still has its keys checked, unless the cluster already stores it.
        if old.is_null() || (has_right_form && pass.is_already_stored(&old)) {
            return;
        }
        let finding = match sole_entry_with_known_keys(pass, &old) {
            Ok(_) if has_right_form => return,
            Ok(entry) => write_in_form(pass, at, entry, form),
            // Do not remove an invalid stored value: the provider would then change the live resource.
            Err(Problem { what, fix }) => {
                pass.new_finding(Severity::Error, at.clone(), format!("{at} {what}."), fix)
            }
        };
        pass.add_finding(&old, finding);
    }

    /// Reports a write that sets the field while the old provider is installed. We have added the field to that
    /// provider's CRD, so the API server accepts it, but the provider would ignore it.
    fn backward(&self, pass: &mut Pass<'_>) {
        let Some((at, value)) = pass.field_values().pop() else { return };
        if value.is_null() || pass.is_already_stored(&value) {
            return;
        }
        let message = format!("The installed provider has no {at}, and would ignore it.");
        let finding = pass.new_finding(Severity::Error, at, message, "Set it once the provider is upgraded.");
        // An object with an external name may be coming back from a backup, and must keep its value. So let that
        // write through with a warning.
        let may_be_restored = pass.input.external_name().is_some();
        if may_be_restored {
            pass.findings.push(Finding { preexisting: true, ..finding.with_severity(Severity::Warning) });
        } else {
            pass.findings.push(finding);
        }
    }

    fn schema_effect(&self) -> SchemaEffect<'_> {
        SchemaEffect::AddedSingleObject
    }

    fn keeps_old_value(&self, _: &Pass<'_>) -> bool {
        false
    }
}

/// Returns the one object in `value`, or None if `value` is empty.
///
/// Fails if a newly written spec value has a key that the CRD does not list. The API server cannot check this,
/// because we removed the field's type from the CRD so that it accepts both forms.
fn sole_entry_with_known_keys<'a>(pass: &Pass<'_>, value: &'a Value) -> Result<Option<&'a Entry>, Problem> {
    let Some(entry) = members::sole_entry(value)? else { return Ok(None) };
    let known_keys = pass.keys_in_crd;
    if known_keys.is_empty() || pass.source_path().in_status() || pass.is_already_stored(value) {
        return Ok(Some(entry));
    }
    match entry.keys().find(|key| !known_keys.contains(key)) {
        Some(unknown_key) => Err(Problem {
            what: format!("has the unknown key {}", escaped_scalar(unknown_key)),
            fix: format!("Use only {}.", join(known_keys)),
        }),
        None => Ok(Some(entry)),
    }
}

/// Sets the field to `entry` in `form`, or removes it for `None`. Returns the note that tells the user.
pub(super) fn write_in_form(
    pass: &mut Pass<'_>,
    at: Location,
    entry: Option<&Entry>,
    form: JsonType,
) -> Finding {
    replace_value(pass, at, entry.map(|entry| in_form(form, entry)), reason_for_form(form))
}

/// Sets the field to `new`, or removes it for `None`. Returns the note that tells the user.
pub(super) fn replace_value(pass: &mut Pass<'_>, at: Location, new: Option<Value>, why: &str) -> Finding {
    let key = pass.source_path().leaf();
    let fix = match &new {
        Some(new) => format!("Write `{key}: {}`.", pass.quote_value(new)),
        None => format!("Delete the empty `{key}`."),
    };
    at.assign(pass.object, new);
    let message = format!("{at} is written differently: {why}.");
    pass.new_finding(Severity::Note, at, message, fix)
}
