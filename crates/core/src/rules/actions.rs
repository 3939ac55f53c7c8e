//! The actions of a rule pack (a YAML file of conversion rules). Each rule has one, such as
//! `remove: {field: group, instead: Use tags.}`. Each struct here deserializes one action's settings, and its
//! `into_change` validates them and converts them to a [`Change`], which the engine applies.
//!
//! A field path is relative to each of the rule's sections, such as `spec.forProvider`, and `[]` in it means every
//! entry of a list. An action that "stops" an object reports an error instead of converting it.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use crate::base::{FieldPath, Segment};
use crate::change::values::{
    self, Check, Discard, FailsOn, Limits, Lookup, Mapping, OldShape, Pair, Shape, Table,
};
use crate::change::{
    Change, FieldPaths, JsonType, KindChange, Pattern, Rebuild, Replace, Section, Side, ValueConversion,
};

pub trait Action {
    /// Validates the action and converts it. The error says what is wrong with the rule.
    fn into_change(self: Box<Self>, context: &RuleContext<'_>) -> Result<Change, String>;
}

/// The parts of its rule and of the pack that an action reads.
pub struct RuleContext<'a> {
    pub sections: &'a [Section],
    /// Whether any kind of the rule changes in place: it is neither replaced nor given a new API version.
    pub is_in_place: bool,
    pub tables: &'a IndexMap<String, Table>,
    pub shapes: &'a IndexMap<String, Arc<Shape>>,
}

/// A change of one field, with paths that are relative to a section. See [`Change::Field`].
struct RelativeChange<'a> {
    old: &'a FieldPath,
    /// None if the field is removed.
    new: Option<&'a FieldPath>,
    conversion: ValueConversion,
    /// Whether the old provider release also accepts the converted object.
    valid_in_both: bool,
}

impl RuleContext<'_> {
    fn change_in_each_section(&self, change: RelativeChange<'_>) -> Result<Change, String> {
        let RelativeChange { old, new, conversion, valid_in_both } = change;
        ensure(!self.sections.is_empty(), "`in` is empty")?;
        // The sections take the order of `Section::ALL`, whatever their order in the pack.
        let sections = Section::ALL.into_iter().filter(|section| self.sections.contains(section));
        let paths = sections.map(|section| FieldPaths {
            section,
            old: section.path().join(old),
            new: new.map(|new| section.path().join(new)),
        });
        Ok(Change::Field { paths: paths.collect(), conversion, valid_in_both })
    }

    /// Builds a `Change` for a field that keeps its path.
    fn change_of_value(&self, field: &FieldPath, conversion: ValueConversion) -> Result<Change, String> {
        self.change_in_each_section(RelativeChange {
            old: field,
            new: Some(field),
            conversion,
            valid_in_both: false,
        })
    }

    /// Rejects the action for a kind that changes in place. In a cluster, we tell from such a kind's CRD whether the
    /// old or the new provider is installed. This action changes only values, so the CRD would look the same for both.
    fn ensure_not_in_place(&self, what: &str) -> Result<(), String> {
        let why =
            format!("{what} works only on kinds that a `replace` rule covers, or that have a `newVersion`");
        ensure(!self.is_in_place, &why)
    }
}

pub fn ensure(condition: bool, error: &str) -> Result<(), String> {
    if condition { Ok(()) } else { Err(error.to_owned()) }
}

/// Looks up `name` in `entries`. `list` is the pack's top-level key that holds them, for the error.
pub fn look_up<'a, T>(list: &str, entries: &'a IndexMap<String, T>, name: &str) -> Result<&'a T, String> {
    entries.get(name).ok_or_else(|| format!("{name:?} is not listed under `{list}`"))
}

fn ensure_not_list_entry(field: &FieldPath) -> Result<(), String> {
    ensure(field.segments().last() != Some(&Segment::Each), "the field cannot end in `[]`")
}

fn ensure_outside_lists(field: &FieldPath) -> Result<(), String> {
    ensure(!field.crosses_list(), "the field cannot be inside a list")
}

/// The path of the field `name` beside `field`. Fails unless `name` is a single, different key.
fn sibling_path(field: &FieldPath, name: &str) -> Result<FieldPath, String> {
    let is_key = name.parse::<FieldPath>().is_ok_and(|path| path.segments().len() == 1);
    ensure(is_key && name != field.leaf(), "`to` must be the name of another field beside the old one")?;
    ensure_not_list_entry(field)?;
    Ok(field.sibling(name))
}

/// Deletes a field that the new release no longer has.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Remove {
    field: FieldPath,
    /// A sentence that tells the user what to do instead.
    instead: String,
    /// Values whose loss changes nothing.
    #[serde(default)]
    harmless: Vec<Value>,
    /// If true, a value that is not `harmless` stops the object until the user accepts the rule's id.
    #[serde(default)]
    ask: bool,
}

impl Action for Remove {
    fn into_change(self: Box<Self>, context: &RuleContext<'_>) -> Result<Change, String> {
        ensure_not_list_entry(&self.field)?;
        let discard = Discard { instead: self.instead, harmless: self.harmless, needs_acceptance: self.ask };
        let conversion = ValueConversion::Discard(discard);
        context.change_in_each_section(RelativeChange {
            old: &self.field,
            new: None,
            conversion,
            valid_in_both: true,
        })
    }
}

/// Replaces a field by the field `to` beside it.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rename {
    field: FieldPath,
    to: String,
    /// The entry under `tables` that maps old values to new ones. Without a table the value moves unchanged.
    table: Option<String>,
    /// The members that pair a list entry in the spec with its entry in status.
    #[serde(default)]
    match_by: Vec<String>,
    /// Set this if the old release also has the field `to`, so that manifests can be converted before the upgrade.
    #[serde(default)]
    in_both: bool,
}

impl Action for Rename {
    fn into_change(self: Box<Self>, context: &RuleContext<'_>) -> Result<Change, String> {
        let conversion = match self.table {
            Some(name) => {
                let table = look_up("tables", context.tables, &name)?.clone();
                ValueConversion::Lookup(Lookup { name, table, match_by: self.match_by })
            }
            None => ValueConversion::Mapping(Mapping::default()),
        };
        let new = sibling_path(&self.field, &self.to)?;
        context.change_in_each_section(RelativeChange {
            old: &self.field,
            new: Some(&new),
            conversion,
            valid_in_both: self.in_both,
        })
    }
}

/// Moves a field to another name or another parent, within the same list entry.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Move {
    field: FieldPath,
    to: FieldPath,
    /// What each old value becomes. Without this, any value moves as it is.
    #[serde(default)]
    values: Vec<Pair>,
    /// The old field's default, which the API server fills in. If both fields are set, the default gives way.
    default: Option<Value>,
    /// Set this if the old release also has the field `to`, so that manifests can be converted before the upgrade.
    #[serde(default)]
    in_both: bool,
}

impl Action for Move {
    fn into_change(self: Box<Self>, context: &RuleContext<'_>) -> Result<Change, String> {
        // For `a[].b` and `a[].c.d`, the shared prefix is `a[]`, and the rests are `b` and `c.d`.
        let shared = self.field.common_prefix(&self.to);
        let (Some(old_rest), Some(new_rest)) = (self.field.below(&shared), self.to.below(&shared)) else {
            return Err("`field` and `to` cannot be the same, or lie inside each other".to_owned());
        };
        ensure(
            !old_rest.crosses_list() && !new_rest.crosses_list(),
            "`field` and `to` must lie in the same lists; for a list of one, `retype` it first",
        )?;
        let mapping = Mapping { pairs: self.values, default: self.default };
        ensure(
            mapping.default.is_none() || mapping.default_translated_to(Side::After).is_some(),
            "`default` is not among the old `values`",
        )?;
        let conversion = ValueConversion::Mapping(mapping);
        context.change_in_each_section(RelativeChange {
            old: &self.field,
            new: Some(&self.to),
            conversion,
            valid_in_both: self.in_both,
        })
    }
}

/// Asks the user to replace a plain-text field by the Secret reference `to` beside it.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Secret {
    field: FieldPath,
    to: String,
}

impl Action for Secret {
    fn into_change(self: Box<Self>, context: &RuleContext<'_>) -> Result<Change, String> {
        // Only validate `to`. The value does not move there, so the change has no new path.
        sibling_path(&self.field, &self.to)?;
        let conversion = ValueConversion::Secret(values::Secret { reference: self.to });
        context.change_in_each_section(RelativeChange {
            old: &self.field,
            new: None,
            conversion,
            valid_in_both: false,
        })
    }
}

/// Converts a field to one object with typed members. The object goes into a list of one, unless the new schema has
/// a plain object there.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Reshape {
    field: FieldPath,
    was: OldShape,
    shape: String,
}

impl Action for Reshape {
    fn into_change(self: Box<Self>, context: &RuleContext<'_>) -> Result<Change, String> {
        let shape = look_up("shapes", context.shapes, &self.shape)?.clone();
        if self.was == OldShape::List {
            context.ensure_not_in_place("`was: list`")?;
        }
        ensure_outside_lists(&self.field)?;
        let reshape = values::Reshape { was: self.was, shape, becomes: JsonType::List };
        context.change_of_value(&self.field, ValueConversion::Reshape(reshape))
    }
}

/// Declares a new field that holds one object. The object goes into a list of one, unless the new schema has a plain
/// object there.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Block {
    field: FieldPath,
}

impl Action for Block {
    fn into_change(self: Box<Self>, context: &RuleContext<'_>) -> Result<Change, String> {
        ensure_outside_lists(&self.field)?;
        context
            .change_of_value(&self.field, ValueConversion::Block(values::Block { becomes: JsonType::List }))
    }
}

/// Converts a field to another type: between a list of one and its entry, or between two scalar types.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Retype {
    field: FieldPath,
    from: JsonType,
    to: JsonType,
    /// When given, nothing is converted: a value of the old type stops with this sentence.
    instead: Option<String>,
}

impl Action for Retype {
    fn into_change(self: Box<Self>, context: &RuleContext<'_>) -> Result<Change, String> {
        let Self { field, from, to, instead } = *self;
        // An object and a map are both JSON objects, so a converted value could not be told from an old one.
        let has_members = |form: JsonType| matches!(form, JsonType::Object | JsonType::Map);
        let types_look_alike = from == to || (has_members(from) && has_members(to));
        ensure(!types_look_alike, "no value shows whether it is of the type `from` or `to`; use `stop`")?;
        let retype = values::Retype { from, to, manual_fix: instead };
        let is_between_scalars = from.is_scalar() && to.is_scalar();
        let is_between_list_and_entry =
            retype.wraps_or_unwraps_list() && from != JsonType::Any && to != JsonType::Any;
        ensure(
            is_between_scalars || is_between_list_and_entry || retype.manual_fix.is_some(),
            "only scalars, and a list of one and its entry, convert; say in `instead` what users do",
        )?;
        if retype.wraps_or_unwraps_list() {
            ensure_not_list_entry(&field)?;
        }
        context.change_of_value(&field, ValueConversion::Retype(retype))
    }
}

/// Rewrites a string by a regular expression, where the new release spells it differently.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rewrite {
    field: FieldPath,
    pattern: Pattern,
    to: String,
    /// Describes a valid value, for the error message. When given, a spec value that does not match is an error.
    expected: Option<String>,
    /// An old value that matches `pattern`. `rules verify` puts it into the objects that it generates.
    example: Option<String>,
}

impl Action for Rewrite {
    fn into_change(self: Box<Self>, context: &RuleContext<'_>) -> Result<Change, String> {
        context.ensure_not_in_place("this action")?;
        let Self { field, pattern, to, expected, example } = *self;
        context.change_of_value(
            &field,
            ValueConversion::Rewrite(values::Rewrite { pattern, to, expected, example }),
        )
    }
}

/// Stops an object whose value matches `pattern`, because the new release has no counterpart for that value.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Refuse {
    field: FieldPath,
    pattern: Pattern,
    instead: String,
}

impl Action for Refuse {
    fn into_change(self: Box<Self>, context: &RuleContext<'_>) -> Result<Change, String> {
        context.ensure_not_in_place("this action")?;
        let check = Check { fails_on: FailsOn::Matching(self.pattern), instead: self.instead };
        context.change_of_value(&self.field, ValueConversion::Check(check))
    }
}

/// Stops each object that sets `field` to a value that `unless` does not allow, until the user accepts the rule's id.
/// Without `field`, stops every object of the kind.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Stop {
    field: Option<FieldPath>,
    unless: Option<Box<Limits>>,
    instead: String,
}

impl Action for Stop {
    fn into_change(self: Box<Self>, context: &RuleContext<'_>) -> Result<Change, String> {
        let Self { field, unless, instead } = *self;
        let Some(field) = field else {
            ensure(unless.is_none(), "`unless` needs a `field`")?;
            return Ok(Change::Kind(KindChange::Stop { instead }));
        };
        let stops = unless.map_or(FailsOn::Any, FailsOn::Outside);
        context.change_of_value(&field, ValueConversion::Check(Check { fails_on: stops, instead }))
    }
}

/// Copies a field's observed value from status into the spec, if the spec does not set the field.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Inherit {
    field: FieldPath,
}

impl Action for Inherit {
    fn into_change(self: Box<Self>, context: &RuleContext<'_>) -> Result<Change, String> {
        context.ensure_not_in_place("this action")?;
        ensure_outside_lists(&self.field)?;
        context.change_of_value(&self.field, ValueConversion::Inherit(values::Inherit))
    }
}

/// Requires a field to be set wherever its parent is set.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Require {
    field: FieldPath,
    /// The value to fill in. Without a default, the rule stops an object that lacks the field.
    default: Option<Value>,
    /// If true, an object may lack the field if it sets it in `initProvider`, or if its management policies allow
    /// neither create nor update.
    #[serde(default)]
    parameter: bool,
}

impl Action for Require {
    fn into_change(self: Box<Self>, context: &RuleContext<'_>) -> Result<Change, String> {
        ensure_not_list_entry(&self.field)?;
        let require = values::Require { default: self.default, is_parameter: self.parameter };
        context.change_of_value(&self.field, ValueConversion::Require(require))
    }
}

// `Replace` and `Rebuild` change a whole kind. The engine uses their settings as they are deserialized.
impl Action for Replace {
    fn into_change(self: Box<Self>, _: &RuleContext<'_>) -> Result<Change, String> {
        Ok(Change::Kind(KindChange::Replace(self)))
    }
}

impl Action for Rebuild {
    fn into_change(self: Box<Self>, _: &RuleContext<'_>) -> Result<Change, String> {
        ensure(!self.paths().any(FieldPath::crosses_list), "the paths of `rebuild` cannot lead into a list")?;
        Ok(Change::Kind(KindChange::Rebuild(self)))
    }
}
