//! Handles a field that the new provider release requires wherever its parent is set. Fills in the default, or
//! reports an error until the user sets the field or accepts the rule's id.

use serde_json::Value;

use super::{Converter, Pass, SchemaEffect};
use crate::base::{FieldPath, Location, items};
use crate::change::Section;
use crate::findings::{Finding, Severity};

#[derive(Clone, Debug)]
pub struct Require {
    /// The value to fill in. Without a default, a missing field is an error.
    pub default: Option<Value>,
    /// Whether the field is a "required parameter" of upjet, the provider's generator. Such a field may be set in
    /// `initProvider` instead, and is optional if the management policies allow neither create nor update.
    pub is_parameter: bool,
}

impl Converter for Require {
    fn forward(&self, pass: &mut Pass<'_>) {
        let may_be_missing =
            pass.source_path().in_status() || (self.is_parameter && may_omit_parameter(pass));
        if may_be_missing {
            return;
        }
        let field = pass.source_path().leaf();
        let parent = pass.source_path().parent().without_trailing_list_entries();
        for at in missing_locations(pass, &parent, field) {
            let message = format!("{at} is not set: {}.", pass.change.rule.why);
            let finding = if let Some(default) = &self.default {
                at.set(pass.object, default.clone());
                let fix = format!("Add `{field}: {}`.", pass.quote_value(default));
                Some(pass.new_finding(Severity::Note, at, message, fix))
            } else {
                let fix = format!("Set `{field}`, to what the live resource has if there is one.");
                pass.acceptance_error(at, message, &fix, "go on without it")
            };
            if let Some(finding) = finding {
                // If the write left the parent alone, the stored object lacked the field too.
                let preexisting = pass.is_unchanged_by_write(&parent);
                pass.findings.push(Finding { preexisting, ..finding });
            }
        }
    }

    fn schema_effect(&self) -> SchemaEffect<'_> {
        SchemaEffect::Required
    }

    /// Records a filled-in default for a rollback. After an error nothing was changed.
    fn keeps_old_value(&self, pass: &Pass<'_>) -> bool {
        !pass.failed_and_left_value()
    }

    fn needs_acceptance(&self) -> bool {
        self.default.is_none()
    }

    fn reads_value(&self) -> bool {
        false
    }
}

/// The location that `field` would have in each object at `parent` that does not set it.
fn missing_locations(pass: &Pass<'_>, parent: &FieldPath, field: &str) -> Vec<Location> {
    let mut places = Vec::new();
    // Another rule may have changed the parent between a list and an object, so look for both forms.
    for path in [&parent.list_entries(), parent] {
        for (at, value) in pass.find_values(path, pass.object) {
            if value.is_object() && value[field].is_null() {
                places.push(at.key(field));
            }
        }
    }
    places
}

/// Whether the object may omit a required parameter. See `Require::is_parameter`.
fn may_omit_parameter(pass: &Pass<'_>) -> bool {
    let policies = &pass.object["spec"]["managementPolicies"];
    let allows_writes = |policy: &Value| matches!(policy.as_str(), Some("*" | "Create" | "Update"));
    let never_writes = policies.is_array() && !items(policies).iter().any(allows_writes);
    if never_writes {
        return true;
    }
    let values_in_init_provider = pass.change.old_path_in(Section::InitProvider).find(pass.object);
    !values_in_init_provider.is_empty()
}
