//! Loads a rule pack (a file of conversion rules) from YAML, with errors that name the line. Embeds the built-in packs.

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::Spanned;

use super::lower::{PackFault, PackPart, build_pack};
use super::parse::{on_line, parse};
use super::written::WrittenPack;
use super::{Pack, PackError};
use crate::base::sensitive;
use crate::change::Rule;

pub struct BuiltIn {
    pub name: &'static str,
    pub text: &'static str,
}

pub const DEFAULT_PACK: BuiltIn = BuiltIn {
    name: "provider-linode-v4",
    text: include_str!("../../../../conversions/provider-linode-v4.yaml"),
};
const STACK_PACK: BuiltIn =
    BuiltIn { name: "stack-linode", text: include_str!("../../../../conversions/stack-linode.yaml") };
const EARLIER_PACK: BuiltIn = BuiltIn {
    name: "provider-linode-v0.0.29",
    text: include_str!("../../../../conversions/provider-linode-v0.0.29.yaml"),
};

/// The packs inside the binary.
pub const BUILT_IN: [BuiltIn; 3] = [DEFAULT_PACK, STACK_PACK, EARLIER_PACK];

/// Marks a choice that the author of a generated draft still has to make. The generator writes it only in comments.
/// A pack that has it anywhere else does not load.
pub const UNDECIDED: &str = "DECIDE:";

const FORMAT_VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    format_version: Spanned<u32>,
}

#[derive(Deserialize)]
struct PartPositions {
    follows: Option<Spanned<IgnoredAny>>,
    kinds: IndexMap<String, Spanned<IgnoredAny>>,
    #[serde(default)]
    shapes: IndexMap<String, Spanned<IgnoredAny>>,
    rules: Vec<Spanned<IgnoredAny>>,
}

impl Pack {
    /// The default pack, which ships inside the binary.
    ///
    /// # Errors
    /// Only if the binary was built with a broken pack.
    pub fn built_in() -> Result<Self, PackError> {
        Self::from_yaml(DEFAULT_PACK.text)
    }

    /// Reads a pack.
    ///
    /// # Errors
    /// If the text is no pack of a known format version, or its rules refer to something it lacks.
    pub fn from_yaml(yaml: &str) -> Result<Self, PackError> {
        check_format_version(yaml)?;
        check_no_open_choice(yaml)?;
        match build_with_followed_pack(parse(yaml)?) {
            Ok(pack) => Ok(pack),
            Err(PackFault { part, why }) => Err(on_line(line_of(part, yaml)?, &why)),
        }
    }
}

fn check_format_version(yaml: &str) -> Result<(), PackError> {
    let version = parse::<Header>(yaml)?.format_version;
    if version.value != FORMAT_VERSION {
        let why = format!("formatVersion is {}; this release reads {FORMAT_VERSION}", version.value);
        return Err(on_line(version.referenced.line(), &why));
    }
    Ok(())
}

/// Fails if a line that is not a comment has the marker `UNDECIDED`.
fn check_no_open_choice(yaml: &str) -> Result<(), PackError> {
    let is_undecided = |line: &str| !line.trim_start().starts_with('#') && line.contains(UNDECIDED);
    let undecided_lines: Vec<(u64, &str)> =
        (1..).zip(yaml.lines()).filter(|(_, line)| is_undecided(line)).collect();
    let Some((number, line)) = undecided_lines.first() else { return Ok(()) };
    let why =
        format!("this draft has {} choice(s) left to make, first `{}`", undecided_lines.len(), line.trim());
    Err(on_line(*number, &why))
}

/// The line on which `part` starts. Parses the pack again, this time with positions.
fn line_of(part: PackPart, yaml: &str) -> Result<u64, PackError> {
    let positions: PartPositions = parse(yaml)?;
    let span = match part {
        PackPart::Follows => positions.follows.as_ref(),
        PackPart::Kind(key) => positions.kinds.get(&key),
        PackPart::Shape(name) => positions.shapes.get(&name),
        PackPart::Rule(position) => positions.rules.get(position),
    };
    Ok(span.map_or(1, |span| span.referenced.line()))
}

/// Builds the pack. If its `follows` key names the previous upgrade's pack, puts that pack's rules before its own.
fn build_with_followed_pack(mut written: WrittenPack) -> Result<Pack, PackFault> {
    let follows = written.follows.take();
    let mut pack = build_pack(written)?;
    // Register the names of secret fields for the whole process, so that messages hide their values.
    for secret in pack.rules.iter().flat_map(Rule::field_changes).filter(|change| change.is_secret()) {
        sensitive::register_sensitive_name(secret.old.leaf());
    }
    if let Some(follows) = follows {
        // This is the only built-in pack whose rules can all run before another pack's.
        let BuiltIn { name, text } = EARLIER_PACK;
        if follows.pack != name {
            return Err(PackFault { part: PackPart::Follows, why: format!("`follows` takes only: {name}") });
        }
        let earlier = Pack::from_yaml(text)
            .map_err(|error| PackFault { part: PackPart::Follows, why: error.to_string() })?;
        pack.prepend_earlier_pack(earlier, follows.release);
    }
    Ok(pack)
}
