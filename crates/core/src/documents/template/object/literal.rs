//! Converts a field of a Go template that has no `{{ ... }}`, such as `cluster: us-east-1`. Its text is valid YAML on
//! its own, so it is parsed, put into a minimal object of its kind, and converted like any manifest.

use std::ops::Range;

use serde_json::Value;

use super::{EditResult, ObjectEditor};
use crate::base::Part;
use crate::documents::effect::Effect;
use crate::documents::template::outline::{Node, Role};
use crate::documents::{Remark, managed, paths};
use crate::syntax::ParsedYaml;

impl ObjectEditor<'_, '_> {
    /// `effect` has the field's old and new path from the object's root.
    pub(super) fn convert_literal_field(&mut self, node: &Node, effect: &Effect<'_>) -> EditResult {
        let field = self.parse_field(node, &effect.old_path)?;
        let (new_object, remarks) =
            managed::convert_minimal_object(self.context, self.kind, &effect.old_path, field.value());

        let changes = remarks.into_iter().filter(|remark| !remark.is_report_only);
        let mut changes: Vec<_> = changes.map(|remark| field.locate_in_template(remark)).collect();
        if let Some(blocker) = changes.iter().position(Remark::blocks_conversion) {
            return Err(Box::new(changes.swap_remove(blocker)));
        }
        // Every change comes with a remark, so without one the field is already in its new form.
        if changes.is_empty() {
            return Ok(());
        }
        self.edit.remarks.extend(changes);

        let new_value = paths::unnest(&effect.new_path, &new_object);
        if new_value.is_null() {
            return self.delete_field(node);
        }
        let new_key = if node.role == Role::ListEntry { field.key } else { self.new_key(node, effect)? };
        let Some(new_text) = field.rewritten(new_key, new_value.clone()) else {
            return Err(self.cannot_edit(field.range, "this part cannot be edited in place"));
        };
        self.replace(field.range, new_text);
        Ok(())
    }

    fn parse_field<'p>(&self, node: &Node, path: &'p [Part]) -> Result<ParsedField<'p>, Box<Remark>> {
        let range = self.outline.full_range(node);
        let (parent_path, key) = path.split_at(path.len() - 1);
        let margin = " ".repeat(node.column);
        match ParsedYaml::parse(&[&margin, &self.outline.text[range.clone()]].concat()) {
            Ok(yaml) => Ok(ParsedField { range, margin, yaml, parent_path, key }),
            Err(_) => Err(self.cannot_edit(range, "this part is no YAML by itself")),
        }
    }
}

/// One field, parsed as a YAML document of its own.
struct ParsedField<'p> {
    /// In the template, from the key to the end of the value.
    range: Range<usize>,
    /// The key's indentation. `yaml` has it before the text of `range`, so that the first line fits the others.
    margin: String,
    yaml: ParsedYaml,
    parent_path: &'p [Part],
    /// The last part of the field's path, as a path of its own.
    key: &'p [Part],
}

impl ParsedField<'_> {
    fn value(&self) -> Value {
        paths::unnest(self.key, self.yaml.documents.first().unwrap_or(&Value::Null)).clone()
    }

    /// Turns the remark's path, which starts at the object's root, into a byte range in the template.
    fn locate_in_template(&self, remark: Remark) -> Remark {
        let path_in_yaml = remark.finding.path.parts().strip_prefix(self.parent_path).unwrap_or(self.key);
        let in_yaml = self.yaml.highlight_range(0, &paths::location(path_in_yaml), None);
        let template_offset = |offset: usize| self.range.start + offset.saturating_sub(self.margin.len());
        remark.at_byte_range(template_offset(in_yaml.start)..template_offset(in_yaml.end))
    }

    /// The text that replaces `range`. `None` if the YAML cannot be edited in place.
    fn rewritten(&self, key: &[Part], value: Value) -> Option<String> {
        let indented = self.yaml.edited_text(&[paths::nest(key, value)])?;
        Some(indented.strip_prefix(&self.margin)?.trim_end().to_owned())
    }
}
