//! What `migrate` asks of a shared API server. The bounds here hold however slow the machine is.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use harness::proxy::{Fault, Proxy};
use harness::*;

/// One more than a page.
const OBJECTS: usize = 201;
const PAUSE: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Seen {
    uris: Vec<String>,
    first_write: Option<Instant>,
    turned_away: usize,
}

#[test]
fn migrate_pages_its_lists_keeps_its_pace_and_waits_when_told_to() {
    let cluster = ControlPlane::start();
    crds::install(&cluster, Side::Before);
    for number in 0..OBJECTS {
        cluster.api.create(&merged(estate::manifest("site"), &format!("metadata: {{name: site-{number}}}")));
    }
    let release = RunningChart::install_without_pods(
        &cluster,
        harness::CHART,
        "--set replicas=1,migrator.enabled=true",
    );
    release.hold_lease(3600);
    release.roll_out();
    crds::install(&cluster, Side::After);

    let (proxy, seen) = (Proxy::start(&cluster), Arc::new(Mutex::new(Seen::default())));
    let shared = seen.clone();
    proxy.set_script(move |call| {
        let mut seen = shared.lock().unwrap();
        seen.uris.push(call.uri.clone());
        if call.is_write && seen.first_write.get_or_insert_with(Instant::now).elapsed() < PAUSE {
            seen.turned_away += 1;
            return Fault::Busy(PAUSE.as_secs());
        }
        Fault::None
    });
    let migrate =
        |args: &str| cluster.tool(&format!("migrate --kubeconfig {} {args}", proxy.kubeconfig.display()));

    step("On its defaults, against an API server that is busy at first");
    migrate("--kind=Domain").succeeds().says("201 converted");
    let first = std::mem::take(&mut *seen.lock().unwrap());
    assert!((1..=8).contains(&first.turned_away), "{} writes came during the pause", first.turned_away);
    let lists: Vec<_> = first.uris.iter().filter(|uri| uri.contains("/domains?")).collect();
    assert!(lists.iter().all(|uri| uri.contains("limit=")), "{lists:?}");
    assert!(lists.iter().any(|uri| uri.contains("continue=")), "{lists:?}");

    step("At four requests a second");
    let started = Instant::now();
    migrate("--kind=Domain --rate-limit=4").succeeds();
    // The check of the connection is outside the pace.
    let requests = seen.lock().unwrap().uris.iter().filter(|uri| !uri.starts_with("/version")).count();
    let allowed = 1 + started.elapsed().as_millis() / 250;
    assert!(requests > crds::kinds().count() && requests as u128 <= allowed, "{requests} of {allowed}");
}
