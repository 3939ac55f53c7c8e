//! The actions of a rule pack, such as `remove` or `rename`. Each rule has one. `Action::lower` validates the action's
//! settings and converts it to a [`Change`], which the engine applies. A field path is relative to each of the rule's
//! sections, such as `spec.forProvider`. An action that "stops" an object reports an error instead of converting it.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use crate::base::{FieldPath, Segment};
use crate::change::values::{
    self, Check, Discard, Limits, Lookup, Mapping, OldShape, Pair, Shape, Stops, Table,
};
use crate::change::{
    Change, FieldPaths, Form, KindChange, Pattern, Rebuild, Replace, Section, Side, ValueConversion,
};

pub trait Action {
    /// Validates the action and converts it. The error says what is wrong with the rule.
    fn lower(self: Box<Self>, scope: &Scope<'_>) -> Result<Change, String>;
}

/// The parts of its rule and of the pack that an action reads.
pub struct Scope<'a> {
    pub sections: &'a [Section],
    /// Whether any kind of the rule is neither replaced nor given a new API version.
    pub is_in_place: bool,
    pub tables: &'a IndexMap<String, Table>,
    pub shapes: &'a IndexMap<String, Arc<Shape>>,
}

impl Scope<'_> {
    /// Builds a field change for each of the rule's sections. `old` and `new` are relative to a section.
    fn change(
        &self,
        old: &FieldPath,
        new: Option<&FieldPath>,
        conversion: ValueConversion,
        valid_in_both: bool,
    ) -> Result<Change, String> {
        ensure(!self.sections.is_empty(), "`in` is empty")?;
        let sections = Section::EVERY.into_iter().filter(|section| self.sections.contains(section));
        let paths = sections.map(|section| FieldPaths {
            section,
            old: section.path().join(old),
            new: new.map(|new| section.path().join(new)),
        });
        Ok(Change::Field { paths: paths.collect(), conversion, valid_in_both })
    }

    fn change_of_value(&self, field: &FieldPath, conversion: ValueConversion) -> Result<Change, String> {
        self.change(field, Some(field), conversion, false)
    }

    /// Rejects the action for a kind that changes in place. The action changes only values, so the kind's CRD would
    /// not show whether the installed provider expects the old values or the new.
    fn ensure_not_in_place(&self, what: &str) -> Result<(), String> {
        let why =
            format!("{what} works only on kinds that a `replace` rule covers, or that have a `newVersion`");
        ensure(!self.is_in_place, &why)
    }
}

pub fn ensure(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

/// The entry of that name under the pack's top-level key `list`.
pub fn listed<'a, T>(list: &str, entries: &'a IndexMap<String, T>, name: &str) -> Result<&'a T, String> {
    entries.get(name).ok_or_else(|| format!("{name:?} is not listed under `{list}`"))
}

fn ensure_whole_field(field: &FieldPath) -> Result<(), String> {
    ensure(field.segments().last() != Some(&Segment::Each), "the field cannot end in `[]`")
}

fn ensure_outside_lists(field: &FieldPath) -> Result<(), String> {
    ensure(!field.crosses_list(), "the field cannot be inside a list")
}

/// The path of the field `name` beside `field`. Fails unless `name` is a single, different key.
fn sibling(field: &FieldPath, name: &str) -> Result<FieldPath, String> {
    let is_key = name.parse::<FieldPath>().is_ok_and(|path| path.segments().len() == 1);
    ensure(is_key && name != field.leaf(), "`to` must be the name of another field beside the old one")?;
    ensure_whole_field(field)?;
    Ok(field.sibling(name))
}

/// The field is gone.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Remove {
    field: FieldPath,
    /// A sentence for the user.
    instead: String,
    /// Values whose loss changes nothing.
    #[serde(default)]
    harmless: Vec<Value>,
    /// Any other value stops the object, until the rule's id is accepted.
    #[serde(default)]
    ask: bool,
}

impl Action for Remove {
    fn lower(self: Box<Self>, scope: &Scope<'_>) -> Result<Change, String> {
        ensure_whole_field(&self.field)?;
        let discard = Discard { instead: self.instead, harmless: self.harmless, asks: self.ask };
        scope.change(&self.field, None, ValueConversion::Discard(discard), true)
    }
}

/// The field is replaced by a sibling.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rename {
    field: FieldPath,
    to: String,
    /// Where the sibling's value is looked up. Without a table this is a `move`.
    table: Option<String>,
    /// The members that pair a list entry in the spec with its entry in status.
    #[serde(default)]
    match_by: Vec<String>,
    /// The old release has the sibling too.
    #[serde(default)]
    in_both: bool,
}

impl Action for Rename {
    fn lower(self: Box<Self>, scope: &Scope<'_>) -> Result<Change, String> {
        let conversion = match self.table {
            Some(name) => {
                let table = listed("tables", scope.tables, &name)?.clone();
                ValueConversion::Lookup(Lookup { name, table, match_by: self.match_by })
            }
            None => ValueConversion::Mapping(Mapping::default()),
        };
        scope.change(&self.field, Some(&sibling(&self.field, &self.to)?), conversion, self.in_both)
    }
}

/// The field has another name or another parent, within the same list entry.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Move {
    field: FieldPath,
    to: FieldPath,
    /// What each old value becomes. Without this, any value moves as it is.
    #[serde(default)]
    values: Vec<Pair>,
    /// The old value that the API server fills in.
    default: Option<Value>,
    /// The old release has `to` as well.
    #[serde(default)]
    in_both: bool,
}

impl Action for Move {
    fn lower(self: Box<Self>, scope: &Scope<'_>) -> Result<Change, String> {
        let shared = self.field.shared_with(&self.to);
        let [Some(old_rest), Some(new_rest)] = [&self.field, &self.to].map(|path| path.below(&shared)) else {
            return Err("`field` and `to` cannot be the same, or lie inside each other".to_owned());
        };
        ensure(
            !old_rest.crosses_list() && !new_rest.crosses_list(),
            "`field` and `to` must lie in the same lists; for a list of one, `retype` it first",
        )?;
        let mapping = Mapping { pairs: self.values, default: self.default };
        ensure(
            mapping.default.is_none() || mapping.default_on(Side::After).is_some(),
            "`default` is not among the old `values`",
        )?;
        scope.change(&self.field, Some(&self.to), ValueConversion::Mapping(mapping), self.in_both)
    }
}

/// A plain value is replaced by the Secret reference `to`.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Secret {
    field: FieldPath,
    to: String,
}

impl Action for Secret {
    fn lower(self: Box<Self>, scope: &Scope<'_>) -> Result<Change, String> {
        sibling(&self.field, &self.to)?;
        scope.change(&self.field, None, ValueConversion::Secret(values::Secret { reference: self.to }), false)
    }
}

/// The field becomes one object with typed members, in a list unless the new schema has none.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Reshape {
    field: FieldPath,
    was: OldShape,
    shape: String,
}

impl Action for Reshape {
    fn lower(self: Box<Self>, scope: &Scope<'_>) -> Result<Change, String> {
        let shape = listed("shapes", scope.shapes, &self.shape)?.clone();
        if self.was == OldShape::List {
            scope.ensure_not_in_place("`was: list`")?;
        }
        ensure_outside_lists(&self.field)?;
        let reshape = values::Reshape { was: self.was, shape, becomes: Form::List };
        scope.change_of_value(&self.field, ValueConversion::Reshape(reshape))
    }
}

/// A new field holds one object, in a list unless the new schema has none.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Block {
    field: FieldPath,
}

impl Action for Block {
    fn lower(self: Box<Self>, scope: &Scope<'_>) -> Result<Change, String> {
        ensure_outside_lists(&self.field)?;
        scope.change_of_value(&self.field, ValueConversion::Block(values::Block { becomes: Form::List }))
    }
}

/// The field has another type: a list of one and its entry, or two scalars.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Retype {
    field: FieldPath,
    from: Form,
    to: Form,
    /// When given, nothing is converted: a value of the old type stops with this sentence.
    instead: Option<String>,
}

impl Action for Retype {
    fn lower(self: Box<Self>, scope: &Scope<'_>) -> Result<Change, String> {
        let Self { field, from, to, instead } = *self;
        let has_members = |form| [Form::Object, Form::Map].contains(&form);
        let look_alike = from == to || (has_members(from) && has_members(to));
        ensure(!look_alike, "no value shows whether it is of the type `from` or `to`; use `stop`")?;
        let retype = values::Retype { from, to, instead };
        let converts =
            (from.is_scalar() && to.is_scalar()) || (retype.rewraps() && ![from, to].contains(&Form::Any));
        ensure(
            converts || retype.instead.is_some(),
            "only scalars, and a list of one and its entry, convert; say in `instead` what users do",
        )?;
        if retype.rewraps() {
            ensure_whole_field(&field)?;
        }
        scope.change_of_value(&field, ValueConversion::Retype(retype))
    }
}

/// A string is spelled differently.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rewrite {
    field: FieldPath,
    pattern: Pattern,
    to: String,
    /// When given, a value that does not match needs a decision, and this says what would match.
    expected: Option<String>,
    /// An old value that matches, for `rules verify`.
    example: Option<String>,
}

impl Action for Rewrite {
    fn lower(self: Box<Self>, scope: &Scope<'_>) -> Result<Change, String> {
        scope.ensure_not_in_place("this action")?;
        let Self { field, pattern, to, expected, example } = *self;
        scope.change_of_value(
            &field,
            ValueConversion::Rewrite(values::Rewrite { pattern, to, expected, example }),
        )
    }
}

/// The values that match have no counterpart.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Refuse {
    field: FieldPath,
    pattern: Pattern,
    instead: String,
}

impl Action for Refuse {
    fn lower(self: Box<Self>, scope: &Scope<'_>) -> Result<Change, String> {
        scope.ensure_not_in_place("this action")?;
        let check = Check { stops: Stops::Matching(self.pattern), instead: self.instead };
        scope.change_of_value(&self.field, ValueConversion::Check(check))
    }
}

/// A person has to look at each object that uses the field, or at each object of the kind.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Stop {
    field: Option<FieldPath>,
    unless: Option<Box<Limits>>,
    instead: String,
}

impl Action for Stop {
    fn lower(self: Box<Self>, scope: &Scope<'_>) -> Result<Change, String> {
        let Self { field, unless, instead } = *self;
        let Some(field) = field else {
            ensure(unless.is_none(), "`unless` needs a `field`")?;
            return Ok(Change::Kind(KindChange::Stop { instead }));
        };
        let stops = unless.map_or(Stops::Any, Stops::Outside);
        scope.change_of_value(&field, ValueConversion::Check(Check { stops, instead }))
    }
}

/// A field that the spec lacks takes the observed value.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Inherit {
    field: FieldPath,
}

impl Action for Inherit {
    fn lower(self: Box<Self>, scope: &Scope<'_>) -> Result<Change, String> {
        scope.ensure_not_in_place("this action")?;
        ensure_outside_lists(&self.field)?;
        scope.change_of_value(&self.field, ValueConversion::Inherit(values::Inherit))
    }
}

/// The field has to be set wherever its parent is.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Require {
    field: FieldPath,
    /// Without one, an object that lacks the field stops.
    default: Option<Value>,
    /// Excuses an object that has the field in `initProvider`, or that neither creates nor updates.
    #[serde(default)]
    parameter: bool,
}

impl Action for Require {
    fn lower(self: Box<Self>, scope: &Scope<'_>) -> Result<Change, String> {
        ensure_whole_field(&self.field)?;
        let require = values::Require { default: self.default, is_parameter: self.parameter };
        scope.change_of_value(&self.field, ValueConversion::Require(require))
    }
}

impl Action for Replace {
    fn lower(self: Box<Self>, _: &Scope<'_>) -> Result<Change, String> {
        Ok(Change::Kind(KindChange::Replace(self)))
    }
}

impl Action for Rebuild {
    fn lower(self: Box<Self>, _: &Scope<'_>) -> Result<Change, String> {
        ensure(!self.paths().any(FieldPath::crosses_list), "the paths of `rebuild` cannot lead into a list")?;
        Ok(Change::Kind(KindChange::Rebuild(self)))
    }
}
