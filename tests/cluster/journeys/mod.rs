//! From any start, pasting what `status` prints and following each remedy leads to the end.

mod site;
mod start;

use std::time::{Duration, Instant};

use harness::*;
use serde_json::Value;

use self::site::Site;
use self::start::Start;

const MOST_STEPS: usize = 25;
/// A step may take this long to show, as the controller and the composites work in the background.
const SETTLING: Duration = Duration::from_secs(30);

fn status(site: &mut Site) -> Value {
    let output = site.terminal.run("linode-migrate status --format json");
    assert!(output.code < 2, "{output:?}");
    output.json()["clusters"][0].take()
}

/// Returns whether the step has to change what `status` says.
fn take(site: &mut Site, why: &str, command: Option<&str>) -> bool {
    let Some(command) = command else {
        assert!(site.follow_remedy(why), "no remedy to follow in: {why}");
        return true;
    };
    if why.contains("Then upgrade the provider") {
        site.switch_to(Side::After);
    }
    if why.contains("in your Git repository") {
        site.terminal.run(&format!("cd git\n{command}")).succeeds();
        site.deliver();
        return true;
    }
    let output = site.terminal.run(command);
    // Only the provider can find some faults, so `migrate` is the first to name them.
    if command.ends_with(" migrate") && output.code == 1 {
        assert!(site.follow_remedy(&output.stdout), "no remedy to follow in: {}", output.stdout);
        return false;
    }
    output.succeeds();
    true
}

fn travel(seed: u64) -> usize {
    let Start { holdings, mut mishaps } = Start::draw(seed);
    step(&format!("Seed {seed}: {holdings:?}, {mishaps:?}"));
    let mut site = Site::with(&holdings);
    let mut now = status(&mut site);
    for steps in 0..MOST_STEPS {
        while let Some(due) =
            mishaps.iter().position(|it| it.is_due_before(now["next"]["command"].as_str().unwrap_or("")))
        {
            site.suffer(mishaps.remove(due));
            now = status(&mut site);
        }
        let (why, command) = (now["next"]["why"].as_str().unwrap(), now["next"]["command"].as_str());
        step(&format!("{}: {why}", now["stage"]));
        if now["stage"] == "finished" && command.is_none() {
            // The weekly window is the one change that was asked for.
            let ledger = site.provider.take_ledger();
            assert!(ledger.iter().all(|write| write.starts_with("change monthly updates")), "{ledger:?}");
            return steps;
        }
        let (must_move, before, deadline) =
            (take(&mut site, why, command), now["next"].clone(), Instant::now() + SETTLING);
        site.provider.settle();
        now = eventually("the step shows", || {
            let now = status(&mut site);
            assert!(now["next"] != before || Instant::now() < deadline, "a loop: {now:#}");
            (!must_move || now["next"] != before).then_some(now)
        });
    }
    panic!("no end after {MOST_STEPS} steps");
}

/// `scripts/journeys` sets `JOURNEY` to each of many seeds.
#[test]
fn pasting_what_status_prints_leads_to_the_end() {
    let seed = std::env::var("JOURNEY").map_or(1, |seed| seed.parse().unwrap());
    println!("journeys: seed {seed} ended after {} steps", travel(seed));
}
