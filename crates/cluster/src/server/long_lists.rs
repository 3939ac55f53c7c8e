//! Answers a large ConversionReview as a stream, with one object in memory at a time. Kubernetes limits only the
//! duration of a conversion, not its size. So the response is sent while the request is still arriving, and its success
//! or failure is written last.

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
use super::intake::{self, MAX_BODY, Nesting, SLOWEST_CLIENT};
use super::metrics::Task;

/// The API server gives up after 30 s.
const MAX_CONVERSION: Duration = Duration::from_secs(35);
static LISTS_AT_ONCE: Semaphore = Semaphore::const_new(4);
/// The JSON nesting depth of the list `request.objects`.
const LIST_DEPTH: usize = 3;

pub fn convert(server: Arc<Server>, body: Body) -> Response {
    let (answer, chunks) = mpsc::channel(0);
    tokio::spawn(async move {
        let work =
            async { timeout(MAX_CONVERSION, respond(&server, body, answer)).await.ok().flatten().ok_or(()) };
        server.metrics.observe(Task::Conversion, "long list", work).await
    });
    let body = Body::from_stream(chunks.map(Ok::<_, Infallible>));
    ([(CONTENT_TYPE, "application/json")], body).into_response()
}

/// Reads the request, and sends the response to `answer` in chunks. None unless every object was converted and sent.
async fn respond(server: &Server, body: Body, mut answer: mpsc::Sender<String>) -> Option<()> {
    let _permit = LISTS_AT_ONCE.acquire().await;
    let opening = r#"{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview","response":{"convertedObjects":["#;
    let mut list = List { text: opening.to_owned(), ..List::default() };
    let (mut chunks, mut splitter, mut failure) = (body.into_data_stream(), Splitter::default(), None);
    // Keep reading after a failure: a client that cannot finish sending may discard our error message.
    while let Ok(Some(Ok(chunk))) = timeout(SLOWEST_CLIENT, chunks.next()).await {
        if failure.is_none() {
            failure = splitter.feed(&chunk, |piece| list.take(server, piece)).err();
        }
        if !list.text.is_empty() && answer.send(std::mem::take(&mut list.text)).await.is_err() {
            return None;
        }
    }
    if failure.is_none() && !splitter.is_complete() {
        failure = Some("the review is cut short".into());
    }
    let result = match failure {
        None => json!({"status": "Success"}),
        Some(message) => json!({"status": "Failure", "message": message}),
    };
    let uid = json!(list.review.as_ref().map(|review| &review.request.uid));
    answer.send(format!(r#"{}],"uid":{uid},"result":{result}}}}}"#, list.text)).await.ok()?;
    (result["status"] == "Success").then_some(())
}

#[derive(Default)]
struct List {
    /// The review without its objects.
    review: Option<ConversionReview>,
    has_objects: bool,
    /// The part of the answer that is not sent yet.
    text: String,
}

impl List {
    /// Handles one piece from `Splitter`. The first is the text before the list. Each later one is an object to
    /// convert.
    fn take(&mut self, server: &Server, piece: &[u8]) -> Result<(), String> {
        let Some(review) = &self.review else {
            // Append an empty list and the closing braces, to make the piece valid JSON.
            let review = intake::parse(&[piece, b"[]}}"].concat());
            let order = "a long review must give its uid and desiredAPIVersion before its objects";
            self.review = Some(review.map_err(|_| order)?);
            return Ok(());
        };
        let object: Value = intake::parse(piece).map_err(|(_, reason)| reason)?;
        let converted =
            server.admission(&server.known.borrow()).convert_one(&object, &review.request.desired)?;
        if self.has_objects {
            self.text.push(',');
        }
        self.has_objects = true;
        self.text.push_str(&converted.to_string());
        Ok(())
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Part {
    #[default]
    Head,
    Objects,
    Tail,
}

/// Cuts a review into the text before its list, and then each entry of the list.
#[derive(Default)]
struct Splitter {
    nesting: Nesting,
    part: Part,
    piece: Vec<u8>,
}

impl Splitter {
    /// Consumes the next chunk of the request, and calls `take` with each piece that the chunk completes.
    fn feed(
        &mut self,
        chunk: &[u8],
        mut take: impl FnMut(&[u8]) -> Result<(), String>,
    ) -> Result<(), String> {
        for &byte in chunk {
            let next = match (self.part, self.nesting.read(byte), self.nesting.depth) {
                (Part::Head, Some(b'['), LIST_DEPTH) | (Part::Objects, Some(b','), LIST_DEPTH) => {
                    Part::Objects
                }
                (Part::Objects, Some(b']'), ..LIST_DEPTH) => Part::Tail,
                (Part::Tail, ..) => continue,
                _ if self.piece.len() >= MAX_BODY as usize => return Err(intake::too_large().1),
                _ => {
                    self.piece.push(byte);
                    continue;
                }
            };
            if !self.piece.trim_ascii().is_empty() {
                take(&self.piece)?;
            }
            self.piece.clear();
            self.part = next;
        }
        Ok(())
    }

    fn is_complete(&self) -> bool {
        self.part == Part::Tail && self.nesting.depth == 0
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
            let (mut splitter, mut seen) = (Splitter::default(), Vec::new());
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
