//! Loads the kubeconfig and chooses the proxy, as kubectl does.

use std::env;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};

/// Reads `named`, or else merges the files in `KUBECONFIG`, or else reads `~/.kube/config`. Returns None only if that
/// default file is missing. The caller may then use the Pod's in-cluster config.
pub fn read(named: Option<&Path>) -> anyhow::Result<Option<Kubeconfig>> {
    if let Some(file) = named {
        return Ok(Some(Kubeconfig::read_from(file)?));
    }
    let variable = env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<_> = env::split_paths(&variable).filter(|file| *file != PathBuf::new()).collect();
    if listed.is_empty() {
        let default = env::home_dir().map(|home| home.join(".kube").join("config"));
        return Ok(default.filter(|file| file.exists()).map(Kubeconfig::read_from).transpose()?);
    }
    ensure!(listed.iter().any(|file| file.exists()), "no file in KUBECONFIG exists: {}", variable.display());
    let mut existing = listed.iter().filter(|file| file.exists());
    Ok(Some(existing.try_fold(Kubeconfig::default(), |all, file| all.merge(Kubeconfig::read_from(file)?))?))
}

/// The client config for `context`, which the caller has set to the current one if the user named none.
/// The cluster's `proxy-url` takes precedence over a proxy from the environment.
pub async fn config(kubeconfig: Kubeconfig, context: Option<String>) -> anyhow::Result<Config> {
    let chosen = kubeconfig.contexts.iter().find(|named| Some(&named.name) == context.as_ref());
    let cluster = chosen.and_then(|named| named.context.as_ref()).map(|context| &context.cluster);
    let cluster = kubeconfig.clusters.iter().find(|named| Some(&named.name) == cluster);
    let own_proxy =
        cluster.and_then(|named| named.cluster.as_ref()?.proxy_url.clone()).filter(|url| !url.is_empty());
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;

    // `NO_PROXY` does not apply to `proxy-url`. A proxy from the environment is never used for a loopback host.
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let from_environment = config.proxy_url.take().filter(|_| !is_local).map(|url| url.to_string());
    let Some(proxy) = own_proxy.or(from_environment) else { return Ok(config) };
    // No message may quote the URL, which can have a password.
    let proxy = match proxy.split_once("://") {
        None => format!("http://{proxy}"),
        Some(("socks5" | "socks5h", rest)) if rest.contains('@') => {
            bail!("a SOCKS5 proxy with a login is not supported")
        }
        Some(("http" | "https" | "socks5" | "socks5h", _)) => proxy,
        Some(_) => bail!("the proxy's URL must start with http://, https:// or socks5://"),
    };
    config.proxy_url = Some(proxy.parse().context("the proxy's URL is not valid")?);
    Ok(config)
}
