//! Runs a kubeconfig's exec plugin and caches its credentials. The kube crate would run the plugin three times for each
//! client, and a plugin can open a browser each time.

use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use kube::Config;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

/// Credentials count as expired this early, so that they do not expire during a request.
const RENEW_BEFORE: SignedDuration = SignedDuration::from_secs(5);

#[derive(Deserialize)]
struct ExecCredential {
    status: Credentials,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credentials {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

pub struct Login {
    /// The kubeconfig's settings, with the exec plugin removed so that kube does not run it.
    config: Config,
    plugin: Option<ExecConfig>,
    credentials: Mutex<Option<Credentials>>,
}

impl Login {
    pub fn new(mut config: Config) -> Self {
        let user = &mut config.auth_info;
        let has_credentials = user.token.is_some() || user.token_file.is_some() || user.username.is_some();
        // Credentials in the kubeconfig itself take precedence over the plugin.
        let exec = user.exec.take();
        let plugin = if has_credentials { None } else { exec };
        Self { config, plugin, credentials: Mutex::default() }
    }

    fn credentials(&self) -> MutexGuard<'_, Option<Credentials>> {
        self.credentials.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_expired(&self) -> bool {
        let expiry = self.credentials().as_ref().and_then(|credentials| credentials.expiration_timestamp);
        expiry.is_some_and(|expiry| Timestamp::now().duration_until(expiry) < RENEW_BEFORE)
    }

    /// Creates a client with a new connection pool. Runs the plugin only if no unexpired credentials are cached.
    pub fn connect(&self) -> anyhow::Result<kube::Client> {
        let mut config = self.config.clone();
        // `has_expired` locks the credentials too, so call it before taking the lock.
        let has_expired = self.has_expired();
        let mut credentials = self.credentials();
        let needs_login = has_expired || credentials.is_none();
        if needs_login && let Some(plugin) = &self.plugin {
            *credentials = Some(run_plugin(plugin)?);
        }
        if let Some(Credentials { token, client_certificate_data, client_key_data, .. }) = &*credentials {
            let user = &mut config.auth_info;
            user.token = token.clone().map(Into::into);
            if let (Some(certificate), Some(key)) = (client_certificate_data, client_key_data) {
                user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
                user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
            }
        }
        Ok(config.try_into()?)
    }
}

/// Runs the plugin as kubectl does, and parses the credentials that it prints.
fn run_plugin(plugin: &ExecConfig) -> anyhow::Result<Credentials> {
    let program = plugin.command.as_deref().context("the kubeconfig's exec plugin has no command")?;
    let is_interactive =
        plugin.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
    let cluster = if plugin.provide_cluster_info { plugin.cluster.as_ref() } else { None };
    let request = json!({
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": is_interactive, "cluster": cluster},
    });
    let variables =
        plugin.env.iter().flatten().filter_map(|variable| variable.get("name").zip(variable.get("value")));
    let output = Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(Stdio::inherit())
        .output();
    let hint = plugin.install_hint.as_ref().map(|hint| format!(" ({})", hint.trim())).unwrap_or_default();
    let output =
        output.with_context(|| format!("cannot run the kubeconfig's exec plugin {program}{hint}"))?;
    ensure!(output.status.success(), "the kubeconfig's exec plugin {program} has failed: {}", output.status);
    // The parser's own message could quote a token.
    let answer: ExecCredential = serde_json::from_slice(&output.stdout)
        .map_err(|_| anyhow!("the kubeconfig's exec plugin {program} has printed no ExecCredential"))?;
    Ok(answer.status)
}
