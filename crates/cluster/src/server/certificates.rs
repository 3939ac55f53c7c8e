//! Keeps the TLS Secret, the served certificate, and the `caBundle` of our webhooks and CRDs consistent.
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

use super::authority::{self, Material};
use super::caches::changes_of;
use super::supervisor::keep_running;
use super::{Server, Settings};
use crate::client::{ApiError, Collection};

/// The longest time between two reconciles, if nothing changes.
const MAX_PERIOD: Duration = Duration::from_mins(5);
const RETRY_AFTER_CONFLICT: Duration = Duration::from_millis(50);
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(5);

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
    let period = match server.settings.self_managed {
        // Check many times in a certificate's life, so that no renewal is late.
        Some(lifetimes) => (lifetimes.leaf.min(lifetimes.authority) / 30).min(MAX_PERIOD),
        None => MAX_PERIOD,
    };

    let mut in_use = None;
    loop {
        let pause = match reconcile(server, tls_config, &mut in_use).await {
            Ok(()) => period,
            Err(error) if is_lost_race(&error) => RETRY_AFTER_CONFLICT,
            Err(error) => {
                tracing::warn!(error = format!("{error:#}"), "the certificate is not up to date");
                period.min(RETRY_AFTER_ERROR)
            }
        };
        drop(tokio::time::timeout(pause, changes.next()).await);
    }
}

/// Yields whenever a CRD with two versions, a webhook configuration or the TLS Secret may have changed.
fn watch_inputs(server: &Server) -> SelectAll<BoxStream<'static, ()>> {
    let cluster = &server.cluster;
    let Settings { name, namespace, tls_secret, .. } = &server.settings;
    let mut watches = Vec::new();
    for (kind, _new_version) in cluster.pack.versioned() {
        watches.push(changes_of(cluster, Collection::crds(), &kind.crd_name()).boxed());
    }
    for collection in Collection::webhook_configurations() {
        watches.push(changes_of(cluster, collection, name).boxed());
    }
    watches.push(changes_of(cluster, Collection::new("v1", Some(namespace), "secrets"), tls_secret).boxed());
    stream::select_all(watches)
}

/// Renews the Secret if needed, publishes its CA bundle and serves its certificate. `in_use` is what is being served.
async fn reconcile(
    server: &Server,
    tls_config: &SetOnce<RustlsConfig>,
    in_use: &mut Option<Material>,
) -> anyhow::Result<()> {
    // Read before the Secret, so that a bundle is never written over a newer one.
    let mut configurations = read_webhook_configurations(server).await?;
    let mut crds = read_crds_that_we_convert(server).await?;
    // The block catches a failure, so that readiness is still updated below.
    let outcome = async {
        let clients = [configurations.as_slice(), crds.as_slice()].concat();
        let material = ensure_material(server, &clients).await?;
        publish_and_serve(server, tls_config, &material, in_use, &mut configurations).await?;
        anyhow::Ok(material.bundle)
    }
    .await;
    // After a write conflict our copy of the configurations is stale, and says nothing about readiness.
    let configurations_are_stale = outcome.as_ref().is_err_and(is_lost_race);
    if !configurations_are_stale && let Some(served) = in_use.as_ref() {
        server.trusted.store(all_webhooks_trust(&configurations, &served.certificate), Ordering::Relaxed);
    }
    let bundle = outcome?;
    // The CRDs come last, and readiness does not depend on them: a write to a CRD needs a ready replica.
    publish(server, &bundle, &mut crds).await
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
    for (kind, _new_version) in server.cluster.pack.versioned() {
        let crd = server.cluster.get(&Collection::crds(), &kind.crd_name()).await?;
        crds.extend(crd.filter(|crd| Endpoint { name, namespace }.converts(crd)));
    }
    Ok(crds)
}

/// Whether the `caBundle` of every webhook in these configurations accepts `certificate`.
fn all_webhooks_trust(configurations: &[Value], certificate: &str) -> bool {
    let now = OffsetDateTime::now_utc();
    let mut webhooks = configurations.iter().flat_map(|configuration| items(&configuration["webhooks"]));
    webhooks.all(|webhook| authority::trusts(&decode(&webhook["clientConfig"]["caBundle"]), certificate, now))
}

/// Whether a write failed because another writer, usually another replica, came first.
fn is_lost_race(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(ApiError::Outdated(_)))
}

/// Reads the TLS Secret. If it is self-managed, first creates, repairs or renews it. `clients` are the webhook
/// configurations and CRDs that have a `caBundle`.
async fn ensure_material(server: &Server, clients: &[Value]) -> anyhow::Result<Material> {
    let cluster = &server.cluster;
    let Settings { name, namespace, tls_secret, self_managed, .. } = &server.settings;
    let secrets = Collection::new("v1", Some(namespace), "secrets");
    let mut secret = cluster.get(&secrets, tls_secret).await?;
    if secret.is_none() && self_managed.is_some() {
        // Create it without data: this write is unconditional, and could overwrite another replica's certificates.
        server.apply_own(json!({"apiVersion": "v1", "kind": "Secret"}), tls_secret).await?;
        tracing::info!("created the TLS Secret");
        secret = cluster.get(&secrets, tls_secret).await?;
    }
    let secret = secret.with_context(|| format!("the Secret {namespace}/{tls_secret} does not exist"))?;
    let stored = from_secret_data(&secret["data"]);
    let Some(lifetimes) = *self_managed else { return Ok(stored) };

    let is_published = clients.iter().all(|client| ca_bundle_write(client, &stored.bundle).is_none());
    let host = format!("{name}.{namespace}.svc");
    let wanted = authority::renewed(&stored, &host, lifetimes, is_published, OffsetDateTime::now_utc())?;
    if wanted != stored {
        cluster.write(&Write::patch(&secret, json!({"data": to_secret_data(&wanted)}))).await?;
        tracing::info!(new_ca = wanted.authority_key != stored.authority_key, "renewed the certificates");
    }
    Ok(wanted)
}

fn from_secret_data(data: &Value) -> Material {
    Material {
        bundle: decode(&data["ca.crt"]),
        authority_key: decode(&data["ca.key"]),
        certificate: decode(&data["tls.crt"]),
        key: decode(&data["tls.key"]),
    }
}

fn to_secret_data(material: &Material) -> Value {
    json!({
        "ca.crt": encode(&material.bundle),
        "ca.key": encode(&material.authority_key),
        "tls.crt": encode(&material.certificate),
        "tls.key": encode(&material.key),
    })
}

/// Publishes the bundle of `material` in the webhook configurations, and serves its certificate.
async fn publish_and_serve(
    server: &Server,
    tls_config: &SetOnce<RustlsConfig>,
    material: &Material,
    in_use: &mut Option<Material>,
    configurations: &mut [Value],
) -> anyhow::Result<()> {
    let Settings { namespace, tls_secret, .. } = &server.settings;
    let unusable = |what: &str| format!("the Secret {namespace}/{tls_secret} has no usable {what}");
    let authority_expiry = authority::expiry(&material.bundle).with_context(|| unusable("ca.crt"))?;
    anyhow::ensure!(
        authority::trusts(&material.bundle, &material.certificate, OffsetDateTime::now_utc()),
        unusable("tls.crt: it must be valid now, and signed by a CA in ca.crt")
    );
    // Load, publish, then serve: a Secret that fails to load changes nothing, and a good one is trusted when served.
    let new_config = if in_use.as_ref() == Some(material) {
        None
    } else {
        let certificate = material.certificate.clone().into_bytes();
        let key = material.key.clone().into_bytes();
        let tls = RustlsConfig::from_pem(certificate, key)
            .await
            .with_context(|| unusable("tls.crt and tls.key"))?;
        Some(http1_only(&tls))
    };
    publish(server, &material.bundle, configurations).await?;
    if let Some(config) = new_config {
        match tls_config.get() {
            Some(tls) => tls.reload_from_config(config),
            None => drop(tls_config.set(RustlsConfig::from_config(config))),
        }
        server.metrics.set_certificate_expiry(authority::expiry(&material.certificate), authority_expiry);
        *in_use = Some(material.clone());
    }
    Ok(())
}

/// Writes `bundle` to each of `clients` that lacks it, and replaces that client with the API server's response.
async fn publish(server: &Server, bundle: &str, clients: &mut [Value]) -> anyhow::Result<()> {
    for client in clients {
        if let Some(write) = ca_bundle_write(client, bundle) {
            *client = server.cluster.write(&write).await?;
        }
    }
    Ok(())
}

fn http1_only(tls: &RustlsConfig) -> Arc<rustls::ServerConfig> {
    let mut config = rustls::ServerConfig::clone(&tls.get_inner());
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Arc::new(config)
}

/// The write that sets `caBundle` in a CRD or a webhook configuration. None if it is set already.
fn ca_bundle_write(client: &Value, bundle: &str) -> Option<Write> {
    // A CRD has one `clientConfig`.
    if let Some(client_config) = client.pointer("/spec/conversion/webhook/clientConfig") {
        let patch =
            json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": encode(bundle)}}}}});
        return (client_config["caBundle"] != encode(bundle)).then(|| Write::patch(client, patch));
    }
    // A webhook configuration has one in each webhook, and a merge patch has to replace the whole list.
    let stored = items(&client["webhooks"]);
    let mut wanted = stored.to_vec();
    for webhook in &mut wanted {
        webhook["clientConfig"]["caBundle"] = encode(bundle);
    }
    (wanted != stored).then(|| Write::patch(client, json!({"webhooks": wanted})))
}

fn encode(pem: &str) -> Value {
    BASE64_STANDARD.encode(pem).into()
}

fn decode(base64: &Value) -> String {
    let bytes = BASE64_STANDARD.decode(text(base64)).unwrap_or_default();
    String::from_utf8(bytes).unwrap_or_default()
}
