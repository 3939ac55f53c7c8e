//! Defines `Cluster`, the handle for all requests to the API server. It limits their concurrency and rate, applies
//! timeouts, replaces dead connections, and retries while the API server is unavailable.

use std::collections::HashMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::pin::pin;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use axum::http;
use backon::Retryable;
use futures::AsyncReadExt;
use linode_migrate_core::rules::Pack;
use serde_json::Value;
use tokio::sync::{Mutex, Semaphore, watch};
use tokio::time::{Instant, Interval, MissedTickBehavior, timeout};

use super::login::Login;
use super::{ApiError, pauses};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(40);
const RESEND_URGENT_AFTER: Duration = Duration::from_millis(1500);
/// Long enough for an API server to restart.
const RETRY_FOR: Duration = Duration::from_mins(1);
/// After an outage, 401 and 403 are retried for this long: a restarted API server denies requests until RBAC is loaded.
const WARM_UP: Duration = Duration::from_secs(20);
/// The most bytes of objects to process at once (1.5 MiB). Processing copies an object several times,
/// here and in the webhook that reviews the write.
pub(super) const WORK_BYTES: u32 = 3 << 19;

/// The limits on requests to the API server.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub concurrency: NonZeroUsize,
    pub per_second: Option<NonZeroU32>,
}

impl Pace {
    pub const DEFAULT: Self =
        Self { concurrency: NonZeroUsize::MIN.saturating_add(7), per_second: NonZeroU32::new(100) };
}

#[derive(Clone)]
pub struct Cluster {
    login: Arc<Login>,
    /// The client, and when it was created. A timeout replaces it.
    pub(super) client: watch::Sender<(kube::Client, Instant)>,
    /// The rule pack: the description of what the provider's release changes.
    pub pack: Arc<Pack>,
    pub concurrency: usize,
    /// The plurals discovered so far, by `Kind.group`.
    pub(super) plurals: Arc<std::sync::Mutex<HashMap<String, String>>>,
    /// One permit for each byte of the listed objects that may be worked on at once.
    pub(super) work_bytes: Arc<Semaphore>,
    in_flight: Arc<Semaphore>,
    /// The rate limit: each request waits for one tick.
    ticks: Option<Arc<Mutex<Interval>>>,
    warming_up_until: Arc<std::sync::Mutex<Instant>>,
}

impl Cluster {
    pub fn new(config: kube::Config, pack: Pack, limits: Pace) -> anyhow::Result<Self> {
        let ticks = limits.per_second.map(|rate| {
            let mut ticks =
                tokio::time::interval((Duration::from_secs(1) / rate.get()).max(Duration::from_micros(1)));
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            Arc::new(Mutex::new(ticks))
        });
        let (concurrency, login) = (limits.concurrency.get(), Arc::new(Login::new(config)));
        Ok(Self {
            client: watch::Sender::new((login.connect()?, Instant::now())),
            login,
            pack: Arc::new(pack.for_cluster()),
            concurrency,
            plurals: Arc::default(),
            work_bytes: Arc::new(Semaphore::new(WORK_BYTES as usize)),
            in_flight: Arc::new(Semaphore::new(concurrency)),
            ticks,
            warming_up_until: Arc::new(Instant::now().into()),
        })
    }

    pub fn client(&self) -> kube::Client {
        if self.login.has_expired() {
            self.reconnect();
        }
        self.client.borrow().0.clone()
    }

    fn reconnect(&self) {
        match self.login.connect() {
            Ok(client) => drop(self.client.send_replace((client, Instant::now()))),
            Err(error) => tracing::warn!(error = format!("{error:#}"), "cannot connect again"),
        }
    }

    /// When the client was last replaced. A connection that has received nothing since then may be dead.
    pub fn connected_since(&self) -> Instant {
        self.client.borrow().1
    }

    /// Waits for `answer`. On a timeout the other idle connections are probably dead too, so the client is replaced.
    pub(super) async fn with_timeout<T>(
        &self,
        limit: Duration,
        answer: impl Future<Output = T>,
    ) -> Result<T, ApiError> {
        timeout(limit, answer).await.map_err(|_| {
            self.reconnect();
            ApiError::Unavailable("the API server did not answer in time".to_owned())
        })
    }

    /// Sends the request without our retries. The kube client still retries 429 and 503 responses, within the timeout.
    pub(super) async fn send_once(&self, request: http::Request<Vec<u8>>) -> Result<Value, ApiError> {
        parse(&self.fetch(request, u64::MAX).await?)
    }

    /// Sends the request within the limits on concurrency and rate. Returns the body, truncated to `max_bytes`.
    pub(super) async fn fetch(
        &self,
        request: http::Request<Vec<u8>>,
        max_bytes: u64,
    ) -> Result<Vec<u8>, ApiError> {
        let _permit = self.in_flight.acquire().await;
        if let Some(ticks) = &self.ticks {
            ticks.lock().await.tick().await;
        }
        self.receive(request, REQUEST_TIMEOUT, max_bytes).await
    }

    /// One attempt that skips the limits on concurrency and rate.
    pub(super) async fn send_unpaced(
        &self,
        request: http::Request<Vec<u8>>,
        limit: Duration,
    ) -> Result<Value, ApiError> {
        parse(&self.receive(request, limit, u64::MAX).await?)
    }

    async fn receive(
        &self,
        request: http::Request<Vec<u8>>,
        limit: Duration,
        max_bytes: u64,
    ) -> Result<Vec<u8>, ApiError> {
        self.with_timeout(limit, receive_from(self.client(), request, max_bytes)).await?
    }

    /// Sends a read that an admission review is waiting for, skipping the limits. If the read is slow or fails as
    /// `Unavailable`, its connection may be dead. It is then also sent on a new connection, and the first result is
    /// used.
    pub(super) async fn send_urgent(&self, request: http::Request<Vec<u8>>) -> Result<Value, ApiError> {
        let mut first = pin!(receive_from(self.client(), request.clone(), u64::MAX));
        let early = timeout(RESEND_URGENT_AFTER, &mut first).await;
        let has_failed = matches!(early, Ok(Err(ApiError::Unavailable(_))));
        if !has_failed && let Ok(answer) = early {
            return parse(&answer?);
        }
        let client = self.login.connect().map_err(|error| ApiError::Unavailable(format!("{error:#}")))?;
        let answer = tokio::select! {
            answer = first, if !has_failed => answer,
            answer = receive_from(client.clone(), request, u64::MAX) => {
                self.client.send_replace((client, Instant::now()));
                answer
            }
        };
        parse(&answer?)
    }

    /// Sends the request with retries. That is safe for writes, which are conditional: if a write succeeded and its
    /// response was lost, the retry fails as `Outdated`.
    pub(super) async fn send(&self, request: http::Request<Vec<u8>>) -> Result<Value, ApiError> {
        self.with_retries(|| self.send_once(request.clone())).await
    }

    /// Retries `attempt` on `Unavailable` for up to `RETRY_FOR`, and on 401 or 403 within `WARM_UP` of such an error.
    pub(super) async fn with_retries<T, F>(&self, attempt: impl FnMut() -> F) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        let deadline = Instant::now() + RETRY_FOR;
        let is_transient = |error: &ApiError| {
            let mut warming_up_until = self.warming_up_until.lock().unwrap_or_else(PoisonError::into_inner);
            match error {
                ApiError::Unavailable(cause) if Instant::now() < deadline => {
                    tracing::debug!(cause, "retrying");
                    *warming_up_until = Instant::now() + WARM_UP;
                    true
                }
                _ => {
                    matches!(error, ApiError::Refused { code: 401 | 403, .. })
                        && Instant::now() < *warming_up_until
                }
            }
        };
        attempt.retry(pauses(Duration::from_secs(3))).when(is_transient).await
    }
}

async fn receive_from(
    client: kube::Client,
    request: http::Request<Vec<u8>>,
    max_bytes: u64,
) -> Result<Vec<u8>, ApiError> {
    let mut body = Vec::new();
    let read =
        futures::io::copy_buf(pin!(client.request_stream(request).await?).take(max_bytes), &mut body).await;
    read.map_err(|error| ApiError::Unavailable(format!("an answer broke off: {error}")))?;
    Ok(body)
}

/// Parses a response. `Client::request` is avoided because it logs a body that it cannot parse, which can hold secrets.
pub(super) fn parse(body: &[u8]) -> Result<Value, ApiError> {
    serde_json::from_slice(body)
        .map_err(|error| ApiError::Unavailable(format!("an answer is not JSON: {error}")))
}
