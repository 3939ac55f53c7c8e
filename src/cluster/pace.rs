//! Sending a request: within the limits on concurrency and rate, and again while the API server is unavailable.

use std::collections::HashMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use axum::http;
use backon::Retryable;
use serde_json::Value;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, Interval, MissedTickBehavior, timeout};

use super::{ApiError, pauses};
use crate::rules::Pack;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(40);
/// Long enough for an API server to restart.
const RETRY_FOR: Duration = Duration::from_mins(1);
/// An API server that has just started refuses everyone until it has loaded its roles.
const WARM_UP: Duration = Duration::from_secs(20);

/// How hard to press the API server.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub concurrency: NonZeroUsize,
    pub per_second: Option<NonZeroU32>,
}

#[derive(Clone)]
pub struct Cluster {
    config: kube::Config,
    /// With the time at which it replaced a silent one, or was first made.
    client: Arc<RwLock<(kube::Client, Instant)>>,
    pub pack: Arc<Pack>,
    pub concurrency: usize,
    /// By `Kind.group`, as far as they were discovered.
    pub(super) plurals: Arc<std::sync::Mutex<HashMap<String, String>>>,
    in_flight: Arc<Semaphore>,
    ticks: Option<Arc<Mutex<Interval>>>,
    warming_up_until: Arc<std::sync::Mutex<Instant>>,
}

impl Cluster {
    pub fn new(config: kube::Config, pack: Pack, limits: Pace) -> Result<Self, kube::Error> {
        let ticks = limits.per_second.map(|rate| {
            let mut ticks =
                tokio::time::interval((Duration::from_secs(1) / rate.get()).max(Duration::from_micros(1)));
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            Arc::new(Mutex::new(ticks))
        });
        let concurrency = limits.concurrency.get();
        Ok(Self {
            client: Arc::new(RwLock::new((config.clone().try_into()?, Instant::now()))),
            config,
            pack: Arc::new(pack),
            concurrency,
            plurals: Arc::default(),
            in_flight: Arc::new(Semaphore::new(concurrency)),
            ticks,
            warming_up_until: Arc::new(Instant::now().into()),
        })
    }

    pub fn client(&self) -> kube::Client {
        self.client.read().unwrap_or_else(PoisonError::into_inner).0.clone()
    }

    /// A connection that has shown no life since then may be dead.
    pub fn connected_since(&self) -> Instant {
        self.client.read().unwrap_or_else(PoisonError::into_inner).1
    }

    /// Waits for `answer`. If none comes, the other idle connections are probably dead too, so all are given up.
    pub(super) async fn unless_silent<T>(
        &self,
        limit: Duration,
        answer: impl Future<Output = T>,
    ) -> Result<T, ApiError> {
        timeout(limit, answer).await.map_err(|_| {
            if let Ok(client) = self.config.clone().try_into() {
                *self.client.write().unwrap_or_else(PoisonError::into_inner) = (client, Instant::now());
            }
            ApiError::Unavailable("the API server did not answer in time".to_owned())
        })
    }

    /// One attempt. The client itself waits out 429 and 503 answers, within the timeout.
    pub(super) async fn send_once(&self, request: http::Request<Vec<u8>>) -> Result<Value, ApiError> {
        let _permit = self.in_flight.acquire().await;
        if let Some(ticks) = &self.ticks {
            ticks.lock().await.tick().await;
        }
        self.request(request, REQUEST_TIMEOUT).await
    }

    pub(super) async fn request(
        &self,
        request: http::Request<Vec<u8>>,
        limit: Duration,
    ) -> Result<Value, ApiError> {
        let body = self.unless_silent(limit, self.client().request_text(request)).await??;
        // Not `Client::request`: that logs a body which it cannot parse, and bodies can hold keys.
        serde_json::from_str(&body)
            .map_err(|error| ApiError::Unavailable(format!("an answer is not JSON: {error}")))
    }

    /// Repeating a write is safe: each is conditional, so one whose reply was lost comes back as outdated.
    pub(super) async fn send(&self, request: http::Request<Vec<u8>>) -> Result<Value, ApiError> {
        let give_up = Instant::now() + RETRY_FOR;
        let is_passing = |error: &ApiError| {
            let mut warming_up_until = self.warming_up_until.lock().unwrap_or_else(PoisonError::into_inner);
            match error {
                ApiError::Unavailable(cause) if Instant::now() < give_up => {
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
        (|| self.send_once(request.clone())).retry(pauses(Duration::from_secs(3))).when(is_passing).await
    }
}
