//! Applies a `stop` or `refuse` rule on a field: checks the value without changing it. A value that fails is reported
//! as an error, which blocks the object's conversion. For `stop`, the user can lift that with `--accept RULE_ID`.

use serde::Deserialize;
use serde_json::Value;

use super::{Converter, Pass, SchemaEffect};
use crate::change::Pattern;
use crate::findings::Severity;

#[derive(Clone, Debug)]
pub struct Check {
    pub fails_on: FailsOn,
    /// A sentence that tells the user what to do instead.
    pub instead: String,
}

/// Which values are errors.
#[derive(Clone, Debug)]
pub enum FailsOn {
    /// Any value in the spec, until the user accepts the rule's id.
    Any,
    /// A spec value outside the limits, until the user accepts the rule's id.
    Outside(Box<Limits>),
    /// A string that matches. The new release has no counterpart for it, so it cannot be accepted.
    Matching(Pattern),
}

impl Converter for Check {
    fn forward(&self, pass: &mut Pass<'_>) {
        for (at, value) in pass.field_values() {
            let is_set_in_spec = !at.in_status() && !value.is_null();
            let fails = match &self.fails_on {
                FailsOn::Any => is_set_in_spec,
                FailsOn::Outside(limits) => is_set_in_spec && !limits.allow(&value),
                FailsOn::Matching(pattern) => value.as_str().is_some_and(|text| pattern.is_match(text)),
            };
            if !fails {
                continue;
            }
            let why = &pass.change.rule.why;
            let message = match self.fails_on {
                FailsOn::Any => format!("{at} is set: {why}."),
                FailsOn::Outside(_) | FailsOn::Matching(_) => {
                    format!("{at} is {}: {why}.", pass.quote_value(&value))
                }
            };
            if !self.needs_acceptance() {
                pass.add_finding(&value, pass.new_finding(Severity::Error, at, message, &self.instead));
            } else if let Some(error) = pass.acceptance_error(at, message, &self.instead, "leave it as it is")
            {
                pass.add_finding(&value, error);
            }
        }
    }

    fn schema_effect(&self) -> SchemaEffect<'_> {
        match &self.fails_on {
            FailsOn::Any => SchemaEffect::Anything,
            FailsOn::Outside(limits) => SchemaEffect::Limits(limits),
            FailsOn::Matching(_) => SchemaEffect::FewerValues,
        }
    }

    fn keeps_old_value(&self, _: &Pass<'_>) -> bool {
        false
    }

    fn needs_acceptance(&self) -> bool {
        !matches!(self.fails_on, FailsOn::Matching(_))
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
        if self.listed.as_ref().is_some_and(|listed| !listed.contains(value)) {
            return false;
        }
        match value {
            Value::Number(number) => {
                number.as_f64().is_none_or(|number| self.number_bounds().contain(number))
            }
            Value::String(text) => {
                self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(text))
                    && self.length_bounds().contain_count(text.chars().count())
            }
            Value::Array(entries) => self.item_bounds().contain_count(entries.len()),
            _ => true,
        }
    }

    /// Whether a field's schema has exactly these limits.
    pub fn equal_limits_in_schema(&self, schema: &Value) -> bool {
        let pattern = self.pattern.as_ref().map(|Pattern(regex)| regex.as_str());
        self.listed.as_ref() == schema["enum"].as_array()
            && pattern == schema["pattern"].as_str()
            && self.number_bounds() == Bounds::in_schema(schema, "minimum", "maximum")
            && self.length_bounds() == Bounds::in_schema(schema, "minLength", "maxLength")
            && self.item_bounds() == Bounds::in_schema(schema, "minItems", "maxItems")
    }

    fn number_bounds(&self) -> Bounds {
        Bounds { min: self.minimum, max: self.maximum }
    }

    fn length_bounds(&self) -> Bounds {
        Bounds { min: self.min_length.map(f64::from), max: self.max_length.map(f64::from) }
    }

    fn item_bounds(&self) -> Bounds {
        Bounds { min: self.min_items.map(f64::from), max: self.max_items.map(f64::from) }
    }
}

/// The inclusive range of a number, of a string's length, or of a list's length.
#[derive(PartialEq)]
struct Bounds {
    min: Option<f64>,
    max: Option<f64>,
}

impl Bounds {
    fn in_schema(schema: &Value, min_keyword: &str, max_keyword: &str) -> Self {
        Self { min: schema[min_keyword].as_f64(), max: schema[max_keyword].as_f64() }
    }

    fn contain(&self, number: f64) -> bool {
        self.min.is_none_or(|min| number >= min) && self.max.is_none_or(|max| number <= max)
    }

    fn contain_count(&self, count: usize) -> bool {
        let count = u32::try_from(count).unwrap_or(u32::MAX);
        self.contain(f64::from(count))
    }
}
