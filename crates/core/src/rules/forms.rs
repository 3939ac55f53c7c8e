//! Adapts a rule pack to a provider release's schemas. By default, `block` and `reshape` rules write their field as a
//! list of one object (`[{a: 1}]`). If the schema has a plain object there (`{a: 1}`), they write that instead.

use std::borrow::Cow;

use super::{Kind, Pack};
use crate::base::FieldPath;
use crate::change::values::{OldShape, reason_for_form};
use crate::change::{Change, JsonType, Rule, ValueConversion};

impl Pack {
    /// The pack with `block` and `reshape` rules set to write a plain object where `form_in_schema` returns `Object`.
    pub fn adapted_to_schema_forms(
        &self,
        form_in_schema: impl Fn(&Kind, &FieldPath) -> Option<JsonType>,
    ) -> Cow<'_, Self> {
        let mut pack = Cow::Borrowed(self);
        for (position, rule) in self.rules.iter().enumerate() {
            if self.needs_plain_object(rule, &form_in_schema) {
                make_rule_write_plain_object(&mut pack.to_mut().rules[position]);
            }
        }
        pack
    }

    /// Whether `rule` is a `block` or `reshape` rule whose field is a plain object in the schema of any of its kinds.
    fn needs_plain_object(
        &self,
        rule: &Rule,
        form_in_schema: &impl Fn(&Kind, &FieldPath) -> Option<JsonType>,
    ) -> bool {
        for change in rule.field_changes().filter(|change| change.single_object_form().is_some()) {
            for key in &rule.kinds {
                let kind = &self.kinds[key];
                // The conversion webhook of a kind with a new version always writes lists.
                if kind.new_version.is_some() {
                    continue;
                }
                let kind_after_upgrade = self.succession_from(kind).map_or(kind, |succession| succession.new);
                if form_in_schema(kind_after_upgrade, change.old) == Some(JsonType::Object) {
                    return true;
                }
            }
        }
        false
    }
}

/// Makes a `block` or `reshape` rule write its field as a plain object.
fn make_rule_write_plain_object(rule: &mut Rule) {
    let Change::Field { conversion, .. } = &mut rule.change else { return };
    match conversion {
        ValueConversion::Block(block) => block.becomes = JsonType::Object,
        ValueConversion::Reshape(reshape) => reshape.becomes = JsonType::Object,
        _ => {}
    }
    // Messages quote `rule.why`, which would still say that the field is now a list. The exception is a `reshape`
    // of a field that was a list already: its reason is about the members.
    let was_list = matches!(conversion, ValueConversion::Reshape(reshape) if reshape.was == OldShape::List);
    if !was_list {
        reason_for_form(JsonType::Object).clone_into(&mut rule.why);
    }
}
