//! The HTTP servers: the admission and conversion webhooks over TLS, and health and metrics on a plain port.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::http::header::{CONNECTION, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use hyper_util::rt::TokioTimer;
use linode_migrate_core::admission::{self, ConversionReview, Hook, RequiredReads, Review, Subject, Verdict};
use linode_migrate_core::base::Object;

use super::intake::{self, CLIENT_TIMEOUT};
use super::metrics::{Outcome, Task};
use super::{Server, gate, long_lists};

/// Longer than the API server keeps an idle connection, so that the API server always closes it first.
const IDLE_CONNECTION: Duration = Duration::from_mins(2);

/// Serves the webhooks. After `stopped` completes, serves for `settings.drain` longer and then shuts down.
pub async fn serve_webhooks(
    server: &Arc<Server>,
    tls: RustlsConfig,
    stopped: impl Future<Output = ()>,
) -> io::Result<()> {
    let routes = Router::new()
        .route("/mutate", post(|State(server), request| handle_admission(server, Hook::Mutate, request)))
        .route("/validate", post(|State(server), request| handle_admission(server, Hook::Validate, request)))
        .route("/convert", post(handle_conversion))
        .with_state(server.clone());
    let handle = Handle::new();
    let acceptor =
        RustlsAcceptor::new(tls).handshake_timeout(CLIENT_TIMEOUT).acceptor(NoDelayAcceptor::new());
    let address = SocketAddr::new(server.settings.address, server.settings.port);
    // The API server opens connections in advance, and may leave a new connection unused for a while.
    let mut listener = axum_server::bind(address)
        .acceptor(acceptor)
        .handle(handle.clone())
        .first_request_timeout(IDLE_CONNECTION);
    listener
        .http_builder()
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_CONNECTION)
        .max_buf_size(64 * 1024);
    // Runs beside the listener. It never completes, so `select!` below waits for the listener to finish shutting down.
    let lifecycle = async {
        if handle.listening().await.is_some() {
            tracing::info!(%address, "serving");
            server.serving.store(true, Ordering::Relaxed);
        }
        stopped.await;
        // Requests keep coming until every node has removed this Pod from the Service's endpoints.
        tokio::time::sleep(server.settings.drain).await;
        handle.graceful_shutdown(Some(CLIENT_TIMEOUT));
        std::future::pending().await
    };
    tokio::select! {
        outcome = listener.serve(routes.into_make_service()) => outcome,
        outcome = lifecycle => outcome,
    }
}

/// Answers an AdmissionReview, and records the outcome in the metrics.
async fn handle_admission(server: Arc<Server>, hook: Hook, request: Request) -> Response {
    let started = Instant::now();
    let (outcome, mut response) = match intake::read::<Review>(request).await {
        Ok((review, _memory_permit)) => decide_and_respond(&server, hook, &review).await,
        Err((status, reason)) => {
            tracing::warn!(%status, reason, "refused a request");
            (Outcome::Invalid, (status, reason).into_response())
        }
    };
    server.metrics.record_review(hook, outcome, started.elapsed());
    if outcome == Outcome::Invalid || server.draining.load(Ordering::Relaxed) {
        close_connection_after(&mut response);
    }
    response
}

/// Answers a ConversionReview. A large one is streamed, and a small one is read into memory.
async fn handle_conversion(State(server): State<Arc<Server>>, request: Request) -> Response {
    let mut response = if intake::needs_streaming(request.headers()) {
        long_lists::convert(server.clone(), request.into_body())
    } else {
        convert_in_memory(&server, request).await
    };
    if !response.status().is_success() || server.draining.load(Ordering::Relaxed) {
        close_connection_after(&mut response);
    }
    response
}

async fn convert_in_memory(server: &Server, request: Request) -> Response {
    // `Ok` and `Err` both become the response. The metrics count `Err` as a failed conversion.
    let conversion = async {
        let (review, _memory_permit) = match intake::read::<ConversionReview>(request).await {
            Ok(parsed) => parsed,
            Err((status, reason)) => {
                tracing::warn!(%status, reason, "refused a conversion");
                return Err((status, reason).into_response());
            }
        };
        let answer = server.admission_context(&server.cache.borrow()).convert(&review);
        match answer {
            Ok(success) => Ok(Json(success)),
            Err(failure) => Err(Json(failure).into_response()),
        }
    };
    server.metrics.measure(Task::Conversion, "review", conversion).await.into_response()
}

/// Tells the client not to reuse the connection. A refused request may have left its body unread, and a draining
/// replica wants its clients to move to another one.
fn close_connection_after(response: &mut Response) {
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
}

/// Computes the verdict on an admission request, after making sure that the cached data that it needs is current.
async fn decide(server: &Server, hook: Hook, request: &admission::Request) -> Verdict {
    let subject = Subject::of(&server.cluster.pack, request);
    if let Subject::Provider = subject {
        // A change of the Crossplane Provider's package is checked against the stored objects, without the cache.
        return Box::pin(gate::review(server, request)).await;
    }
    let needs = RequiredReads::of(&server.admission_context(&server.cache.borrow()), hook, subject, request);
    let Some(fresh) = server.read_fresh(needs, request.object.name()).await else {
        tracing::warn!(
            kind = request.reviewed_object().kind(),
            "a review came while the view of the cluster was in doubt"
        );
        return Verdict::for_stale_cache(hook, request);
    };
    admission::decide(&server.admission_context(&server.cache.borrow()), &fresh, hook, subject, request)
}

/// Decides a parsed review, logs it if it is denied or patched, and builds the response.
async fn decide_and_respond(server: &Server, hook: Hook, Review { request }: &Review) -> (Outcome, Response) {
    let verdict = decide(server, hook, request).await;
    let reply = verdict.to_review(request);
    let outcome = if verdict.refusal.is_some() {
        Outcome::Denied
    } else if reply.has_patch() {
        Outcome::Patched
    } else {
        Outcome::Allowed
    };
    server.metrics.count_findings(&verdict.findings);
    if outcome != Outcome::Allowed && !request.dry_run {
        // Log only the rule ids. A finding's message can quote the object's values, which may be secret.
        let rules = linode_migrate_core::base::join(verdict.findings.iter().map(|finding| &finding.rule));
        tracing::info!(
            kind = request.reviewed_object().kind(),
            name = request.reviewed_object().name(),
            ?outcome,
            rules,
            "reviewed"
        );
    }
    (outcome, Json(reply).into_response())
}

/// Why this replica should get no requests. None if it is ready.
fn why_not_ready(server: &Server) -> Option<&'static str> {
    if server.draining.load(Ordering::Relaxed) {
        Some("draining")
    } else if !server.serving.load(Ordering::Relaxed) {
        Some("waiting for the caches and the certificate")
    } else if !server.freshness.is_watching_crds() {
        Some("the CRDs cannot be watched")
    } else if !server.is_certificate_trusted.load(Ordering::Relaxed) {
        Some("the webhooks' CA bundle does not trust this certificate")
    } else {
        None
    }
}

/// Serves the liveness and readiness probes and the metrics, without TLS.
pub async fn serve_health(server: &Arc<Server>, address: SocketAddr) -> io::Result<()> {
    let ready = |State(server): State<Arc<Server>>| async move {
        match why_not_ready(&server) {
            Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason),
            None => (StatusCode::OK, "ready"),
        }
    };
    let metrics = |State(server): State<Arc<Server>>| async move {
        let text = server.metrics.render(&server.cluster.pack, &server.cache.borrow());
        ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
    };
    let routes = Router::new()
        .route("/healthz", get("ok"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics));
    let mut listener = axum_server::bind(address).first_request_timeout(CLIENT_TIMEOUT);
    listener.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(IDLE_CONNECTION);
    listener.serve(routes.with_state(server.clone()).into_make_service()).await
}
