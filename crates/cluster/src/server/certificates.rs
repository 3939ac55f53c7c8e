//! Keeps the TLS Secret, the served certificate, and the `caBundle` of our webhooks and CRDs consistent.
//! Every replica does this. Updates are conditional on `resourceVersion`, so the replicas agree without a leader.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context;
use axum_server::tls_rustls::RustlsConfig;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, stream};
use linode_migrate_core::base::{Write, items, text};
use linode_migrate_core::openapi::Endpoint;
use serde_json::{Value, json};
use time::OffsetDateTime;
use tokio::sync::SetOnce;

use super::authority::{self, Material};
use super::caches::{CRD, follow};
use super::supervisor::keep_running;
use super::{Server, Settings};
use crate::client::{ApiError, Collection};

const KEYS: [&str; 4] = ["ca.crt", "ca.key", "tls.crt", "tls.key"];

/// Starts the background task, and returns the TLS config once it has a certificate. The task reloads it on renewal.
pub async fn start(server: &Arc<Server>) -> RustlsConfig {
    let listener = Arc::new(SetOnce::new());
    let (server, shared_listener) = (server.clone(), listener.clone());
    tokio::spawn(async move {
        keep_running("certificates", || Box::pin(reconcile_forever(&server, &shared_listener))).await;
    });
    listener.wait().await.clone()
}

async fn reconcile_forever(server: &Server, listener: &SetOnce<RustlsConfig>) {
    let Settings { name, tls_secret, self_managed, .. } = &server.settings;
    let configurations = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"]
        .map(|kind| follow(server, ("admissionregistration.k8s.io", kind), name));
    let crds = server.cluster.pack.versioned().map(|(kind, _)| follow(server, CRD, &kind.crd_name()));
    let watches = crds.chain(configurations).chain([follow(server, ("", "Secret"), tls_secret)]);
    let mut changes = stream::select_all(watches.map(StreamExt::boxed));
    let period = self_managed
        .map_or(Duration::MAX, |lifetimes| lifetimes.leaf.min(lifetimes.authority) / 30)
        .min(Duration::from_mins(5));

    let mut in_use = None;
    loop {
        let pause = match reconcile(server, listener, &mut in_use).await {
            Ok(()) => period,
            Err(error) if is_lost_race(&error) => Duration::from_millis(50),
            Err(error) => {
                tracing::warn!(error = format!("{error:#}"), "the certificate is not up to date");
                period.min(Duration::from_secs(5))
            }
        };
        drop(tokio::time::timeout(pause, changes.next()).await);
    }
}

/// Renews the Secret if needed, publishes its CA bundle and serves its certificate. `in_use` is what is being served.
async fn reconcile(
    server: &Server,
    listener: &SetOnce<RustlsConfig>,
    in_use: &mut Option<Material>,
) -> anyhow::Result<()> {
    let (cluster, Settings { name, namespace, .. }) = (&server.cluster, &server.settings);
    // Read before the Secret, so that a bundle is never written over a newer one.
    let (mut configurations, mut crds) = (Vec::new(), Vec::new());
    for collection in Collection::webhook_configurations() {
        configurations.extend(cluster.get(&collection, name).await?);
    }
    for (kind, _) in cluster.pack.versioned() {
        let crd = cluster.get(&Collection::crds(), &kind.crd_name()).await?;
        crds.extend(crd.filter(|crd| Endpoint { name, namespace }.converts(crd)));
    }
    let adopted = async {
        let material = ensure_material(server, &[&configurations[..], &crds].concat()).await?;
        publish_and_serve(server, listener, &material, in_use, &mut configurations).await?;
        anyhow::Ok(material.bundle)
    }
    .await;
    // Update readiness even after a failure, except after a write conflict: our copy of the configurations is then
    // stale.
    if let Some(served) = in_use.as_ref()
        && !adopted.as_ref().is_err_and(is_lost_race)
    {
        let now = OffsetDateTime::now_utc();
        let trusts = |hook: &Value| {
            authority::trusts(&decode(&hook["clientConfig"]["caBundle"]), &served.certificate, now)
        };
        let trusted =
            configurations.iter().flat_map(|configuration| items(&configuration["webhooks"])).all(trusts);
        server.trusted.store(trusted, Ordering::Relaxed);
    }
    // The CRDs come last, and readiness does not depend on them: a write to a CRD needs a ready replica.
    publish(server, &adopted?, &mut crds).await
}

fn is_lost_race(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(ApiError::Outdated(_)))
}

/// Reads the TLS Secret. If it is self-managed, first creates, repairs or renews it. `clients` are the webhook
/// configurations and CRDs that have a `caBundle`.
async fn ensure_material(server: &Server, clients: &[Value]) -> anyhow::Result<Material> {
    let (cluster, Settings { name, namespace, tls_secret, self_managed, .. }) =
        (&server.cluster, &server.settings);
    let secrets = Collection::new("v1", Some(namespace), "secrets");
    let mut secret = cluster.get(&secrets, tls_secret).await?;
    if secret.is_none() && self_managed.is_some() {
        // Create it without data: this write is unconditional, and could overwrite another replica's certificates.
        server.apply_own(json!({"apiVersion": "v1", "kind": "Secret"}), tls_secret).await?;
        tracing::info!("created the TLS Secret");
        secret = cluster.get(&secrets, tls_secret).await?;
    }
    let secret = secret.with_context(|| format!("the Secret {namespace}/{tls_secret} does not exist"))?;
    let [bundle, authority_key, certificate, key] = KEYS.map(|key| decode(&secret["data"][key]));
    let mut material = Material { bundle, authority_key, certificate, key };

    if let Some(lifetimes) = self_managed {
        let published = clients.iter().all(|client| ca_bundle_write(client, &material.bundle).is_none());
        let host = format!("{name}.{namespace}.svc");
        let next = authority::renewed(&material, &host, *lifetimes, published, OffsetDateTime::now_utc())?;
        if next != material {
            let values =
                [&next.bundle, &next.authority_key, &next.certificate, &next.key].map(|pem| encode(pem));
            cluster
                .write(&Write::patch(
                    &secret,
                    json!({"data": KEYS.into_iter().zip(values).collect::<Value>()}),
                ))
                .await?;
            tracing::info!(new_ca = next.authority_key != material.authority_key, "renewed the certificates");
            material = next;
        }
    }
    Ok(material)
}

/// Publishes the bundle of `material` in the webhook configurations, and serves its certificate.
async fn publish_and_serve(
    server: &Server,
    listener: &SetOnce<RustlsConfig>,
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
    let loaded = match in_use {
        Some(current) if current == material => None,
        _ => {
            let tls =
                RustlsConfig::from_pem(material.certificate.clone().into(), material.key.clone().into())
                    .await;
            Some(http1_only(&tls.with_context(|| unusable("tls.crt and tls.key"))?))
        }
    };
    publish(server, &material.bundle, configurations).await?;
    if let Some(config) = loaded {
        match listener.get() {
            Some(tls) => tls.reload_from_config(config),
            None => drop(listener.set(RustlsConfig::from_config(config))),
        }
        server.metrics.certificates_expire(authority::expiry(&material.certificate), authority_expiry);
        *in_use = Some(material.clone());
    }
    Ok(())
}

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
fn ca_bundle_write(configuration: &Value, bundle: &str) -> Option<Write> {
    if let Some(client) = configuration.pointer("/spec/conversion/webhook/clientConfig") {
        let patch =
            json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": encode(bundle)}}}}});
        return (client["caBundle"] != encode(bundle)).then(|| Write::patch(configuration, patch));
    }
    let mut webhooks = items(&configuration["webhooks"]).to_vec();
    for webhook in &mut webhooks {
        webhook["clientConfig"]["caBundle"] = encode(bundle);
    }
    (webhooks != items(&configuration["webhooks"]))
        .then(|| Write::patch(configuration, json!({"webhooks": webhooks})))
}

fn encode(pem: &str) -> Value {
    BASE64_STANDARD.encode(pem).into()
}

fn decode(base64: &Value) -> String {
    let bytes = BASE64_STANDARD.decode(text(base64)).unwrap_or_default();
    String::from_utf8(bytes).unwrap_or_default()
}
