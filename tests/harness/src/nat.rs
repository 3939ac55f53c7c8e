//! A TCP relay between the Pods and the API server. Like a NAT, it can forget its connections without closing them.
//! It can also add latency.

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
    /// Whether new connections get through. Each send, even of the same value, also silences all open connections.
    passes_new_connections: watch::Sender<bool>,
    /// How long each chunk of bytes from a client is held back.
    pub delay: watch::Sender<Duration>,
}

const SERVER_URL_POINTER: &str = "/clusters/0/cluster/server";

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
            passes_new_connections: watch::Sender::new(true),
            delay: watch::Sender::default(),
        };
        let passes_new_connections = nat.passes_new_connections.clone();
        let delay = nat.delay.clone();
        RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serve(client, upstream, passes_new_connections.subscribe(), delay.subscribe()));
            }
        });
        nat
    }

    /// Points a kubeconfig file at this NAT.
    pub fn reroute(&self, kubeconfig: &Path) {
        let mut config = read(kubeconfig);
        *config.pointer_mut(SERVER_URL_POINTER).unwrap() = format!("https://{}", self.address).into();
        fs::write(kubeconfig, config.to_string()).unwrap();
    }

    /// Silences every open connection without closing it. `passes_new_ones` says whether later connections work.
    pub fn forget_connections(&self, passes_new_ones: bool) {
        self.passes_new_connections.send_replace(passes_new_ones);
    }
}

/// Relays one connection until the NAT forgets it.
async fn serve(
    mut client: TcpStream,
    upstream: SocketAddr,
    mut passes_new_connections: watch::Receiver<bool>,
    delay: watch::Receiver<Duration>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(upstream).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    if !*passes_new_connections.borrow_and_update() {
        return swallow(&mut client).await;
    }
    tokio::select! {
        result = relay(&mut client, &mut server, &delay) => result,
        _ = passes_new_connections.changed() => swallow(&mut client).await,
    }
}

/// Discards what the client sends and never answers, as a NAT does that has forgotten the connection.
async fn swallow(client: &mut TcpStream) -> std::io::Result<()> {
    tokio::io::copy(client, &mut tokio::io::sink()).await?;
    Ok(())
}

/// Copies bytes in both directions, and delays those from the client. The first chunk opens TLS and is not delayed,
/// so that a request on a new connection is no slower than one on an open connection.
async fn relay(
    client: &mut TcpStream,
    server: &mut TcpStream,
    delay: &watch::Receiver<Duration>,
) -> std::io::Result<()> {
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();
    let (queue, mut queued) = mpsc::unbounded_channel();
    let receive = async move {
        let mut chunk = Vec::with_capacity(16_384);
        let mut is_first = true;
        while from_client.read_buf(&mut chunk).await? > 0 {
            let wait = if is_first { Duration::ZERO } else { *delay.borrow() };
            // The send fails only when the relay is ending anyway.
            drop(queue.send((Instant::now() + wait, chunk.clone())));
            chunk.clear();
            is_first = false;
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
