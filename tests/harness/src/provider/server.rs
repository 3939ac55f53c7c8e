//! The HTTP server on loopback through which the test provider calls the fake cloud, and reports its progress.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::extract::{Path, State};
use axum::routing::post;
use axum::{Json, Router};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::cloud::{Answer, Cloud, Operation, Request};
use super::progress::{Pass, Progress};
use crate::RUNTIME;

pub struct Server {
    pub url: String,
    shared: Arc<Shared>,
    serving: JoinHandle<()>,
}

#[derive(Default)]
struct Shared {
    cloud: Mutex<Cloud>,
    progress: Mutex<Progress>,
}

impl Server {
    pub fn start() -> Self {
        let shared = Arc::<Shared>::default();
        let routes = Router::new()
            .route("/started", post(started))
            .route("/reconciled", post(reconciled))
            .route("/connect", post(connect))
            .route("/{operation}", post(operate))
            .with_state(shared.clone());
        let listener = RUNTIME.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        Self { url, shared, serving: RUNTIME.spawn(async { axum::serve(listener, routes).await.unwrap() }) }
    }

    pub fn cloud(&self) -> MutexGuard<'_, Cloud> {
        self.shared.cloud.lock().unwrap()
    }

    pub fn progress(&self) -> MutexGuard<'_, Progress> {
        self.shared.progress.lock().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.serving.abort();
    }
}

async fn started(State(shared): State<Arc<Shared>>) {
    shared.progress.lock().unwrap().started = true;
}

async fn reconciled(State(shared): State<Arc<Shared>>, Json(pass): Json<Pass>) {
    shared.progress.lock().unwrap().record(pass);
}

/// The reconciler's `Connect` step, which comes before any call to the cloud. It succeeds unless a fault is set.
async fn connect(State(shared): State<Arc<Shared>>, Json(request): Json<Request>) -> Json<Answer> {
    Json(Answer::failing(shared.cloud.lock().unwrap().faults.on_connect(&request)))
}

async fn operate(
    State(shared): State<Arc<Shared>>,
    Path(operation): Path<Operation>,
    Json(request): Json<Request>,
) -> Json<Answer> {
    // The real client retries a 429 in silence, so a rate limit shows only as a call that does not return.
    while shared.cloud.lock().unwrap().faults.is_rate_limited {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let latency = shared.cloud.lock().unwrap().latency;
    tokio::time::sleep(latency).await;
    Json(shared.cloud.lock().unwrap().perform(operation, request))
}
