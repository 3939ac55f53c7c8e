//! Seeded properties of rewriting.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::examine::{Examined, File, Goal, Rewrite};
use super::report::{Format, Report};
use super::skipped::Skipped;
use super::survey::Outcome;
use super::{Source, Survey};
use crate::documents::{self, Context};
use crate::engine::tests::PACK;
use crate::engine::tests::generate::{object, seeded};
use crate::syntax::{Unreadable, yaml};

const RESOURCES: &str = include_str!("../../tests/files/fixtures/resources.yaml");

fn examined(text: &str) -> Result<Examined, Unreadable> {
    File { context: &Context::new(&PACK), goal: Goal::Edits, source: &Source::Stdin, saved: text }.examine()
}

fn composition() -> String {
    let head = "apiVersion: apiextensions.crossplane.io/v1\nkind: Composition\nspec:\n";
    RESOURCES.lines().fold(head.to_owned(), |text, line| text + "  " + line + "\n")
}

fn layouts(object: &Value) -> [String; 5] {
    let block = |compact_list_indent| {
        let options = serde_saphyr::ser_options! { compact_list_indent: compact_list_indent, prefer_block_scalars: false };
        serde_saphyr::to_string_with_options(object, options).unwrap()
    };
    let commented = block(true).replace('\n', " # é\n# note\n");
    [block(false), block(true).replace('\n', "\r\n"), commented, object.to_string(), format!("{object:#}")]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..seeded() })]

    #[test]
    fn every_layout_is_edited_to_the_engines_result(object in object()) {
        let expected = crate::convert(&PACK, &object, &[]).object;
        for text in layouts(&object) {
            let result = examined(&text).unwrap().rewrite.map_or(text, |rewrite| rewrite.new);
            prop_assert_eq!(&yaml::parse(&result).unwrap()[0], &expected);
        }
    }

    #[test]
    fn a_damaged_composition_is_refused_or_converts_once(
        line in any::<Index>(),
        tail in select(vec!["", ":", ": []", ": ~", ": 7", ": [é]", ": {é}", ": |", ": {{ é }}", ": &a", ": !!str"]),
    ) {
        let mut lines: Vec<_> = composition().lines().map(str::to_owned).collect();
        let line = line.get_mut(&mut lines);
        *line = if tail.is_empty() { String::new() } else { format!("{}{tail}", line.split(':').next().unwrap()) };
        let outcome = examined(&lines.join("\n"));
        if let Ok(Examined { rewrite: Some(Rewrite { new: edited, .. }), .. }) = &outcome {
            prop_assert!(examined(edited).unwrap().findings.iter().all(|it| it.remark.is_aside));
        }
        let outcomes = vec![Outcome { source: Source::Stdin, result: outcome }];
        let report = Report::from(Survey { files: 1, skipped: Skipped::default(), outcomes });
        prop_assert!(report.render(Format::Text, false).contains("Checked 1 file"));
    }
}

#[test]
fn findings_are_for_compositions_and_their_revisions_only() {
    let mut object = yaml::parse(&composition()).unwrap().remove(0);
    let findings = documents::findings(&PACK, &object);
    let cluster = findings.iter().find(|finding| finding.rule == "storage-cluster").unwrap();
    assert_eq!(cluster.path.to_string(), "spec.resources[4].base.spec.forProvider.cluster");
    assert!(cluster.message.starts_with("Resource logs: spec.forProvider.cluster was removed"), "{cluster}");
    assert!(findings.iter().all(|finding| finding.topic != crate::engine::Topic::RemovedField));

    object["kind"] = json!("CompositionRevision");
    assert_eq!(documents::findings(&PACK, &object), findings);
    assert_eq!(documents::findings(&PACK, &object["spec"]["resources"][4]["base"]), []);
}
