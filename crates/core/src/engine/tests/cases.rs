//! Runs the cases that stand beside the pack.

use std::fs;

use serde::Deserialize;
use serde_json::Value;

use super::{FILE_PACK, PACK};
use crate::change::Side;
use crate::engine::{Conversion, Target, convert, convert_write, to_old_kind};
use crate::findings::Severity;
use crate::findings::registry;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    #[serde(default)]
    direction: Direction,
    #[serde(default)]
    accept: Vec<String>,
    input: Value,
    expected: Value,
    findings: Vec<Expected>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Direction {
    #[default]
    Forward,
    Backward,
    Predecessor,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expected {
    rule: String,
    path: String,
    severity: Severity,
    says: String,
}

fn cases() -> Vec<Case> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../conversions/provider-linode-v4.cases");
    let texts = fs::read_dir(folder).unwrap().map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    texts.flat_map(|text| serde_saphyr::from_multiple::<Case>(&text).unwrap()).collect()
}

fn run(case: &Case) -> Conversion {
    match case.direction {
        Direction::Forward => convert(&FILE_PACK, &case.input, &case.accept),
        Direction::Backward => convert_write(&PACK, &case.input, None, &Target::All(Side::Before)),
        Direction::Predecessor => {
            let succession = PACK.succession_to(PACK.kind_of(&case.input).unwrap()).unwrap();
            Conversion { object: to_old_kind(&PACK, succession, &case.input), findings: Vec::new() }
        }
    }
}

#[test]
fn each_case_gives_its_object_and_findings() {
    for case in cases() {
        let Conversion { object, findings } = run(&case);
        let expected = if case.expected == "unchanged" { &case.input } else { &case.expected };
        assert_eq!(&object, expected, "{}", case.name);
        assert_eq!(
            findings
                .iter()
                .map(|finding| (&finding.rule, finding.path.to_string(), finding.severity))
                .collect::<Vec<_>>(),
            case.findings
                .iter()
                .map(|finding| (&finding.rule, finding.path.clone(), finding.severity))
                .collect::<Vec<_>>(),
            "{}",
            case.name
        );
        for (finding, expected) in findings.iter().zip(&case.findings) {
            assert!(finding.to_string().contains(&expected.says), "{}: {finding}", case.name);
        }
    }
}

#[test]
fn each_rule_and_decision_has_a_case() {
    let covered: Vec<_> =
        cases().into_iter().flat_map(|case| case.findings).map(|finding| finding.rule).collect();
    let rules = FILE_PACK.kinds().flat_map(|kind| FILE_PACK.rules_for(kind)).map(|rule| rule.id.as_str());
    let of_the_pack = FILE_PACK.decision_ids().filter(|id| registry::ALL.iter().all(|entry| entry.id != *id));
    for id in rules.chain(of_the_pack) {
        assert!(covered.iter().any(|rule| rule == id), "no case for {id}");
    }
}
