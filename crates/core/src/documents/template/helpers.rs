//! Generates helpers: named Go templates that apply a conversion rule during rendering. Each takes what an action
//! (`{{ ... }}`) would have printed, and prints the converted form, or fails the rendering if it cannot convert it.
//! They use only functions that both Helm and function-go-templating have. "The dot" is Go's current value, `.`.

use indexmap::IndexMap;
use serde_json::Value;

use crate::base::names::HELPER_PREFIX;
use crate::base::{FieldPath, Part, Segment, inline_str, is_sensitive_at, join};
use crate::change::values::{Check, Member, MemberType, Reshape, Shape, Stops};
use crate::change::{FieldChange, Form, Section, ValueConversion};
use crate::documents::{Context, effect, paths};
use crate::rules::Kind;

const HEADER: &str =
    "{{/* Written by linode-migrate. These convert the values that the old provider took. */}}\n";
/// An expression for the dot as a string. Null becomes the empty string.
const AS_TEXT: &str = r#"ternary "" (toString .) (kindIs "invalid" .)"#;

/// Quotes `text` as a Go string literal. Go accepts JSON's escapes.
pub fn go_string(text: &str) -> String {
    Value::from(text).to_string()
}

/// The body of each helper by its name, as actions without their braces.
#[derive(Clone, Default)]
pub struct Helpers(IndexMap<String, Vec<String>>);

pub struct Helper {
    pub name: String,
    pub prints_number: bool,
}

impl Helpers {
    pub fn is_called_in(text: &str) -> bool {
        text.contains(&format!("include \"{HELPER_PREFIX}"))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Returns `text` followed by the helper definitions that it does not contain yet.
    pub fn appended_to(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (name, actions) in &self.0 {
            let opening = format!("{{{{- define {} }}}}\n", go_string(name));
            if text.contains(opening.trim_end()) {
                continue;
            }
            if !text.contains(HEADER.trim_end()) {
                text.extend([if text.is_empty() || text.ends_with('\n') { "" } else { "\n" }, HEADER]);
            }
            text.extend(["\n", &opening]);
            let mut depth = 1;
            for action in actions {
                let word = action.split(' ').next().unwrap_or_default();
                depth -= usize::from(["else", "end"].contains(&word));
                let margin = "  ".repeat(depth);
                text.extend([&margin, "{{- ", &action.replace('\n', &format!("\n{margin}  ")), " }}\n"]);
                depth += usize::from(["if", "else", "with", "range"].contains(&word));
            }
            text.push_str("{{- end }}\n");
        }
        text
    }

    /// Defines the helper for a path, and those that it calls. None if a rule there cannot be written as a template.
    pub(super) fn add(&mut self, context: &Context<'_>, kind: &Kind, path: &[Part]) -> Option<Helper> {
        let field = paths::location(path).pattern();
        let mut writer = Writer { context, kind, helpers: self };
        let reshaped =
            writer.changes().find_map(|change| Some((change, change.reshape()?, field.below(change.old)?)));
        match reshaped {
            // One key of a reshaped field.
            Some((change, reshape, inner)) if !inner.leaf().is_empty() => {
                let (name, member) = reshape.shape.member(inner.leaf())?;
                Some(writer.member(change.old, &reshape.shape, name, member))
            }
            // The reshaped field itself.
            Some((change, reshape, _)) => {
                let actions = writer.reshape(change.old, reshape, "value", Form::Object);
                Some(writer.collection(&field, actions))
            }
            // A scalar with a rule of its own.
            None if writer.changes().any(|change| *change.old == field && change.reshape().is_none()) => {
                writer.scalar(&field)
            }
            // A map or a list that contains changed fields.
            None => {
                let actions = writer.fields_in(&field)?;
                Some(writer.collection(&field, actions))
            }
        }
    }
}

struct Writer<'w, 'a> {
    context: &'w Context<'a>,
    kind: &'w Kind,
    helpers: &'w mut Helpers,
}

fn lines<const N: usize>(actions: [&str; N]) -> Vec<String> {
    actions.map(str::to_owned).into()
}

/// Fails the rendering if `condition` holds. `$value` is shown unless the field is sensitive.
fn fail_if(condition: &str, field: &FieldPath, problem: &str, fix: &str) -> Vec<String> {
    let value = if is_sensitive_at(&field.anchor()) { r#""its value""# } else { "(quote $value)" };
    let (start, end) = (go_string(&format!("{}: ", field.leaf())), go_string(&format!(" {problem}. {fix}")));
    lines([&format!("if {condition}"), &format!("fail (print {start} {value} {end})"), "end"])
}

fn dictionary<'p>(variable: &str, pairs: impl Iterator<Item = (&'p String, String)>) -> String {
    let pairs = pairs.map(|(key, value)| format!("\n{} {}", go_string(key), go_string(&value)));
    format!("{variable} := dict{}", pairs.collect::<String>())
}

impl<'a> Writer<'_, 'a> {
    /// The field changes that helpers apply: those outside `status` that convert an existing value.
    fn changes(&self) -> impl Iterator<Item = FieldChange<'a>> + use<'a> {
        // Skip rules from earlier releases (`since`): most users never had those forms.
        let is_wanted = |change: &FieldChange<'_>| {
            !change.old.in_status()
                && change.rule.since.is_none()
                && change.conversion.converter().reads_value()
        };
        self.context.pack.fields_of(self.kind).filter(is_wanted)
    }

    /// A helper's name, such as `linode-migrate.mysql.updates`. `forProvider` and `initProvider` share their helpers.
    fn name(&self, field: &FieldPath) -> String {
        let inner =
            [Section::Desired, Section::Initial].iter().find_map(|section| field.below(&section.path()));
        let path = inner.as_ref().unwrap_or(field).to_string().replace("[]", ".entry");
        format!("{HELPER_PREFIX}{}.{path}", self.kind.name.to_lowercase())
    }

    /// Defines a helper for a scalar. `actions` must replace the text in `$value` with the converted text.
    fn define_scalar(&mut self, name: String, actions: Vec<String>, prints_number: bool) -> Helper {
        let read = format!(r#"$value := {AS_TEXT} | trimAll "\"' ""#);
        let all = [lines([&read, "if $value"]), actions, lines(["end", "$value"])];
        self.helpers.0.insert(name.clone(), all.concat());
        Helper { name, prints_number }
    }

    /// Defines a helper for a map or a list. It parses its input as YAML into `.value`, which `actions` must convert.
    /// It prints JSON if the input starts with a bracket, and otherwise YAML. Unchanged input is printed as it was.
    fn collection(&mut self, field: &FieldPath, actions: Vec<String>) -> Helper {
        let read = lines([
            &format!("$text := {AS_TEXT}"),
            r#"$root := print "value:" (nindent 2 $text) | fromYaml"#,
            "$before := toJson $root",
            "with $root",
        ]);
        let print = lines([
            "end",
            "if eq (toJson $root) $before",
            "$text",
            r#"else if regexMatch "^[[{]" $text"#,
            r#"index $root "value" | toJson"#,
            r#"else if index $root "value""#,
            r#"index $root "value" | toYaml | trim"#,
            "end",
        ]);
        let name = self.name(field);
        self.helpers.0.insert(name.clone(), [read, actions, print].concat());
        Helper { name, prints_number: false }
    }

    /// Defines the helper that applies a scalar field's lookups, rewrites and checks. `None` for any other conversion.
    fn scalar(&mut self, field: &FieldPath) -> Option<Helper> {
        let mut actions = Vec::new();
        for change in self.changes().filter(|change| change.old == field) {
            match change.conversion {
                ValueConversion::Lookup(lookup) => {
                    // The helper prints values unquoted, so give up if any new value needs quotes.
                    if lookup.table.values().any(|new| inline_str(new) != *new) {
                        return None;
                    }
                    let (to, table) = (change.new?.leaf(), &lookup.name);
                    let fix = format!(
                        "Look up its {to}, and add the pair to $table in the helper {}.",
                        self.name(field)
                    );
                    actions
                        .push(dictionary("$table", lookup.table.iter().map(|(old, new)| (old, new.clone()))));
                    actions.push("$new := get $table $value | default $value".to_owned());
                    let problem = format!("is not in the table of {table}");
                    actions.extend(fail_if("not (has $new (values $table))", field, &problem, &fix));
                    actions.push("$value = $new".to_owned());
                }
                ValueConversion::Rewrite(rewrite) => {
                    let pattern = go_string(rewrite.pattern.0.as_str());
                    if let Some(expected) = &rewrite.expected {
                        let (condition, fix) =
                            (format!("not (regexMatch {pattern} $value)"), format!("Write {expected}."));
                        actions.extend(fail_if(&condition, field, "cannot be converted", &fix));
                    }
                    actions.push(format!(
                        "$value = regexReplaceAll {pattern} $value {}",
                        go_string(&rewrite.to)
                    ));
                }
                ValueConversion::Check(Check { stops: Stops::Matching(pattern), instead }) => {
                    let condition = format!("regexMatch {} $value", go_string(pattern.0.as_str()));
                    actions.extend(fail_if(
                        &condition,
                        field,
                        &format!("cannot stay: {}", change.rule.why),
                        instead,
                    ));
                }
                _ => return None,
            }
        }
        Some(self.define_scalar(self.name(field), actions, false))
    }

    /// Defines the helper for one key of a reshaped field. It replaces a value whose change the user has accepted,
    /// turns words such as `monday` into numbers, and validates the result.
    fn member(&mut self, parent: &FieldPath, shape: &Shape, name: &str, member: &Member) -> Helper {
        let (field, mut actions) = (parent.key(name), Vec::new());
        for decision in shape.decisions.iter().filter(|decision| decision.member == name) {
            let applies = format!("eq (lower $value) {}", go_string(&decision.value.to_lowercase()));
            actions.extend(if self.context.accepts(&decision.id) {
                lines([
                    &format!("if {applies}"),
                    &format!("$value = {}", go_string(&decision.becomes)),
                    "end",
                ])
            } else {
                let (problem, fix) =
                    (format!("cannot stay: {}", decision.why), format!("Write {}.", decision.becomes));
                fail_if(&applies, &field, &problem, &fix)
            });
        }
        let numbers = member.names.iter().map(|(word, number)| (word.to_lowercase(), number.to_string()));
        let words: Vec<_> =
            numbers.chain(member.values.iter().map(|word| (word.to_lowercase(), word.clone()))).collect();
        if !words.is_empty() {
            actions.push(dictionary("$words", words.iter().map(|(word, new)| (word, new.clone()))));
            actions.push("$value = get $words (lower $value) | default $value".to_owned());
        }
        let (is_number, fix) =
            (member.value_type == MemberType::Number, format!("Write {}.", effect::describe(member)));
        if is_number {
            let bounds = [("lt", member.min), ("gt", member.max)];
            let bounds = bounds
                .iter()
                .filter_map(|(test, bound)| Some(format!(" ({test} (atoi $value) {})", (*bound)?)));
            let condition =
                format!(r#"or (not (regexMatch "^-?[0-9]+$" $value)){}"#, bounds.collect::<String>());
            actions.extend(fail_if(&condition, &field, "is not allowed", &fix));
            actions.push("$value = atoi $value | toString".to_owned());
        } else if !member.values.is_empty() {
            actions.extend(fail_if("not (hasKey $words (lower $value))", &field, "is not allowed", &fix));
        }
        self.define_scalar(self.name(&field), actions, is_number)
    }

    /// The actions that convert every field at or below `holder`, whose value is the dot's key `value`.
    fn fields_in(&mut self, holder: &FieldPath) -> Option<Vec<String>> {
        let (mut actions, mut done) = (Vec::new(), Vec::new());
        for change in self.changes().filter(|change| change.old.is_within(holder)) {
            if done.contains(&change.old) {
                continue;
            }
            done.push(change.old);
            let inner = &change.old.segments()[holder.segments().len()..];
            actions.extend(self.descend(change, "value", inner)?);
        }
        Some(actions)
    }

    /// The actions that follow `steps` from the dot's key `key`, and convert the field that they lead to.
    fn descend(&mut self, change: FieldChange<'_>, key: &str, steps: &[Segment]) -> Option<Vec<String>> {
        let value = format!("index . {}", go_string(key));
        let is = |kind: &str| format!(r#"if kindIs "{kind}" ({value})"#);
        Some(match steps {
            [] => self.convert(change, key)?,
            [Segment::Each] => {
                let helper = go_string(&self.scalar(change.old)?.name);
                lines([
                    &is("slice"),
                    "$entries := list",
                    &format!("range {value}"),
                    &format!("$entries = append $entries (include {helper} .)"),
                    "end",
                    &format!("$_ := set . {} (uniq $entries)", go_string(key)),
                    "end",
                ])
            }
            [Segment::Key(inner), rest @ ..] => {
                let enter = lines([&is("map"), &format!("with {value}")]);
                [enter, self.descend(change, inner, rest)?, lines(["end", "end"])].concat()
            }
            [Segment::Each, Segment::Key(inner), rest @ ..] => {
                let enter = lines([&is("slice"), &format!("range {value}")]);
                [enter, self.descend(change, inner, rest)?, lines(["end", "end"])].concat()
            }
            [Segment::Each, Segment::Each, ..] => return None,
        })
    }

    /// The actions that apply `change` to the dot's key `key`. `None` if a template cannot express the change.
    fn convert(&mut self, change: FieldChange<'_>, key: &str) -> Option<Vec<String>> {
        let (old, remove) = (go_string(key), format!("$_ := unset . {}", go_string(key)));
        match change.conversion {
            ValueConversion::Discard(discard) if !discard.asks => return Some(vec![remove]),
            ValueConversion::Reshape(reshape) => {
                return Some(self.reshape(change.old, reshape, key, reshape.becomes));
            }
            // A `Block` is a new field that holds one object. Input written for the old provider never has it.
            ValueConversion::Block(_) => return Some(Vec::new()),
            _ => {}
        }
        let new_path = change.new.filter(|new| new.parent() == change.old.parent())?;
        let (helper, new) = (go_string(&self.scalar(change.old)?.name), go_string(new_path.leaf()));
        let mut actions =
            lines([&format!("if index . {old}"), &format!("$value := include {helper} (index . {old})")]);
        if change.removes_old_field() {
            let condition = format!("ne $value (index . {new} | default $value)");
            let fix = format!("Keep only `{}`, with the right value.", new_path.leaf());
            actions.extend(fail_if(
                &condition,
                change.old,
                &format!("contradicts `{}`", new_path.leaf()),
                &fix,
            ));
        }
        actions.extend(lines([&format!("$_ := set . {new} $value"), "end"]));
        actions.extend(change.removes_old_field().then_some(remove));
        Some(actions)
    }

    /// The actions that rebuild the dot's key `key` with converted member names and values, as an object or a list of
    /// one, according to `form`. An unknown member fails the rendering.
    fn reshape(
        &mut self,
        field: &FieldPath,
        Reshape { shape, .. }: &Reshape,
        key: &str,
        form: Form,
    ) -> Vec<String> {
        let key = go_string(key);
        let mut actions = lines([
            &format!("if index . {key}"),
            &format!("$value := index . {key}"),
            r#"if and (kindIs "slice" $value) (eq (len $value) 1)"#,
            "$value = first $value",
            "end",
        ]);
        actions.extend(fail_if(
            r#"not (kindIs "map" $value)"#,
            field,
            "is not one object",
            "Write a list of one.",
        ));
        actions.extend(lines(["$old := $value", "$new := dict", "range $key, $value := $old"]));
        for (position, (name, member)) in shape.members.iter().enumerate() {
            let helper = self.member(field, shape, name, member);
            let keys: Vec<_> = [name].into_iter().chain(&member.old_key).map(|key| go_string(key)).collect();
            actions.extend(lines([
                &format!("{}if has $key (list {})", if position == 0 { "" } else { "else " }, keys.join(" ")),
                &format!("with include {} $value", go_string(&helper.name)),
                &format!(
                    "$_ := set $new {} {}",
                    go_string(name),
                    if helper.prints_number { "(atoi .)" } else { "." }
                ),
                "end",
            ]));
        }
        // A key that is no member is unknown, unless a decision drops it and that decision's member is present.
        let mut is_unknown = "true".to_owned();
        for decision in &shape.decisions {
            let drops: Vec<_> = decision.drops.iter().map(|key| go_string(key)).collect();
            let is_dropped = format!(
                "and (has $key (list {})) (hasKey $old {})",
                drops.join(" "),
                go_string(&decision.member)
            );
            is_unknown = format!("and ({is_unknown}) (not ({is_dropped}))");
        }
        let fix = go_string(&format!(". Use only {}.", join(shape.members.keys())));
        actions.extend(lines([
            &format!("else if {is_unknown}"),
            &format!(
                "fail (print {} (quote $key) {fix})",
                go_string(&format!("{} has the key ", field.leaf()))
            ),
            // These close the tests of one key, and the loop over the keys. The last `end` closes the test for the field.
            "end",
            "end",
            &format!("$_ := set . {key} {}", if form == Form::List { "(list $new)" } else { "$new" }),
            "end",
        ]));
        actions
    }
}
