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
use linode_migrate_core::admission::{self, ConversionReview, Hook, Needs, Review, Subject, Verdict};
use linode_migrate_core::base::Object;

use super::intake::{self, SLOWEST_CLIENT};
use super::metrics::{Outcome, Task};
use super::{Server, gate, long_lists};

/// Longer than the API server keeps an idle connection, so that the API server always closes it first.
const IDLE_CONNECTION: Duration = Duration::from_mins(2);

/// Serves the webhooks. After `stopped` completes, serves for `settings.drain` longer and then shuts down.
pub async fn webhooks(
    server: &Arc<Server>,
    tls: RustlsConfig,
    stopped: impl Future<Output = ()>,
) -> io::Result<()> {
    let routes = Router::new()
        .route("/mutate", post(|State(server), request| review(server, Hook::Mutate, request)))
        .route("/validate", post(|State(server), request| review(server, Hook::Validate, request)))
        .route("/convert", post(convert))
        .with_state(server.clone());
    let handle = Handle::new();
    let acceptor =
        RustlsAcceptor::new(tls).handshake_timeout(SLOWEST_CLIENT).acceptor(NoDelayAcceptor::new());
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
    let lifecycle = async {
        if handle.listening().await.is_some() {
            tracing::info!(%address, "serving");
            server.serving.store(true, Ordering::Relaxed);
        }
        stopped.await;
        // Requests keep coming until every node has removed this Pod from the Service's endpoints.
        tokio::time::sleep(server.settings.drain).await;
        handle.graceful_shutdown(Some(SLOWEST_CLIENT));
        std::future::pending().await
    };
    tokio::select! {
        outcome = listener.serve(routes.into_make_service()) => outcome,
        outcome = lifecycle => outcome,
    }
}

async fn review(server: Arc<Server>, hook: Hook, request: Request) -> Response {
    let started = Instant::now();
    let (outcome, mut response) = match intake::read::<Review>(request).await {
        Ok((review, _memory)) => answer(&server, hook, &review).await,
        Err((status, reason)) => {
            tracing::warn!(%status, reason, "refused a request");
            (Outcome::Invalid, (status, reason).into_response())
        }
    };
    server.metrics.reviewed(hook, outcome, started.elapsed());
    if outcome == Outcome::Invalid || server.draining.load(Ordering::Relaxed) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// Answers a ConversionReview. A large one is streamed, and a small one is read into memory.
async fn convert(State(server): State<Arc<Server>>, request: Request) -> Response {
    let convert_buffered = async |request| {
        let (review, _memory) =
            intake::read::<ConversionReview>(request).await.map_err(|(status, reason)| {
                tracing::warn!(%status, reason, "refused a conversion");
                (status, reason).into_response()
            })?;
        let answer = server.admission(&server.known.borrow()).convert(&review);
        answer.map(Json).map_err(|failure| Json(failure).into_response())
    };
    let mut response = if intake::is_long(request.headers()) {
        long_lists::convert(server.clone(), request.into_body())
    } else {
        server.metrics.observe(Task::Conversion, "review", convert_buffered(request)).await.into_response()
    };
    if !response.status().is_success() || server.draining.load(Ordering::Relaxed) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// Computes the verdict on an admission request, after making sure that the cached data that it needs is current.
async fn decide(server: &Server, hook: Hook, request: &admission::Request) -> Verdict {
    let subject = Subject::of(&server.cluster.pack, request);
    if let Subject::Provider = subject {
        return Box::pin(gate::review(server, request)).await;
    }
    let needs = Needs::of(&server.admission(&server.known.borrow()), hook, subject, request);
    let Some(fresh) = server.read_fresh(needs, request.object.name()).await else {
        tracing::warn!(
            kind = request.subject().kind(),
            "a review came while the view of the cluster was in doubt"
        );
        return Verdict::for_stale_view(hook, request);
    };
    admission::decide(&server.admission(&server.known.borrow()), &fresh, hook, subject, request)
}

async fn answer(server: &Server, hook: Hook, Review { request }: &Review) -> (Outcome, Response) {
    let verdict = decide(server, hook, request).await;
    let review = verdict.to_review(request);
    let outcome = match (&verdict.refusal, review.patches()) {
        (Some(_), _) => Outcome::Denied,
        (None, true) => Outcome::Patched,
        (None, false) => Outcome::Allowed,
    };
    server.metrics.found(&verdict.findings);
    if outcome != Outcome::Allowed && !request.dry_run {
        // Rule ids only: messages quote values.
        let rules = linode_migrate_core::base::join(verdict.findings.iter().map(|finding| &finding.rule));
        tracing::info!(
            kind = request.subject().kind(),
            name = request.subject().name(),
            ?outcome,
            rules,
            "reviewed"
        );
    }
    (outcome, Json(review).into_response())
}

pub async fn health(server: &Arc<Server>, address: SocketAddr) -> io::Result<()> {
    let ready = |State(server): State<Arc<Server>>| async move {
        match (server.serving.load(Ordering::Relaxed), server.draining.load(Ordering::Relaxed)) {
            (_, true) => (StatusCode::SERVICE_UNAVAILABLE, "draining"),
            (false, _) => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the caches and the certificate"),
            _ if !server.views.follows_crds() => {
                (StatusCode::SERVICE_UNAVAILABLE, "the CRDs cannot be watched")
            }
            _ if !server.trusted.load(Ordering::Relaxed) => {
                (StatusCode::SERVICE_UNAVAILABLE, "the webhooks' CA bundle does not trust this certificate")
            }
            (true, _) => (StatusCode::OK, "ready"),
        }
    };
    let metrics = |State(server): State<Arc<Server>>| async move {
        let text = server.metrics.render(&server.cluster.pack, &server.known.borrow());
        ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
    };
    let routes = Router::new()
        .route("/healthz", get("ok"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics));
    let mut listener = axum_server::bind(address).first_request_timeout(SLOWEST_CLIENT);
    listener.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(IDLE_CONNECTION);
    listener.serve(routes.with_state(server.clone()).into_make_service()).await
}
