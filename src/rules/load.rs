//! Reading a pack's text, and saying on which line it is wrong.

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::Spanned;

use super::check::{self, Place};
use super::{Pack, PackError};

/// The packs inside the binary, by name. The first is the default.
pub const BUILT_IN: [(&str, &str); 2] = [
    ("provider-linode-v4", include_str!("../../conversions/provider-linode-v4.yaml")),
    ("stack-linode", include_str!("../../conversions/stack-linode.yaml")),
];

/// Marks a choice that a draft leaves to a person.
pub const UNDECIDED: &str = "DECIDE:";

const FORMAT_VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    format_version: Spanned<u32>,
}

/// Where the parts of a pack stand.
#[derive(Deserialize)]
struct Outline {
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
        Self::from_yaml(BUILT_IN[0].1)
    }

    /// Reads a pack.
    ///
    /// # Errors
    /// If the text is no pack of a known format version, or its rules refer to something it lacks.
    pub fn from_yaml(yaml: &str) -> Result<Self, PackError> {
        let version = parse::<Header>(yaml)?.format_version;
        if version.value != FORMAT_VERSION {
            let why = format!("formatVersion is {}; this release reads {FORMAT_VERSION}", version.value);
            return Err(on_line(version.referenced.line(), &why));
        }
        let is_open = |line: &str| !line.trim_start().starts_with('#') && line.contains(UNDECIDED);
        let mut open = (1..).zip(yaml.lines()).filter(|(_, line)| is_open(line));
        if let Some((number, line)) = open.next() {
            let why = format!(
                "this draft has {} choice(s) left to make, first `{}`",
                open.count() + 1,
                line.trim()
            );
            return Err(on_line(number, &why));
        }
        let pack: Self = parse(yaml)?;
        let Err((place, why)) = check::references(&pack) else { return Ok(pack) };
        let outline: Outline = parse(yaml)?;
        let part = match place {
            Place::Kind(key) => &outline.kinds[key],
            Place::Shape(name) => &outline.shapes[name],
            Place::Rule(index) => &outline.rules[index],
        };
        Err(on_line(part.referenced.line(), &why))
    }
}

pub(super) fn parse<T: serde::de::DeserializeOwned>(yaml: &str) -> Result<T, PackError> {
    use serde_saphyr::{MessageFormatter, UserMessageFormatter};
    serde_saphyr::from_str_with_options(yaml, serde_saphyr::options! { with_snippet: false }).map_err(
        |error| {
            on_line(error.location().map_or(1, |at| at.line()), &UserMessageFormatter.format_message(&error))
        },
    )
}

fn on_line(line: u64, why: &str) -> PackError {
    PackError(format!("line {line}: {why}"))
}
