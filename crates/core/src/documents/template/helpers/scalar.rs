//! Writes the helpers (named Go templates) that convert a single value during rendering. A helper's body is a list of
//! actions, each a `{{ ... }}` without the braces. Every body has this structure:
//!
//! ```text
//! $value := THE INPUT, AS TEXT WITHOUT QUOTES
//! if $value
//!   ACTIONS THAT REPLACE $value, OR FAIL THE RENDERING
//! end
//! $value
//! ```

use super::{Helper, HelperWriter, INPUT_AS_TEXT, fail_if, go_string, to_actions};
use crate::base::{FieldPath, escaped_scalar};
use crate::change::values::{Check, Decision, FailsOn, Lookup, Member, MemberType, Rewrite, Shape};
use crate::change::{FieldChange, ValueConversion};
use crate::documents::effect;

impl HelperWriter<'_, '_> {
    /// Defines the helper that applies a scalar field's lookups, rewrites and checks. `None` for any other conversion.
    pub(super) fn define_scalar_helper(&mut self, field: &FieldPath) -> Option<Helper> {
        let mut actions = Vec::new();
        for change in self.applicable_changes().filter(|change| change.old == field) {
            match change.conversion {
                ValueConversion::Lookup(lookup) => actions.extend(self.lookup_actions(change, lookup)?),
                ValueConversion::Rewrite(rewrite) => actions.extend(rewrite_actions(field, rewrite)),
                // Values that match the pattern are refused. `instead` is the advice for the user.
                ValueConversion::Check(Check { fails_on: FailsOn::Matching(pattern), instead }) => {
                    let condition = format!("regexMatch {} $value", go_string(pattern.0.as_str()));
                    let problem = format!("cannot stay: {}", change.rule.why);
                    actions.extend(fail_if(&condition, field, &problem, instead));
                }
                _ => return None,
            }
        }
        Some(Helper { name: self.store_helper(field, wrap_in_read_and_print(actions)), prints_number: false })
    }

    /// The actions that translate `$value` by a table, such as `us-east-1` to `us-east`. A value that is new already
    /// stays, and any other fails the rendering. `None` if a helper cannot print the new values.
    fn lookup_actions(&self, change: FieldChange<'_>, lookup: &Lookup) -> Option<Vec<String>> {
        // The helper prints values unquoted, so give up if any new value needs quotes.
        if lookup.table.values().any(|new| escaped_scalar(new) != *new) {
            return None;
        }
        let new_key = change.new?.leaf();
        let helper_name = self.helper_name(change.old);
        let problem = format!("is not in the table of {}", lookup.name);
        let fix = format!("Look up its {new_key}, and add the pair to $table in the helper {helper_name}.");

        let mut actions = vec![declare_dictionary("$table", &lookup.table)];
        actions.push("$new := get $table $value | default $value".to_owned());
        actions.extend(fail_if("not (has $new (values $table))", change.old, &problem, &fix));
        actions.push("$value = $new".to_owned());
        Some(actions)
    }

    /// Defines the helper for one member of the object `parent`, such as `dayOfWeek` in `updates`. The helper handles
    /// values that are no longer offered, turns words such as `Monday` into numbers, and validates the result.
    pub(super) fn define_member_helper(
        &mut self,
        parent: &FieldPath,
        shape: &Shape,
        name: &str,
        member: &Member,
    ) -> Helper {
        let field = parent.key(name);
        let mut actions = Vec::new();
        for decision in shape.decisions.iter().filter(|decision| decision.member == name) {
            actions.extend(self.decision_actions(&field, decision));
        }
        actions.extend(word_actions(member));

        let is_number = member.value_type == MemberType::Number;
        let fix = format!("Write {}.", effect::describe_allowed_values(member));
        if is_number {
            actions.extend(fail_if(&invalid_number_condition(member), &field, "is not allowed", &fix));
            actions.push("$value = atoi $value | toString".to_owned());
        } else if !member.values.is_empty() {
            actions.extend(fail_if("not (hasKey $words (lower $value))", &field, "is not allowed", &fix));
        }
        Helper { name: self.store_helper(&field, wrap_in_read_and_print(actions)), prints_number: is_number }
    }

    /// The actions for a value that is no longer offered, such as `monthly`. They replace it if the user has agreed to
    /// that, as with `--accept`, and otherwise fail the rendering.
    fn decision_actions(&self, field: &FieldPath, decision: &Decision) -> Vec<String> {
        let condition = format!("eq (lower $value) {}", go_string(&decision.value.to_lowercase()));
        if self.context.accepts(&decision.id) {
            let new_value = go_string(&decision.becomes);
            return to_actions([&format!("if {condition}"), &format!("$value = {new_value}"), "end"]);
        }
        let problem = format!("cannot stay: {}", decision.why);
        let fix = format!("Write {}.", decision.becomes);
        fail_if(&condition, field, &problem, &fix)
    }
}

/// Surrounds `actions` with those that read the input into `$value` and print it, as the module's header shows.
fn wrap_in_read_and_print(actions: Vec<String>) -> Vec<String> {
    let read_input = format!(r#"$value := {INPUT_AS_TEXT} | trimAll "\"' ""#);
    [to_actions([&read_input, "if $value"]), actions, to_actions(["end", "$value"])].concat()
}

/// The actions that rewrite `$value` by a regular expression, such as `mysql/8.0.30` to `mysql/8`.
fn rewrite_actions(field: &FieldPath, rewrite: &Rewrite) -> Vec<String> {
    let pattern = go_string(rewrite.pattern.0.as_str());
    let mut actions = Vec::new();
    if let Some(expected) = &rewrite.expected {
        let condition = format!("not (regexMatch {pattern} $value)");
        let fix = format!("Write {expected}.");
        actions.extend(fail_if(&condition, field, "cannot be converted", &fix));
    }
    actions.push(format!("$value = regexReplaceAll {pattern} $value {}", go_string(&rewrite.to)));
    actions
}

/// The actions that declare `$words`, and replace one of the member's words in any letter case: `Monday` by `1`, or
/// `WEEKLY` by `weekly`. Empty if the member has no words.
fn word_actions(member: &Member) -> Vec<String> {
    let mut words = Vec::new();
    for (word, number) in &member.names {
        words.push((word.to_lowercase(), number.to_string()));
    }
    for word in &member.values {
        words.push((word.to_lowercase(), word.clone()));
    }
    if words.is_empty() {
        return Vec::new();
    }
    vec![
        declare_dictionary("$words", words),
        "$value = get $words (lower $value) | default $value".to_owned(),
    ]
}

/// A condition that holds unless `$value` is an integer within the member's limits.
fn invalid_number_condition(member: &Member) -> String {
    let mut tests = vec![r#"(not (regexMatch "^-?[0-9]+$" $value))"#.to_owned()];
    if let Some(min) = member.min {
        tests.push(format!("(lt (atoi $value) {min})"));
    }
    if let Some(max) = member.max {
        tests.push(format!("(gt (atoi $value) {max})"));
    }
    format!("or {}", tests.join(" "))
}

/// The action `VARIABLE := dict "KEY" "VALUE" ...`, with each pair on a line of its own.
fn declare_dictionary<S: AsRef<str>>(variable: &str, pairs: impl IntoIterator<Item = (S, S)>) -> String {
    let mut action = format!("{variable} := dict");
    for (key, value) in pairs {
        action.extend(["\n", &go_string(key.as_ref()), " ", &go_string(value.as_ref())]);
    }
    action
}
