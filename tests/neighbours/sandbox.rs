//! What `scripts/neighbours` has prepared: namespaces to ourselves, and the paths of the programs.

use std::fs::{self, File};
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use harness::ControlPlane;

const HOSTS: &str = "NEIGHBOURS_HOSTS";

pub fn path(variable: &str) -> PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("{variable} is not set: run scripts/neighbours"))
        .into()
}

/// The neighbours listen on every address and know public registries, so there must be no way in or out.
pub fn assert_inside() {
    path(HOSTS);
    let routes = fs::read_to_string("/proc/net/route").unwrap();
    assert!(routes.lines().count() <= 1, "this network has more than loopback: run scripts/neighbours");
}

pub fn add_host(name: &str, address: Ipv4Addr) {
    writeln!(File::options().append(true).open(path(HOSTS)).unwrap(), "{address} {name}").unwrap();
}

/// Under `--keep`, holds a failed scenario's cluster up for a look. Declare it after what it is to keep.
pub struct Keep<'a>(pub &'a ControlPlane);

impl Drop for Keep<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() && std::env::var_os("NEIGHBOURS_KEEP").is_some() {
            let (dir, kubeconfig) = (self.0.dir().display(), self.0.dir().join("admin.kubeconfig"));
            println!("The logs are in {dir}. To look at the cluster:");
            println!(
                "  nsenter --net --target {} kubectl --kubeconfig {}",
                std::process::id(),
                kubeconfig.display()
            );
            println!("Delete that kubeconfig to end it.");
            while kubeconfig.exists() {
                std::thread::sleep(std::time::Duration::from_secs(1));
            }
        }
    }
}
