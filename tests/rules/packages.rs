//! CRDs from a provider's package, as a file and from a real registry.

use std::fs::{self, File};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use harness::files::Repo;
use harness::packs::{ACME_NEW, ACME_OLD};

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
