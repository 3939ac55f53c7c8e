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
use super::remark::settle;
use super::scan::{self, Extent, ScanHints};
use super::{Context, Remark, mentions, silence};
use crate::syntax::Lines;
use crate::syntax::edit::{self, Splice};

/// The limit on rewrite rounds, one for each level of nesting. The parser refuses deeper nesting.
const MAX_NESTING: usize = 64;

struct File<'t> {
    /// None for text outside an archive.
    name: Option<&'t str>,
    range: Range<usize>,
}

/// The name in a txtar marker, `-- name --`.
pub fn file_header(line: &str) -> Option<&str> {
    Some(line.trim_end().strip_prefix("-- ")?.strip_suffix(" --")?.trim())
}

/// Returns the rewritten text and its remarks (located findings). Use the text only if no remark is an error.
pub fn convert(context: &Context<'_>, text: &str, convert_object: Convert) -> (String, Vec<Remark>) {
    if !mentions::names_any_group(context.pack, text) {
        return (text.to_owned(), Vec::new());
    }
    let context = &Context { in_hcl: true, ..context.clone() };
    let files = files(text);
    let parsed: Vec<_> = files.iter().map(|file| parse_body(&text[file.range.clone()])).collect();
    let readable = files
        .iter()
        .zip(&parsed)
        .filter_map(|(file, body)| Some((&text[file.range.clone()], body.as_ref().ok()?)));
    let program = reads::Program::of(context, text, readable);
    let (mut splices, mut remarks) = (Vec::new(), Vec::new());
    for (file, body) in files.iter().zip(&parsed) {
        let file_text = &text[file.range.clone()];
        let (rewritten, found) = match body {
            Ok(body) => rewrite(context, &program, file_text, body, convert_object),
            Err(error) => {
                let message =
                    format!("This HCL cannot be parsed, so it was not checked: {}.", error.message());
                (
                    file_text.to_owned(),
                    vec![unreadable(error.location().offset(), message, "Correct it, and run again.")],
                )
            }
        };
        splices.push(Splice { range: file.range.clone(), text: rewritten });
        let lines = Lines::of(file_text);
        remarks.extend(found.into_iter().map(|remark| {
            let Range { start, end } = remark.within.clone().unwrap_or_default();
            let remark = remark.in_code(file.range.start + start..file.range.start + end);
            match file.name {
                Some(name) => remark.about(&format!("{name}:{}", lines.number_at(start))),
                None => remark,
            }
        }));
    }
    (edit::apply(text, splices), remarks)
}

/// The new text of an HCL file, if it converts, and its remarks, including the scanner's.
pub fn convert_file(
    context: &Context<'_>,
    text: &str,
    convert_object: Convert,
) -> (Option<String>, Vec<Remark>) {
    let (edited, mut remarks) = convert(context, text, convert_object);
    let reported = remarks.iter().filter_map(|remark| remark.within.clone());
    let known = ScanHints::new(vec![(0..text.len(), Extent::Fields)], reported);
    remarks.extend(scan::in_hcl(context, text, &known));
    let mut converts = settle(&mut remarks);
    // If an ignore comment silences one change, leave the file unchanged and make the other changes manual.
    if silence::take_from_code(&mut remarks, text).iter().any(|remark| !remark.is_aside) {
        remarks.iter_mut().for_each(silence::make_manual);
        converts = false;
    }
    ((converts && edited != text).then_some(edited), remarks)
}

/// Rewrites one file: first the reads, which depend on the objects' old kinds, and then the objects.
fn rewrite<'a>(
    context: &Context<'a>,
    program: &reads::Program<'a>,
    file_text: &str,
    body: &Body,
    convert_object: Convert,
) -> (String, Vec<Remark>) {
    let Pass { splices, mut remarks } = reads::convert(context, program, file_text, body);
    // Take the objects' remarks from the original text, so that their ranges are right. The loop makes the edits.
    remarks.extend(bodies::convert(context, file_text, body, convert_object).remarks);
    let mut text = edit::apply(file_text, splices);
    if remarks.iter().any(Remark::blocks) {
        return (text, remarks);
    }
    // An object inside an expression inside another object needs a further round. Repeat until nothing changes.
    for _ in 0..MAX_NESTING {
        let Ok(body) = parse_body(&text) else {
            remarks.push(unreadable(
                0,
                "The rewritten HCL would not parse.".to_owned(),
                "Make the listed changes by hand.",
            ));
            break;
        };
        let edited = edit::apply(&text, bodies::convert(context, &text, &body, convert_object).splices);
        if edited == text {
            break;
        }
        text = edited;
    }
    (text, remarks)
}

/// Splits an archive into files, ignoring the text before the first marker. Text without markers is one file.
fn files(text: &str) -> Vec<File<'_>> {
    let mut files: Vec<File<'_>> = Vec::new();
    let mut end = 0;
    for line in text.split_inclusive('\n') {
        end += line.len();
        match (file_header(line), files.last_mut()) {
            (name @ Some(_), _) => files.push(File { name, range: end..end }),
            (None, Some(file)) => file.range.end = end,
            (None, None) => {}
        }
    }
    if files.is_empty() { vec![File { name: None, range: 0..text.len() }] } else { files }
}
