//! What a replica answers to requests that no API server would send, and to the largest that one would.

use std::io::{Read, Write};
use std::net::TcpStream;

use harness::*;
use rustls::{ClientConnection, StreamOwned};
use serde_json::{Value, json};

const MIB: usize = 1024 * 1024;

/// The whole answer to a POST that announces `length` bytes and sends `body`.
fn post(scene: &Scene, content_type: &str, length: usize, body: &str) -> String {
    let connection =
        ClientConnection::new(scene.release.client_tls(), SERVICE_HOST.try_into().unwrap()).unwrap();
    let mut stream = StreamOwned::new(
        connection,
        TcpStream::connect(scene.release.pods.lock().unwrap()[0].https).unwrap(),
    );
    write!(stream, "POST /mutate HTTP/1.1\r\nhost: pod\r\nconnection: close\r\ncontent-type: {content_type}\r\ncontent-length: {length}\r\n\r\n{body}").unwrap();
    let mut answer = Vec::new();
    drop(stream.read_to_end(&mut answer));
    String::from_utf8(answer).unwrap()
}

#[test]
fn bad_requests_are_refused_and_the_largest_objects_pass() {
    let scene = Scene::new("--set replicas=1,removedFields=convert");
    scene.switch_to(Side::After);
    let json = |body: &str| post(&scene, "application/json", body.len(), body);
    for (answer, status, reason) in [
        (post(&scene, "text/plain", 2, "{}"), "415", "must be application/json"),
        (post(&scene, "application/json", 8 * MIB + 1, ""), "413", "larger than 8 MiB"),
        (post(&scene, "application/json", 100, "{"), "408", "did not arrive within 5 s"),
        (json(&"[".repeat(100)), "400", "(line 1, column"),
        (json(&"[".repeat(101)), "400", "nests deeper than 100 levels"),
        (json(&"[".repeat(10_000)), "400", "nests deeper than 100 levels"),
        (json(&format!("[{}0]", "0,".repeat(MIB))), "413", "more than 250000 values"),
        (json("{\"request\":"), "400", "is not JSON (line 1"),
        (json(r#"{"request":{"uid":"1","operation":"secret"}}"#), "400", "is not a review with a request"),
        (json(r#"{"request":{"uid":"1","operation":"CREATE","object":[]}}"#), "400", "is not a review"),
    ] {
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")) && answer.contains(reason), "{answer}");
    }
    let mut silent = TcpStream::connect(scene.release.pods.lock().unwrap()[0].https).unwrap();
    assert_eq!(silent.read(&mut [0]).unwrap(), 0, "a client that never starts TLS is hung up on");

    let sized = |bytes: usize| -> Value {
        let mut object = estate::manifest("readme");
        object["spec"]["forProvider"]["content"] = "{[\\,".repeat(bytes / 5).into();
        object
    };
    let request =
        json!({"uid": "1", "operation": "UPDATE", "object": sized(3 * MIB), "oldObject": sized(3 * MIB)});
    let answer = json(&json!({"request": request}).to_string());
    assert!(answer.contains(r#""allowed":true"#) && answer.contains("JSONPatch"), "{answer}");
    // etcd takes half of what the API server does, so the largest object only fits a dry run.
    let created = scene.cluster.api.send(
        "POST",
        &format!("{}?dryRun=All", url("Object")),
        Some(&sized(3 * MIB - 4096)),
    );
    assert_eq!(created.unwrap()["spec"]["forProvider"]["region"], "de-fra-2");
}
