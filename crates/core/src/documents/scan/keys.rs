//! Checks the `key: value` and `key = value` pairs on a line of unparsed code against the changed fields of one kind.
//! A key can have a finding in one of four ways, which `findings_for_key` tries in this order:
//!
//! 1. It is a changed field: `cluster: us-east-1`, which is now `region`.
//! 2. It is a new field with a stale (old) value: `region: us-east-1`, which should be `us-east`.
//! 3. It is a member of a reshaped field: `day_of_week` in `updates`. A reshaped field is one whose structure changes,
//!    such as a map that becomes a list of one object.
//! 4. It is a container of changed fields, and its value is computed: `forProvider: {{ toYaml .settings }}`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::lines::Line;
use super::value_text::ValueText;
use crate::base::{FieldPath, Location, Part, Segment, join};
use crate::change::values::{OldShape, Reshape};
use crate::change::{FieldChange, JsonType, Section};
use crate::documents::context::CHECK_RENDERED;
use crate::documents::effect::{self, Effect, Impact, finding_if_left_unconverted};
use crate::documents::{Context, managed, paths};
use crate::engine::{StaleValueCheck, stale_value_checks};
use crate::findings::Finding;
use crate::rules::Kind;
use crate::syntax::compile_regex;

/// A key with its `:` or `=`. Group 1 is the name, and group 2 its closing quote.
static KEY: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"(?:^|[\s{},(]|\bspec\.)["']?(\w+)(["'])?\s*[:=]"#));
static WORD: LazyLock<Regex> = LazyLock::new(|| compile_regex("[A-Za-z0-9_]+"));

/// How far back on a key's line to search for the name of its parent map. A minified file can be one line.
const LOOKBEHIND_BYTES: usize = 2000;

#[derive(Clone, Copy)]
pub struct Options {
    /// Whether the line that this one is nested in has a finding. The members of a reshaped field are then skipped.
    pub parent_is_reported: bool,
    /// Whether to report a container whose value is computed.
    pub reports_containers: bool,
}

/// A key in the code, with the text that can name the map that it is in.
struct Key<'c> {
    name: &'c str,
    /// The code before the key on its own line.
    code_before: &'c str,
    /// The code of the line that the key's line is nested in.
    parent_code: &'c str,
}

impl<'c> Key<'c> {
    /// The key whose name has the range `name` in `line`.
    fn at(name: Range<usize>, line: &Line<'c>, lines: &[Line<'c>]) -> Self {
        let lookbehind_start = line.code.floor_char_boundary(name.start.saturating_sub(LOOKBEHIND_BYTES));
        Self {
            code_before: &line.code[lookbehind_start..name.start],
            name: &line.code[name],
            parent_code: line.parent.map_or("", |parent| lines[parent].code),
        }
    }

    /// Whether the code around the key names `container`.
    fn is_in(&self, container: &FieldPath) -> bool {
        words(self.parent_code)
            .chain(words(self.code_before))
            .any(|(_, word)| same_name(word, container.leaf()))
    }

    /// Whether the key has the name of `field`, and stands in that field's map.
    fn is_field(&self, field: &FieldPath) -> bool {
        same_name(field.leaf(), self.name) && self.is_in(&field.parent())
    }
}

pub fn words(code: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    WORD.find_iter(code).map(|word| (word.range(), word.as_str()))
}

/// Compares names without case and underscores: Go writes `forProvider` as `ForProvider`, and Python as `for_provider`.
pub fn same_name(left: &str, right: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase())
    }
    letters(left).eq(letters(right))
}

/// Whether the name has several words. Unlike `cluster` or `group`, such a name is unlikely to be another kind's field.
pub fn is_multi_word(name: &str) -> bool {
    name.contains(|c: char| c.is_ascii_uppercase() || c == '_')
}

/// The findings for the keys on line `index`, assuming that they are fields of `kind`, with their ranges in the line.
pub fn findings_on_line(
    context: &Context<'_>,
    kind: &Kind,
    lines: &[Line<'_>],
    index: usize,
    options: Options,
) -> Vec<(Range<usize>, Finding)> {
    let line = &lines[index];
    let checker = KeyChecker {
        context,
        kind,
        changes: context.pack.field_changes(kind).collect(),
        stale_checks: &stale_value_checks(context.pack, kind),
        reports_containers: options.reports_containers,
    };
    let mut findings: Vec<(Range<usize>, Finding)> = Vec::new();
    for captures in KEY.captures_iter(line.code) {
        let Some(name) = captures.get(1) else { continue };
        let value = ValueText {
            after_key: line.code[captures.get_match().end()..].trim_start(),
            line,
            later_lines: &lines[index + 1..],
            has_quoted_key: captures.get(2).is_some(),
        };
        // A helper is a named template of ours, which converts the value during rendering.
        if value.is_piped_through_helper() {
            continue;
        }
        // A finding for a reshaped field covers its members. In an inline map, that finding is on this same line.
        let parent_is_reported = options.parent_is_reported || !findings.is_empty();
        let key = Key::at(name.range(), line, lines);
        let key_findings = checker.findings_for_key(&key, &value, parent_is_reported);
        findings.extend(key_findings.into_iter().map(|finding| (name.range(), finding)));
    }
    findings
}

/// The rules of one kind, looked up once for all keys of a line.
struct KeyChecker<'r> {
    context: &'r Context<'r>,
    kind: &'r Kind,
    changes: Vec<FieldChange<'r>>,
    stale_checks: &'r [StaleValueCheck<'r>],
    reports_containers: bool,
}

impl KeyChecker<'_> {
    /// The first of the header's four cases that fits the key decides, even if it then finds nothing.
    fn findings_for_key(
        &self,
        key: &Key<'_>,
        value: &ValueText<'_>,
        parent_is_reported: bool,
    ) -> Vec<Finding> {
        let Self { context, kind, .. } = *self;
        if let Some(change) = self.changes.iter().find(|change| key.is_field(change.old)) {
            return changed_field_findings(context, kind, *change, value);
        }
        let mut stale_checks = self.stale_checks.iter().filter(|check| key.is_field(check.path)).peekable();
        if stale_checks.peek().is_some() {
            return stale_checks.find_map(|check| stale_value_finding(check, value)).into_iter().collect();
        }
        if !parent_is_reported
            && let Some(change) =
                self.changes.iter().find(|change| change.reshape().is_some() && key.is_in(change.old))
        {
            return member_findings(context, kind, *change, key.name, value);
        }
        if self.reports_containers {
            return computed_container_finding(context, kind, key.name, value).into_iter().collect();
        }
        Vec::new()
    }
}

/// Checks whether the key still has an old value. Tries each value that the text may have. Null is tried last, so that
/// a removed field, which is wrong whatever it holds, is reported even if its value is computed.
fn stale_value_finding(check: &StaleValueCheck<'_>, value: &ValueText<'_>) -> Option<Finding> {
    let at = paths::location(&concrete_path(check.path.segments()));
    let mut candidates = value.possible_values().into_iter().chain([Value::Null]);
    candidates.find_map(|candidate| check.finding_if_stale(at.clone(), &candidate))
}

/// The findings from converting an object that has only `literal` at `path`.
fn literal_findings(context: &Context<'_>, kind: &Kind, path: &[Part], literal: Value) -> Vec<Finding> {
    let (_, remarks) = managed::convert_minimal_object(context, kind, path, literal);
    remarks.into_iter().map(|remark| remark.finding).collect()
}

/// The findings for a key that names the changed field itself.
fn changed_field_findings(
    context: &Context<'_>,
    kind: &Kind,
    change: FieldChange<'_>,
    value: &ValueText<'_>,
) -> Vec<Finding> {
    let path = concrete_path(change.old.segments());
    let Some(effect) = effect::on_path(context.pack, kind, &path) else { return Vec::new() };
    // The old value still works, and only its spelling differs.
    if effect.changes_only_spelling() {
        return Vec::new();
    }
    if let Some(reshape) = change.reshape() {
        let was_map = reshape.was == OldShape::Map;
        // Nothing is left to do at this key. `member_findings` checks the keys below it.
        if was_map && value.has_form(reshape.becomes) {
            return Vec::new();
        }
        // A computed value in place of a map may have either structure, so it is checked below like any other value.
        let is_computed_map = was_map && value.is_computed();
        if !is_computed_map {
            return vec![old_shape_finding(change, reshape, &effect)];
        }
    }
    match value.literal() {
        Some(literal) => literal_findings(context, kind, &path, literal),
        None => finding_if_left_unconverted(context, &effect, Location::default()).into_iter().collect(),
    }
}

/// The error for a reshaped field in its old form. The fix shows the new form, such as
/// `updates: [{duration: <a number>, frequency: <weekly>}]`.
fn old_shape_finding(change: FieldChange<'_>, reshape: &Reshape, effect: &Effect<'_>) -> Finding {
    let members = reshape
        .shape
        .members
        .iter()
        .map(|(name, member)| format!("{name}: <{}>", effect::describe_allowed_values(member)));
    let object = ["{", &join(members), "}"].concat();
    let new_value = if reshape.becomes == JsonType::List { format!("[{object}]") } else { object };
    let message = format!("{} is written differently: {}.", change.old, change.rule.why);
    let fix = format!("Write `{}: {new_value}`.", change.old.leaf());
    Finding { message, fix, ..effect.manual_change_error(Location::default()) }
}

/// Reports a container whose value is computed, because that value may contain any old form.
fn computed_container_finding(
    context: &Context<'_>,
    kind: &Kind,
    name: &str,
    value: &ValueText<'_>,
) -> Option<Finding> {
    let path = path_to_key(context, kind, name)?;
    let effect = effect::on_path(context.pack, kind, &path)?;
    if !matches!(effect.impact, Impact::ContainsChange) || !value.is_computed() {
        return None;
    }
    context.unchecked_value_error(Location::default(), effect.message(), CHECK_RENDERED)
}

/// The path to the key `name`, taken from the first changed field of the spec whose path has that key.
fn path_to_key(context: &Context<'_>, kind: &Kind, name: &str) -> Option<Vec<Part>> {
    for change in context.pack.field_changes(kind).filter(|change| change.section != Section::AtProvider) {
        let steps = change.old.segments();
        if let Some(position) = steps.iter().position(|step| matches!(step, Segment::Key(key) if key == name))
        {
            return Some(concrete_path(&steps[..=position]));
        }
    }
    None
}

/// The findings for a member of the field that `change` reshapes. The member may still have its old name or type.
fn member_findings(
    context: &Context<'_>,
    kind: &Kind,
    change: FieldChange<'_>,
    name: &str,
    value: &ValueText<'_>,
) -> Vec<Finding> {
    let Some(reshape) = change.reshape() else { return Vec::new() };
    let at = reshape.members_location(&change.old.location_before_list()).key(name);
    // An old name, such as `day_of_week`, is an error whatever the value.
    if let Some(effect) = effect::on_path(context.pack, kind, at.parts())
        && effect.changes_path()
    {
        return vec![effect.manual_change_error(at)];
    }
    let Some(literal) = value.literal() else { return Vec::new() };
    literal_findings(context, kind, at.parts(), literal)
}

/// Turns a field pattern into a path, with index 0 for each list: `disks[].size` gives `disks[0].size`.
pub fn concrete_path(steps: &[Segment]) -> Vec<Part> {
    let part = |step: &Segment| match step {
        Segment::Key(name) => paths::key(name),
        Segment::Each => Part::Index(0),
    };
    steps.iter().map(part).collect()
}
