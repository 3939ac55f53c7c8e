//! Pulls a Crossplane package from an OCI registry, with Docker's login for that registry if there is one. The package
//! is an image, one layer of which has the CRDs in a file `package.yaml`.

use std::io::{Seek, Write};
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use docker_credential::DockerCredential;
use futures::TryStreamExt;
use linode_migrate_core::base::names::TOOL;
use oci_client::client::{ClientConfig, ClientProtocol, linux_amd64_resolver};
use oci_client::manifest::OciDescriptor;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use reqwest::header::WWW_AUTHENTICATE;
use reqwest::redirect::Policy;
use serde_json::Value;

use super::package::{MAX_LAYER_MIB, MIB, NO_PACKAGE_YAML, read_layer};

const TIMEOUT: Duration = Duration::from_secs(30);

/// Where Crossplane 1.20 looks for a package that names no registry.
const DEFAULT_REGISTRY: &str = "xpkg.crossplane.io";
/// The name under which Docker keeps the login for Docker Hub.
const DOCKER_HUB_LOGIN: &str = "https://index.docker.io/v1/";

/// Parses `name` as an image reference. Requires a slash and a tag or digest, so that an ordinary mistyped path is not
/// sent to a registry.
pub fn parse_image_reference(name: &str) -> Option<Reference> {
    let (first_part, rest) = name.split_once('/')?;
    if !first_part.starts_with(char::is_alphanumeric) || !rest.contains(':') {
        return None;
    }
    let names_registry = first_part.contains(['.', ':']) || first_part == "localhost";
    if names_registry { name.parse().ok() } else { format!("{DEFAULT_REGISTRY}/{name}").parse().ok() }
}

/// Pulls the package, and calls `on_document` for each document in its `package.yaml`.
pub fn pull(
    image: &Reference,
    on_document: &mut dyn FnMut(Value) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    install_tls_provider();
    let is_local = is_local(image.registry());
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let client = Client::try_from(client_config(is_local))?;
        let login = docker_login(image, if is_local { "http" } else { "https" }).await?;
        let (manifest, _) = client.pull_image_manifest(image, &login).await.context("cannot pull it")?;
        // A later layer overrides an earlier one.
        for layer in candidate_layers(&manifest.layers).iter().rev() {
            let file = download(&client, image, layer).await?;
            let is_gzip = layer.media_type.ends_with("gzip");
            let has_package_yaml = read_layer(file, is_gzip, on_document)?;
            if has_package_yaml {
                return Ok(());
            }
        }
        Err(anyhow!(NO_PACKAGE_YAML))
    })
}

fn install_tls_provider() {
    // `install_default` fails only if a TLS provider is installed already.
    #[expect(
        deprecated,
        reason = "rustls deprecates ring for lacking post-quantum TLS, but no other is built in"
    )]
    drop(rustls::crypto::ring::default_provider().install_default());
}

/// Whether `registry`, such as `localhost:5000`, is on this host. Such a one is reached over plain HTTP.
fn is_local(registry: &str) -> bool {
    let host = registry.rsplit_once(':').map_or(registry, |(host, _port)| host);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn client_config(is_local: bool) -> ClientConfig {
    ClientConfig {
        protocol: if is_local { ClientProtocol::Http } else { ClientProtocol::Https },
        // The CRDs are the same on every platform.
        platform_resolver: Some(Box::new(|platforms| {
            linux_amd64_resolver(platforms).or_else(|| platforms.first().map(|first| first.digest.clone()))
        })),
        connect_timeout: Some(TIMEOUT),
        read_timeout: Some(TIMEOUT),
        ..ClientConfig::default()
    }
}

/// The layers that may hold `package.yaml`: the one that is annotated as `base`, or else all.
fn candidate_layers(layers: &[OciDescriptor]) -> &[OciDescriptor] {
    layers.iter().find(|layer| is_base(layer)).map_or(layers, std::slice::from_ref)
}

fn is_base(layer: &OciDescriptor) -> bool {
    let role = layer.annotations.as_ref().and_then(|annotations| annotations.get("io.crossplane.xpkg"));
    role.is_some_and(|role| role == "base")
}

/// Downloads a layer to a temporary file. `pull_blob_stream` checks the digest only when the download ends, so nothing
/// may be parsed before that.
async fn download(
    client: &Client,
    image: &Reference,
    layer: &OciDescriptor,
) -> anyhow::Result<std::fs::File> {
    let size = layer.size.unsigned_abs();
    ensure!(size <= MAX_LAYER_MIB * MIB, "a layer is larger than the limit of {MAX_LAYER_MIB} MiB");
    let failed = || format!("cannot pull its layer {:?}", layer.digest);
    let mut file = tempfile::tempfile()?;
    let mut chunks = client.pull_blob_stream(image, layer).await.with_context(failed)?;
    while let Some(chunk) = chunks.try_next().await.with_context(failed)? {
        file.write_all(&chunk)?;
        ensure!(file.stream_position()? <= size, "a layer is larger than its manifest says");
    }
    file.rewind()?;
    Ok(file)
}

async fn docker_login(image: &Reference, scheme: &str) -> anyhow::Result<RegistryAuth> {
    let registry = image.resolve_registry();
    let login_name = if registry == "index.docker.io" { DOCKER_HUB_LOGIN } else { registry };
    match docker_credential::get_credential(login_name) {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(RegistryAuth::Basic(user, password)),
        Ok(DockerCredential::IdentityToken(token)) => {
            let access_token = fetch_access_token(image, &format!("{scheme}://{registry}/"), &token)
                .await
                .context("cannot log in with Docker's identity token")?;
            Ok(RegistryAuth::Bearer(access_token))
        }
        // A public package needs no login.
        Err(_) => Ok(RegistryAuth::Anonymous),
    }
}

/// Exchanges Docker's identity token, an OAuth refresh token, for an access token to pull the image. The registry's
/// `WWW-Authenticate` header names the token server. `registry_url` ends with a slash.
async fn fetch_access_token(
    image: &Reference,
    registry_url: &str,
    identity_token: &str,
) -> anyhow::Result<String> {
    let client = reqwest::Client::builder().timeout(TIMEOUT).redirect(Policy::none()).build()?;
    // A request without a login is refused, with that header.
    let refusal = client.get(format!("{registry_url}v2/")).send().await?;
    let challenge =
        refusal.headers().get(WWW_AUTHENTICATE).context("the registry asks for no login")?.to_str()?;
    let realm = challenge_parameter(challenge, "realm").context("the registry names no token server")?;
    // The token is a secret. Only a local registry, which is itself reached over plain HTTP, may get it without TLS.
    let is_registry_itself = realm.starts_with(registry_url);
    ensure!(realm.starts_with("https://") || is_registry_itself, "the registry's token server has no TLS");
    let form = [
        ("grant_type", "refresh_token"),
        ("refresh_token", identity_token),
        ("service", challenge_parameter(challenge, "service").unwrap_or_default()),
        ("scope", &format!("repository:{}:pull", image.repository())),
        ("client_id", TOOL),
    ];
    let answer: Value = client.post(realm).form(&form).send().await?.error_for_status()?.json().await?;
    Ok(answer["access_token"].as_str().context("the token server gives no token")?.to_owned())
}

/// The value of `name="value"` in a `WWW-Authenticate` header.
fn challenge_parameter<'c>(challenge: &'c str, name: &str) -> Option<&'c str> {
    let (_, from_value_on) = challenge.split_once(&format!("{name}=\""))?;
    from_value_on.split('"').next()
}
