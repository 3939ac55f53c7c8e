//! Requests on plain JSON, paced and retried. Typed objects would drop the fields that they do not know.

use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use axum::http;
use futures::{Stream, TryStreamExt, stream};
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use serde_json::{Value, json};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, Interval, MissedTickBehavior, sleep, timeout};

use crate::names::TOOL;
use crate::object::{Object, text};
use crate::rules::{Kind, Pack};
use crate::text::one_line;
use crate::write::Write;

const PAGE: u32 = 200;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(40);
/// Long enough for an API server to restart.
const RETRY_FOR: Duration = Duration::from_mins(1);

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The object is no longer as it was read. Read it again.
    #[error("the object keeps changing: {0}")]
    Outdated(String),
    #[error("not found: {0}")]
    Missing(String),
    #[error("the list expired: {0}")]
    Expired(String),
    #[error("{message}")]
    Refused { code: u16, message: String },
    #[error("{0}")]
    Unavailable(String),
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = error else {
            return Self::Unavailable(format!(
                "the API server cannot be reached: {:#}",
                anyhow::Error::from(error)
            ));
        };
        let message = one_line(&status.message);
        match status.code {
            404 => Self::Missing(message),
            409 => Self::Outdated(message),
            410 => Self::Expired(message),
            429 | 500.. => Self::Unavailable(message),
            code => Self::Refused { code, message },
        }
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Refused { code: 400, message: error.to_string() }
    }
}

/// The URL of one kind of object.
#[derive(Clone, Debug)]
pub struct Collection(pub(super) kube::core::Request);

impl Collection {
    pub fn new(api_version: &str, namespace: Option<&str>, plural: &str) -> Self {
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let scope = namespace.map(|namespace| format!("namespaces/{namespace}/")).unwrap_or_default();
        Self(kube::core::Request::new(format!("/{root}/{api_version}/{scope}{plural}")))
    }

    pub fn of(kind: &Kind) -> Self {
        Self::new(&kind.api_version(), None, &kind.plural)
    }

    /// Discovery: each name in it is a version, which lists its resources.
    pub fn versions_of(group: &str) -> Self {
        Self(kube::core::Request::new(format!("/apis/{group}")))
    }

    pub fn crds() -> Self {
        Self::new("apiextensions.k8s.io/v1", None, "customresourcedefinitions")
    }

    /// The mutating and the validating one.
    pub fn webhook_configurations() -> [Self; 2] {
        ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"]
            .map(|plural| Self::new("admissionregistration.k8s.io/v1", None, plural))
    }
}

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
    in_flight: Arc<Semaphore>,
    ticks: Option<Arc<Mutex<Interval>>>,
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
            in_flight: Arc::new(Semaphore::new(concurrency)),
            ticks,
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
    async fn send(&self, request: http::Request<Vec<u8>>) -> Result<Value, ApiError> {
        let (give_up, mut pause) = (Instant::now() + RETRY_FOR, Duration::from_millis(50));
        loop {
            match self.send_once(request.clone()).await {
                Err(ApiError::Unavailable(cause)) if Instant::now() < give_up => {
                    tracing::debug!(cause, "retrying")
                }
                outcome => return outcome,
            }
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(3));
        }
    }

    /// Fails at once, where any other request would first be retried for a minute.
    pub async fn check_connection(&self) -> Result<(), ApiError> {
        self.send_once(kube::core::Request::new("").get("version", &GetParams::default())?).await.map(drop)
    }

    pub async fn get(&self, collection: &Collection, name: &str) -> Result<Option<Value>, ApiError> {
        found(self.send(collection.0.get(name, &GetParams::default())?).await)
    }

    /// The object as it is now.
    pub async fn refresh(&self, object: &Value) -> Result<Option<Value>, ApiError> {
        self.get(&self.collection_of(object), object.name()).await
    }

    /// Only the metadata, so that a Secret's data never enters this process.
    pub async fn secret_metadata(&self, namespace: &str, name: &str) -> Result<Option<Value>, ApiError> {
        let request =
            Collection::new("v1", Some(namespace), "secrets").0.get_metadata(name, &GetParams::default())?;
        let secret = |partial: Value| {
            let metadata = &partial["metadata"];
            // Annotations stay out too: a last-applied one repeats the data.
            let kept = ["name", "namespace", "uid", "resourceVersion", "ownerReferences"]
                .map(|key| (key, metadata[key].clone()));
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": kept.into_iter().collect::<Value>()})
        };
        Ok(found(self.send(request).await)?.map(secret))
    }

    pub(super) async fn first(&self, collection: &Collection) -> Result<Option<Value>, ApiError> {
        let page = found(self.send(collection.0.list(&ListParams::default().limit(1))?).await)?;
        Ok(page.and_then(|page| page["items"].get(0).cloned()))
    }

    /// Every object, a page at a time. A kind that is not installed has none.
    pub fn list<'a>(
        &'a self,
        collection: Collection,
        labels: Option<&str>,
    ) -> impl Stream<Item = Result<Value, ApiError>> + use<'a> {
        let params = ListParams {
            label_selector: labels.map(str::to_owned),
            limit: Some(PAGE),
            ..ListParams::default()
        };
        let pages = stream::try_unfold(Some((params, String::new())), move |cursor| {
            let collection = collection.clone();
            async move {
                let Some((mut params, last)) = cursor else { return Ok::<_, ApiError>(None) };
                let mut page = match found(self.send(collection.0.list(&params)?).await) {
                    Err(ApiError::Expired(_)) if params.continue_token.take().is_some() => {
                        return Ok(Some((Vec::new(), Some((params, last)))));
                    }
                    page => page?.unwrap_or_default(),
                };
                // Lists come in key order, so after a restart what was seen already can be skipped.
                let key =
                    |object: &Value| format!("{}/{}", text(&object["metadata"]["namespace"]), object.name());
                let mut objects =
                    if let Value::Array(objects) = page["items"].take() { objects } else { Vec::new() };
                objects.retain(|object| key(object) > last);
                let last = objects.last().map_or(last, key);
                params.continue_token =
                    page["metadata"]["continue"].as_str().filter(|t| !t.is_empty()).map(str::to_owned);
                Ok(Some((objects, params.continue_token.is_some().then_some((params, last)))))
            }
        });
        pages.map_ok(|objects| stream::iter(objects.into_iter().map(Ok))).try_flatten()
    }

    /// Carries out a write, and returns the API server's answer.
    pub async fn write(&self, write: &Write) -> Result<Value, ApiError> {
        let object = write.object();
        let (url, name, version) =
            (self.collection_of(object).0, object.name(), &object["metadata"]["resourceVersion"]);
        let params = PatchParams { field_manager: Some(TOOL.to_owned()), ..PatchParams::default() };
        let conditional = |patch: &Value| {
            let mut patch = patch.clone();
            patch["metadata"]["resourceVersion"] = version.clone();
            Patch::Merge(patch)
        };
        let request = match write {
            Write::Create(_) => url.create(
                &PostParams { dry_run: false, field_manager: params.field_manager },
                object.to_string().into(),
            ),
            Write::Patch(_, patch) if object.kind() == "Secret" => {
                url.patch_metadata(name, &params, &conditional(patch))
            }
            Write::Patch(_, patch) => url.patch(name, &params, &conditional(patch)),
            Write::PatchStatus(_, patch) => {
                url.patch_subresource("status", name, &params, &conditional(patch))
            }
            Write::Delete(_) => {
                let same = Preconditions {
                    uid: Some(object.uid().to_owned()),
                    resource_version: Some(text(version).to_owned()),
                };
                url.delete(name, &DeleteParams::background().preconditions(same))
            }
        };
        match self.send(request?).await {
            Err(ApiError::Missing(message)) if !matches!(write, Write::Create(_)) => {
                Err(ApiError::Outdated(message))
            }
            outcome => outcome,
        }
    }

    /// Creates by server-side apply, which, unlike a plain create, a role can limit to certain names.
    pub async fn create_by_name(&self, object: &Value) -> Result<Value, ApiError> {
        self.send(self.collection_of(object).0.patch(
            object.name(),
            &PatchParams::apply(TOOL),
            &Patch::Apply(object),
        )?)
        .await
    }

    pub(super) fn collection_of(&self, object: &Value) -> Collection {
        // The other kinds that we write all have a regular plural.
        let plural = self
            .pack
            .kind_of(object)
            .map_or_else(|| format!("{}s", object.kind().to_lowercase()), |kind| kind.plural.clone());
        Collection::new(text(&object["apiVersion"]), object["metadata"]["namespace"].as_str(), &plural)
    }
}

fn found(answer: Result<Value, ApiError>) -> Result<Option<Value>, ApiError> {
    match answer {
        Err(ApiError::Missing(_)) => Ok(None),
        other => other.map(Some),
    }
}
