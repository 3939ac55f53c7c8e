//! Converts HCL for function-hcl: one file, or a txtar archive, in which each file follows a `-- name --` line.
//! `bodies` converts the objects that the code writes, and `reads` the expressions that read observed resources.

mod bodies;
mod literal;
mod pass;
mod reads;

use std::ops::Range;

use hcl_edit::parser::parse_body;
use hcl_edit::structure::Body;

use self::pass::{Pass, unreadable};
use super::nested::Convert;
use super::remark::mark_fixable;
use super::scan::{self, Coverage, ScanHints};
use super::{Context, Remark, mentions, silence};
use crate::syntax::Lines;
use crate::syntax::edit::{self, Splice};

/// The limit on rewrite rounds, one for each level of nesting. The parser refuses deeper nesting.
const MAX_NESTING: usize = 64;

/// One file of an archive, with the range of its content in the archive's text.
struct File<'t> {
    /// None for text outside an archive.
    name: Option<&'t str>,
    range: Range<usize>,
}

/// The name in a txtar marker, `-- name --`.
pub fn file_header(line: &str) -> Option<&str> {
    Some(line.trim_end().strip_prefix("-- ")?.strip_suffix(" --")?.trim())
}

/// Returns the rewritten text and its remarks. Use the text only if no remark is an error.
///
/// Parses every file first, since one file can read a resource that another declares. Then rewrites each file.
pub fn convert(context: &Context<'_>, text: &str, convert_object: Convert) -> (String, Vec<Remark>) {
    if !mentions::names_any_group(context.pack, text) {
        return (text.to_owned(), Vec::new());
    }
    let context = &Context { in_hcl: true, ..context.clone() };
    let files = split_into_files(text);
    let parse_results: Vec<_> = files.iter().map(|file| parse_body(&text[file.range.clone()])).collect();
    let parsed_files = files.iter().zip(&parse_results);
    let valid_files = parsed_files
        .clone()
        .filter_map(|(file, parsed)| Some((&text[file.range.clone()], parsed.as_ref().ok()?)));
    let program = reads::Program::of(context, text, valid_files);

    let mut splices = Vec::new();
    let mut remarks = Vec::new();
    for (file, parsed) in parsed_files {
        let file_text = &text[file.range.clone()];
        let file_remarks = match parsed {
            Ok(body) => {
                let (new_text, file_remarks) =
                    rewrite_file(context, &program, file_text, body, convert_object);
                splices.push(Splice { range: file.range.clone(), text: new_text });
                file_remarks
            }
            Err(error) => vec![syntax_error(error)],
        };
        let lines = Lines::of(file_text);
        remarks.extend(file_remarks.into_iter().map(|remark| place_in_archive(remark, file, &lines)));
    }
    (edit::apply(text, splices), remarks)
}

fn syntax_error(error: &hcl_edit::parser::Error) -> Remark {
    let message = format!("This HCL cannot be parsed, so it was not checked: {}.", error.message());
    unreadable(error.location().offset(), message, "Correct it, and run again.")
}

/// Makes the range of a remark about `file` relative to the whole text. If the file has a name, the message gets that
/// name and the line number as its prefix.
fn place_in_archive(remark: Remark, file: &File<'_>, file_lines: &Lines<'_>) -> Remark {
    let Range { start, end } = remark.byte_range.clone().unwrap_or_default();
    let remark = remark.at_byte_range(file.range.start + start..file.range.start + end);
    match file.name {
        Some(name) => remark.with_message_prefix(&format!("{name}:{}", file_lines.number_at(start))),
        None => remark,
    }
}

/// [`convert`] for a file on disk, which is also searched as text for old kinds and obeys ignore comments.
/// The new text is None if nothing changes, or if an error or an ignore comment prevents the change.
pub fn convert_file(
    context: &Context<'_>,
    text: &str,
    convert_object: Convert,
) -> (Option<String>, Vec<Remark>) {
    let (edited, mut remarks) = convert(context, text, convert_object);
    let reported = remarks.iter().filter_map(|remark| remark.byte_range.clone());
    // `convert` has checked all fields, so the search looks only for kind names that are not yet reported.
    let hints = ScanHints::new(vec![(0..text.len(), Coverage::FieldNamesOnly)], reported);
    remarks.extend(scan::in_hcl(context, text, &hints));
    let is_convertible = mark_fixable(&mut remarks);
    // A file is not converted by half: if an ignore comment rules out one change, the user has to make the others.
    let silenced = silence::take_silenced_in_text(&mut remarks, text);
    let has_silenced_change = silenced.iter().any(|remark| !remark.is_report_only);
    if has_silenced_change {
        remarks.iter_mut().for_each(silence::make_manual);
        return (None, remarks);
    }
    let new_text = (is_convertible && edited != text).then_some(edited);
    (new_text, remarks)
}

/// Rewrites one file: first the reads, which depend on the objects' old kinds, and then the objects.
fn rewrite_file<'a>(
    context: &Context<'a>,
    program: &reads::Program<'a>,
    file_text: &str,
    body: &Body,
    convert_object: Convert,
) -> (String, Vec<Remark>) {
    let Pass { splices, mut remarks } = reads::convert(context, program, file_text, body);
    // Remarks must point into the original text, so take the objects' remarks from there. The edits of this run are
    // dropped, because they could overlap those of the reads.
    remarks.extend(bodies::convert(context, file_text, body, convert_object).remarks);
    let mut text = edit::apply(file_text, splices);
    if !remarks.iter().any(Remark::blocks_conversion)
        && rewrite_objects(context, &mut text, convert_object).is_err()
    {
        let file_start = 0;
        let message = "The rewritten HCL would not parse.".to_owned();
        remarks.push(unreadable(file_start, message, "Make the listed changes by hand."));
    }
    (text, remarks)
}

/// Converts the objects in `text`, in rounds until nothing changes. An object that is inside an expression inside
/// another object, as in `{ kind = .., values = yamlencode({ kind = .. }) }`, can need a further round.
fn rewrite_objects(
    context: &Context<'_>,
    text: &mut String,
    convert_object: Convert,
) -> Result<(), hcl_edit::parser::Error> {
    for _ in 0..MAX_NESTING {
        let body = parse_body(text)?;
        let edited = edit::apply(text, bodies::convert(context, text, &body, convert_object).splices);
        if edited == *text {
            break;
        }
        *text = edited;
    }
    Ok(())
}

/// Splits an archive into files, ignoring the text before the first marker. Text without markers is one file.
fn split_into_files(text: &str) -> Vec<File<'_>> {
    let mut files: Vec<File<'_>> = Vec::new();
    let mut end = 0;
    for line in text.split_inclusive('\n') {
        end += line.len();
        if let Some(name) = file_header(line) {
            files.push(File { name: Some(name), range: end..end });
        } else if let Some(file) = files.last_mut() {
            file.range.end = end;
        }
    }
    if files.is_empty() { vec![File { name: None, range: 0..text.len() }] } else { files }
}
