use proptest::prelude::*;
use serde_json::{Value, json};

use crate::documents::{self, Context, Draft};
use crate::engine::tests::PACK;
use crate::engine::tests::generate::{object, seeded};
use crate::syntax::{ParsedYaml, yaml};

const RESOURCES: &str = include_str!("../../../../tests/files/fixtures/resources.yaml");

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
        let expected = crate::engine::convert(&PACK, &object, &[]).object;
        for text in layouts(&object) {
            let parsed = ParsedYaml::parse(&text).unwrap();
            let draft = Draft::of(&parsed, |document| documents::convert(&Context::new(&PACK), document));
            let result = parsed.edited_text(&draft.documents).unwrap();
            prop_assert_eq!(&yaml::parse(&result).unwrap()[0], &expected);
        }
    }
}

#[test]
fn findings_are_for_compositions_and_their_revisions_only() {
    let mut object = yaml::parse(&composition()).unwrap().remove(0);
    let findings = documents::findings(&PACK, &object);
    let cluster = findings.iter().find(|finding| finding.rule == "storage-cluster").unwrap();
    assert_eq!(cluster.path.to_string(), "spec.resources[4].base.spec.forProvider.cluster");
    assert!(cluster.message.starts_with("Resource logs: spec.forProvider.cluster was removed"), "{cluster}");
    assert!(findings.iter().all(|finding| finding.topic != crate::findings::Topic::RemovedField));

    object["kind"] = json!("CompositionRevision");
    assert_eq!(documents::findings(&PACK, &object), findings);
    assert_eq!(documents::findings(&PACK, &object["spec"]["resources"][4]["base"]), []);
}
