//! `Pass`: the inputs, outputs and helpers for applying one rule to one field of one object. The engine builds a `Pass`
//! and hands it to the rule's `Converter`, which edits `object` and appends to `findings`.
//!
//! A finding is a message to the user about the object. An error among them blocks the conversion.
//! In the admission webhook, `input` is the incoming write and `stored` is the object before it.
//! A file has no `stored`.

use serde_json::Value;

use crate::base::{FieldPath, Location, inline_or_hidden, is_sensitive};
use crate::change::{FieldChange, JsonType, Side};
use crate::findings::{Finding, Severity};

pub struct Pass<'a> {
    pub change: FieldChange<'a>,
    /// The provider release to convert to: the one before the upgrade, or the one after it.
    pub target_side: Side,
    /// The object as it was before the first rule.
    pub input: &'a Value,
    /// The object as the cluster holds it, when `input` is a write to it.
    pub stored: Option<&'a Value>,
    /// The object as the earlier rules have left it. The pass edits this.
    pub object: &'a mut Value,
    pub findings: &'a mut Vec<Finding>,
    /// Takes a decision's id, and tells whether the user has accepted that decision.
    pub accepts: &'a dyn Fn(&str) -> bool,
    /// The kind's fields that gain or lose a list in the upgrade: `a: [{b: 1}]` <-> `a: {b: 1}`.
    pub list_wrapping_fields: &'a [FieldPath],
    /// The keys that the cluster's CRD lists for this field. They may include some that the rule does not know.
    pub keys_in_crd: &'a [String],
    /// Whether the cluster's CRD has a list or an object, for a field that can be either.
    pub form_in_crd: Option<JsonType>,
    /// Set by the converter: the value could not be converted, and was removed so that the provider can decode the object.
    pub parked: bool,
    /// Set by the converter: converting back would not give the value that was there.
    pub lossy: bool,
}

/// The longest prefix of `path` that has the same location in every object, before and after the upgrade. It ends at
/// the first list, whose entries can be reordered, or at the first of the `list_wrapping_fields`.
/// Example: `spec.forProvider.bucketAccess[].cluster` -> `spec.forProvider.bucketAccess`.
pub fn stable_ancestor(path: &FieldPath, list_wrapping_fields: &[FieldPath]) -> FieldPath {
    let outside_lists = path.before_list();
    let enclosing_fields = list_wrapping_fields.iter().filter(|field| outside_lists.is_within(field));
    let outermost_field = enclosing_fields.min_by_key(|field| field.segments().len());
    outermost_field.cloned().unwrap_or(outside_lists)
}

impl<'a> Pass<'a> {
    pub(super) fn is_upgrade(&self) -> bool {
        self.target_side == Side::After
    }

    /// The field's path before this pass: the old path for an upgrade, and the new path for a downgrade.
    pub fn source_path(&self) -> &'a FieldPath {
        match self.target_side {
            Side::After => self.change.old,
            Side::Before => self.change.new.unwrap_or(self.change.old),
        }
    }

    /// Whether the last finding is an error, and the unconverted value is still in the object.
    pub fn failed_and_left_value(&self) -> bool {
        !self.parked && self.findings.last().is_some_and(Finding::is_error)
    }

    /// The values at `path` in `root`. If any field gains or loses a list, `a[].b` and `a.b` match each other.
    pub(super) fn find_values<'v>(&self, path: &FieldPath, root: &'v Value) -> Vec<(Location, &'v Value)> {
        if self.list_wrapping_fields.is_empty() { path.find(root) } else { path.find_loosely(root) }
    }

    /// Each location and value of the field in `object`. There can be several if the field is inside a list.
    pub(super) fn field_values(&self) -> Vec<(Location, Value)> {
        self.find_values(self.source_path(), self.object)
            .into_iter()
            .map(|(at, value)| (at, value.clone()))
            .collect()
    }

    /// Whether a key in the field's old or new path names a secret, so that messages must hide the value.
    pub(super) fn is_sensitive(&self) -> bool {
        let has_sensitive_key = |path: &FieldPath| path.keys().any(is_sensitive);
        self.change.new.is_some_and(has_sensitive_key) || has_sensitive_key(self.change.old)
    }

    /// A value of the field, as a message may quote it.
    pub(super) fn quote_value(&self, value: &Value) -> String {
        inline_or_hidden(self.is_sensitive(), value)
    }

    /// Whether the stored object has this value already, so that the write under review did not bring it.
    pub(super) fn is_already_stored(&self, value: &Value) -> bool {
        let Some(stored) = self.stored else { return false };
        let stored_values = self.find_values(self.source_path(), stored);
        if stored_values.iter().any(|(_, stored_value)| *stored_value == value) {
            return true;
        }
        // Earlier rules may have edited `value`, so that it no longer equals the stored one. It still counts as stored
        // if the write did not touch the field.
        let needs_exact_match = self.change.reshape().is_some();
        !needs_exact_match && self.is_unchanged_by_write(self.source_path())
    }

    /// Whether the write leaves the stable ancestor of `path` as it is stored.
    pub(super) fn is_unchanged_by_write(&self, path: &FieldPath) -> bool {
        let ancestor = stable_ancestor(path, self.list_wrapping_fields).location_before_list();
        let stored_value = self.stored.and_then(|stored| ancestor.get(stored));
        stored_value.is_some() && stored_value == ancestor.get(self.input)
    }

    /// The message for a field that the new schema lacks.
    pub(super) fn removal_message(&self, at: &Location) -> String {
        format!("{at} was removed: {}.", self.change.rule.why)
    }

    pub(super) fn new_finding(
        &self,
        severity: Severity,
        at: Location,
        message: String,
        fix: impl Into<String>,
    ) -> Finding {
        Finding::new(severity, &self.change.rule.id, at, message, fix)
    }

    /// An error that asks the user to accept the rule's id. None if the user has accepted it.
    /// Its fix reads: `{fix} To {if_accepted}, pass --accept {id} ...`.
    pub(super) fn acceptance_error(
        &self,
        at: Location,
        message: String,
        fix: &str,
        if_accepted: &str,
    ) -> Option<Finding> {
        let id = &self.change.rule.id;
        if (self.accepts)(id) {
            None
        } else {
            Some(Finding::needing_acceptance(id, at, message, fix, if_accepted))
        }
    }

    /// Records a finding about `value`. It is `preexisting` if the stored object already had that value.
    pub(super) fn add_finding(&mut self, value: &Value, finding: Finding) {
        self.findings.push(Finding { preexisting: self.is_already_stored(value), ..finding });
    }
}
