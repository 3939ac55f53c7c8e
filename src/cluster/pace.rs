//! Sending a request: within the limits on concurrency and rate, and again while the API server is unavailable.

use std::collections::HashMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::{Arc, PoisonError};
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
    pub client: kube::Client,
    pub pack: Arc<Pack>,
    pub concurrency: usize,
    /// By `Kind.group`, as far as they were discovered.
    pub(super) plurals: Arc<std::sync::Mutex<HashMap<String, String>>>,
    in_flight: Arc<Semaphore>,
    ticks: Option<Arc<Mutex<Interval>>>,
    warming_up_until: Arc<std::sync::Mutex<Instant>>,
}

impl Cluster {
    pub fn new(client: kube::Client, pack: Pack, limits: Pace) -> Self {
        let ticks = limits.per_second.map(|rate| {
            let mut ticks =
                tokio::time::interval((Duration::from_secs(1) / rate.get()).max(Duration::from_micros(1)));
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            Arc::new(Mutex::new(ticks))
        });
        let concurrency = limits.concurrency.get();
        Self {
            client,
            pack: Arc::new(pack),
            concurrency,
            plurals: Arc::default(),
            in_flight: Arc::new(Semaphore::new(concurrency)),
            ticks,
            warming_up_until: Arc::new(Instant::now().into()),
        }
    }

    /// One attempt. The client itself waits out 429 and 503 answers, within the timeout.
    pub(super) async fn send_once(&self, request: http::Request<Vec<u8>>) -> Result<Value, ApiError> {
        let _permit = self.in_flight.acquire().await;
        if let Some(ticks) = &self.ticks {
            ticks.lock().await.tick().await;
        }
        let answer = timeout(REQUEST_TIMEOUT, self.client.request_text(request)).await;
        let body = answer
            .map_err(|_| ApiError::Unavailable("the API server did not answer in time".to_owned()))??;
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
