//! Reviews a second, straight at one replica.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use k8s_openapi::ByteString;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::harness::{
    MAP_WINDOW, NAMESPACE, Process, RUNTIME, SERVICE_HOST, Side, until, url, windowed, yaml,
};
use crate::load::{cluster_on, install};
use crate::row;

pub const BASELINE_SERVER: &str = "baseline-server";
const CONNECTIONS: usize = 200;
const ROUND: Duration = Duration::from_secs(3);
const ROUNDS: u32 = 3;

/// The same HTTP and TLS libraries, allowing everything without parsing it. The product has no such switch.
pub fn serve_baseline(address: SocketAddr, folder: &Path) {
    let allow = |_: axum::body::Bytes| async { r#"{"response":{"uid":"1","allowed":true}}"# };
    RUNTIME.block_on(async {
        let tls = RustlsConfig::from_pem_file(folder.join("tls.crt"), folder.join("tls.key")).await.unwrap();
        let server =
            axum_server::bind(address).acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor::new()));
        server.serve(axum::Router::new().fallback(allow).into_make_service()).await.unwrap();
    });
}

async fn hammer(tls: TlsConnector, address: SocketAddr, request: Arc<String>, until: Instant) -> u32 {
    let connection = TcpStream::connect(address).await.unwrap();
    connection.set_nodelay(true).unwrap();
    let mut stream = BufReader::new(tls.connect(SERVICE_HOST.try_into().unwrap(), connection).await.unwrap());
    let (mut answered, mut line, mut body) = (0, String::new(), Vec::new());
    while Instant::now() < until {
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.flush().await.unwrap();
        line.clear();
        while line != "\r\n" {
            line.clear();
            assert!(stream.read_line(&mut line).await.unwrap() > 0);
            if let Some(length) = line.strip_prefix("content-length:") {
                body.resize(length.trim().parse().unwrap(), 0);
            }
        }
        stream.read_exact(&mut body).await.unwrap();
        assert!(str::from_utf8(&body).unwrap().contains(r#""allowed":true"#));
        answered += 1;
    }
    answered
}

pub fn run() -> Vec<String> {
    let cluster = cluster_on(Side::After);
    let release = install(&cluster);
    let secret = cluster
        .api
        .send("GET", &format!("/api/v1/namespaces/{NAMESPACE}/secrets/linode-migrate-tls"), None)
        .unwrap();
    for file in ["tls.crt", "tls.key"] {
        let ByteString(pem) = serde_json::from_value(secret["data"][file].clone()).unwrap();
        std::fs::write(cluster.dir().join(file), pem).unwrap();
    }
    let baseline = SocketAddr::from((cluster.address(4, 1), 10250));
    let mut command = Command::new(std::env::current_exe().unwrap());
    let _server = Process::spawn(
        command.args([BASELINE_SERVER, &baseline.to_string()]).arg(cluster.dir()),
        cluster.dir().join("baseline.log"),
    );
    until("the baseline listens", || std::net::TcpStream::connect(baseline).is_ok());

    // As the API server would send it, with defaults and managedFields.
    let mut object = cluster
        .api
        .send("POST", &format!("{}?dryRun=All", url("MySQLv2")), Some(&windowed("a", MAP_WINDOW)))
        .unwrap();
    object["spec"]["forProvider"]["updates"] = yaml(MAP_WINDOW);
    let body =
        json!({"request": {"uid": "1", "operation": "CREATE", "dryRun": true, "object": object}}).to_string();
    let request = Arc::new(format!(
        "POST /mutate HTTP/1.1\r\nhost: pod\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    ));
    let (tls, ours) = (TlsConnector::from(release.client_tls()), release.pods.lock().unwrap()[0].https);
    let mut rates = [0.0; 2];
    for _ in 0..ROUNDS {
        for (rate, address) in rates.iter_mut().zip([ours, baseline]) {
            let until = Instant::now() + ROUND;
            let clients =
                (0..CONNECTIONS).map(|_| RUNTIME.spawn(hammer(tls.clone(), address, request.clone(), until)));
            let answered: u32 =
                RUNTIME.block_on(futures::future::try_join_all(clients)).unwrap().iter().sum();
            *rate += f64::from(answered) / (ROUND * ROUNDS).as_secs_f64() / 1000.0;
        }
    }
    vec![row("Reviews a second", rates[0], rates[1], "thousand")]
}
