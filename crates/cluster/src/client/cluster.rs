//! Defines `Cluster`, the handle for all requests to the API server. It limits their concurrency and rate, applies
//! timeouts, replaces dead connections, and retries while the API server is unavailable.
//!
//! There are four ways to send a request. A *paced* one waits for the limits on concurrency and rate. A method whose
//! name ends in `_raw` returns the body as bytes, and the others parse it as JSON.
//!
//! | Method              | Paced | Sent again by us                                  |
//! |---------------------|-------|---------------------------------------------------|
//! | `send_with_retries` | yes   | while the API server is unavailable               |
//! | `send_paced`        | yes   | no                                                |
//! | `send_unpaced`      | no    | no                                                |
//! | `send_urgent`       | no    | once, if its connection is slow or broken         |

use std::collections::HashMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::pin::pin;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use axum::http;
use backon::Retryable;
use futures::AsyncReadExt;
use linode_migrate_core::rules::Pack;
use serde_json::Value;
use tokio::sync::{Mutex, Semaphore, watch};
use tokio::time::{Instant, Interval, MissedTickBehavior, timeout};

use super::login::Login;
use super::{ApiError, pauses_up_to};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(40);
const RESEND_URGENT_AFTER: Duration = Duration::from_millis(1500);
/// Long enough for an API server to restart.
const RETRY_FOR: Duration = Duration::from_mins(1);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(3);
/// After an outage, 401 and 403 are retried for this long: a restarted API server denies requests until RBAC is loaded.
const RETRY_DENIALS_FOR: Duration = Duration::from_secs(20);
/// The most bytes of objects to process at once (1.5 MiB). Processing copies an object several times,
/// here and in the webhook that reviews the write.
pub(super) const WORK_BYTES: u32 = 1536 * 1024;
/// The `max_bytes` that truncates no response.
pub(super) const NO_SIZE_LIMIT: u64 = u64::MAX;

/// The limits on requests to the API server.
#[derive(Clone, Copy, Debug)]
pub struct RequestLimits {
    pub concurrency: NonZeroUsize,
    pub per_second: Option<NonZeroU32>,
}

impl RequestLimits {
    pub const DEFAULT: Self =
        Self { concurrency: NonZeroUsize::new(8).unwrap(), per_second: NonZeroU32::new(100) };
}

/// A client, with its pool of connections.
pub(super) struct Connection {
    client: kube::Client,
    created_at: Instant,
}

impl Connection {
    fn new(client: kube::Client) -> Self {
        Self { client, created_at: Instant::now() }
    }
}

#[derive(Clone)]
pub struct Cluster {
    login: Arc<Login>,
    /// Replaced after a timeout, and when the credentials expire. Watches subscribe to it, and then reconnect.
    pub(super) connection: watch::Sender<Connection>,
    /// The rule pack: the description of what the provider's release changes.
    pub pack: Arc<Pack>,
    pub concurrency: usize,
    /// The plural resource names that API discovery has found so far, by `Kind.group`.
    pub(super) plurals: Arc<std::sync::Mutex<HashMap<String, String>>>,
    /// One permit for each byte of the listed objects that may be worked on at once.
    pub(super) work_byte_budget: Arc<Semaphore>,
    /// The concurrency limit: each request holds one permit.
    in_flight: Arc<Semaphore>,
    /// The rate limit: each request waits for one tick.
    ticks: Option<Arc<Mutex<Interval>>>,
    /// Until then, a 401 or 403 may come from an API server that has just restarted.
    retry_denials_until: Arc<std::sync::Mutex<Instant>>,
}

impl Cluster {
    pub fn new(config: kube::Config, pack: Pack, limits: RequestLimits) -> anyhow::Result<Self> {
        let ticks = limits.per_second.map(|rate| Arc::new(Mutex::new(ticks_per_second(rate))));
        let concurrency = limits.concurrency.get();
        let login = Arc::new(Login::new(config));
        Ok(Self {
            connection: watch::Sender::new(Connection::new(login.connect()?)),
            login,
            // A cluster has been through the provider's earlier upgrades. Only files in Git can still need those rules.
            pack: Arc::new(pack.without_previous_upgrade_rules()),
            concurrency,
            plurals: Arc::default(),
            work_byte_budget: Arc::new(Semaphore::new(WORK_BYTES as usize)),
            in_flight: Arc::new(Semaphore::new(concurrency)),
            ticks,
            retry_denials_until: Arc::new(Instant::now().into()),
        })
    }

    /// The current kube client. It is replaced first if its credentials have expired.
    pub fn client(&self) -> kube::Client {
        if self.login.has_expired() {
            self.reconnect();
        }
        self.connection.borrow().client.clone()
    }

    fn reconnect(&self) {
        match self.login.connect() {
            Ok(client) => drop(self.connection.send_replace(Connection::new(client))),
            Err(error) => tracing::warn!(error = format!("{error:#}"), "cannot connect again"),
        }
    }

    /// When the client was last replaced. A connection that has received nothing since then may be dead.
    pub fn connected_since(&self) -> Instant {
        self.connection.borrow().created_at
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

    /// Sends the request with retries. That is safe for writes, which are conditional: if a write succeeded and its
    /// response was lost, the retry fails as `Outdated`.
    pub(super) async fn send_with_retries(&self, request: http::Request<Vec<u8>>) -> Result<Value, ApiError> {
        self.with_retries(|| self.send_paced(request.clone())).await
    }

    /// Sends the request without our retries. The kube client still retries 429 and 503 responses, within the timeout.
    pub(super) async fn send_paced(&self, request: http::Request<Vec<u8>>) -> Result<Value, ApiError> {
        parse(&self.send_paced_raw(request, NO_SIZE_LIMIT).await?)
    }

    /// Waits for the limits on concurrency and rate, and sends the request. Returns the body, truncated to `max_bytes`.
    pub(super) async fn send_paced_raw(
        &self,
        request: http::Request<Vec<u8>>,
        max_bytes: u64,
    ) -> Result<Vec<u8>, ApiError> {
        let _permit = self.in_flight.acquire().await;
        if let Some(ticks) = &self.ticks {
            ticks.lock().await.tick().await;
        }
        self.send_unpaced_raw(request, REQUEST_TIMEOUT, max_bytes).await
    }

    /// Sends the request once, skipping the limits on concurrency and rate.
    pub(super) async fn send_unpaced(
        &self,
        request: http::Request<Vec<u8>>,
        time_limit: Duration,
    ) -> Result<Value, ApiError> {
        parse(&self.send_unpaced_raw(request, time_limit, NO_SIZE_LIMIT).await?)
    }

    async fn send_unpaced_raw(
        &self,
        request: http::Request<Vec<u8>>,
        time_limit: Duration,
        max_bytes: u64,
    ) -> Result<Vec<u8>, ApiError> {
        self.with_timeout(time_limit, round_trip(self.client(), request, max_bytes)).await?
    }

    /// Sends a read that an admission review is waiting for, skipping the limits. If the read is slow or fails as
    /// `Unavailable`, its connection may be dead. It is then also sent on a new connection, and the first result is
    /// used. There is no timeout here: the review has its own.
    pub(super) async fn send_urgent(&self, request: http::Request<Vec<u8>>) -> Result<Value, ApiError> {
        let mut first_attempt = pin!(round_trip(self.client(), request.clone(), NO_SIZE_LIMIT));
        // An answer in time is returned. After a broken connection or a timeout, go on to the second attempt.
        let first_is_pending = match timeout(RESEND_URGENT_AFTER, &mut first_attempt).await {
            Ok(Err(ApiError::Unavailable(_))) => false,
            Ok(answer) => return parse(&answer?),
            Err(_elapsed) => true,
        };
        let new_client = self.login.connect().map_err(|error| ApiError::Unavailable(format!("{error:#}")))?;
        let answer = tokio::select! {
            answer = first_attempt, if first_is_pending => answer,
            answer = round_trip(new_client.clone(), request, NO_SIZE_LIMIT) => {
                // The old connection has failed or is slower, so later requests use the new one.
                self.connection.send_replace(Connection::new(new_client));
                answer
            }
        };
        parse(&answer?)
    }

    /// Retries `attempt` on `Unavailable` for up to `RETRY_FOR`, and on a 401 or 403 shortly after such an error.
    pub(super) async fn with_retries<T, F>(&self, attempt: impl FnMut() -> F) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        let deadline = Instant::now() + RETRY_FOR;
        attempt
            .retry(pauses_up_to(MAX_RETRY_PAUSE))
            .when(|error: &ApiError| self.should_retry(error, deadline))
            .notify(|error: &ApiError, _pause: Duration| self.record_outage(error))
            .await
    }

    fn should_retry(&self, error: &ApiError, deadline: Instant) -> bool {
        match error {
            ApiError::Unavailable(_) => Instant::now() < deadline,
            ApiError::Refused { code: 401 | 403, .. } => Instant::now() < *self.lock_retry_denials_until(),
            _ => false,
        }
    }

    /// If the error that is being retried shows an outage, lets 401 and 403 be retried for a while from now.
    fn record_outage(&self, error: &ApiError) {
        if let ApiError::Unavailable(cause) = error {
            tracing::debug!(cause, "retrying");
            *self.lock_retry_denials_until() = Instant::now() + RETRY_DENIALS_FOR;
        }
    }

    fn lock_retry_denials_until(&self) -> MutexGuard<'_, Instant> {
        self.retry_denials_until.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An interval that ticks `rate` times a second, and does not catch up after an idle time.
fn ticks_per_second(rate: NonZeroU32) -> Interval {
    // `interval` panics if the period is zero.
    let period = (Duration::from_secs(1) / rate.get()).max(Duration::from_micros(1));
    let mut ticks = tokio::time::interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

/// Sends the request through `client`, without a timeout. Returns the body, truncated to `max_bytes`.
async fn round_trip(
    client: kube::Client,
    request: http::Request<Vec<u8>>,
    max_bytes: u64,
) -> Result<Vec<u8>, ApiError> {
    let response = pin!(client.request_stream(request).await?);
    let mut body = Vec::new();
    futures::io::copy_buf(response.take(max_bytes), &mut body)
        .await
        .map_err(|error| ApiError::Unavailable(format!("an answer broke off: {error}")))?;
    Ok(body)
}

/// Parses a response. `Client::request` is avoided because it logs a body that it cannot parse, which can hold secrets.
pub(super) fn parse(body: &[u8]) -> Result<Value, ApiError> {
    serde_json::from_slice(body)
        .map_err(|error| ApiError::Unavailable(format!("an answer is not JSON: {error}")))
}
