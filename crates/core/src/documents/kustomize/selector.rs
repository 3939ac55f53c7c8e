//! Matches resources against a Kustomize selector, such as a patch's `target`, and rewrites selectors for new kinds.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::base::{Location, Object, escaped_scalar, non_empty_text, text};
use crate::documents::mentions::find_word;
use crate::documents::{Context, Remark};
use crate::engine::replaced_kind_note;
use crate::findings::registry::KUSTOMIZE;
use crate::findings::{Finding, Severity};
use crate::rules::{Kind, Pack};
use crate::syntax::compile_regex;

/// One requirement of a label selector, such as `!a`, `a=b` or `a notin (b,c)`.
static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(concat!(
        r"(?<not>!)?\s*(?<key>[\w./-]+)",
        r"(?:\s*(?<operator>!=|==?)\s*(?<value>[\w./-]*)|\s+(?<set_operator>in|notin)\s*\((?<set>[^)]*)\))?",
    ))
});

/// One field of a selector. Kustomize reads it as a regular expression that must match the whole value.
enum Pattern {
    Any,
    Exact(String),
    Regex(Regex),
}

impl Pattern {
    /// An empty text allows everything.
    fn of(text: &str) -> Self {
        if text.is_empty() {
            return Self::Any;
        }
        let is_plain = text.chars().all(|c| c.is_alphanumeric() || "-./".contains(c));
        if !is_plain && let Ok(regex) = Regex::new(&format!("^(?:{text})$")) {
            return Self::Regex(regex);
        }
        Self::Exact(text.to_owned())
    }

    fn allows(&self, text: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Exact(exact) => exact == text,
            Self::Regex(regex) => regex.is_match(text),
        }
    }
}

/// A parsed selector. It ignores namespaces, so it may select more than Kustomize does. It takes a `.` in a plain name
/// literally, where Kustomize matches any character. Rendering before and after the edit catches either difference.
pub struct Selector {
    group: Pattern,
    version: Pattern,
    kind: Pattern,
    name: Pattern,
    labels: String,
    annotations: String,
}

impl Selector {
    /// Reads a target, a reference, or a patch that names its own object.
    pub fn of(map: &Value) -> Self {
        let (group, version) = if non_empty_text(&map["apiVersion"]).is_some() {
            (Pattern::Exact(map.group().to_owned()), Pattern::of(version_of(map)))
        } else {
            (Pattern::of(text(&map["group"])), Pattern::of(text(&map["version"])))
        };
        Self {
            group,
            version,
            kind: Pattern::of(text(&map["kind"])),
            name: Pattern::of(&map.key().name),
            labels: text(&map["labelSelector"]).to_owned(),
            annotations: text(&map["annotationSelector"]).to_owned(),
        }
    }

    /// Whether `object` matches. `names` are its current and earlier names.
    pub fn selects(&self, object: &Value, names: &[String]) -> bool {
        self.kind.allows(object.kind())
            && self.group.allows(object.group())
            && self.version.allows(version_of(object))
            && names.iter().any(|name| self.name.allows(name))
            && matches_labels(&self.labels, &object["metadata"]["labels"])
            && matches_labels(&self.annotations, &object["metadata"]["annotations"])
    }

    pub fn has_group(&self) -> bool {
        !matches!(self.group, Pattern::Any)
    }

    /// The selected name, unless the selector has a pattern of names or none.
    pub fn one_name(&self) -> Option<&str> {
        if let Pattern::Exact(name) = &self.name { Some(name) } else { None }
    }

    /// The rule pack's kinds that match. Empty if the selector has neither a group nor a kind.
    pub fn kinds<'a>(&self, pack: &'a Pack) -> Vec<&'a Kind> {
        if !self.has_group() && matches!(self.kind, Pattern::Any) {
            return Vec::new();
        }
        pack.kinds().filter(|kind| self.allows_kind(kind)).collect()
    }

    fn allows_kind(&self, kind: &Kind) -> bool {
        self.group.allows(&kind.group) && self.version.allows(&kind.version) && self.kind.allows(&kind.name)
    }
}

fn version_of(object: &Value) -> &str {
    text(&object["apiVersion"]).rsplit('/').next().unwrap_or_default()
}

/// Whether `labels` meet every requirement of a label selector, such as `a=b,!c`.
fn matches_labels(selector: &str, labels: &Value) -> bool {
    REQUIREMENT.captures_iter(selector).all(|requirement| {
        let part = |name: &str| requirement.name(name).map(|capture| capture.as_str());
        let label_value = labels[&requirement["key"]].as_str();
        let has_wanted_value = match part("value").or(part("set")) {
            Some(wanted_values) => wanted_values.split(',').any(|wanted| Some(wanted.trim()) == label_value),
            None => label_value.is_some(),
        };
        let is_negated =
            part("not").is_some() || part("operator") == Some("!=") || part("set_operator") == Some("notin");
        if is_negated { !has_wanted_value } else { has_wanted_value }
    })
}

/// The `apiVersion` and `kind` that objects of `kind` have after conversion.
fn new_type<'a>(pack: &'a Pack, kind: &'a Kind) -> (String, &'a str) {
    // A succession and a rebuild both replace the kind with another. Otherwise only its version can change.
    match (pack.succession_from(kind), pack.rebuild_of(kind)) {
        (Some(succession), _) => (succession.new.api_version(), &succession.new.name),
        (None, Some((_, rebuild))) => (rebuild.api_version.clone(), &rebuild.kind),
        (None, None) => (kind.new_api_version().unwrap_or_else(|| kind.api_version()), &kind.name),
    }
}

/// Replaces each old `apiVersion`, group, version or kind in a selector, unless its pattern also matches the new one.
/// So `kind: MySQL|Bucket` becomes `kind: MySQLv2|Bucket`, and `kind: MySQL.*` stays.
pub fn rewrite_for_new_kinds(context: &Context<'_>, selector: &mut Value) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for kind in Selector::of(selector).kinds(context.pack) {
        let old_api_version = kind.api_version();
        let (new_api_version, new_name) = new_type(context.pack, kind);
        let (new_group, new_version) = new_api_version.rsplit_once('/').unwrap_or_default();
        let renames = [
            Rename { key: "apiVersion", old: &old_api_version, new: &new_api_version },
            Rename { key: "group", old: &kind.group, new: new_group },
            Rename { key: "version", old: &kind.version, new: new_version },
            Rename { key: "kind", old: &kind.name, new: new_name },
        ];
        for Rename { key, old, new } in renames {
            let Some(new_pattern) = renamed_pattern(text(&selector[key]), old, new) else { continue };
            let path = Location::from_keys(&[key]);
            let fix = format!("Write `{key}: {}`.", escaped_scalar(&new_pattern));
            let finding = match context.pack.succession_from(kind) {
                Some(succession) => Finding { path, fix, ..replaced_kind_note(succession) },
                None => KUSTOMIZE
                    .finding(path, format!("{old} becomes {new}."), fix)
                    .with_severity(Severity::Note),
            };
            remarks.push(Remark::from(finding));
            selector[key] = new_pattern.into();
        }
    }
    remarks
}

struct Rename<'r> {
    key: &'r str,
    old: &'r str,
    new: &'r str,
}

/// `old_pattern` with `new` in place of the word `old`. `None` if it lacks that word, or matches `new` as it is.
fn renamed_pattern(old_pattern: &str, old: &str, new: &str) -> Option<String> {
    let start = find_word(old_pattern, old).next()?;
    if Pattern::of(old_pattern).allows(new) {
        return None;
    }
    Some([&old_pattern[..start], new, &old_pattern[start + old.len()..]].concat())
}
