//! A NAT between the Pods and the API server, which can forget its connections without closing them.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;

use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::{ControlPlane, RUNTIME};

pub struct Nat {
    address: SocketAddr,
    /// Whether new connections get through. Every change silences those that exist.
    passes: watch::Sender<bool>,
}

const SERVER: &str = "/clusters/0/cluster/server";

fn read(kubeconfig: &Path) -> Value {
    serde_json::from_str(&fs::read_to_string(kubeconfig).unwrap()).unwrap()
}

impl Nat {
    pub fn start(cluster: &ControlPlane) -> Self {
        let config = read(&cluster.api.kubeconfig);
        let upstream: SocketAddr =
            config.pointer(SERVER).unwrap().as_str().unwrap()["https://".len()..].parse().unwrap();
        // On the API server's own address, which its certificate names.
        let listener = RUNTIME.block_on(TcpListener::bind((upstream.ip(), 0))).unwrap();
        let nat = Self { address: listener.local_addr().unwrap(), passes: watch::Sender::new(true) };
        let passes = nat.passes.clone();
        RUNTIME.spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let mut passes = passes.subscribe();
                tokio::spawn(async move {
                    let mut server = TcpStream::connect(upstream).await?;
                    client.set_nodelay(true).and(server.set_nodelay(true))?;
                    if *passes.borrow_and_update() {
                        tokio::select! {
                            ended = tokio::io::copy_bidirectional(&mut client, &mut server) => return ended.map(drop),
                            _ = passes.changed() => {}
                        }
                    }
                    tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop)
                });
            }
        });
        nat
    }

    pub fn reroute(&self, kubeconfig: &Path) {
        let mut config = read(kubeconfig);
        *config.pointer_mut(SERVER).unwrap() = format!("https://{}", self.address).into();
        fs::write(kubeconfig, config.to_string()).unwrap();
    }

    pub fn forget_connections(&self, passes_new_ones: bool) {
        self.passes.send_replace(passes_new_ones);
    }
}
