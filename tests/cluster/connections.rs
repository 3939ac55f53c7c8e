//! The ways to a cluster that kubectl has: lists of files, proxies and logins.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use axum::extract::Request;
use axum::{Json, Router};
use harness::tunnel::Tunnel;
use harness::*;
use serde_json::{Value, json};

/// The administrator's kubeconfig, with these changes to its cluster, and with another user if one is given.
fn kubeconfig(cluster: &ControlPlane, changes: &Value, user: Option<Value>) -> String {
    let mut config = yaml(&fs::read_to_string(&cluster.api.kubeconfig).unwrap());
    json_patch::merge(&mut config["clusters"][0]["cluster"], changes);
    if let Some(user) = user {
        config["users"][0]["user"] = user;
    }
    let path = cluster.dir().join("changed.kubeconfig");
    fs::write(&path, config.to_string()).unwrap();
    path.display().to_string()
}

fn status(cluster: &ControlPlane, variables: &[(&str, &str)]) -> Output {
    Output::from(cluster.command(binary()).arg("status").envs(variables.to_vec()).output().unwrap()).printed()
}

#[track_caller]
fn assert_reaches(cluster: &ControlPlane, variables: &[(&str, &str)]) {
    status(cluster, variables).says("Stage     no-provider");
}

#[test]
fn the_cluster_is_reached_wherever_kubectl_reaches_it() {
    let cluster = ControlPlane::start();
    missing_files(&cluster);
    proxies(&cluster);
    cluster.kubectl("create serviceaccount person").succeeds();
    cluster
        .kubectl(
            "create clusterrolebinding person --clusterrole=cluster-admin --serviceaccount=default:person",
        )
        .succeeds();
    let token = cluster.kubectl("create token person").succeeds().stdout;
    exec_plugin(&cluster, token.trim());
    oidc(&cluster, token.trim());
}

fn missing_files(cluster: &ControlPlane) {
    let missing = cluster.dir().join("missing").display().to_string();
    assert_reaches(cluster, &[("KUBECONFIG", &format!("{missing}:{}", cluster.api.kubeconfig.display()))]);
    let host = cluster.address(harness::Role::Server).to_string();
    let in_a_pod =
        [("KUBECONFIG", &*missing), ("KUBERNETES_SERVICE_HOST", &host), ("KUBERNETES_SERVICE_PORT", "1")];
    status(cluster, &in_a_pod).exits(2).says("no file in KUBECONFIG exists");
}

fn proxies(cluster: &ControlPlane) {
    let (tunnel, name) =
        (Tunnel::to(cluster.server_address()), cluster.address(harness::Role::Server).to_string());
    let began = |text: &str| {
        let greetings = tunnel.greetings();
        assert!(!greetings.is_empty() && greetings.iter().all(|it| it.contains(text)), "{greetings:?}");
    };
    let proxy = format!("http://ann:CANARY@{}", tunnel.address);

    step("The environment's proxy is not for this machine");
    assert_reaches(cluster, &[("HTTPS_PROXY", &proxy)]);
    assert_eq!(tunnel.greetings(), [""; 0]);

    // Linux leads this address to 127.0.0.1, and no client takes it for this machine.
    let server = format!("https://0.0.0.0:{}", tunnel.address.port());
    let remote = kubeconfig(cluster, &json!({"server": server, "tls-server-name": name}), None);
    assert_reaches(cluster, &[("KUBECONFIG", &remote), ("HTTPS_PROXY", &proxy)]);
    began("Basic YW5uOkNBTkFSWQ==");
    assert_reaches(cluster, &[("KUBECONFIG", &remote), ("https_proxy", &tunnel.address.to_string())]);
    began("CONNECT 0.0.0.0:");
    assert_reaches(
        cluster,
        &[("KUBECONFIG", &remote), ("HTTPS_PROXY", &proxy), ("NO_PROXY", "other,0.0.0.0/8")],
    );
    began("direct");

    step("The kubeconfig's proxy holds whatever NO_PROXY says");
    let through = |url: &str| kubeconfig(cluster, &json!({"proxy-url": url}), None);
    for (url, greeting) in [(&proxy, "CONNECT 127."), (&format!("socks5://{}", tunnel.address), "SOCKS5")] {
        assert_reaches(cluster, &[("KUBECONFIG", &through(url)), ("NO_PROXY", "*")]);
        began(greeting);
    }

    step("No error shows the proxy's password");
    for (start, why) in [
        ("http://", "error"),
        ("ftp://", "must start with"),
        ("socks5://", "not supported"),
        ("http:// ", "proxy"),
    ] {
        let config = through(&format!("{start}ann:CANARY@{name}:1"));
        let refusal = status(cluster, &[("KUBECONFIG", &config)]).exits(2).says(why);
        assert!(!format!("{refusal:?}").contains("CANARY"));
    }
}

fn exec_plugin(cluster: &ControlPlane, token: &str) {
    let (plugin, runs) = (cluster.dir().join("plugin"), cluster.dir().join("runs"));
    fs::write(&plugin, "#!/bin/sh\necho run >>\"$1\"\necho \"$ANSWER\"\n").unwrap();
    fs::set_permissions(&plugin, fs::Permissions::from_mode(0o700)).unwrap();
    let answering = |answer: String| {
        let exec = json!({
            "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
            "command": plugin, "args": [runs], "env": [{"name": "ANSWER", "value": answer}],
        });
        kubeconfig(cluster, &json!({}), Some(json!({"exec": exec})))
    };
    let credential = json!({"kind": "ExecCredential", "status": {"token": token}});
    assert_reaches(cluster, &[("KUBECONFIG", &answering(credential.to_string()))]);
    assert_eq!(fs::read_to_string(&runs).unwrap(), "run\n");
    let refusal = status(cluster, &[("KUBECONFIG", &answering(r#"{"status": "CANARY"}"#.into()))]);
    assert!(!refusal.exits(2).says("has printed no ExecCredential").stderr.contains("CANARY"));
}

/// A ServiceAccount's token is a JWT that the API server takes, so it stands for an ID token.
fn oidc(cluster: &ControlPlane, token: &str) {
    let (trust, renewed) = (cluster.dir().join("issuer.crt"), token.to_owned());
    let answer = async move |request: Request| {
        let endpoint = format!("https://{}/token", request.headers()["host"].to_str().unwrap());
        Json(json!({"token_endpoint": endpoint, "id_token": renewed}))
    };
    let issuer = https::serve(Router::new().fallback(answer), &["127.0.0.1"], &trust);
    // Its claims are {"exp":1}.
    for id_token in [token, "e30.eyJleHAiOjF9.e30"] {
        let settings = json!({
            "id-token": id_token, "refresh-token": "r", "client-id": "c", "client-secret": "s",
            "idp-issuer-url": format!("https://{issuer}"),
        });
        let user = json!({"auth-provider": {"name": "oidc", "config": settings}});
        let config = kubeconfig(cluster, &json!({}), Some(user));
        assert_reaches(cluster, &[("KUBECONFIG", &config), ("SSL_CERT_FILE", trust.to_str().unwrap())]);
    }
}
