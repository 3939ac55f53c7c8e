//! An OCI registry on loopback, for Crossplane packages.

use std::collections::HashMap;
use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use harness::{Output, RUNTIME};
use serde_json::{Value, json};
use tokio::net::TcpListener;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

#[derive(Clone)]
struct Content {
    media_type: &'static str,
    digest: String,
    bytes: Vec<u8>,
}

/// By the last segment of the URL: a digest or a tag.
type Store = Arc<Mutex<HashMap<String, Content>>>;

pub struct Registry {
    address: SocketAddr,
    store: Store,
}

impl Registry {
    pub fn start() -> Self {
        // Crossplane speaks plain HTTP to this address alone.
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let registry = Self { address: listener.local_addr().unwrap(), store: Store::default() };
        let routes = Router::new().fallback(serve).with_state(registry.store.clone());
        RUNTIME.spawn(axum::serve(listener, routes).into_future());
        registry
    }

    /// Publishes an image whose one file holds `objects`, and returns its name. No two may share a tag.
    pub fn push(&self, repository: &str, tag: &str, objects: &[Value]) -> String {
        let folder = tempfile::tempdir().unwrap();
        let dir = folder.path();
        let documents: Vec<_> =
            objects.iter().map(|object| serde_saphyr::to_string(object).unwrap()).collect();
        fs::write(dir.join("package.yaml"), documents.join("---\n")).unwrap();
        run(dir, "tar -cf layer package.yaml");
        run(dir, "gzip --keep layer");
        let add = |file: &str, media_type| {
            let content =
                Content { media_type, digest: digest(dir, file), bytes: fs::read(dir.join(file)).unwrap() };
            self.store.lock().unwrap().insert(content.digest.clone(), content.clone());
            content
        };
        let describe =
            |it: Content| json!({"mediaType": it.media_type, "digest": it.digest, "size": it.bytes.len()});

        let rootfs = json!({"type": "layers", "diff_ids": [digest(dir, "layer")]});
        fs::write(
            dir.join("config"),
            json!({"architecture": "amd64", "os": "linux", "rootfs": rootfs}).to_string(),
        )
        .unwrap();
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": describe(add("config", "application/vnd.oci.image.config.v1+json")),
            "layers": [describe(add("layer.gz", "application/vnd.oci.image.layer.v1.tar+gzip"))],
        });
        fs::write(dir.join("manifest"), manifest.to_string()).unwrap();
        let manifest = add("manifest", MANIFEST);
        assert!(self.store.lock().unwrap().insert(tag.to_owned(), manifest).is_none());
        format!("{}/{repository}:{tag}", self.address)
    }
}

async fn serve(State(store): State<Store>, uri: Uri) -> Response {
    let last = uri.path().rsplit('/').next().unwrap();
    match store.lock().unwrap().get(last).cloned() {
        Some(Content { media_type, digest, bytes }) => {
            ([("content-type", media_type), ("docker-content-digest", &digest)], bytes).into_response()
        }
        None if uri.path() == "/v2/" => StatusCode::OK.into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

fn run(dir: &Path, line: &str) -> String {
    let mut words = line.split(' ');
    Output::from(Command::new(words.next().unwrap()).args(words).current_dir(dir).output().unwrap())
        .succeeds()
        .stdout
}

fn digest(dir: &Path, file: &str) -> String {
    format!("sha256:{}", &run(dir, &format!("sha256sum {file}"))[..64])
}
