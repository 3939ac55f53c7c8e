//! Seeded properties of rewriting.

use std::sync::LazyLock;

use linode_migrate_core::documents::Context;
use linode_migrate_core::rules::Pack;
use linode_migrate_core::syntax::Unreadable;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::examine::FileText;
use super::outcome::{ExaminedFile, Goal, Outcome, Rewrite};
use super::report::{Format, Report};
use super::skipped::Skipped;
use super::{ExaminedInputs, InputFile};

static PACK: LazyLock<Pack> = LazyLock::new(|| Pack::built_in().unwrap().without_previous_upgrade_rules());
const RESOURCES: &str = include_str!("../../../tests/files/fixtures/resources.yaml");

fn examined(text: &str) -> Result<ExaminedFile, Unreadable> {
    FileText {
        context: &Context::new(&PACK),
        goal: Goal::EditFiles,
        input_file: &InputFile::Stdin,
        raw_text: text,
    }
    .convert()
}

fn composition() -> String {
    let head = "apiVersion: apiextensions.crossplane.io/v1\nkind: Composition\nspec:\n";
    RESOURCES.lines().fold(head.to_owned(), |text, line| text + "  " + line + "\n")
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(59), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_composition_is_refused_or_converts_once(
        line in any::<Index>(),
        tail in select(vec!["", ":", ": []", ": ~", ": 7", ": [é]", ": {é}", ": |", ": {{ é }}", ": &a", ": !!str"]),
    ) {
        let mut lines: Vec<_> = composition().lines().map(str::to_owned).collect();
        let line = line.get_mut(&mut lines);
        *line = if tail.is_empty() { String::new() } else { format!("{}{tail}", line.split(':').next().unwrap()) };
        let outcome = examined(&lines.join("\n"));
        if let Ok(ExaminedFile { rewrite: Some(Rewrite { new: edited, .. }), .. }) = &outcome {
            prop_assert!(examined(edited).unwrap().remarks.iter().all(|located| located.remark.is_report_only));
        }
        let outcomes = vec![Outcome { input_file: InputFile::Stdin, result: outcome }];
        let report = Report::from(ExaminedInputs { file_count: 1, skipped: Skipped::default(), outcomes });
        prop_assert!(report.render(Format::Text, false).contains("Checked 1 file"));
    }
}
