//! Answers a large ConversionReview as a stream, with one object in memory at a time. Kubernetes limits only the
//! duration of a conversion, not its size. So the response is sent while the request is still arriving, and its success
//! or failure is written last.
//!
//! `Splitter` cuts the request into pieces without parsing it, and `ResponseWriter` turns each into response text.
//! The request `{"request":{"uid":"1","objects":[A,B]}}` has the pieces `{"request":{"uid":"1","objects":`, `A`, `B`.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt};
use linode_migrate_core::admission::ConversionReview;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::Server;
use super::intake::{self, CLIENT_TIMEOUT, MAX_BODY, Nesting};
use super::metrics::Task;

/// Longer than the 30 s after which the API server gives up.
const MAX_CONVERSION: Duration = Duration::from_secs(35);
static CONCURRENT_LISTS: Semaphore = Semaphore::const_new(4);
/// The JSON nesting depth inside the list `request.objects`: two open braces, and the list's bracket.
const LIST_DEPTH: usize = 3;

/// Starts the conversion in a task of its own, and returns a response whose body that task fills.
pub fn convert(server: Arc<Server>, body: Body) -> Response {
    let (sender, chunks) = mpsc::channel(0);
    tokio::spawn(async move {
        // The metrics need a `Result`.
        let work = async {
            let succeeded = timeout(MAX_CONVERSION, respond(&server, body, sender)).await.unwrap_or(false);
            if succeeded { Ok(()) } else { Err(()) }
        };
        server.metrics.measure(Task::Conversion, "long list", work).await
    });
    let response_body = Body::from_stream(chunks.map(Ok::<_, Infallible>));
    ([(CONTENT_TYPE, "application/json")], response_body).into_response()
}

/// Reads the request, and sends the response in chunks. Returns whether every object was converted and sent.
async fn respond(server: &Server, body: Body, mut sender: mpsc::Sender<String>) -> bool {
    let _permit = CONCURRENT_LISTS.acquire().await;
    let mut chunks = body.into_data_stream();
    let mut splitter = Splitter::default();
    let mut writer = ResponseWriter::begin();
    let mut conversion: Result<(), String> = Ok(());
    // The loop ends when the request ends, stalls or breaks. `is_complete` below tells whether all of it came.
    while let Ok(Some(Ok(chunk))) = timeout(CLIENT_TIMEOUT, chunks.next()).await {
        // After a failure, keep reading: a client that cannot finish sending may discard our error message.
        if conversion.is_ok() {
            conversion = splitter.feed(&chunk, |piece| writer.convert_piece(server, piece));
        }
        let Some(text) = writer.take_unsent() else { continue };
        let is_client_gone = sender.send(text).await.is_err();
        if is_client_gone {
            return false;
        }
    }
    if conversion.is_ok() && !splitter.is_complete() {
        conversion = Err("the review is cut short".to_owned());
    }
    let is_sent = sender.send(writer.finish(&conversion)).await.is_ok();
    conversion.is_ok() && is_sent
}

/// Writes `{..., "response": {"convertedObjects": [...], "uid": ..., "result": ...}}`, a part at a time.
struct ResponseWriter {
    /// The review without its objects. None until the first piece has arrived.
    review: Option<ConversionReview>,
    /// Whether an object has been written, so that the next one needs a comma.
    has_objects: bool,
    unsent: String,
}

impl ResponseWriter {
    /// Writes everything before the first converted object.
    fn begin() -> Self {
        let opening = r#"{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview","response":{"convertedObjects":["#;
        Self { review: None, has_objects: false, unsent: opening.to_owned() }
    }

    /// Handles one piece from `Splitter`. The first is the text before the list. Each later one is an object.
    fn convert_piece(&mut self, server: &Server, piece: &[u8]) -> Result<(), String> {
        let Some(review) = &self.review else {
            // Append an empty list and the closing braces, to make the piece valid JSON.
            let Ok(review) = intake::parse::<ConversionReview>(&[piece, b"[]}}"].concat()) else {
                return Err(
                    "a long review must give its uid and desiredAPIVersion before its objects".to_owned()
                );
            };
            self.review = Some(review);
            return Ok(());
        };
        let object: Value = intake::parse(piece).map_err(|(_status, reason)| reason)?;
        let converted =
            server.admission_context(&server.cache.borrow()).convert_one(&object, &review.request.desired)?;
        if self.has_objects {
            self.unsent.push(',');
        }
        self.has_objects = true;
        self.unsent.push_str(&converted.to_string());
        Ok(())
    }

    fn take_unsent(&mut self) -> Option<String> {
        (!self.unsent.is_empty()).then(|| std::mem::take(&mut self.unsent))
    }

    /// Returns the rest of the response, which closes the list and the two objects that `begin` opened.
    fn finish(self, conversion: &Result<(), String>) -> String {
        let result = match conversion {
            Ok(()) => json!({"status": "Success"}),
            Err(message) => json!({"status": "Failure", "message": message}),
        };
        let uid = json!(self.review.as_ref().map(|review| &review.request.uid));
        format!(r#"{}],"uid":{uid},"result":{result}}}}}"#, self.unsent)
    }
}

/// Where in the request the splitter is, relative to the list `request.objects`.
#[derive(Clone, Copy, Default, PartialEq)]
enum ListPosition {
    #[default]
    Before,
    Inside,
    After,
}

/// Cuts a review into the text before its list, and then each entry of the list.
#[derive(Default)]
struct Splitter {
    nesting: Nesting,
    position: ListPosition,
    piece: Vec<u8>,
}

impl Splitter {
    /// Consumes the next chunk of the request, and calls `on_piece` with each piece that the chunk completes.
    fn feed(
        &mut self,
        chunk: &[u8],
        mut on_piece: impl FnMut(&[u8]) -> Result<(), String>,
    ) -> Result<(), String> {
        for &byte in chunk {
            let token = self.nesting.consume(byte);
            if self.position == ListPosition::After {
                continue;
            }
            if let Some(next_position) = self.position_after_delimiter(token) {
                if !self.piece.trim_ascii().is_empty() {
                    on_piece(&self.piece)?;
                }
                self.piece.clear();
                self.position = next_position;
            } else if self.piece.len() < MAX_BODY as usize {
                self.piece.push(byte);
            } else {
                let (_status, reason) = intake::too_large();
                return Err(reason);
            }
        }
        Ok(())
    }

    /// If `token` ends a piece, returns the position after it. Only the list's own brackets and commas end a piece.
    /// `token` is None inside a string. The depth has already been updated for it.
    fn position_after_delimiter(&self, token: Option<u8>) -> Option<ListPosition> {
        let depth = self.nesting.depth;
        match (self.position, token) {
            (ListPosition::Before, Some(b'[')) | (ListPosition::Inside, Some(b','))
                if depth == LIST_DEPTH =>
            {
                Some(ListPosition::Inside)
            }
            (ListPosition::Inside, Some(b']')) if depth < LIST_DEPTH => Some(ListPosition::After),
            _ => None,
        }
    }

    fn is_complete(&self) -> bool {
        self.position == ListPosition::After && self.nesting.depth == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_review_is_cut_at_the_same_places_however_it_arrives() {
        let pieces = [r#"{"request":{"uid":"[","objects":"#, r#"{"a":[1,{"b":"],\"\\"}]}"#, " {}"];
        let review = format!(r#"{}[{},{}]}},"response":{{"c":[1]}}}}"#, pieces[0], pieces[1], pieces[2]);
        for size in 1..review.len() {
            let mut splitter = Splitter::default();
            let mut seen = Vec::new();
            for chunk in review.as_bytes().chunks(size) {
                assert!(!splitter.is_complete());
                let keep = |piece: &[u8]| {
                    seen.push(piece.to_vec());
                    Ok(())
                };
                splitter.feed(chunk, keep).unwrap();
            }
            assert!(splitter.is_complete());
            assert_eq!(seen, pieces.map(str::as_bytes));
        }
    }
}
