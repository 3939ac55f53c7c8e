//! A draft, as it is written, at work.

use std::sync::LazyLock;

use harness::files::{Run, composition, documents};
use harness::packs::{ACME_NEW, ACME_OLD, CONVERTED_POOL, FLEET_NEW, FLEET_OLD, POOL};

use crate::{edited, run};

const DRAFT: &str = "rules diff old.yaml new.yaml --draft";
const VERIFY: &str = "rules verify old.yaml new.yaml --pack pack.yaml";

static PACK: LazyLock<String> = LazyLock::new(|| run(DRAFT, [FLEET_OLD, FLEET_NEW, ""]).exits(0).stdout);

fn with_draft(command: &str, text: &str) -> Run {
    run(&format!("{command} --pack pack.yaml old.yaml"), [text, "", &PACK])
}

#[test]
fn a_draft_verifies_whatever_has_changed() {
    let verifies = |old: &str, new: &str| {
        let draft = run(DRAFT, [old, new, ""]).exits(0).stdout;
        assert!(!draft.contains("waivers"), "{draft}");
        println!("{draft}");
        run(VERIFY, [old, new, &draft]).exits(0);
    };
    verifies(FLEET_OLD, FLEET_NEW);
    verifies(FLEET_NEW, FLEET_OLD);
    verifies(ACME_OLD, ACME_NEW);
    verifies(ACME_NEW, ACME_OLD);
    verifies(ACME_OLD, &edited(ACME_OLD, "scope: Cluster", "scope: Namespaced"));

    // Each of these becomes each other, all in one CRD.
    let schemas = [
        "{type: string}",
        "{type: string, enum: [a, b], default: a}",
        "{type: string, pattern: '^(?=x)', maxLength: 3}",
        "{type: integer, minimum: 1}",
        "{type: number}",
        "{type: boolean}",
        "{x-kubernetes-int-or-string: true}",
        "{type: array, items: {type: string}, maxItems: 1}",
        "{type: array, items: {type: array, items: {type: number}}}",
        "{type: array, items: {type: object, properties: {a: {type: string}, $ref: {type: string}}}}",
        "{type: object, properties: {a: {type: number}, b: {type: string}}, required: [b]}",
        "{type: object, properties: {a: {type: number}}, x-kubernetes-validations: [{rule: self.a > 1}]}",
        "{type: object, additionalProperties: {type: string}}",
        "{type: object, additionalProperties: {type: object, properties: {a: {type: string}}}}",
    ];
    let crd = |pick: fn(usize, usize) -> usize| {
        let pairs = (0..schemas.len()).flat_map(|from| (0..schemas.len()).map(move |to| (from, to)));
        let fields = pairs.map(|(from, to)| format!("f{from}to{to}: {}", schemas[pick(from, to)]));
        edited(ACME_OLD, "colour: {type: string}", &fields.collect::<Vec<_>>().join("\n                  "))
    };
    verifies(&crd(|from, _| from), &crd(|_, to| to));
}

#[test]
fn a_draft_converts_what_the_schemas_prove() {
    let converted = with_draft("convert", POOL).exits(0).says("# nodes").says("# the proxy").stdout;
    assert_eq!(documents(&converted)[0]["spec"], documents(CONVERTED_POOL)[0]);
    with_draft("check", &converted).exits(0);
    let observing = edited(&edited(POOL, "OrphanOnDelete", "ObserveOnly"), "    owner: shop\n", "");
    with_draft("convert", &observing).exits(0).says("Observe");
}

#[test]
fn a_draft_stops_only_the_objects_that_need_a_choice() {
    assert!(PACK.contains("# DECIDE: can the setting be dropped?"), "{}", *PACK);
    for (from, to, said) in [
        ("  forProvider:", "  publishTo: vault\n  forProvider:", "--accept remove-publishTo"),
        ("name: front", "legacy: x", "network[0].legacy was removed"),
        ("owner: shop", "tier: gold", "spec.forProvider.owner is not set"),
        ("myDHCP: true", "tier: tin", "tier is tin: fewer values are allowed now"),
        ("\"443\"", "https", "Write a value of type integer in place of https"),
        ("# the proxy", "\n              - host: b", "It has 2 entries"),
        ("kind: Pool", "kind: Ship", "the new release has no such kind"),
    ] {
        let text = edited(POOL, from, to);
        assert_eq!(with_draft("convert", &text).exits(1).says(said).stdout, text);
    }
    let dropped = with_draft(
        "convert --accept remove-legacy",
        &edited(POOL, "name: front", "name: front\n        legacy: x"),
    );
    assert_eq!(documents(&dropped.exits(0).stdout)[0]["spec"], documents(CONVERTED_POOL)[0]);
}

#[test]
fn a_plain_secret_stops_with_the_fix_and_is_never_shown() {
    let text = edited(POOL, "myDHCP: true", "phrase: open-sesame");
    for format in ["text", "json", "sarif", "github"] {
        let run =
            with_draft(&format!("check --format {format}"), &text).exits(1).says("write `phraseSecretRef`");
        assert!(!(run.stdout + &run.stderr).contains("sesame"), "{format}");
    }
}

fn composing(patches: &str) -> String {
    composition(&format!(
        "apiVersion: pt.fn.crossplane.io/v1beta1\nkind: Resources\nresources:\n- name: pool\n  \
         base: {{apiVersion: fleet.acme.example/v1, kind: Pool, spec: {{forProvider: {{zone: a}}}}}}\n  patches:\n  \
         - {{fromFieldPath: spec.owner, toFieldPath: spec.forProvider.owner}}\n  - {patches}"
    ))
}

#[test]
fn patch_paths_follow_at_any_depth() {
    let write = |path: &str| format!("{{fromFieldPath: spec.x, toFieldPath: 'spec.{path}'");
    let read = |path: &str| {
        format!(
            "{{type: ToCompositeFieldPath, toFieldPath: status.x, fromFieldPath: 'status.atProvider.{path}'"
        )
    };
    let to = |to_type: &str| format!(", transforms: [{{type: convert, convert: {{toType: {to_type}}}}}]");
    let policies = ", transforms: [{type: map, map: {FullControl: ['*'], ObserveOnly: [Observe], \
                    OrphanOnDelete: [Observe, Create, Update, LateInitialize]}}]";
    for (old, new) in [
        (
            write("forProvider.network[0].rules[1].target[0].host"),
            write("forProvider.network.rules[1].target.host"),
        ),
        (write("forProvider.backup.days"), write("forProvider.backup[0].days")),
        (write("forProvider.myDHCP"), write("forProvider.myDhcp")),
        (write("forProvider.size"), write("forProvider.size") + &to("string")),
        (
            write("forProvider.network[0].rules[0].port"),
            write("forProvider.network.rules[0].port") + &to("int64"),
        ),
        (write("managementPolicy"), write("managementPolicies") + policies),
        (read("network[0].rules[0].port"), read("network.rules[0].port") + &to("string")),
    ] {
        let converted = with_draft("convert", &composing(&(old + "}"))).exits(0).stdout;
        assert_eq!(documents(&converted), documents(&composing(&(new + "}"))));
        with_draft("check", &converted).exits(0);
    }
    for (path, said) in [
        ("forProvider.network", "sure that the other side"),
        ("forProvider.network[1].name", "Only one entry is left"),
        ("forProvider.network[0].legacy", "legacy was removed"),
        ("forProvider.phrase", "write `phraseSecretRef`"),
        ("forProvider.tier", "needs a look"),
    ] {
        let text = composing(&(write(path) + "}"));
        assert_eq!(with_draft("convert", &text).exits(1).says(said).stdout, text);
    }
}

#[test]
fn a_variable_goes_with_its_block_and_a_patch_gets_no_defaults() {
    let converted = with_draft("convert", &edited(POOL, "name: front", "name: ${NET}")).exits(0).stdout;
    assert_eq!(documents(&converted)[0]["spec"]["forProvider"]["network"]["name"], "${NET}");
    let overlay = |size: &str| {
        format!(
            "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\npatches:\n- patch: |\n    \
             apiVersion: fleet.acme.example/v1\n    kind: Pool\n    metadata: {{name: web}}\n    \
             spec: {{forProvider: {{{size}: true}}}}\n"
        )
    };
    with_draft("check", &overlay("myDHCP")).exits(1).says("with `myDhcp: true`").says(": 1 finding.");
    with_draft("check", &overlay("myDhcp")).exits(0);
}
