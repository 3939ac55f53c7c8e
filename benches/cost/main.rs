//! What the webhook, the migrator and `check` cost, each beside its baseline. See docs/performance.md.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::cast_precision_loss)]

mod admission;
mod files;
mod gauges;
mod handover;
mod large;
mod load;
mod memory;
mod migrate;
mod packs;
mod plan;
mod rest;
mod sources;
mod sweep;
mod table;
mod throughput;

use table::Table;

/// As in the product, for the baselines that run in this binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Benchmark = fn(&mut Table);

const BENCHMARKS: [(&str, Benchmark); 13] = [
    ("create", admission::creates),
    ("edit", admission::edits),
    ("throughput", throughput::run),
    ("memory", memory::run),
    ("rest", rest::run),
    ("large", large::run),
    ("migrate", migrate::run),
    ("handover", handover::run),
    ("plan", plan::run),
    ("sweep", sweep::run),
    ("check", files::run),
    ("sources", sources::run),
    ("packs", packs::run),
];

fn main() {
    let args: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if let [command, address, folder] = &args[..]
        && command == throughput::BASELINE_SERVER
    {
        return throughput::serve_baseline(address.parse().unwrap(), folder.as_ref());
    }
    for arg in &args {
        assert!(BENCHMARKS.iter().any(|(name, _)| name == arg), "there is no benchmark {arg}");
    }
    for (_, run) in
        BENCHMARKS.iter().filter(|(name, _)| args.is_empty() || args.iter().any(|arg| arg == name))
    {
        let mut table = Table::default();
        run(&mut table);
        println!("{table}");
    }
}
