//! Pulling a Crossplane package from an OCI registry.

use std::io::{Seek, Write};
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use docker_credential::DockerCredential;
use futures::TryStreamExt;
use oci_client::client::{ClientConfig, ClientProtocol, linux_amd64_resolver};
use oci_client::manifest::OciDescriptor;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use serde_json::Value;

use super::package::{MAX_LAYER_MIB, NO_STREAM, read_layer};

const TIMEOUT: Duration = Duration::from_secs(30);

/// Only a name with a registry and a tag or digest, so that a mistyped path is never sent anywhere.
pub fn reference(name: &str) -> Option<Reference> {
    let (host, repository) = name.split_once('/')?;
    let is_host = !host.starts_with('.') && (host.contains(['.', ':']) || host == "localhost");
    if !is_host || !repository.contains(':') {
        return None;
    }
    name.parse().ok()
}

pub fn pull(
    image: &Reference,
    on_document: &mut dyn FnMut(Value) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    #[expect(deprecated, reason = "ring is the one provider that is built in")]
    drop(rustls::crypto::ring::default_provider().install_default());
    let registry = image.registry();
    let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let config = ClientConfig {
        protocol: if is_local { ClientProtocol::Http } else { ClientProtocol::Https },
        // The CRDs are the same on every platform.
        platform_resolver: Some(Box::new(|all| {
            linux_amd64_resolver(all).or_else(|| Some(all.first()?.digest.clone()))
        })),
        connect_timeout: Some(TIMEOUT),
        read_timeout: Some(TIMEOUT),
        ..ClientConfig::default()
    };
    let login = match docker_credential::get_credential(registry) {
        Ok(DockerCredential::UsernamePassword(user, password)) => RegistryAuth::Basic(user, password),
        Ok(DockerCredential::IdentityToken(_)) | Err(_) => RegistryAuth::Anonymous,
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let client = Client::try_from(config)?;
        let (manifest, _) = client.pull_image_manifest(image, &login).await.context("cannot pull it")?;
        let is_base = |layer: &&OciDescriptor| {
            layer
                .annotations
                .as_ref()
                .and_then(|annotations| annotations.get("io.crossplane.xpkg"))
                .is_some_and(|value| value == "base")
        };
        // An annotation names the layer with the documents. Without one, a later layer overrides an earlier one.
        let base = manifest.layers.iter().find(is_base);
        for layer in base.map_or(&manifest.layers[..], std::slice::from_ref).iter().rev() {
            if read_layer(
                download(&client, image, layer).await?,
                layer.media_type.ends_with("gzip"),
                on_document,
            )? {
                return Ok(());
            }
        }
        Err(anyhow!(NO_STREAM))
    })
}

/// Downloads to a temporary file, so that the digest is checked before any of the layer is parsed.
async fn download(
    client: &Client,
    image: &Reference,
    layer: &OciDescriptor,
) -> anyhow::Result<std::fs::File> {
    let size = layer.size.unsigned_abs();
    ensure!(size <= MAX_LAYER_MIB << 20, "a layer is larger than the limit of {MAX_LAYER_MIB} MiB");
    let failed = || format!("cannot pull its layer {:?}", layer.digest);
    let (mut file, mut chunks) =
        (tempfile::tempfile()?, client.pull_blob_stream(image, layer).await.with_context(failed)?);
    while let Some(chunk) = chunks.try_next().await.with_context(failed)? {
        file.write_all(&chunk)?;
        ensure!(file.stream_position()? <= size, "a layer is larger than its manifest says");
    }
    file.rewind()?;
    Ok(file)
}
