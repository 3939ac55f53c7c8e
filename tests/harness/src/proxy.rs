//! An HTTP proxy in front of the test's API server, which injects faults. The test gives it a script: a closure that
//! picks the `Fault` for each request. It buffers each whole answer, so watches do not work through it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::control_plane::write_kubeconfig;
use super::{Api, ControlPlane, NAMESPACE, Process, RUNTIME, Role, binary, until};

pub enum Fault {
    None,
    /// Answers with this code, and does not pass the request on.
    Refuse(u16),
    /// Answers 429, and asks for a pause of this many seconds.
    Busy(u64),
    /// Passes the request on, and breaks the connection.
    LoseReply,
    /// Passes the request on, calls this, and never answers.
    Hang(Box<dyn FnOnce() + Send>),
}

/// What a script gets to see of a request.
pub struct Call {
    pub uri: String,
    /// Whether the request changes something. Dry runs and Events do not count.
    pub is_write: bool,
}

type Script = Box<dyn FnMut(&Call) -> Fault + Send>;

pub struct Proxy {
    /// Leads through the proxy, with the rights of the chart's Job.
    pub kubeconfig: PathBuf,
    script: Arc<Mutex<Script>>,
}

impl Proxy {
    pub fn start(cluster: &ControlPlane) -> Self {
        Self::with_rights_of(cluster, &cluster.kubeconfig_of(NAMESPACE, "linode-migrate-migrator"))
    }

    pub fn with_rights_of(cluster: &ControlPlane, kubeconfig: &std::path::Path) -> Self {
        let upstream = Api::connect(kubeconfig).client;
        let script: Arc<Mutex<Script>> = Arc::new(Mutex::new(Box::new(|_| Fault::None)));
        let shared = script.clone();
        let handler = move |request: Request| {
            let uri = request.uri().to_string();
            let is_write = request.method() != "GET" && !uri.contains("dryRun") && !uri.contains("/events");
            let fault = shared.lock().unwrap()(&Call { uri, is_write });
            forward_with_fault(upstream.clone(), request, fault)
        };
        let listener =
            RUNTIME.block_on(tokio::net::TcpListener::bind((cluster.address(Role::Helper), 0))).unwrap();
        let server = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
        RUNTIME.spawn(async { axum::serve(listener, axum::Router::new().fallback(handler)).await });
        // The proxy replaces the client's token with its own.
        let token = "unused";
        let kubeconfig = write_kubeconfig(&cluster.dir().join("proxy.kubeconfig"), &server, NAMESPACE, token);
        Self { kubeconfig, script }
    }

    /// Runs our binary through the proxy until its write of that `number`, counted from 1, is applied but unanswered.
    /// Returns the waiting process, or None if it exits first.
    pub fn run_until_write(&self, cluster: &ControlPlane, arguments: &str, number: usize) -> Option<Process> {
        let (hang_sender, hang_receiver) = std::sync::mpsc::channel();
        let mut writes_seen = 0;
        self.set_script(move |call| {
            if !call.is_write {
                return Fault::None;
            }
            writes_seen += 1;
            if writes_seen < number {
                return Fault::None;
            }
            let hang_sender = hang_sender.clone();
            Fault::Hang(Box::new(move || _ = hang_sender.send(())))
        });
        let mut command = cluster.command(binary());
        command.args(arguments.split(' ')).env("KUBECONFIG", &self.kubeconfig);
        let mut process = Process::spawn(&mut command, cluster.dir().join("interrupted.log"));
        until("it writes or ends", || hang_receiver.try_recv().is_ok() || process.exit_code().is_some());
        process.exit_code().is_none().then_some(process)
    }

    pub fn set_script(&self, script: impl FnMut(&Call) -> Fault + Send + 'static) {
        *self.script.lock().unwrap() = Box::new(script);
    }
}

async fn forward_with_fault(upstream: kube::Client, request: Request, fault: Fault) -> Response {
    let refusal = |code: u16| {
        let status = json!({"kind": "Status", "status": "Failure", "code": code, "message": "on cue"});
        (StatusCode::from_u16(code).unwrap(), axum::Json(status)).into_response()
    };
    match fault {
        Fault::Refuse(code) => return refusal(code),
        Fault::Busy(seconds) => {
            return ([("retry-after", seconds.to_string())], refusal(429)).into_response();
        }
        _ => {}
    }
    let (mut head, body) = request.into_parts();
    head.headers.remove("authorization");
    head.headers.remove("host");
    let body = to_bytes(body, usize::MAX).await.unwrap();
    let Ok(answer) = upstream.send(axum::http::Request::from_parts(head, body.into())).await else {
        return refusal(502);
    };
    let status = answer.status();
    let Ok(body) = answer.into_body().collect_bytes().await else { return refusal(502) };
    match fault {
        Fault::LoseReply => {
            Body::from_stream(futures::stream::iter([Err::<Vec<u8>, _>("lost")])).into_response()
        }
        Fault::Hang(notify) => {
            notify();
            std::future::pending().await
        }
        _ => (status, body).into_response(),
    }
}
