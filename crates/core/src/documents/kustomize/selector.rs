//! Matches resources against a Kustomize selector, such as a patch's `target`, and rewrites selectors for new kinds.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::base::{Location, Object, filled, inline_str, text};
use crate::documents::mentions::find_word;
use crate::documents::{Context, Remark};
use crate::engine::replaced_kind;
use crate::findings::registry::KUSTOMIZE;
use crate::findings::{Finding, Severity};
use crate::rules::{Kind, Pack};
use crate::syntax::pattern;

/// One requirement of a label selector. Groups: 1 `!`, 2 key, 3 operator, 4 value, 5 `in` or `notin`, 6 set of values.
static REQUIREMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(!)?\s*([\w./-]+)(?:\s*(!=|==?)\s*([\w./-]*)|\s+(in|notin)\s*\(([^)]*)\))?"));

enum Pattern {
    Any,
    Exact(String),
    Regex(Regex),
}

impl Pattern {
    fn of(written: Option<&str>) -> Self {
        let Some(written) = written.filter(|text| !text.is_empty()) else { return Self::Any };
        let is_plain = written.chars().all(|c| c.is_alphanumeric() || "-./".contains(c));
        if !is_plain && let Ok(regex) = Regex::new(&format!("^(?:{written})$")) {
            return Self::Regex(regex);
        }
        Self::Exact(written.to_owned())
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
    pub fn of(written: &Value) -> Self {
        let (group, version) = match filled(&written["apiVersion"]) {
            Some(_) => (Pattern::Exact(written.group().to_owned()), Pattern::of(Some(version_of(written)))),
            None => (Pattern::of(written["group"].as_str()), Pattern::of(written["version"].as_str())),
        };
        Self {
            group,
            version,
            kind: Pattern::of(written["kind"].as_str()),
            name: Pattern::of(Some(&written.key().name)),
            labels: text(&written["labelSelector"]).to_owned(),
            annotations: text(&written["annotationSelector"]).to_owned(),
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

    pub fn one_name(&self) -> Option<&str> {
        if let Pattern::Exact(name) = &self.name { Some(name) } else { None }
    }

    /// The rule pack's kinds that match. Empty if the selector has neither a group nor a kind.
    pub fn kinds<'a>(&self, pack: &'a Pack) -> Vec<&'a Kind> {
        if !self.has_group() && matches!(self.kind, Pattern::Any) {
            return Vec::new();
        }
        let is_meant = |kind: &&Kind| {
            self.group.allows(&kind.group)
                && self.version.allows(&kind.version)
                && self.kind.allows(&kind.name)
        };
        pack.kinds().filter(is_meant).collect()
    }
}

fn version_of(object: &Value) -> &str {
    text(&object["apiVersion"]).rsplit('/').next().unwrap_or_default()
}

fn matches_labels(selector: &str, labels: &Value) -> bool {
    REQUIREMENT.captures_iter(selector).all(|requirement| {
        let part = |index| requirement.get(index).map(|capture| capture.as_str());
        let value = labels[&requirement[2]].as_str();
        let holds = match part(4).or(part(6)) {
            Some(wanted) => wanted.split(',').any(|wanted| Some(wanted.trim()) == value),
            None => value.is_some(),
        };
        let is_negated = part(1).is_some() || part(3) == Some("!=") || part(5) == Some("notin");
        holds != is_negated
    })
}

/// The `apiVersion` and `kind` that objects of `kind` have after conversion.
fn new_type<'a>(pack: &'a Pack, kind: &'a Kind) -> (String, &'a str) {
    match (pack.succession_from(kind), pack.rebuild_of(kind)) {
        (Some(succession), _) => (succession.new.api_version(), &succession.new.name),
        (None, Some((_, rebuild))) => (rebuild.api_version.clone(), &rebuild.kind),
        (None, None) => (kind.new_api_version().unwrap_or_else(|| kind.api_version()), &kind.name),
    }
}

/// Replaces each old `apiVersion`, group, version or kind in a selector, unless its pattern also matches the new one.
pub fn retarget(context: &Context<'_>, written: &mut Value) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for kind in Selector::of(written).kinds(context.pack) {
        let (old_api_version, (api_version, name)) = (kind.api_version(), new_type(context.pack, kind));
        let (group, version) = api_version.rsplit_once('/').unwrap_or_default();
        let keys = [
            ("apiVersion", &old_api_version, api_version.as_str()),
            ("group", &kind.group, group),
            ("version", &kind.version, version),
            ("kind", &kind.name, name),
        ];
        for (key, old, new) in keys {
            let mut pattern = text(&written[key]).to_owned();
            let Some(start) = find_word(&pattern, old).next() else { continue };
            if Pattern::of(Some(&pattern)).allows(new) {
                continue;
            }
            pattern.replace_range(start..start + old.len(), new);
            let (path, fix) =
                (Location::from_keys(&[key]), format!("Write `{key}: {}`.", inline_str(&pattern)));
            remarks.push(Remark::from(match context.pack.succession_from(kind) {
                Some(succession) => Finding { path, fix, ..replaced_kind(succession) },
                None => KUSTOMIZE
                    .finding(path, format!("{old} becomes {new}."), fix)
                    .with_severity(Severity::Note),
            }));
            written[key] = pattern.into();
        }
    }
    remarks
}
