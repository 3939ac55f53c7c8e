//! The three forms in which a converted file comes out.

use similar::TextDiff;

use super::examine::{Examined, Rewrite};
use super::source::{self, Source};
use crate::syntax::{Unreadable, yaml};

/// Adds the file to a stream of YAML documents.
pub fn stream(stream: &mut String, source: &Source, file: &Examined) -> Result<(), Unreadable> {
    if matches!(source, Source::Found(_)) && !file.has_objects() {
        return Ok(());
    }
    // kubectl takes a stream that starts with a brace for JSON throughout.
    let is_json = file.text.trim_start().starts_with(['{', '[']) && !file.documents.is_empty();
    let text = match &file.rewrite {
        Rewrite::Edited(text) if !is_json => text,
        Rewrite::Unchanged if !is_json => &file.text,
        _ => &yaml::print(&file.documents)?,
    };
    if !stream.is_empty() && !text.starts_with("---") {
        // A directive may only follow the explicit end of a document.
        stream.push_str(if text.starts_with('%') { "...\n" } else { "---\n" });
    }
    stream.push_str(text);
    if !stream.is_empty() && !stream.ends_with('\n') {
        stream.push('\n');
    }
    Ok(())
}

/// A patch that `git apply` takes. It is empty when nothing changes.
pub fn diff(source: &Source, file: &Examined) -> String {
    let Rewrite::Edited(edited) = &file.rewrite else { return String::new() };
    let [old, new] = [&file.text, edited].map(|text| format!("{}{text}", file.byte_order_mark));
    let [from, to] = ["a", "b"].map(|side| {
        let name = format!("{side}/{}", source.name().trim_start_matches('/'));
        if name.contains(char::is_control) { serde_json::Value::from(name).to_string() } else { name }
    });
    TextDiff::from_lines(&old, &new).unified_diff().header(&from, &to).to_string()
}

/// Whether the file had to be written.
pub fn write(source: &Source, file: &Examined) -> Result<bool, Unreadable> {
    let (Rewrite::Edited(edited), Some(path)) = (&file.rewrite, source.path()) else { return Ok(false) };
    source::replace(path, &format!("{}{edited}", file.byte_order_mark)).map_err(|error| {
        Unreadable::because(format!("it could not be written, and is unchanged: {error}"))
    })?;
    Ok(true)
}
