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
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(5);

/// A body larger than this takes one permit per byte from `LARGE_BODIES`. Smaller ones take none, and so never wait.
const SMALL_BODY_BYTES: u32 = MIB / 4;
/// Limits the total bytes of the large bodies that are in memory.
static LARGE_BODIES: Semaphore = Semaphore::const_new(2 * MAX_BODY as usize);

pub type Refusal = (StatusCode, String);

/// Returns the parsed body and, for a large one, its memory permit. Hold the permit while the body is in use.
pub async fn read<T: DeserializeOwned>(
    request: Request,
) -> Result<(T, Option<SemaphorePermit<'static>>), Refusal> {
    let size = max_bytes_to_read(request.headers())?;
    let receive = async {
        let permit = if size > SMALL_BODY_BYTES { LARGE_BODIES.acquire_many(size).await.ok() } else { None };
        (to_bytes(request.into_body(), size as usize).await, permit)
    };
    let Ok((received, permit)) = timeout(CLIENT_TIMEOUT, receive).await else {
        let reason = format!("the body did not arrive within {} s", CLIENT_TIMEOUT.as_secs());
        return Err((StatusCode::REQUEST_TIMEOUT, reason));
    };
    let Ok(body) = received else { return Err(too_large()) };
    Ok((parse(&body)?, permit))
}

/// Parses JSON that is within the limits on nesting and on the number of values.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    check_complexity(body)?;
    let Ok(text) = str::from_utf8(body) else {
        return Err((StatusCode::BAD_REQUEST, "the body is not UTF-8".to_owned()));
    };
    serde_json::from_str(text).map_err(|error| malformed(&error))
}

/// The refusal of a body that does not parse. The parser's own message can quote a value, and ours may reach a log.
fn malformed(error: &serde_json::Error) -> Refusal {
    let place = format!("line {}, column {}", error.line(), error.column());
    let reason = if error.is_data() {
        format!("the body is not a review with a request ({place})")
    } else {
        format!("the body is not JSON ({place})")
    };
    (StatusCode::BAD_REQUEST, reason)
}

fn is_json(headers: &HeaderMap) -> bool {
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    content_type.and_then(|value| value.split(';').next()).map(str::trim) == Some("application/json")
}

fn content_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// Whether the body is JSON of large or unknown length, and so may exceed the limits of `read`.
pub fn needs_streaming(headers: &HeaderMap) -> bool {
    is_json(headers) && content_length(headers).is_none_or(|length| length > SMALL_BODY_BYTES.into())
}

/// The most bytes to read: the content length, or `MAX_BODY` if there is none. Refuses a longer or non-JSON body.
fn max_bytes_to_read(headers: &HeaderMap) -> Result<u32, Refusal> {
    if !is_json(headers) {
        return Err((
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the content type must be application/json".to_owned(),
        ));
    }
    let Some(length) = content_length(headers) else { return Ok(MAX_BODY) };
    match u32::try_from(length) {
        Ok(size) if size <= MAX_BODY => Ok(size),
        _ => Err(too_large()),
    }
}

pub fn too_large() -> Refusal {
    (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is cut short or larger than {} MiB", MAX_BODY / MIB))
}

/// Tracks the nesting depth of JSON text byte by byte, without parsing it.
#[derive(Default)]
pub struct Nesting {
    pub depth: usize,
    string_state: StringState,
}

#[derive(Clone, Copy, Default)]
enum StringState {
    #[default]
    OutsideString,
    InString,
    AfterBackslash,
}

impl Nesting {
    /// Consumes the next byte. Returns it, unless it is part of a JSON string.
    pub fn consume(&mut self, byte: u8) -> Option<u8> {
        match (self.string_state, byte) {
            (StringState::OutsideString, b'"') | (StringState::AfterBackslash, _) => {
                self.string_state = StringState::InString;
            }
            (StringState::InString, b'"') => self.string_state = StringState::OutsideString,
            (StringState::InString, b'\\') => self.string_state = StringState::AfterBackslash,
            (StringState::InString, _) => {}
            (StringState::OutsideString, _) => {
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
    let could_nest_too_deeply = memchr::memchr2_iter(b'[', b'{', json).nth(DEEPEST_NESTING).is_some();
    if !could_nest_too_deeply && json.len() <= MAX_VALUES {
        return Ok(());
    }
    let mut values = 0;
    let mut nesting = Nesting::default();
    for &byte in json {
        let token = nesting.consume(byte);
        // One of these comes before each value in a list or an object.
        if matches!(token, Some(b'[' | b'{' | b',')) {
            values += 1;
        }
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
