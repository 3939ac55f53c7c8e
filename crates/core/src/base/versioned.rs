//! Encodes and decodes *marks*: the JSON records that we store in clusters, mostly in annotations. Each has a format
//! version, and decoding fails for any other version.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::object::Object;

/// A mark that is malformed, or has another format version.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name} cannot be read: {cause}")]
pub struct UnreadableMark {
    pub name: &'static str,
    cause: String,
}

pub trait Versioned: Serialize + DeserializeOwned {
    /// Where the record is stored: for most, the annotation's key.
    const NAME: &'static str;
    const VERSION: u64 = 1;

    fn decode(text: &str) -> Result<Self, UnreadableMark> {
        let unreadable = |cause: String| UnreadableMark { name: Self::NAME, cause };
        let record: Value = serde_json::from_str(text).map_err(|error| unreadable(error.to_string()))?;
        if record["version"] != Self::VERSION {
            let stored_version = &record["version"];
            return Err(unreadable(format!(
                "its format version is {stored_version}, and this release reads {}",
                Self::VERSION
            )));
        }
        serde_json::from_value(record).map_err(|error| unreadable(error.to_string()))
    }

    fn encode(&self) -> String {
        #[derive(Serialize)]
        struct WithVersion<'a, T> {
            version: u64,
            #[serde(flatten)]
            record: &'a T,
        }
        let mut record = json!(WithVersion { version: Self::VERSION, record: self });
        // Equal records give equal text, so writing one again changes nothing.
        record.sort_all_objects();
        record.to_string()
    }

    /// The record in the object's annotation, if it has one.
    fn on(object: &Value) -> Result<Option<Self>, UnreadableMark> {
        object.annotation(Self::NAME).map(Self::decode).transpose()
    }
}
