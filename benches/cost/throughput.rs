//! Reviews a second, straight at one replica.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::routing::post;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use futures::future::{join_all, try_join_all};
use harness::{
    MAP_WINDOW, NAMESPACE, Process, RUNTIME, SERVICE_HOST, Side, mysql_v2_with_window, until, url, yaml,
};
use hyper_util::rt::TokioTimer;
use k8s_openapi::ByteString;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::load::{cluster_on, install, settle};
use crate::table::Table;

pub const BASELINE_SERVER: &str = "baseline-server";
const CONNECTIONS: usize = 200;
const ROUND: Duration = Duration::from_secs(2);
const ROUNDS: usize = 9;

/// The same libraries and settings, allowing everything without parsing it. The product has no such switch.
pub fn serve_baseline(address: SocketAddr, folder: &Path) {
    let allow = |_: axum::body::Bytes| async { r#"{"response":{"uid":"1","allowed":true}}"# };
    RUNTIME.block_on(async {
        let tls = RustlsConfig::from_pem_file(folder.join("tls.crt"), folder.join("tls.key")).await.unwrap();
        let acceptor = RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor::new());
        let mut server = axum_server::bind(address).acceptor(acceptor);
        server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(Duration::from_mins(2));
        server.serve(axum::Router::new().route("/mutate", post(allow)).into_make_service()).await.unwrap();
    });
}

type Connection = BufReader<TlsStream<TcpStream>>;

async fn connect(tls: &TlsConnector, address: SocketAddr) -> Connection {
    let connection = TcpStream::connect(address).await.unwrap();
    connection.set_nodelay(true).unwrap();
    BufReader::new(tls.connect(SERVICE_HOST.try_into().unwrap(), connection).await.unwrap())
}

/// Thousands of answers a second, each of which must hold `expected`.
async fn rate(tls: &TlsConnector, address: SocketAddr, request: &Arc<str>, expected: &'static str) -> f64 {
    let connections = join_all((0..CONNECTIONS).map(|_| connect(tls, address))).await;
    let started = Instant::now();
    let clients = connections
        .into_iter()
        .map(|it| tokio::spawn(hammer(it, request.clone(), expected, started + ROUND)));
    let answered: u32 = try_join_all(clients).await.unwrap().iter().sum();
    f64::from(answered) / started.elapsed().as_secs_f64() / 1000.0
}

async fn hammer(mut stream: Connection, request: Arc<str>, expected: &str, until: Instant) -> u32 {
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
        assert!(str::from_utf8(&body).unwrap().contains(expected));
        answered += 1;
    }
    answered
}

pub fn run(table: &mut Table) {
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
    let baseline = SocketAddr::from((cluster.address(harness::Role::Helper), 10250));
    let mut command = Command::new(std::env::current_exe().unwrap());
    let _server = Process::spawn(
        command.args([BASELINE_SERVER, &baseline.to_string()]).arg(cluster.dir()),
        cluster.dir().join("baseline.log"),
    );
    until("the baseline listens", || std::net::TcpStream::connect(baseline).is_ok());

    // As the API server would send it, with defaults and managedFields.
    let mut object = cluster
        .api
        .send("POST", &format!("{}?dryRun=All", url("MySQLv2")), Some(&mysql_v2_with_window("a", MAP_WINDOW)))
        .unwrap();
    object["spec"]["forProvider"]["updates"] = yaml(MAP_WINDOW);
    let body =
        json!({"request": {"uid": "1", "operation": "CREATE", "dryRun": true, "object": object}}).to_string();
    let request = Arc::from(format!(
        "POST /mutate HTTP/1.1\r\nhost: pod\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    ));
    let (tls, ours) = (TlsConnector::from(release.client_tls()), release.pods.lock().unwrap()[0].https);
    settle(&[&cluster]);
    let servers = [(ours, r#""patchType":"JSONPatch""#), (baseline, r#""allowed":true"#)];
    let round =
        |_| servers.map(|(address, expected)| RUNTIME.block_on(rate(&tls, address, &request, expected)));
    table.compare_rounds("Reviews a second", (0..ROUNDS).map(round), "thousand");
}
