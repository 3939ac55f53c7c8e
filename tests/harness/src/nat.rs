//! A NAT between the Pods and the API server, which can forget its connections without closing them, or be slow.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::{ControlPlane, RUNTIME};

pub struct Nat {
    address: SocketAddr,
    /// Whether new connections get through. Every change silences those that exist.
    passes: watch::Sender<bool>,
    /// How long each request is held up.
    pub delay: watch::Sender<Duration>,
}

const SERVER: &str = "/clusters/0/cluster/server";

fn read(kubeconfig: &Path) -> Value {
    serde_json::from_str(&fs::read_to_string(kubeconfig).unwrap()).unwrap()
}

impl Nat {
    pub fn start(cluster: &ControlPlane) -> Self {
        let upstream = cluster.server_address();
        // On the API server's own address, which its certificate names.
        let listener = RUNTIME.block_on(TcpListener::bind((upstream.ip(), 0))).unwrap();
        let nat = Self {
            address: listener.local_addr().unwrap(),
            passes: watch::Sender::new(true),
            delay: watch::Sender::default(),
        };
        let (passes, delay) = (nat.passes.clone(), nat.delay.clone());
        RUNTIME.spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let (mut passes, delay) = (passes.subscribe(), delay.subscribe());
                tokio::spawn(async move {
                    let mut server = TcpStream::connect(upstream).await?;
                    client.set_nodelay(true).and(server.set_nodelay(true))?;
                    if *passes.borrow_and_update() {
                        tokio::select! {
                            ended = relay(&mut client, &mut server, &delay) => return ended,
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

/// The first message opens TLS, and is not held up. So a new connection costs no more than an old one.
async fn relay(
    client: &mut TcpStream,
    server: &mut TcpStream,
    delay: &watch::Receiver<Duration>,
) -> std::io::Result<()> {
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let (queue, mut queued) = mpsc::unbounded_channel();
    let receive = async move {
        let (mut bytes, mut is_first) = (Vec::with_capacity(16_384), true);
        while from_client.read_buf(&mut bytes).await? > 0 {
            let held = if std::mem::take(&mut is_first) { Duration::ZERO } else { *delay.borrow() };
            drop(queue.send((Instant::now() + held, bytes.split_off(0))));
        }
        Ok(())
    };
    let pass_on = async {
        while let Some((due, bytes)) = queued.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            to_server.write_all(&bytes).await?;
        }
        to_server.shutdown().await
    };
    let answer = async {
        tokio::io::copy(&mut from_server, &mut to_client).await?;
        to_client.shutdown().await
    };
    tokio::try_join!(receive, pass_on, answer).map(drop)
}
