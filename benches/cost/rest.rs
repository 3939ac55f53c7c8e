//! What a replica asks of the API server while nothing happens.

use std::sync::Arc;
use std::time::Duration;

use harness::{ControlPlane, RunningChart, Side, crds};
use serde_json::{Value, json};

use crate::gauges::Metrics;
use crate::load::{cluster_on, install};
use crate::table::Table;

/// Past the sweeps that follow the install.
const SETTLING: Duration = Duration::from_mins(1);
/// Everything that the server repeats happens at least once in this time.
const MINUTES: u32 = 10;
const MANY_KINDS: usize = 224;

pub fn run(table: &mut Table) {
    let clusters = [cluster_on(Side::After), ControlPlane::start()];
    let releases = [install(&clusters[0]), install_large_pack(&clusters[1])];
    for release in &releases {
        release.leader_index();
    }
    // The API server counts its own requests, and the benchmark's, under other flow schemas.
    let requests = |cluster: &Arc<ControlPlane>| {
        let name = "apiserver_flowcontrol_dispatched_requests_total";
        Metrics::of_api_server(cluster).sum(name, &[r#"flow_schema="service-accounts""#])
    };
    std::thread::sleep(SETTLING);
    let before = clusters.each_ref().map(requests);
    std::thread::sleep(Duration::from_mins(MINUTES.into()));
    for (index, pack) in ["the built-in pack".to_owned(), format!("{MANY_KINDS} kinds")].iter().enumerate() {
        let rate = (requests(&clusters[index]) - before[index]) / f64::from(MINUTES);
        table.figure(&format!("The leader at rest, with {pack}"), rate, "requests a minute");
    }
}

/// Each kind has its CRD, and one rule that removes a field.
fn install_large_pack(cluster: &Arc<ControlPlane>) -> RunningChart {
    let names: Vec<_> = (0..MANY_KINDS).map(|number| format!("XThing{number}")).collect();
    let object = |properties: Value| json!({"type": "object", "properties": properties});
    let schema =
        object(json!({"spec": object(json!({"forProvider": object(json!({"kept": {"type": "string"}}))}))}));
    let definition = |name: &String| {
        let mut crd = crds::schemaless(name);
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema.clone();
        crd
    };
    crds::create_or_replace(cluster, &names.iter().map(definition).collect::<Vec<_>>());
    let kind = |name: &String| {
        let entry =
            json!({"group": "example.org", "version": "v1", "kind": name, "plural": crds::plural(name)});
        (name.clone(), entry)
    };
    let kinds: Value = names.iter().map(kind).collect();
    let rule = json!({"id": "gone", "kinds": names, "why": "it is gone", "remove": {"field": "gone", "instead": "Nothing."}});
    let (pack, value) = (cluster.dir().join("pack.yaml"), cluster.dir().join("pack.json"));
    std::fs::write(
        &pack,
        json!({"formatVersion": 1, "name": "large", "kinds": kinds, "rules": [rule]}).to_string(),
    )
    .unwrap();
    std::fs::write(&value, cluster.tool(&format!("rules chart --pack {}", pack.display())).succeeds().stdout)
        .unwrap();
    let release = RunningChart::install_without_pods(
        cluster,
        harness::CHART,
        &format!("--set replicas=1 --set-file pack={}", value.display()),
    );
    release.start_pod();
    release
}
