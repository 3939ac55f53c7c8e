//! What kube-proxy does for a Service: pass each connection to its ClusterIP on to a ready Pod.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::RUNTIME;

pub struct Service {
    pub endpoints: Arc<Mutex<Vec<SocketAddr>>>,
    route: Route,
}

enum Route {
    Relayed(JoinHandle<()>),
    Direct(IpAddr),
}

impl Service {
    /// A Service without a relay: its one Pod listens on the ClusterIP itself. This is for benchmarks, where a relay
    /// would add latency that kube-proxy does not have.
    pub fn direct(address: SocketAddr) -> Self {
        assert!(address.ip().is_loopback());
        Self { endpoints: Arc::default(), route: Route::Direct(address.ip()) }
    }

    /// The address on which the Pod of a `direct` Service has to listen.
    pub fn pod_address(&self) -> Option<IpAddr> {
        if let Route::Direct(address) = self.route { Some(address) } else { None }
    }

    pub fn relayed(address: SocketAddr) -> Self {
        assert!(address.ip().is_loopback());
        let listener = RUNTIME.block_on(TcpListener::bind(address)).unwrap();
        let endpoints = Arc::new(Mutex::new(Vec::new()));
        let ready = endpoints.clone();
        let accepting = RUNTIME.spawn(async move {
            for turn in 0_usize.. {
                let (mut client, _) = listener.accept().await.unwrap();
                let ready: Vec<SocketAddr> = ready.lock().unwrap().clone();
                if ready.is_empty() {
                    continue;
                }
                let pod = ready[turn % ready.len()];
                tokio::spawn(async move {
                    let mut pod = TcpStream::connect(pod).await?;
                    client.set_nodelay(true)?;
                    pod.set_nodelay(true)?;
                    tokio::io::copy_bidirectional(&mut client, &mut pod).await
                });
            }
        });
        Self { endpoints, route: Route::Relayed(accepting) }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if let Route::Relayed(accepting) = &self.route {
            accepting.abort();
        }
    }
}
