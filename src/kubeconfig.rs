//! Loads the kubeconfig and chooses the proxy, as kubectl does.

use std::env;
use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};

/// Reads `named`, or else merges the files in `KUBECONFIG`, or else reads `~/.kube/config`. Returns None only if that
/// default file is missing. The caller may then use the Pod's in-cluster config.
pub fn read(named: Option<&Path>) -> anyhow::Result<Option<Kubeconfig>> {
    if let Some(file) = named {
        return Ok(Some(Kubeconfig::read_from(file)?));
    }
    let variable = env::var_os("KUBECONFIG").unwrap_or_default();
    let listed_files: Vec<_> =
        env::split_paths(&variable).filter(|file| !file.as_os_str().is_empty()).collect();
    if listed_files.is_empty() {
        let Some(home) = env::home_dir() else { return Ok(None) };
        let default_file = home.join(".kube").join("config");
        if !default_file.exists() {
            return Ok(None);
        }
        return Ok(Some(Kubeconfig::read_from(default_file)?));
    }
    ensure!(
        listed_files.iter().any(|file| file.exists()),
        "no file in KUBECONFIG exists: {}",
        variable.display()
    );
    let mut merged = Kubeconfig::default();
    for file in listed_files.iter().filter(|file| file.exists()) {
        merged = merged.merge(Kubeconfig::read_from(file)?)?;
    }
    Ok(Some(merged))
}

/// The client config for `context`, which the caller has set to the current one if the user named none.
/// The cluster's `proxy-url` takes precedence over a proxy from the environment.
pub async fn config(kubeconfig: Kubeconfig, context: Option<String>) -> anyhow::Result<Config> {
    let cluster_proxy = proxy_url_of(&kubeconfig, context.as_deref());
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;

    // `NO_PROXY` does not apply to `proxy-url`. A proxy from the environment is never used for a loopback host.
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let environment_proxy = config.proxy_url.take();
    let proxy = match (cluster_proxy, environment_proxy) {
        (Some(url), _) => url,
        (None, Some(url)) if !is_local => url.to_string(),
        (None, _) => return Ok(config),
    };
    config.proxy_url = Some(with_supported_scheme(proxy)?.parse().context("the proxy's URL is not valid")?);
    Ok(config)
}

fn proxy_url_of(kubeconfig: &Kubeconfig, context_name: Option<&str>) -> Option<String> {
    let context_name = context_name?;
    let context = kubeconfig.contexts.iter().find(|entry| entry.name == context_name)?.context.as_ref()?;
    let cluster = kubeconfig.clusters.iter().find(|entry| entry.name == context.cluster)?.cluster.as_ref()?;
    cluster.proxy_url.clone().filter(|url| !url.is_empty())
}

/// Adds `http://` to a proxy's URL that has no scheme. Fails for a proxy that the client cannot use.
fn with_supported_scheme(url: String) -> anyhow::Result<String> {
    // No message may quote the URL, which can have a password.
    match url.split_once("://") {
        None => Ok(format!("http://{url}")),
        Some(("socks5" | "socks5h", rest)) if rest.contains('@') => {
            bail!("a SOCKS5 proxy with a login is not supported")
        }
        Some(("http" | "https" | "socks5" | "socks5h", _)) => Ok(url),
        Some(_) => bail!("the proxy's URL must start with http://, https:// or socks5://"),
    }
}
