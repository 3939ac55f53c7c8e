//! CRDs from a provider's package, as a file and from a real registry.

use std::fs::{self, File};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use harness::files::Repo;
use harness::packs::{ACME_NEW, ACME_OLD};
use harness::tunnel::Tunnel;
use harness::{Output, https};
use serde_json::json;

const META: &str = "apiVersion: meta.pkg.crossplane.io/v1\nkind: Provider\nmetadata: {name: acme}\n---\n";

struct Registry {
    crane: PathBuf,
    address: String,
    server: Child,
}

impl Registry {
    fn start() -> Self {
        let find = Command::new("sh")
            .args(["-ec", "command -v crane || echo $(scripts/conda crane)/crane"])
            .output();
        let crane = PathBuf::from(String::from_utf8(find.unwrap().stdout).unwrap().trim());
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut serve = Command::new(&crane);
        let server =
            serve.args(["registry", "serve", "--address", &address]).stderr(Stdio::null()).spawn().unwrap();
        let mut registry = Self { crane, address, server };
        while TcpStream::connect(&registry.address).is_err() {
            assert!(registry.server.try_wait().unwrap().is_none(), "the registry has ended");
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        registry
    }

    /// Makes an image whose one file claims to have `size` bytes. Returns its name here, and as a file.
    fn publish(&self, repo: &Repo, tag: &str, (file, text, size): (&str, &str, usize)) -> [String; 2] {
        let (layer, xpkg) = (repo.path("layer.tar"), format!("{tag}.xpkg"));
        write_layer(&layer, file, text, size);
        let image = format!("{}/provider-acme:{tag}", self.address);
        for more in [&[][..], &["--output", &xpkg]] {
            let mut append = Command::new(&self.crane);
            append.current_dir(repo.path("")).args(["append", "-t", &image, "-f"]).arg(&layer).args(more);
            let ended = append.output().unwrap();
            assert!(ended.status.success(), "{ended:?}");
        }
        [image, xpkg]
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        drop(self.server.kill().and_then(|()| self.server.wait()));
    }
}

fn write_layer(path: &Path, file: &str, text: &str, size: usize) {
    let mut header = tar::Header::new_ustar();
    header.set_path(file).unwrap();
    header.set_size(size as u64);
    header.set_cksum();
    let padding = vec![0; if size == text.len() { size.next_multiple_of(512) - size + 1024 } else { 0 }];
    File::create(path).unwrap().write_all(&[header.as_bytes(), text.as_bytes(), &padding].concat()).unwrap();
}

#[test]
fn a_package_gives_what_its_crds_give_and_a_bad_one_says_why() {
    let (registry, repo) = (Registry::start(), Repo::with(&[("old.yaml", ACME_OLD), ("new.yaml", ACME_NEW)]));
    let diff = |new: &str| repo.run(&["rules", "diff", "old.yaml", new]);
    let (expected, stream) = (diff("new.yaml").exits(0).says("retry").stdout, format!("{META}{ACME_NEW}"));
    for name in registry.publish(&repo, "good", ("package.yaml", &stream, stream.len())) {
        assert_eq!(diff(&name).exits(0).stdout, expected);
    }

    let broken = format!("{META}a: b\nc: [\n");
    for (tag, member, why) in [
        ("other", ("program", "x", 1), "none of its layers has a package.yaml"),
        ("empty", ("package.yaml", META, META.len()), "holds no CustomResourceDefinition"),
        ("broken", ("package.yaml", &broken, broken.len()), "package.yaml:6"),
        ("short", ("package.yaml", &stream, stream.len() + 9000), "its package.yaml is cut off"),
        ("huge", ("package.yaml", "", 300 << 20), "larger than the limit of 256 MiB"),
    ] {
        for name in registry.publish(&repo, tag, member) {
            diff(&name).exits(2).says(&name).says(why);
        }
    }
    diff(&format!("{}/provider-acme:missing", registry.address)).exits(2).says("cannot pull it");
    let whole = fs::read(repo.path("good.xpkg")).unwrap();
    for bytes in [&whole[..700], b"kind: Provider"] {
        fs::write(repo.path("cut.xpkg"), bytes).unwrap();
        diff("cut.xpkg").exits(2).says("cut.xpkg: it is no image archive");
    }
    diff("provider-acme:v1").exits(2).says("A package is named REGISTRY/REPOSITORY:TAG");
}

/// Answers for `image` under any name, to whoever has bought a token with ann's password or her identity token.
fn guarded(crane: &Path, image: &str, uri: &Uri, headers: &HeaderMap, form: &str) -> Response {
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let is_ann = header("authorization") == "Basic YW5uOnNlY3JldA==" || form.contains("refresh_token=anns&");
    let fetch = |arguments: [&str; 2]| Command::new(crane).args(arguments).output().unwrap().stdout;
    match uri.path().rsplit('/').take(2).collect::<Vec<_>>()[..] {
        ["token", _] if is_ann => {
            json!({"token": "bought", "access_token": "bought"}).to_string().into_response()
        }
        [_, "manifests"] if header("authorization") == "Bearer bought" => {
            fetch(["manifest", image]).into_response()
        }
        [digest, "blobs"] if header("authorization") == "Bearer bought" => {
            fetch(["blob", &format!("{}@{digest}", image.rsplit_once(':').unwrap().0)]).into_response()
        }
        _ => {
            let host = uri.authority().map_or(header("host"), |authority| authority.as_str());
            let challenge = format!(r#"Bearer realm="https://{host}/token",service="test""#);
            (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response()
        }
    }
}

#[test]
fn a_registry_with_tls_gets_the_login_that_docker_has_for_it() {
    const HELPER: &str = r#"#!/bin/sh
read -r server
[ "$server" = https://index.docker.io/v1/ ] && echo '{"Username": "ann", "Secret": "secret"}'
"#;
    let (registry, repo) =
        (Registry::start(), Repo::with(&[("old.yaml", ACME_OLD), ("docker-credential-test", HELPER)]));
    fs::set_permissions(repo.path("docker-credential-test"), fs::Permissions::from_mode(0o700)).unwrap();
    let stream = format!("{META}{ACME_NEW}");
    let ([image, _], crane) =
        (registry.publish(&repo, "v1", ("package.yaml", &stream, stream.len())), registry.crane.clone());
    let answer = async move |uri: Uri, headers: HeaderMap, form: String| {
        guarded(&crane, &image, &uri, &headers, &form)
    };
    let names = ["0.0.0.0", "index.docker.io", "xpkg.crossplane.io"];
    let tunnel = Tunnel::to(https::serve(Router::new().fallback(answer), &names, &repo.path("trust.crt")));
    let pull = |package: &str, logins: serde_json::Value| {
        fs::write(repo.path("config.json"), logins.to_string()).unwrap();
        let mut command = repo.command(&["rules", "diff", "old.yaml", package]);
        command.env_clear().envs(["DOCKER_CONFIG", "PATH"].map(|name| (name, repo.path(""))));
        command
            .env("HTTPS_PROXY", format!("http://{}", tunnel.address))
            .env("SSL_CERT_FILE", repo.path("trust.crt"));
        Output::from(command.output().unwrap())
    };
    let password = json!({"auth": "YW5uOnNlY3JldA=="});

    // Only the proxy leads to this one. So it is known to be in use before a real registry is named.
    let private = "0.0.0.0:1/acme/provider:v1";
    pull(private, json!({"auths": {"0.0.0.0:1": password}})).succeeds().says("retry");
    pull(private, json!({"auths": {"0.0.0.0:1": {"identitytoken": "anns"}}})).succeeds().says("retry");
    pull(private, json!({"auths": {"0.0.0.0:1": {"identitytoken": "other"}}}))
        .exits(2)
        .says("identity token");
    pull(private, json!({})).exits(2).says("cannot pull it");
    pull("docker.io/acme/provider:v1", json!({"credsStore": "test"})).succeeds().says("retry");
    pull("acme/provider:v1", json!({"auths": {"xpkg.crossplane.io": password}})).succeeds().says("retry");
}
