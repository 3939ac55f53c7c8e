//! Adapts a rule pack to a provider release's schemas. By default, `block` and `reshape` rules write their field as a
//! list of one object. If the schema has a plain object there, the rule is changed to write that form.

use std::borrow::Cow;

use super::{Kind, Pack};
use crate::base::FieldPath;
use crate::change::values::{OldShape, why_wrapped};
use crate::change::{Change, Form, Rule, ValueConversion};

impl Pack {
    /// The pack with `block` and `reshape` rules set to write a plain object where `form_in_schema` returns `Object`.
    pub fn with_forms(&self, form_in_schema: impl Fn(&Kind, &FieldPath) -> Option<Form>) -> Cow<'_, Self> {
        let takes_object = |rule: &Rule| {
            // The conversion webhook of a kind with a new version always writes lists.
            let kinds =
                || rule.kinds.iter().map(|key| &self.kinds[key]).filter(|kind| kind.new_version.is_none());
            let new_kinds =
                || kinds().map(|kind| self.succession_from(kind).map_or(kind, |succession| succession.new));
            let mut blocks = rule.fields().filter(|change| change.wrapping().is_some());
            blocks
                .any(|change| new_kinds().any(|kind| form_in_schema(kind, change.old) == Some(Form::Object)))
        };
        let mut pack = Cow::Borrowed(self);
        for (position, _) in self.rules.iter().enumerate().filter(|(_, rule)| takes_object(rule)) {
            let Rule { change: Change::Field { conversion, .. }, why, .. } =
                &mut pack.to_mut().rules[position]
            else {
                continue;
            };
            match conversion {
                ValueConversion::Block(block) => block.becomes = Form::Object,
                ValueConversion::Reshape(reshape) => reshape.becomes = Form::Object,
                _ => {}
            }
            // Update the reason that messages give. A `was: list` rule's reason is about its members, so it stays.
            let was_list =
                matches!(conversion, ValueConversion::Reshape(reshape) if reshape.was == OldShape::List);
            if !was_list {
                why_wrapped(Form::Object).clone_into(why);
            }
        }
        pack
    }
}
