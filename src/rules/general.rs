//! The actions that assume nothing about a provider, and work at any depth.

use serde::Deserialize;
use serde_json::Value;

use super::pattern::Pattern;
use super::{Form, Side};
use crate::base::FieldPath;

/// The field has another name or another parent, within the same list entry.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Move {
    pub field: FieldPath,
    pub to: FieldPath,
    /// What each old value becomes. Empty takes any as it is.
    #[serde(default)]
    pub values: Vec<Pair>,
    /// The old value that the API server fills in. On either side it gives way to one that somebody chose.
    pub default: Option<Value>,
    /// The old release has `to` as well, so the move can be made early and is never made backward.
    #[serde(default)]
    pub in_both: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pair {
    pub from: Value,
    pub to: Value,
}

impl Move {
    /// What a value of the other side is on `side`. Of several old values, the first is taken.
    pub fn value_on<'a>(&'a self, side: Side, value: &'a Value) -> Option<&'a Value> {
        let mut pairs = self.values.iter().map(|it| side.towards(&it.from, &it.to));
        if self.values.is_empty() { Some(value) } else { pairs.find(|it| it.0 == value).map(|it| it.1) }
    }

    pub fn default_on(&self, side: Side) -> Option<&Value> {
        let old = self.default.as_ref()?;
        if side == Side::Before { Some(old) } else { self.value_on(side, old) }
    }

    /// The new place of the field that stands at `path`, in whichever section.
    pub fn destination(&self, path: &FieldPath) -> FieldPath {
        path.ancestors().nth(self.field.segments().len()).unwrap_or_default().join(&self.to)
    }
}

/// The field has another type: a list of one and its entry, or two scalars.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retype {
    pub field: FieldPath,
    pub from: Form,
    pub to: Form,
    /// When given, nothing is converted: a value of the other type stops with this sentence.
    pub instead: Option<String>,
}

impl Retype {
    /// Whether paths through the field gain or lose a list.
    pub fn rewraps(&self) -> bool {
        self.instead.is_none() && (self.from == Form::List || self.to == Form::List)
    }
}

/// A plain value gives way to a reference to a Secret.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Secret {
    pub field: FieldPath,
    pub to: String,
}

impl Secret {
    pub fn fix(&self) -> String {
        format!(
            "Put the value in a Secret, delete `{}`, and write `{}` with that Secret's name, namespace and key.",
            self.field.leaf(),
            self.to
        )
    }
}

/// The field has to be set wherever its parent is.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Require {
    pub field: FieldPath,
    /// Without one, an object that lacks the field stops.
    pub default: Option<Value>,
    /// It is what upjet calls a required parameter: `initProvider` can give it, and an object that neither
    /// creates nor updates needs none.
    #[serde(default)]
    pub parameter: bool,
}

/// A person has to look at each object that uses the field, or at each object of the kind.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stop {
    pub field: Option<FieldPath>,
    pub unless: Option<Limits>,
    pub instead: String,
}

/// The values that pass, in a schema's own keywords.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Limits {
    #[serde(rename = "enum")]
    listed: Option<Vec<Value>>,
    pattern: Option<Pattern>,
    minimum: Option<f64>,
    maximum: Option<f64>,
    min_length: Option<u32>,
    max_length: Option<u32>,
    min_items: Option<u32>,
    max_items: Option<u32>,
}

impl Limits {
    pub const KEYWORDS: [&str; 8] =
        ["enum", "pattern", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"];

    pub fn allow(&self, value: &Value) -> bool {
        let count = |length: usize| f64::from(u32::try_from(length).unwrap_or(u32::MAX));
        let length = value.as_str().map(|text| count(text.chars().count()));
        let sizes = [value.as_f64(), length, value.as_array().map(|entries| count(entries.len()))];
        let is_within = |(size, [least, most]): (Option<f64>, [Option<f64>; 2])| {
            size.is_none_or(|size| least.is_none_or(|it| size >= it) && most.is_none_or(|it| size <= it))
        };
        self.listed.as_ref().is_none_or(|listed| listed.contains(value))
            && self
                .pattern
                .as_ref()
                .zip(value.as_str())
                .is_none_or(|(pattern, text)| pattern.0.is_match(text))
            && sizes.into_iter().zip(self.ranges()).all(is_within)
    }

    /// Whether a field's schema has exactly these limits.
    pub fn are_those_of(&self, schema: &Value) -> bool {
        let bounds = Self::KEYWORDS[2..].iter().map(|keyword| schema[keyword].as_f64());
        self.listed.as_ref() == schema["enum"].as_array()
            && self.pattern.as_ref().map(|it| it.0.as_str()) == schema["pattern"].as_str()
            && self.ranges().into_iter().flatten().eq(bounds)
    }

    fn ranges(&self) -> [[Option<f64>; 2]; 3] {
        let wide = |range: [Option<u32>; 2]| range.map(|bound| bound.map(f64::from));
        [
            [self.minimum, self.maximum],
            wide([self.min_length, self.max_length]),
            wide([self.min_items, self.max_items]),
        ]
    }
}
