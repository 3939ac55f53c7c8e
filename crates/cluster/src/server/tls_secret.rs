//! Reads, renews, checks and loads the Secret with the webhook's TLS certificate and its CA bundle.

use std::sync::Arc;

use anyhow::Context;
use axum_server::tls_rustls::RustlsConfig;
use base64::prelude::{BASE64_STANDARD, Engine};
use linode_migrate_core::base::{Write, text};
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::authority::{self, TlsSecretData};
use super::{Server, Settings};
use crate::client::Collection;

/// Returns the contents of the Secret. If we issue the certificates, first creates, repairs or renews it.
/// `is_published` tells whether every `caBundle` in the cluster equals the given bundle.
pub async fn read_and_renew(
    server: &Server,
    is_published: impl FnOnce(&str) -> bool,
) -> anyhow::Result<TlsSecretData> {
    let cluster = &server.cluster;
    let Settings { name, namespace, tls_secret, certificate_lifetimes, .. } = &server.settings;
    let we_issue_certificates = certificate_lifetimes.is_some();
    let secrets = Collection::new("v1", Some(namespace), "secrets");
    let mut secret = cluster.get(&secrets, tls_secret).await?;
    if secret.is_none() && we_issue_certificates {
        // Create it without data: this write is unconditional, and could overwrite another replica's certificates.
        server.apply_in_our_namespace(json!({"apiVersion": "v1", "kind": "Secret"}), tls_secret).await?;
        tracing::info!("created the TLS Secret");
        secret = cluster.get(&secrets, tls_secret).await?;
    }
    let secret = secret.with_context(|| format!("the Secret {namespace}/{tls_secret} does not exist"))?;
    let stored = decode_secret_data(&secret["data"]);
    let Some(lifetimes) = *certificate_lifetimes else { return Ok(stored) };

    let host = format!("{name}.{namespace}.svc");
    let is_published = is_published(&stored.bundle);
    let wanted = authority::renewed(&stored, &host, lifetimes, is_published, OffsetDateTime::now_utc())?;
    if wanted != stored {
        cluster.write(&Write::patch(&secret, json!({"data": encode_secret_data(&wanted)}))).await?;
        tracing::info!(new_ca = wanted.authority_key != stored.authority_key, "renewed the certificates");
    }
    Ok(wanted)
}

/// Checks that the Secret's bundle trusts its certificate. Returns when the bundle's first CA expires.
pub fn check(settings: &Settings, secret_data: &TlsSecretData) -> anyhow::Result<OffsetDateTime> {
    let expiry = authority::expiry(&secret_data.bundle).with_context(|| unusable(settings, "ca.crt"))?;
    anyhow::ensure!(
        authority::trusts(&secret_data.bundle, &secret_data.certificate, OffsetDateTime::now_utc()),
        unusable(settings, "tls.crt: it must be valid now, and signed by a CA in ca.crt")
    );
    Ok(expiry)
}

/// Builds the TLS config that serves the Secret's certificate.
pub async fn load(
    settings: &Settings,
    secret_data: &TlsSecretData,
) -> anyhow::Result<Arc<rustls::ServerConfig>> {
    let certificate = secret_data.certificate.clone().into_bytes();
    let key = secret_data.key.clone().into_bytes();
    let tls = RustlsConfig::from_pem(certificate, key)
        .await
        .with_context(|| unusable(settings, "tls.crt and tls.key"))?;
    let mut config = rustls::ServerConfig::clone(&tls.get_inner());
    // Offer no HTTP/2. The webhook port's header timeout, buffer limit and `Connection: close` apply only to HTTP/1.1.
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

fn unusable(settings: &Settings, what: &str) -> String {
    format!("the Secret {}/{} has no usable {what}", settings.namespace, settings.tls_secret)
}

fn decode_secret_data(data: &Value) -> TlsSecretData {
    TlsSecretData {
        bundle: from_base64(&data["ca.crt"]),
        authority_key: from_base64(&data["ca.key"]),
        certificate: from_base64(&data["tls.crt"]),
        key: from_base64(&data["tls.key"]),
    }
}

fn encode_secret_data(secret_data: &TlsSecretData) -> Value {
    json!({
        "ca.crt": to_base64(&secret_data.bundle),
        "ca.key": to_base64(&secret_data.authority_key),
        "tls.crt": to_base64(&secret_data.certificate),
        "tls.key": to_base64(&secret_data.key),
    })
}

pub fn to_base64(pem: &str) -> Value {
    BASE64_STANDARD.encode(pem).into()
}

/// Empty if the value is missing or malformed.
pub fn from_base64(base64: &Value) -> String {
    let bytes = BASE64_STANDARD.decode(text(base64)).unwrap_or_default();
    String::from_utf8(bytes).unwrap_or_default()
}
