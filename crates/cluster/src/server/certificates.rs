//! Keeps three things consistent: the TLS Secret, the certificate that this replica serves, and the `caBundle` with
//! which the API server verifies that certificate. Our webhook configurations have a `caBundle`, and so does each CRD
//! that uses our conversion webhook. `reconcile` lists the steps.
//!
//! Every replica does this. Updates are conditional on `resourceVersion`, so the replicas agree without a leader.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context;
use axum_server::tls_rustls::RustlsConfig;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use futures::stream::{self, BoxStream, SelectAll};
use linode_migrate_core::base::{Write, items, text};
use linode_migrate_core::openapi::Endpoint;
use serde_json::{Value, json};
use time::OffsetDateTime;
use tokio::sync::SetOnce;

use super::authority::{self, TlsSecretData};
use super::caches::changes_of;
use super::supervisor::keep_running;
use super::{Server, Settings};
use crate::client::{ApiError, Collection};

/// The longest time between two reconciles, if nothing changes.
const MAX_PERIOD: Duration = Duration::from_mins(5);
const RETRY_AFTER_CONFLICT: Duration = Duration::from_millis(50);
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(5);

/// The contents of the TLS Secret, checked and ready to be served.
struct LoadedSecret {
    secret_data: TlsSecretData,
    authority_expiry: OffsetDateTime,
    /// None if this replica already serves `secret_data`.
    new_tls_config: Option<Arc<rustls::ServerConfig>>,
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

/// Reconciles after each change of an input, and on a timer. `tls_config` is what the webhook port serves with.
async fn reconcile_forever(server: &Server, tls_config: &SetOnce<RustlsConfig>) {
    let mut changes = watch_inputs(server);
    let period = match server.settings.certificate_lifetimes {
        // Check many times in a certificate's life, so that no renewal is late.
        Some(lifetimes) => (lifetimes.leaf.min(lifetimes.authority) / 30).min(MAX_PERIOD),
        None => MAX_PERIOD,
    };

    let mut served = None;
    loop {
        let pause = match reconcile(server, tls_config, &mut served).await {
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

/// One pass. `served` is what `tls_config` holds now, and None until the first certificate is loaded.
/// 1. Read the webhook configurations and the CRDs.
/// 2. Renew the Secret if needed, load it, and write its CA bundle to the webhook configurations.
/// 3. Serve its certificate. That comes after step 2, so that the API server can verify the certificate.
/// 4. Tell the readiness probe whether the webhook configurations trust the served certificate.
/// 5. Write the CA bundle to the CRDs.
async fn reconcile(
    server: &Server,
    tls_config: &SetOnce<RustlsConfig>,
    served: &mut Option<TlsSecretData>,
) -> anyhow::Result<()> {
    // Read these before the Secret. If another replica publishes a newer bundle after we have read the Secret, our
    // patch then has an outdated `resourceVersion` and fails, instead of putting the older bundle back.
    let mut configurations = read_webhook_configurations(server).await?;
    let mut crds = read_crds_that_we_convert(server).await?;

    let outcome = load_secret_and_update_webhooks(server, served.as_ref(), &mut configurations, &crds).await;
    let LoadedSecret { secret_data, authority_expiry, new_tls_config } = match outcome {
        Ok(loaded) => loaded,
        // After a write conflict our copy of the configurations is stale, and says nothing about readiness.
        Err(error) if is_write_conflict(&error) => return Err(error),
        Err(error) => {
            update_readiness(server, &configurations, served.as_ref());
            return Err(error);
        }
    };
    if let Some(config) = new_tls_config {
        match tls_config.get() {
            Some(tls) => tls.reload_from_config(config),
            None => drop(tls_config.set(RustlsConfig::from_config(config))),
        }
        server.metrics.set_certificate_expiry(authority::expiry(&secret_data.certificate), authority_expiry);
        *served = Some(secret_data.clone());
    }
    update_readiness(server, &configurations, served.as_ref());
    // Our own admission webhook reviews each write to these CRDs, so the write fails until a replica is ready.
    // If readiness waited for this step, no replica would ever become ready.
    publish_bundle(server, &secret_data.bundle, &mut crds).await
}

/// Step 2 of `reconcile`. Keeps `configurations` up to date with its writes, even if a later write fails.
async fn load_secret_and_update_webhooks(
    server: &Server,
    served: Option<&TlsSecretData>,
    configurations: &mut [Value],
    crds: &[Value],
) -> anyhow::Result<LoadedSecret> {
    let bundle_holders = [&*configurations, crds].concat();
    let secret_data = read_and_renew_secret(server, &bundle_holders).await?;
    // Load before publishing, so that the bundle of an unusable Secret is never published.
    let loaded = check_and_load(server, secret_data, served).await?;
    publish_bundle(server, &loaded.secret_data.bundle, configurations).await?;
    Ok(loaded)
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
    let is_trusted = webhooks
        .all(|webhook| authority::trusts(&decode(&webhook["clientConfig"]["caBundle"]), certificate, now));
    server.is_certificate_trusted.store(is_trusted, Ordering::Relaxed);
}

/// Whether a write failed because another writer, usually another replica, came first.
fn is_write_conflict(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(ApiError::Outdated(_)))
}

/// Returns the contents of the TLS Secret. If we issue the certificates, first creates, repairs or renews it.
/// `bundle_holders` are the webhook configurations and the CRDs.
async fn read_and_renew_secret(server: &Server, bundle_holders: &[Value]) -> anyhow::Result<TlsSecretData> {
    let cluster = &server.cluster;
    let Settings { name, namespace, tls_secret, certificate_lifetimes: self_managed, .. } = &server.settings;
    let secrets = Collection::new("v1", Some(namespace), "secrets");
    let mut secret = cluster.get(&secrets, tls_secret).await?;
    if secret.is_none() && self_managed.is_some() {
        // Create it without data: this write is unconditional, and could overwrite another replica's certificates.
        server.apply_in_our_namespace(json!({"apiVersion": "v1", "kind": "Secret"}), tls_secret).await?;
        tracing::info!("created the TLS Secret");
        secret = cluster.get(&secrets, tls_secret).await?;
    }
    let secret = secret.with_context(|| format!("the Secret {namespace}/{tls_secret} does not exist"))?;
    let stored = decode_secret_data(&secret["data"]);
    let Some(lifetimes) = *self_managed else { return Ok(stored) };

    let is_published = bundle_holders.iter().all(|holder| ca_bundle_write(holder, &stored.bundle).is_none());
    let host = format!("{name}.{namespace}.svc");
    let wanted = authority::renewed(&stored, &host, lifetimes, is_published, OffsetDateTime::now_utc())?;
    if wanted != stored {
        cluster.write(&Write::patch(&secret, json!({"data": encode_secret_data(&wanted)}))).await?;
        tracing::info!(new_ca = wanted.authority_key != stored.authority_key, "renewed the certificates");
    }
    Ok(wanted)
}

fn decode_secret_data(data: &Value) -> TlsSecretData {
    TlsSecretData {
        bundle: decode(&data["ca.crt"]),
        authority_key: decode(&data["ca.key"]),
        certificate: decode(&data["tls.crt"]),
        key: decode(&data["tls.key"]),
    }
}

fn encode_secret_data(secret_data: &TlsSecretData) -> Value {
    json!({
        "ca.crt": encode(&secret_data.bundle),
        "ca.key": encode(&secret_data.authority_key),
        "tls.crt": encode(&secret_data.certificate),
        "tls.key": encode(&secret_data.key),
    })
}

/// Checks that the Secret's bundle trusts its certificate. Builds a TLS config, unless we already serve this data.
async fn check_and_load(
    server: &Server,
    secret_data: TlsSecretData,
    served: Option<&TlsSecretData>,
) -> anyhow::Result<LoadedSecret> {
    let Settings { namespace, tls_secret, .. } = &server.settings;
    let unusable = |what: &str| format!("the Secret {namespace}/{tls_secret} has no usable {what}");
    let authority_expiry = authority::expiry(&secret_data.bundle).with_context(|| unusable("ca.crt"))?;
    anyhow::ensure!(
        authority::trusts(&secret_data.bundle, &secret_data.certificate, OffsetDateTime::now_utc()),
        unusable("tls.crt: it must be valid now, and signed by a CA in ca.crt")
    );
    let new_tls_config = if served == Some(&secret_data) {
        None
    } else {
        let certificate = secret_data.certificate.clone().into_bytes();
        let key = secret_data.key.clone().into_bytes();
        let tls = RustlsConfig::from_pem(certificate, key)
            .await
            .with_context(|| unusable("tls.crt and tls.key"))?;
        Some(http1_only(&tls))
    };
    Ok(LoadedSecret { secret_data, authority_expiry, new_tls_config })
}

/// Writes `bundle` to each webhook configuration or CRD that lacks it. Replaces its entry with the updated object.
async fn publish_bundle(server: &Server, bundle: &str, holders: &mut [Value]) -> anyhow::Result<()> {
    for holder in holders {
        if let Some(write) = ca_bundle_write(holder, bundle) {
            *holder = server.cluster.write(&write).await?;
        }
    }
    Ok(())
}

/// Offers no HTTP/2. The webhook port's header timeout, buffer limit and `Connection: close` apply only to HTTP/1.1.
fn http1_only(tls: &RustlsConfig) -> Arc<rustls::ServerConfig> {
    let mut config = rustls::ServerConfig::clone(&tls.get_inner());
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Arc::new(config)
}

/// The write that sets `caBundle` in a CRD or a webhook configuration. None if it is set already.
fn ca_bundle_write(holder: &Value, bundle: &str) -> Option<Write> {
    // A CRD has one `clientConfig`.
    if let Some(client_config) = holder.pointer("/spec/conversion/webhook/clientConfig") {
        let patch =
            json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": encode(bundle)}}}}});
        return (client_config["caBundle"] != encode(bundle)).then(|| Write::patch(holder, patch));
    }
    // A webhook configuration has one in each webhook, and a merge patch has to replace the whole list.
    let stored = items(&holder["webhooks"]);
    let mut wanted = stored.to_vec();
    for webhook in &mut wanted {
        webhook["clientConfig"]["caBundle"] = encode(bundle);
    }
    (wanted != stored).then(|| Write::patch(holder, json!({"webhooks": wanted})))
}

fn encode(pem: &str) -> Value {
    BASE64_STANDARD.encode(pem).into()
}

fn decode(base64: &Value) -> String {
    let bytes = BASE64_STANDARD.decode(text(base64)).unwrap_or_default();
    String::from_utf8(bytes).unwrap_or_default()
}
