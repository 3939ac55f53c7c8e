//! The reshaped kinds as they would be if the provider had published its change as a new version.

use fastrand::Rng;
use harness::*;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::packs::install;
use crate::schemas::{Folder, PACK};

const KINDS: [&str; 3] = ["MySQLv2", "PostgreSQLv2", "IP"];
const OLD: &str = "v1alpha1";
const NEW: &str = "v1beta1";
/// Half of a list of 1,500 is written in each version.
const PER_VERSION: usize = 750;
const ROUND_TRIPS: u64 = 12;

#[test]
fn two_versions_are_served_and_storage_is_rewritten() {
    let (cluster, folder) = (ControlPlane::start(), Folder::new());
    let api = &cluster.api;
    let crds_on =
        |side| crds::affected(side).filter(|crd| KINDS.iter().any(|it| crd["spec"]["names"]["kind"] == *it));
    crds::create_or_replace(&cluster, crds_on(Side::Before));
    create_many(api, OLD, MAP_WINDOW);
    let postgres =
        |name, window| api.create(&merged(mysql_v2_with_window(name, window), "kind: PostgreSQLv2"));
    postgres("weekly", MAP_WINDOW);
    let monthly = postgres("monthly", "{frequency: monthly, week_of_month: '2'}");
    let (release, pack) =
        install(&cluster, &folder, &pack().to_string(), "--set migrator.kinds={PostgreSQLv2,IP}");

    step("Both versions are served");
    folder.write_crds("old.json", crds_on(Side::Before));
    folder.write_crds("new.json", &crds_on(Side::After).map(published_anew).collect::<Vec<_>>());
    folder.run("rules verify old.json new.json --pack pack.yaml").succeeds();
    let both = folder.run("rules crds old.json new.json --pack pack.yaml").succeeds().stdout;
    cluster.apply("--server-side --force-conflicts", &both).succeeds();
    let windows = |kind, version, window| {
        let listed = eventually("the list converts", || api.send("GET", &at(kind, version, ""), None).ok());
        let window = yaml(window);
        listed["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["spec"]["forProvider"]["updates"] == window)
            .count()
    };
    assert_eq!(windows("MySQLv2", NEW, LIST_WINDOW), PER_VERSION);
    create_many(api, NEW, LIST_WINDOW);
    assert_eq!(windows("MySQLv2", NEW, LIST_WINDOW), 2 * PER_VERSION);
    assert_eq!(windows("MySQLv2", OLD, MAP_WINDOW), 2 * PER_VERSION);
    cluster
        .apply("", &mysql_v2_with_window("never", "{day_of_week: someday}"))
        .denied("Write a whole number from 1 to 7");

    one_long_review(&release, &api.list("MySQLv2"));
    // The API server takes an answer that begins before its request has ended.
    let mut large = mysql_v2_with_window("large", MAP_WINDOW);
    large["spec"]["forProvider"]["label"] = "x".repeat(1 << 20).into();
    assert_eq!(api.create(&large)["spec"]["forProvider"], large["spec"]["forProvider"]);

    step("Seeded objects are written in one version, and again in the other");
    for (kind, (first, other)) in
        ["MySQLv2", "IP"].iter().flat_map(|kind| [(kind, (OLD, NEW)), (kind, (NEW, OLD))])
    {
        (0..ROUND_TRIPS).for_each(|seed| round_trip(api, &seeded(kind, first, seed), first, other));
    }

    step("Storage is rewritten, and the old version is let go only when every object converts");
    let stored_versions =
        |kind| api.get("CustomResourceDefinition", &crds::name(kind))["status"]["storedVersions"].take();
    release.run_existing_job().exits(1).says("error[monthly-window]").says("1 converted");
    assert_eq!(KINDS.map(stored_versions), [json!([OLD, NEW]), json!([OLD, NEW]), json!([NEW])]);
    assert_eq!(api.get("PostgreSQLv2", "monthly")["spec"], monthly["spec"]);
    cluster.kubectl("annotate postgresqlv2 monthly linode-migrate/accept=monthly-window").succeeds();
    release.run_existing_job().succeeds();
    assert_eq!(stored_versions("PostgreSQLv2"), json!([NEW]));

    cluster.tool(&format!("finish --pack {pack}")).exits(1).says("still calls the conversion webhook");

    step("A rollback stores the old version again");
    let mut versions = api.get("CustomResourceDefinition", &crds::name("IP"))["spec"]["versions"].take();
    (versions[0]["storage"], versions[1]["storage"]) = (true.into(), false.into());
    api.patch("CustomResourceDefinition", &crds::name("IP"), &json!({"spec": {"versions": versions}}));
    cluster.tool(&format!("rollback --pack {pack} --kind IP")).succeeds().says("24 restored");
    assert_eq!(stored_versions("IP"), json!([OLD]));

    step("With the webhook gone, the new version still reads from storage");
    // This pack leaves the controller nothing to do, which must not end its term.
    assert!(release.logs().matches("leading").count() <= 1);
    release.kill_all();
    assert_eq!(windows("PostgreSQLv2", NEW, LIST_WINDOW), 1);
    assert_eq!(windows("PostgreSQLv2", NEW, "[{frequency: weekly}]"), 1);
}

/// Beyond both limits on a body that is read whole, from a client that reads while it writes, as Go's does.
fn one_long_review(release: &RunningChart, objects: &[Value]) {
    let convert = |objects: &[Value]| {
        let desired = crds::api_version("MySQLv2").replace(OLD, NEW);
        let review =
            json!({"request": {"uid": "7", "desiredAPIVersion": desired, "objects": objects}}).to_string();
        assert!(review.len() > 8 << 20 && review.matches([',', '{']).count() > 250_000);
        let head = format!(
            "POST /convert HTTP/1.0\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n",
            review.len()
        );
        let address = release.pods.lock().unwrap()[0].https;
        let tls = TlsConnector::from(release.client_tls());
        let answer = RUNTIME.block_on(async {
            let stream = TcpStream::connect(address).await.unwrap();
            let stream = tls.connect(SERVICE_HOST.try_into().unwrap(), stream).await.unwrap();
            let ((mut reader, mut writer), mut answer) = (tokio::io::split(stream), String::new());
            let request = head + &review;
            let send = async { writer.write_all(request.as_bytes()).await.and(writer.flush().await) };
            tokio::try_join!(send, reader.read_to_string(&mut answer)).unwrap();
            answer
        });
        serde_json::from_str::<Value>(answer.split_once("\r\n\r\n").unwrap().1).unwrap()["response"].take()
    };
    let sample = objects[0].to_string();
    let enough = ((9 << 20) / sample.len()).max(280_000 / sample.matches([',', '{']).count());
    let mut objects: Vec<_> = objects.iter().cycle().take(enough).cloned().collect();
    let response = convert(&objects);
    assert_eq!((&response["uid"], &response["result"]), (&json!("7"), &json!({"status": "Success"})));
    let converted = response["convertedObjects"].as_array().unwrap();
    assert_eq!(converted.len(), objects.len());
    let window = yaml(LIST_WINDOW);
    assert!(converted.iter().all(|it| it["spec"]["forProvider"]["updates"] == window));

    objects[500]["kind"] = "Stranger".into();
    let result = convert(&objects)["result"].take();
    assert!(result["status"] == "Failure" && result["message"].as_str().unwrap().contains("Stranger"));
}

fn create_many(api: &Api, version: &str, window: &str) {
    let create = |number| {
        let mut object = mysql_v2_with_window(&format!("many-{version}-{number}"), window);
        object["apiVersion"] = crds::api_version("MySQLv2").replace(OLD, version).into();
        api.send("POST", &at("MySQLv2", version, ""), Some(&object)).unwrap();
    };
    std::thread::scope(|scope| {
        for lane in 0..4 {
            scope.spawn(move || (lane..PER_VERSION).step_by(4).for_each(create));
        }
    });
}

fn pack() -> Value {
    let mut pack = yaml(PACK);
    let kinds = KINDS.map(|kind| (kind, merged(pack["kinds"][kind].take(), &format!("newVersion: {NEW}"))));
    pack["kinds"] = kinds.into_iter().collect();
    pack["rules"]
        .as_array_mut()
        .unwrap()
        .retain(|rule| ["updates-list", "vpc-nat-list"].iter().any(|id| rule["id"] == *id));
    pack
}

/// Under the new version's name, with a field that the old one lacks.
fn published_anew(crd: &Value) -> Value {
    let mut crd = crd.clone();
    let version = &mut crd["spec"]["versions"][0];
    version["name"] = NEW.into();
    let spec = &mut version["schema"]["openAPIV3Schema"]["properties"]["spec"];
    spec["properties"]["forProvider"]["properties"]["added"] = json!({"type": "string"});
    crd
}

fn at(kind: &str, version: &str, rest: &str) -> String {
    url(kind).replace(OLD, version) + rest
}

fn seeded(kind: &str, version: &str, seed: u64) -> Value {
    let mut random = Rng::with_seed(seed);
    let (day, hour, id) = (random.u8(1..=7), random.u8(..24), random.u32(1..));
    let forms = match (kind, version) {
        ("IP", OLD) => [json!({"vpc_id": id.to_string()}), json!({"subnetId": "7", "odd": "x"}), json!({})],
        ("IP", _) => [json!([{"vpcId": id}]), json!([{"address": "10.0.0.2"}, {"subnetId": 1.5}]), json!([])],
        (_, OLD) => [json!({"hour_of_day": hour.to_string()}), json!({"dayOfWeek": "Sunday"}), json!({})],
        _ => [
            json!([{"dayOfWeek": day, "hourOfDay": hour}]),
            json!([{"duration": 1}, {"duration": 2.5}]),
            json!([{}]),
        ],
    };
    let mut object = mysql_v2_with_window(&format!("{version}-{seed}"), "null");
    object["apiVersion"] = crds::api_version(kind).replace(OLD, version).into();
    let mut pick = || random.choice(&forms).unwrap().clone();
    if kind == "IP" {
        object = merged(object, "kind: IP");
        object["spec"] = json!({"forProvider": {"public": true, "type": "ipv4"}});
        object["status"] = json!({"atProvider": {"vpcNat11": pick()}});
    } else {
        object["spec"]["forProvider"]["updates"] = pick();
        object["status"] = json!({"atProvider": {"updates": pick()}});
    }
    if version == NEW && random.bool() {
        object["spec"]["forProvider"]["added"] = id.to_string().into();
    }
    object
}

fn round_trip(api: &Api, object: &Value, first: &str, other: &str) {
    let (kind, name) = (object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
    let send = |verb, version, rest: &str, body| api.send(verb, &at(kind, version, rest), body).unwrap();
    let (own, status) = (format!("/{name}"), format!("/{name}/status"));
    send("POST", first, "", Some(object));
    let observed = json!({"status": object["status"]});
    send("PATCH", first, &status, Some(&observed));
    let labelled = merged(send("GET", other, &own, None), "metadata: {labels: {seen: there}}");
    assert!(labelled["apiVersion"].as_str().unwrap().ends_with(other));
    send("PUT", other, &own, Some(&labelled));
    let back = send("GET", first, &own, None);
    assert_eq!(back["spec"]["forProvider"], object["spec"]["forProvider"], "{back:#}");
    assert_eq!(back["status"], object["status"], "{back:#}");
}
