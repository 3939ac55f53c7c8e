//! A proxy on loopback that speaks HTTP's CONNECT and SOCKS5, and leads every connection to one address.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::RUNTIME;

const SOCKS_VERSION: u8 = 5;
const TLS_HANDSHAKE: u8 = 22;

pub struct Tunnel {
    pub address: SocketAddr,
    greetings: Arc<Mutex<Vec<String>>>,
}

impl Tunnel {
    pub fn to(upstream: SocketAddr) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let tunnel = Self { address: listener.local_addr().unwrap(), greetings: Arc::default() };
        let greetings = tunnel.greetings.clone();
        RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let mut client = BufReader::new(client);
                let greetings = greetings.clone();
                tokio::spawn(async move {
                    let greeting = greet(&mut client).await?;
                    greetings.lock().unwrap().push(greeting);
                    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(upstream).await?).await
                });
            }
        });
        tunnel
    }

    /// How each connection since the last call began: with its CONNECT request, "SOCKS5", or "direct" for plain TLS.
    pub fn greetings(&self) -> Vec<String> {
        std::mem::take(&mut self.greetings.lock().unwrap())
    }
}

/// Answers the client's proxy handshake, if it starts one, and returns what `greetings` reports for it.
async fn greet(client: &mut BufReader<TcpStream>) -> io::Result<String> {
    match client.fill_buf().await?.first() {
        None | Some(&TLS_HANDSHAKE) => Ok("direct".to_owned()),
        Some(&SOCKS_VERSION) => {
            // The two answers are "no authentication" and "connected". The client waits for each, so one read gets
            // one message, whose content does not matter.
            for answer in [&[SOCKS_VERSION, 0][..], &[SOCKS_VERSION, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
                _ = client.read(&mut [0; 300]).await?;
                client.write_all(answer).await?;
            }
            Ok("SOCKS5".to_owned())
        }
        Some(_) => {
            let mut request = String::new();
            while !request.ends_with("\r\n\r\n") && client.read_line(&mut request).await? > 0 {}
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            Ok(request)
        }
    }
}
