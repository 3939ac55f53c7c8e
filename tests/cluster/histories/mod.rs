//! The differential test of the design's rule: no change that the user did not ask for.
//!
//! Each seed gives a database's history. It is played through the window on one cluster, and on a control that has
//! only the new kind and nothing of ours. The providers' ledgers are the judge.

mod draw;
mod judge;
mod play;
mod sharing;
mod tools;

use std::fmt::Write;

use self::draw::History;
use self::play::{Outcome, play};

/// Each takes one more pair of control planes to shorten.
const FAILURES_SHORTENED: usize = 3;

/// Each of these has found a fault, so every run without a choice of seeds plays them.
const REGRESSIONS: [u64; 4] = [1005, 1034, 1244, 1906];

/// `SEEDS` lists numbers and ranges, such as `7,20-29`.
fn seeds() -> Vec<u64> {
    let Ok(list) = std::env::var("SEEDS") else { return (1..=100).chain(REGRESSIONS).collect() };
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        first.parse().unwrap()..=last.parse().unwrap()
    };
    list.split(',').flat_map(range).collect()
}

#[test]
fn every_history_ends_as_on_a_database_that_had_the_new_kind_from_the_start() {
    let histories: Vec<_> = seeds().into_iter().map(History::draw).collect();
    let Outcome { failures, counts } = play(&histories);
    let mut report = String::new();
    for (what, count) in counts {
        writeln!(report, "histories: {count} {what}").unwrap();
    }
    for (number, (index, failure)) in failures.iter().enumerate() {
        let whole = histories[*index].up_to(failure.round);
        writeln!(report, "histories: FAILED {whole}\nhistories:   {failure}").unwrap();
        if number < FAILURES_SHORTENED && std::env::var_os("UNSHORTENED").is_none() {
            let shorter = whole.shorter();
            if let Some((index, failure)) = play(&shorter).failures.first_key_value() {
                writeln!(
                    report,
                    "histories:   the shortest found: {}\nhistories:   {failure}",
                    shorter[*index]
                )
                .unwrap();
            }
        }
    }
    println!("{report}");
    assert!(failures.is_empty(), "{} of {} histories failed; see above", failures.len(), histories.len());
}
