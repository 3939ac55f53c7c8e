//! Reading a pack's text, and saying on which line it is wrong.

use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::Spanned;

use super::check::{self, Place};
use super::index::Index;
use super::{Pack, PackError};
use crate::base::{join, sensitive};

/// The packs inside the binary, by name. The first is the default.
pub const BUILT_IN: [(&str, &str); 3] = [
    ("provider-linode-v4", include_str!("../../conversions/provider-linode-v4.yaml")),
    ("stack-linode", include_str!("../../conversions/stack-linode.yaml")),
    ("provider-linode-v0.0.29", include_str!("../../conversions/provider-linode-v0.0.29.yaml")),
];

/// Marks a choice that a draft leaves to a person. Outside a comment, it keeps the pack from loading.
pub const UNDECIDED: &str = "DECIDE:";

const FORMAT_VERSION: u32 = 1;
/// Room for about 100,000 rules.
const MAX_NODES: usize = 2_000_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    format_version: Spanned<u32>,
}

/// Where the parts of a pack stand.
#[derive(Deserialize)]
struct Outline {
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
        let mut pack: Self = parse(yaml)?;
        pack.expand_patterns();
        pack.index = Index::of(&pack);
        for secret in pack.rules.iter().filter_map(|rule| rule.action.hidden()) {
            sensitive::declare(secret.field.leaf());
        }
        let (place, why) = match check::references(&pack).and_then(|()| pack.load_earlier()) {
            Ok(earlier) => {
                if let Some(earlier) = earlier {
                    pack.follow(earlier);
                }
                return Ok(pack);
            }
            Err(fault) => fault,
        };
        let outline: Outline = parse(yaml)?;
        let part = match place {
            Place::Follows => outline.follows.as_ref(),
            Place::Kind(key) => outline.kinds.get(key),
            Place::Shape(name) => outline.shapes.get(name),
            Place::Rule(index) => outline.rules.get(index),
        };
        Err(on_line(part.map_or(1, |part| part.referenced.line()), &why))
    }

    fn load_earlier(&self) -> Result<Option<Self>, (Place<'_>, String)> {
        let Some(follows) = &self.follows else { return Ok(None) };
        // Only this one has nothing but rules to lend.
        let lenders = &BUILT_IN[2..];
        let unknown = || format!("`follows` takes only: {}", join(lenders.iter().map(|(name, _)| name)));
        let text = lenders.iter().find(|(name, _)| *name == follows.pack).ok_or_else(unknown);
        let loaded = text.and_then(|(_, text)| Self::from_yaml(text).map_err(|error| error.to_string()));
        loaded.map(Some).map_err(|why| (Place::Follows, why))
    }

    /// Leaves an entry that matches no kind as it is, for the check to name.
    fn expand_patterns(&mut self) {
        for rule in &mut self.rules {
            let mut keys = IndexSet::new();
            for entry in std::mem::take(&mut rule.kinds) {
                if self.kinds.contains_key(&entry) {
                    keys.insert(entry);
                    continue;
                }
                let pattern = entry.strip_prefix('!').unwrap_or(&entry);
                let matching = self.kinds.iter().filter(|(key, kind)| {
                    fits(pattern, key)
                        || (pattern.contains('*') && fits(pattern, &format!("{}.{}", kind.name, kind.group)))
                });
                let matching: Vec<_> = matching.map(|(key, _)| key.clone()).collect();
                if matching.is_empty() {
                    keys.insert(entry);
                } else if entry.starts_with('!') {
                    keys.retain(|key| !matching.contains(key));
                } else {
                    keys.extend(matching);
                }
            }
            rule.kinds = keys.into_iter().collect();
        }
    }
}

/// `*` stands for any text.
fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let pieces: Vec<_> = rest.split('*').collect();
    let (middle, end) = pieces.split_at(pieces.len() - 1);
    let after =
        |text: &'_ str| middle.iter().try_fold(text, |text, piece| Some(text.split_once(piece)?.1)).is_some();
    text.strip_prefix(start).and_then(|text| text.strip_suffix(end[0])).is_some_and(after)
}

pub(super) fn parse<T: serde::de::DeserializeOwned>(yaml: &str) -> Result<T, PackError> {
    use serde_saphyr::{MessageFormatter, UserMessageFormatter};
    let budget = serde_saphyr::budget! { max_nodes: MAX_NODES, max_events: usize::MAX };
    serde_saphyr::from_str_with_options(yaml, serde_saphyr::options! { with_snippet: false, budget: budget })
        .map_err(|error| {
            on_line(error.location().map_or(1, |at| at.line()), &UserMessageFormatter.format_message(&error))
        })
}

fn on_line(line: u64, why: &str) -> PackError {
    PackError(format!("line {line}: {why}"))
}
