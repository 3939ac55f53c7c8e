//! `scripts/control-plane` with no conda, against a local server that imitates the makers' downloads.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use axum::http::{StatusCode, Uri};
use harness::{Output, RUNTIME};
use tempfile::TempDir;

const PUBLISH: &str = r#"
    set -e
    program() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\necho %s\n' "$2" >"$1"; chmod +x "$1"; }
    for arch in amd64 arm64; do
      for name in kubectl kube-apiserver kube-controller-manager; do
        file=v1.34.3/bin/linux/$arch/$name
        program $file v1.34.3
        sha256sum <$file | cut -d' ' -f1 >$file.sha256
      done
      program v3.6.5/etcd-v3.6.5-linux-$arch/etcd 3.6.5
      tar -C v3.6.5 -czf v3.6.5/etcd-v3.6.5-linux-$arch.tar.gz etcd-v3.6.5-linux-$arch
      program linux-$arch/helm v4.2.0
      tar -czf helm-v4.2.0-linux-$arch.tar.gz linux-$arch
      sha256sum helm-v4.2.0-linux-$arch.tar.gz >helm-v4.2.0-linux-$arch.tar.gz.sha256sum
    done
    cd v3.6.5 && sha256sum *.tar.gz >SHA256SUMS
"#;

const TOOLS: &str =
    "bash sh uname grep realpath readlink rm curl awk sha256sum tar gzip install mkdir flock mktemp ln";

fn serve(folder: &Path) -> String {
    let folder = folder.to_owned();
    let file = move |uri: Uri| {
        std::future::ready(fs::read(folder.join(&uri.path()[1..])).map_err(|_| StatusCode::NOT_FOUND))
    };
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    RUNTIME.spawn(async { axum::serve(listener, axum::Router::new().fallback(file)).await });
    address
}

#[test]
fn downloads_are_checked_and_used() {
    let (site, tools, home) = (TempDir::new().unwrap(), TempDir::new().unwrap(), TempDir::new().unwrap());
    let shell = |script: &str| {
        Output::from(Command::new("sh").args(["-c", script]).current_dir(&site).output().unwrap()).succeeds()
    };
    shell(PUBLISH);
    for tool in TOOLS.split(' ') {
        symlink(shell(&format!("command -v {tool}")).stdout.trim(), tools.path().join(tool)).unwrap();
    }
    let address = serve(site.path());
    let install = |cache: &str| {
        let mut script = Command::new("scripts/control-plane");
        script.env_clear().env("PATH", tools.path()).env("CONTROL_PLANE_CACHE", home.path().join(cache));
        script
            .envs(["KUBERNETES_DOWNLOADS", "ETCD_DOWNLOADS", "HELM_DOWNLOADS"].map(|name| (name, &address)));
        Output::from(script.output().unwrap())
    };

    let folder = install("good").succeeds().says("Downloading helm").stdout;
    for (name, version) in
        [("etcd", "3.6.5"), ("kube-apiserver", "v1.34.3"), ("kubectl", "v1.34.3"), ("helm", "v4.2.0")]
    {
        assert_eq!(shell(&format!("{}/{name}", folder.trim())).stdout.trim(), version);
    }
    assert_eq!(install("good").succeeds().stderr, "");

    shell("for file in v1.34.3/bin/linux/*/kubectl; do echo changed >>$file; done");
    install("bad").exits(1).says("kubectl does not match its checksum");
    assert!(!home.path().join("bad/1.34.3/releases/kubectl").exists());
}
