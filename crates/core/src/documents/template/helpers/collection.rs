//! Writes the helpers (named Go templates) that convert a map or a list during rendering. A helper's body is a list of
//! actions, each a `{{ ... }}` without the braces. "The dot" is Go's current value, `.`. Every body has three parts:
//!
//! 1. Parse the input text as YAML into the map `{value: INPUT}`, and make that the dot. The extra map is needed
//!    because a template can change a value only by calling `set` on the map that holds it.
//! 2. For each changed field, descend to the map that holds it (`descent_actions`), and convert it in place
//!    (`field_actions`).
//! 3. Print the result.
//!
//! A reshaped field, such as `updates`, is one that becomes a single object with typed members, maybe in a list of one.
//! Its `Shape` lists those members.

use super::{Helper, HelperWriter, INPUT_AS_TEXT, fail_if, go_string, to_actions};
use crate::base::{FieldPath, Segment, join};
use crate::change::values::Shape;
use crate::change::{FieldChange, JsonType, ValueConversion};

/// The key under which `wrap_in_read_and_print` puts the helper's input.
const INPUT_KEY: &str = "value";

impl HelperWriter<'_, '_> {
    /// Defines the helper that converts every changed field at or below `container`. `None` if a template cannot
    /// express one of the changes.
    pub(super) fn define_collection_helper(&mut self, container: &FieldPath) -> Option<Helper> {
        let mut actions = Vec::new();
        let mut converted_fields = Vec::new();
        for change in self.applicable_changes().filter(|change| change.old.is_within(container)) {
            // A field can have several rules. Its scalar helper applies them all, so call that only once.
            if converted_fields.contains(&change.old) {
                continue;
            }
            converted_fields.push(change.old);
            let steps_to_field = &change.old.segments()[container.segments().len()..];
            actions.extend(self.descent_actions(change, INPUT_KEY, steps_to_field)?);
        }
        Some(Helper {
            name: self.store_helper(container, wrap_in_read_and_print(actions)),
            prints_number: false,
        })
    }

    /// Defines the helper for `entry`, such as `updates[]`, which is the one entry of the reshaped field `list`.
    pub(super) fn define_entry_helper(
        &mut self,
        entry: &FieldPath,
        list: &FieldPath,
        shape: &Shape,
    ) -> Helper {
        // The user's template has the dash already, so the helper prints a plain object.
        let actions = self.reshape_actions(list, shape, INPUT_KEY, JsonType::Object);
        Helper { name: self.store_helper(entry, wrap_in_read_and_print(actions)), prints_number: false }
    }

    /// The actions that follow `steps` from the dot's key `key`, and convert the field that they lead to. For the key
    /// `bucketAccess` and the steps `[].cluster`, they are:
    ///
    /// ```text
    /// if kindIs "slice" (index . "bucketAccess")
    ///   range index . "bucketAccess"
    ///     ACTIONS THAT CONVERT THE KEY "cluster"
    ///   end
    /// end
    /// ```
    fn descent_actions(
        &mut self,
        change: FieldChange<'_>,
        key: &str,
        steps: &[Segment],
    ) -> Option<Vec<String>> {
        let value = format!("index . {}", go_string(key));
        let if_map = format!(r#"if kindIs "map" ({value})"#);
        let if_list = format!(r#"if kindIs "slice" ({value})"#);
        match steps {
            [] => self.field_actions(change, key),
            // A list of scalars is rebuilt from its converted entries. Two may convert to the same value, hence `uniq`.
            [Segment::Each] => {
                let helper_name = go_string(&self.define_scalar_helper(change.old)?.name);
                Some(to_actions([
                    &if_list,
                    "$entries := list",
                    &format!("range {value}"),
                    &format!("$entries = append $entries (include {helper_name} .)"),
                    "end",
                    &format!("$_ := set . {} (uniq $entries)", go_string(key)),
                    "end",
                ]))
            }
            [Segment::Key(inner_key), rest @ ..] => {
                let mut actions = vec![if_map, format!("with {value}")];
                actions.extend(self.descent_actions(change, inner_key, rest)?);
                actions.extend(to_actions(["end", "end"]));
                Some(actions)
            }
            [Segment::Each, Segment::Key(inner_key), rest @ ..] => {
                let mut actions = vec![if_list, format!("range {value}")];
                actions.extend(self.descent_actions(change, inner_key, rest)?);
                actions.extend(to_actions(["end", "end"]));
                Some(actions)
            }
            [Segment::Each, Segment::Each, ..] => None,
        }
    }

    /// The actions that apply `change` to the dot's key `key`. `None` if a template cannot express the change.
    fn field_actions(&mut self, change: FieldChange<'_>, key: &str) -> Option<Vec<String>> {
        match change.conversion {
            // A removed field that may be deleted without asking the user.
            ValueConversion::Discard(discard) if !discard.needs_acceptance => Some(vec![unset_action(key)]),
            ValueConversion::Reshape(reshape) => {
                Some(self.reshape_actions(change.old, &reshape.shape, key, reshape.becomes))
            }
            // A `Block` is a new field that holds one object. Input written for the old provider never has it.
            ValueConversion::Block(_) => Some(Vec::new()),
            _ => self.scalar_field_actions(change, key),
        }
    }

    /// The actions that pass the dot's key `key` through its scalar helper, and store the result under the new key:
    /// `{cluster: us-east-1}` becomes `{region: us-east}`. `None` if the field leaves its map.
    fn scalar_field_actions(&mut self, change: FieldChange<'_>, key: &str) -> Option<Vec<String>> {
        let new_path = change.new?;
        if new_path.parent() != change.old.parent() {
            return None;
        }
        let helper_name = go_string(&self.define_scalar_helper(change.old)?.name);
        let old_key = go_string(key);
        let new_key = go_string(new_path.leaf());
        let is_renamed = change.removes_old_field();

        let mut actions = vec![
            format!("if index . {old_key}"),
            format!("$value := include {helper_name} (index . {old_key})"),
        ];
        if is_renamed {
            // The input may have the new key as well. The two values then have to agree.
            let condition = format!("ne $value (index . {new_key} | default $value)");
            let problem = format!("contradicts `{}`", new_path.leaf());
            let fix = format!("Keep only `{}`, with the right value.", new_path.leaf());
            actions.extend(fail_if(&condition, change.old, &problem, &fix));
        }
        actions.extend(to_actions([&format!("$_ := set . {new_key} $value"), "end"]));
        if is_renamed {
            actions.push(unset_action(key));
        }
        Some(actions)
    }

    /// The actions that rebuild the dot's key `key` with converted member names and values. An unknown member fails
    /// the rendering. `{day_of_week: monday}` becomes `{dayOfWeek: 1}`, inside a list of one if `form` is `List`.
    fn reshape_actions(
        &mut self,
        field: &FieldPath,
        shape: &Shape,
        key: &str,
        form: JsonType,
    ) -> Vec<String> {
        let quoted_key = go_string(key);
        // Read the old object, which may be in a list of one.
        let mut actions = to_actions([
            &format!("if index . {quoted_key}"),
            &format!("$value := index . {quoted_key}"),
            r#"if and (kindIs "slice" $value) (eq (len $value) 1)"#,
            "$value = first $value",
            "end",
        ]);
        let is_no_map = r#"not (kindIs "map" $value)"#;
        actions.extend(fail_if(is_no_map, field, "is not one object", "Write a list of one."));

        actions.extend(to_actions(["$old := $value", "$new := dict", "range $key, $value := $old"]));
        actions.extend(self.copy_member_actions(field, shape));
        actions.push("end".to_owned());

        let new_value = if form == JsonType::List { "(list $new)" } else { "$new" };
        actions.extend(to_actions([&format!("$_ := set . {quoted_key} {new_value}"), "end"]));
        actions
    }

    /// The actions that copy the member `$key`, with its `$value`, from `$old` to `$new`:
    ///
    /// ```text
    /// if has $key (list "dayOfWeek" "day_of_week")
    ///   with include "linode-migrate.mysql.updates.dayOfWeek" $value
    ///     $_ := set $new "dayOfWeek" (atoi .)
    ///   end
    /// else if ... THE SAME FOR EACH OTHER MEMBER
    /// else if THE KEY IS UNKNOWN
    ///   fail (print "updates has the key " (quote $key) ". Use only dayOfWeek, ...")
    /// end
    /// ```
    fn copy_member_actions(&mut self, field: &FieldPath, shape: &Shape) -> Vec<String> {
        let mut actions = Vec::new();
        for (position, (name, member)) in shape.members.iter().enumerate() {
            let helper = self.define_member_helper(field, shape, name, member);
            let keyword = if position == 0 { "if" } else { "else if" };
            let spellings = go_list(std::iter::once(name).chain(&member.old_key));
            let new_value = if helper.prints_number { "(atoi .)" } else { "." };
            actions.extend([
                format!("{keyword} has $key {spellings}"),
                format!("with include {} $value", go_string(&helper.name)),
                format!("$_ := set $new {} {new_value}", go_string(name)),
                "end".to_owned(),
            ]);
        }
        let problem = go_string(&format!("{} has the key ", field.leaf()));
        let fix = go_string(&format!(". Use only {}.", join(shape.members.keys())));
        actions.extend([
            format!("else if {}", unknown_key_condition(shape)),
            format!("fail (print {problem} (quote $key) {fix})"),
            "end".to_owned(),
        ]);
        actions
    }
}

/// Surrounds `actions` with those that parse the helper's input as YAML, and print the result. The result is JSON if
/// the input starts with a bracket, and otherwise YAML. Unchanged input is printed as it was.
fn wrap_in_read_and_print(actions: Vec<String>) -> Vec<String> {
    let read_input = to_actions([
        &format!("$text := {INPUT_AS_TEXT}"),
        r#"$root := print "value:" (nindent 2 $text) | fromYaml"#,
        "$before := toJson $root",
        "with $root",
    ]);
    let print_result = to_actions([
        "end",
        "if eq (toJson $root) $before",
        "$text",
        r#"else if regexMatch "^[[{]" $text"#,
        r#"index $root "value" | toJson"#,
        r#"else if index $root "value""#,
        r#"index $root "value" | toYaml | trim"#,
        "end",
    ]);
    [read_input, actions, print_result].concat()
}

/// The condition under which a `$key` that is no member is an error. That is `true`, with an exception for each
/// decision (a value that is no longer offered, such as `frequency: monthly`): the keys that went with that value,
/// such as `weekOfMonth`, are silently dropped if `$old` has the decision's member, here `frequency`.
fn unknown_key_condition(shape: &Shape) -> String {
    let mut condition = "true".to_owned();
    for decision in &shape.decisions {
        let dropped_keys = go_list(decision.drops.iter());
        let member = go_string(&decision.member);
        condition = format!("and ({condition}) (not (and (has $key {dropped_keys}) (hasKey $old {member})))");
    }
    condition
}

fn unset_action(key: &str) -> String {
    format!("$_ := unset . {}", go_string(key))
}

/// The expression `(list "a" "b")`.
fn go_list<'t>(texts: impl Iterator<Item = &'t String>) -> String {
    let literals: Vec<_> = texts.map(|text| go_string(text)).collect();
    format!("(list {})", literals.join(" "))
}
