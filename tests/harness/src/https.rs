//! A TLS server on loopback, with a certificate of its own.

use std::net::{SocketAddr, TcpListener};
use std::path::Path;

use axum::Router;
use axum_server::tls_rustls::RustlsConfig;

use super::RUNTIME;

/// Serves `routes` under the host `names`. Writes the certificate to the file `trust`, for a client's `SSL_CERT_FILE`.
pub fn serve(routes: Router, names: &[&str], trust: &Path) -> SocketAddr {
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    let identity = rcgen::generate_simple_self_signed(names).unwrap();
    let certificate = identity.cert.pem();
    let key = identity.signing_key.serialize_pem();
    std::fs::write(trust, &certificate).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    RUNTIME.spawn(async move {
        let tls = RustlsConfig::from_pem(certificate.into(), key.into()).await.unwrap();
        axum_server::from_tcp_rustls(listener, tls).unwrap().serve(routes.into_make_service()).await
    });
    address
}
