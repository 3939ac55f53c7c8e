//! Checks a field's value without changing it. A value that fails is an error, which blocks the object's conversion.

use serde::Deserialize;
use serde_json::Value;

use super::{Converter, Pass, SchemaEffect};
use crate::change::Pattern;
use crate::findings::Severity;

#[derive(Clone, Debug)]
pub struct Check {
    pub stops: Stops,
    /// A sentence that tells the user what to do instead.
    pub instead: String,
}

/// Which values are errors.
#[derive(Clone, Debug)]
pub enum Stops {
    /// Any value in the spec, until the user accepts the rule's id.
    Any,
    /// A spec value outside the limits, until the user accepts the rule's id.
    Outside(Box<Limits>),
    /// A string that matches. The new release has no counterpart for it, so it cannot be accepted.
    Matching(Pattern),
}

impl Converter for Check {
    fn forward(&self, pass: &mut Pass<'_>) {
        for (at, value) in pass.matches() {
            let is_declared = !at.in_status() && !value.is_null();
            let shown = match &self.stops {
                Stops::Any if is_declared => "set".to_owned(),
                Stops::Outside(limits) if is_declared && !limits.allow(&value) => pass.show(&value),
                Stops::Matching(pattern) if value.as_str().is_some_and(|text| pattern.0.is_match(text)) => {
                    pass.show(&value)
                }
                _ => continue,
            };
            let message = format!("{at} is {shown}: {}.", pass.change.rule.why);
            if !self.needs_acceptance() {
                pass.report(&value, pass.finding(Severity::Error, at, message, &self.instead));
            } else if let Some(question) = pass.ask(at, message, &self.instead, "leave it as it is") {
                pass.report(&value, question);
            }
        }
    }

    fn schema_effect(&self) -> SchemaEffect<'_> {
        match &self.stops {
            Stops::Any => SchemaEffect::Anything,
            Stops::Outside(limits) => SchemaEffect::Limits(limits),
            Stops::Matching(_) => SchemaEffect::FewerValues,
        }
    }

    fn keeps_old_value(&self, _: &Pass<'_>) -> bool {
        false
    }

    fn needs_acceptance(&self) -> bool {
        !matches!(self.stops, Stops::Matching(_))
    }
}

/// The values that pass, in a schema's own keywords.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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

    /// Whether `value` is within every limit. A range or a pattern applies only to values of its own type.
    pub fn allow(&self, value: &Value) -> bool {
        let count = |length: usize| f64::from(u32::try_from(length).unwrap_or(u32::MAX));
        let length = value.as_str().map(|text| count(text.chars().count()));
        let sizes = [value.as_f64(), length, value.as_array().map(|entries| count(entries.len()))];
        let is_within = |(size, [least, most]): (Option<f64>, [Option<f64>; 2])| {
            size.is_none_or(|size| {
                least.is_none_or(|least| size >= least) && most.is_none_or(|most| size <= most)
            })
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
        // After `enum` and `pattern`, the keywords are in the order of `ranges`.
        let bounds = Self::KEYWORDS[2..].iter().map(|keyword| schema[keyword].as_f64());
        self.listed.as_ref() == schema["enum"].as_array()
            && self.pattern.as_ref().map(|pattern| pattern.0.as_str()) == schema["pattern"].as_str()
            && self.ranges().into_iter().flatten().eq(bounds)
    }

    /// The `[min, max]` of a number, of a string's length, and of a list's length.
    fn ranges(&self) -> [[Option<f64>; 2]; 3] {
        let wide = |range: [Option<u32>; 2]| range.map(|bound| bound.map(f64::from));
        [
            [self.minimum, self.maximum],
            wide([self.min_length, self.max_length]),
            wide([self.min_items, self.max_items]),
        ]
    }
}
