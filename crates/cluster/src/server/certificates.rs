//! Keeps three things consistent: the TLS Secret, the certificate that this replica serves, and the `caBundle` with
//! which the API server verifies that certificate. Our webhook configurations have a `caBundle`, and so does each CRD
//! that uses our conversion webhook. Both are called bundle holders here.
//!
//! Every replica does this. Updates are conditional on `resourceVersion`, so the replicas agree without a leader.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum_server::tls_rustls::RustlsConfig;
use futures::StreamExt;
use futures::stream::{self, BoxStream, SelectAll};
use linode_migrate_core::base::{Write, items};
use linode_migrate_core::openapi::Endpoint;
use serde_json::{Value, json};
use time::OffsetDateTime;
use tokio::sync::SetOnce;

use super::authority::{self, TlsSecretData};
use super::changes::changes_of;
use super::supervisor::keep_running;
use super::tls_secret::{self, from_base64, to_base64};
use super::{Server, Settings};
use crate::client::{ApiError, Collection};

/// The longest time between two reconciles, if nothing changes.
const MAX_PERIOD: Duration = Duration::from_mins(5);
const RETRY_AFTER_CONFLICT: Duration = Duration::from_millis(50);
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(5);

/// The certificate that this replica serves.
struct Served<'a> {
    /// The webhook port makes its handshakes with this.
    tls_config: &'a SetOnce<RustlsConfig>,
    /// What this task last loaded into `tls_config`.
    secret_data: Option<TlsSecretData>,
}

/// Starts the background task, and returns the TLS config once it has a certificate. The task reloads it on renewal.
pub async fn start(server: &Arc<Server>) -> RustlsConfig {
    let tls_config = Arc::new(SetOnce::new());
    let server = server.clone();
    let shared_tls_config = tls_config.clone();
    tokio::spawn(async move {
        keep_running("certificates", || Box::pin(reconcile_forever(&server, &shared_tls_config))).await;
    });
    tls_config.wait().await.clone()
}

/// Reconciles after each change of an input, and on a timer.
async fn reconcile_forever(server: &Server, tls_config: &SetOnce<RustlsConfig>) {
    let mut changes = watch_inputs(server);
    let period = match server.settings.certificate_lifetimes {
        // Check many times in a certificate's life, so that no renewal is late.
        Some(lifetimes) => (lifetimes.leaf.min(lifetimes.authority) / 30).min(MAX_PERIOD),
        None => MAX_PERIOD,
    };

    let mut served = Served { tls_config, secret_data: None };
    loop {
        let pause = match reconcile(server, &mut served).await {
            Ok(()) => period,
            Err(error) if is_write_conflict(&error) => RETRY_AFTER_CONFLICT,
            Err(error) => {
                tracing::warn!(error = format!("{error:#}"), "the certificate is not up to date");
                period.min(RETRY_AFTER_ERROR)
            }
        };
        // Wait for the pause to end, or for an input to change.
        drop(tokio::time::timeout(pause, changes.next()).await);
    }
}

async fn reconcile(server: &Server, served: &mut Served<'_>) -> anyhow::Result<()> {
    // Read these before the Secret. If another replica publishes a newer bundle after we have read the Secret, our
    // patch then has an outdated `resourceVersion` and fails, instead of putting the older bundle back.
    let mut configurations = read_webhook_configurations(server).await?;
    let mut crds = read_crds_that_we_convert(server).await?;

    let outcome = renew_and_serve(server, served, &mut configurations, &crds).await;
    // Readiness is updated after a failure too, unless a write conflict shows that what we read is stale.
    let is_stale = outcome.as_ref().is_err_and(is_write_conflict);
    if !is_stale {
        update_readiness(server, &configurations, served.secret_data.as_ref());
    }
    let bundle = outcome?;

    // The CRDs come after readiness. If the rule pack also changes another version of such a CRD in place, our own
    // admission webhook reviews this write, which then fails until a replica is ready.
    publish_bundle(server, &bundle, &mut crds).await
}

/// Renews the Secret if needed, writes its CA bundle to the webhook configurations, and then serves its certificate.
/// In that order the API server can verify the certificate. Returns the bundle.
async fn renew_and_serve(
    server: &Server,
    served: &mut Served<'_>,
    configurations: &mut [Value],
    crds: &[Value],
) -> anyhow::Result<String> {
    let bundle_holders = [&*configurations, crds].concat();
    let is_published =
        |bundle: &str| bundle_holders.iter().all(|holder| ca_bundle_write(holder, bundle).is_none());
    let secret_data = tls_secret::read_and_renew(server, is_published).await?;

    // Check and load before publishing, so that the bundle of an unusable Secret is never published.
    let authority_expiry = tls_secret::check(&server.settings, &secret_data)?;
    let is_served = served.secret_data.as_ref() == Some(&secret_data);
    let new_config =
        if is_served { None } else { Some(tls_secret::load(&server.settings, &secret_data).await?) };
    publish_bundle(server, &secret_data.bundle, configurations).await?;

    if let Some(config) = new_config {
        match served.tls_config.get() {
            Some(tls_config) => tls_config.reload_from_config(config),
            None => drop(served.tls_config.set(RustlsConfig::from_config(config))),
        }
        server.metrics.set_certificate_expiry(authority::expiry(&secret_data.certificate), authority_expiry);
        served.secret_data = Some(secret_data.clone());
    }
    Ok(secret_data.bundle)
}

/// Yields whenever a CRD with two versions, a webhook configuration or the TLS Secret may have changed.
fn watch_inputs(server: &Server) -> SelectAll<BoxStream<'static, ()>> {
    let cluster = &server.cluster;
    let Settings { name, namespace, tls_secret, .. } = &server.settings;
    let mut watches = Vec::new();
    for (kind, _new_version) in cluster.pack.kinds_with_new_version() {
        watches.push(changes_of(cluster, Collection::crds(), &kind.crd_name()).boxed());
    }
    for collection in Collection::webhook_configurations() {
        watches.push(changes_of(cluster, collection, name).boxed());
    }
    watches.push(changes_of(cluster, Collection::new("v1", Some(namespace), "secrets"), tls_secret).boxed());
    stream::select_all(watches)
}

async fn read_webhook_configurations(server: &Server) -> Result<Vec<Value>, ApiError> {
    let mut configurations = Vec::new();
    for collection in Collection::webhook_configurations() {
        configurations.extend(server.cluster.get(&collection, &server.settings.name).await?);
    }
    Ok(configurations)
}

/// The CRDs whose conversion webhook is our Service.
async fn read_crds_that_we_convert(server: &Server) -> Result<Vec<Value>, ApiError> {
    let Settings { name, namespace, .. } = &server.settings;
    let mut crds = Vec::new();
    for (kind, _new_version) in server.cluster.pack.kinds_with_new_version() {
        let crd = server.cluster.get(&Collection::crds(), &kind.crd_name()).await?;
        crds.extend(crd.filter(|crd| Endpoint { name, namespace }.is_conversion_webhook_of(crd)));
    }
    Ok(crds)
}

/// Records whether the `caBundle` of every webhook accepts the served certificate. If not, `/readyz` fails.
fn update_readiness(server: &Server, configurations: &[Value], served: Option<&TlsSecretData>) {
    let Some(TlsSecretData { certificate, .. }) = served else { return };
    let now = OffsetDateTime::now_utc();
    let mut webhooks = configurations.iter().flat_map(|configuration| items(&configuration["webhooks"]));
    let is_trusted = webhooks.all(|webhook| {
        authority::trusts(&from_base64(&webhook["clientConfig"]["caBundle"]), certificate, now)
    });
    server.is_certificate_trusted.store(is_trusted, Ordering::Relaxed);
}

/// Whether a write failed because another writer, usually another replica, came first.
fn is_write_conflict(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(ApiError::Outdated(_)))
}

/// Writes `bundle` to each holder that lacks it. Keeps `holders` up to date with each write, even if a later one fails.
async fn publish_bundle(server: &Server, bundle: &str, holders: &mut [Value]) -> anyhow::Result<()> {
    for holder in holders {
        if let Some(write) = ca_bundle_write(holder, bundle) {
            *holder = server.cluster.write(&write).await?;
        }
    }
    Ok(())
}

/// The write that sets `caBundle` in a CRD or a webhook configuration. None if it is set already.
fn ca_bundle_write(holder: &Value, bundle: &str) -> Option<Write> {
    // A CRD has one `clientConfig`.
    if let Some(client_config) = holder.pointer("/spec/conversion/webhook/clientConfig") {
        let patch =
            json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": to_base64(bundle)}}}}});
        return (client_config["caBundle"] != to_base64(bundle)).then(|| Write::patch(holder, patch));
    }
    // A webhook configuration has one in each webhook, and a merge patch has to replace the whole list.
    let stored = items(&holder["webhooks"]);
    let mut wanted = stored.to_vec();
    for webhook in &mut wanted {
        webhook["clientConfig"]["caBundle"] = to_base64(bundle);
    }
    (wanted != stored).then(|| Write::patch(holder, json!({"webhooks": wanted})))
}
