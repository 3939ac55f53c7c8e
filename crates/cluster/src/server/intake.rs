//! Reads and parses the body of a webhook request, within limits on size, time and memory.

use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

const MIB: u32 = 1024 * 1024;
/// In bytes. An AdmissionReview holds two objects, and the API server accepts up to 3 MiB for one.
pub const MAX_BODY: u32 = 8 * MIB;
/// Parsed JSON takes up to 40 times its text, so the text's size alone does not bound memory.
const MAX_VALUES: usize = 250_000;
const DEEPEST_NESTING: usize = 100;
/// How long a client may take to send a request body or to finish a TLS handshake.
pub const SLOWEST_CLIENT: Duration = Duration::from_secs(5);

/// A larger body takes one permit per byte from `LARGE_BODIES`. Smaller ones take none, and so never wait.
const SMALL_BODY_BYTES: u32 = MIB / 4;
static LARGE_BODIES: Semaphore = Semaphore::const_new(2 * MAX_BODY as usize);

pub type Refusal = (StatusCode, String);

/// Returns the parsed body and, for a large one, its memory permit. Hold the permit while the body is in use.
pub async fn read<T: DeserializeOwned>(
    request: Request,
) -> Result<(T, Option<SemaphorePermit<'static>>), Refusal> {
    let size = announced_size(request.headers())?;
    let receive = async {
        let permit = if size > SMALL_BODY_BYTES { LARGE_BODIES.acquire_many(size).await.ok() } else { None };
        (to_bytes(request.into_body(), size as usize).await, permit)
    };
    let too_slow = |_| {
        (
            StatusCode::REQUEST_TIMEOUT,
            format!("the body did not arrive within {} s", SLOWEST_CLIENT.as_secs()),
        )
    };
    let (body, permit) = timeout(SLOWEST_CLIENT, receive).await.map_err(too_slow)?;
    Ok((parse(&body.map_err(|_| too_large())?)?, permit))
}

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    check_complexity(body)?;
    // The parser's own message can quote a value, and this one may reach a log.
    let malformed = |error: serde_json::Error| {
        let place = format!("line {}, column {}", error.line(), error.column());
        let what = if error.is_data() { "is not a review with a request" } else { "is not JSON" };
        (StatusCode::BAD_REQUEST, format!("the body {what} ({place})"))
    };
    let text =
        str::from_utf8(body).map_err(|_| (StatusCode::BAD_REQUEST, "the body is not UTF-8".to_owned()))?;
    serde_json::from_str(text).map_err(malformed)
}

fn is_json(headers: &HeaderMap) -> bool {
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    content_type.and_then(|value| value.split(';').next()).map(str::trim) == Some("application/json")
}

fn length(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// Whether the body is JSON of large or unknown length, and so may exceed the limits of `read`.
pub fn is_long(headers: &HeaderMap) -> bool {
    is_json(headers) && length(headers).is_none_or(|length| length > SMALL_BODY_BYTES.into())
}

fn announced_size(headers: &HeaderMap) -> Result<u32, Refusal> {
    if !is_json(headers) {
        return Err((
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the content type must be application/json".to_owned(),
        ));
    }
    let size = length(headers).map_or(Some(MAX_BODY), |length| length.try_into().ok());
    size.filter(|size| *size <= MAX_BODY).ok_or_else(too_large)
}

pub fn too_large() -> Refusal {
    (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is cut short or larger than {} MiB", MAX_BODY / MIB))
}

/// Tracks the nesting depth of JSON text byte by byte, without parsing it.
#[derive(Default)]
pub struct Nesting {
    pub depth: usize,
    place: Place,
}

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    Structure,
    Text,
    Escape,
}

impl Nesting {
    /// Consumes the next byte. Returns it, unless it is part of a JSON string.
    pub fn read(&mut self, byte: u8) -> Option<u8> {
        match (self.place, byte) {
            (Place::Structure, b'"') | (Place::Escape, _) => self.place = Place::Text,
            (Place::Text, b'"') => self.place = Place::Structure,
            (Place::Text, b'\\') => self.place = Place::Escape,
            (Place::Text, _) => {}
            (Place::Structure, _) => {
                match byte {
                    b'[' | b'{' => self.depth += 1,
                    b']' | b'}' => self.depth = self.depth.saturating_sub(1),
                    _ => {}
                }
                return Some(byte);
            }
        }
        None
    }
}

/// Refuses JSON that nests too deeply or has too many values, before it is parsed.
fn check_complexity(json: &[u8]) -> Result<(), Refusal> {
    // Skip the scan if there are too few brackets and bytes to exceed either limit.
    let could_nest = memchr::memchr2_iter(b'[', b'{', json).nth(DEEPEST_NESTING).is_some();
    if !could_nest && json.len() <= MAX_VALUES {
        return Ok(());
    }
    let (mut values, mut nesting) = (0, Nesting::default());
    for &byte in json {
        values += usize::from(matches!(nesting.read(byte), Some(b'[' | b'{' | b',')));
        if nesting.depth > DEEPEST_NESTING {
            return Err((
                StatusCode::BAD_REQUEST,
                format!("the body nests deeper than {DEEPEST_NESTING} levels"),
            ));
        }
    }
    if values > MAX_VALUES {
        return Err((StatusCode::PAYLOAD_TOO_LARGE, format!("the body holds more than {MAX_VALUES} values")));
    }
    Ok(())
}
