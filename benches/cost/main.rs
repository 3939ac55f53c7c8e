//! What the webhook, the migrator and `check` cost, each beside its baseline. See docs/performance.md.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::cast_precision_loss)]

#[allow(dead_code, unused_imports)]
#[path = "../../tests/cluster/harness/mod.rs"]
mod harness;

mod admission;
mod bulk;
mod files;
mod load;
mod throughput;

/// Measures something, and gives lines of the table.
type Benchmark = fn() -> Vec<String>;

const BENCHMARKS: [(&str, Benchmark); 6] = [
    ("admission", admission::run),
    ("throughput", throughput::run),
    ("sweep", bulk::sweep),
    ("migrate", bulk::migrate),
    ("handover", bulk::handover),
    ("check", files::run),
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
    let chosen = BENCHMARKS.iter().filter(|(name, _)| args.is_empty() || args.iter().any(|arg| arg == name));
    let rows: Vec<_> = chosen.flat_map(|(_, run)| run()).collect();
    println!("\n| Work | Measured | Baseline | Ratio |\n|---|---|---|---|\n{}", rows.join("\n"));
}

fn row(work: &str, measured: f64, baseline: f64, unit: &str) -> String {
    format!("| {work} | {measured:.2} {unit} | {baseline:.2} {unit} | {:.2} |", measured / baseline)
}

fn memory_row(work: &str, mebibytes: f64) -> String {
    format!("| {work} | {mebibytes:.1} MiB | | |")
}
