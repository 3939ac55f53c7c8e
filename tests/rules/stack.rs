use std::path::{Path, PathBuf};

use harness::files::{Repo, documents, pipe, rewritten};
use harness::packs::{STACK_EXPORT, STACK_NEW};
use serde_json::json;

use crate::{edited, run};

const CONVERT: [&str; 3] = ["convert", "--pack", "stack-linode"];

#[test]
fn exported_objects_adopt_the_same_linodes() {
    let expected = "
apiVersion: instance.linode.upbound.io/v1alpha1
kind: Instance
metadata: {name: shop.web, labels: {tier: front}, annotations: {crossplane.io/external-name: '1234'}}
spec:
  forProvider: {label: linode1234, region: us-east, type: g6-nanode-1, booted: false}
  deletionPolicy: Orphan
  providerConfigRef: {name: infra.main}
  writeConnectionSecretToRef: {name: web-login, namespace: shop}
---
apiVersion: instance.linode.upbound.io/v1alpha1
kind: Instance
metadata: {name: blog.web, annotations: {crossplane.io/external-name: '77'}}
spec:
  forProvider: {label: blog, region: eu-west, type: g6-standard-1}
  deletionPolicy: Delete
  providerConfigRef: {name: blog.main}
---
apiVersion: linode.upbound.io/v1beta1
kind: ProviderConfig
metadata: {name: infra.main}
spec: {credentials: {source: Secret, secretRef: {namespace: infra, name: linode, key: token}}}
";
    let run = pipe(&CONVERT, STACK_EXPORT).exits(0).says("The Secret holds a bare token");
    assert_eq!(documents(&run.stdout), documents(expected));
    assert_eq!(documents(&rewritten(STACK_EXPORT, &CONVERT[1..])), documents(expected));
}

#[test]
fn a_label_that_a_rule_writes_stands_beside_the_copied_ones() {
    let field = "        - {to: spec.forProvider.region,";
    let with_label = format!("        - {{to: metadata.labels.site, from: [spec.region]}}\n{field}");
    let pack = edited(include_str!("../../conversions/stack-linode.yaml"), field, &with_label);
    let converted =
        documents(&run("convert --pack pack.yaml old.yaml", [STACK_EXPORT, "", &pack]).exits(0).stdout);
    assert_eq!(converted[0]["metadata"]["labels"], json!({"site": "us-east", "tier": "front"}));
    assert_eq!(converted[1]["metadata"]["labels"], json!({"site": "eu-west"}));
}

#[test]
fn nothing_is_guessed() {
    for (from, to, said) in [
        ("id: 1234", "id: 0", "would create another Linode"),
        ("reclaimPolicy: Delete", "reclaimPolicy: Recycle", "spec.reclaimPolicy is Recycle, which cannot be"),
        ("  namespace: shop\n", "", "metadata.namespace is not set"),
        ("  image:", "  imgae:", "spec.imgae has no place in Instance"),
        ("  uid: 0f0e", "  deletionTimestamp: then", "shows that it is being deleted"),
    ] {
        pipe(&CONVERT, &edited(STACK_EXPORT, from, to)).exits(1).says(said);
    }
    let accepted = [&CONVERT[..], &["--accept", "new-linode"]].concat();
    let created = &documents(&pipe(&accepted, &edited(STACK_EXPORT, "id: 1234,", "")).exits(0).stdout)[0];
    assert_eq!(created["spec"]["forProvider"]["image"], "linode/debian9");
    assert!(created["metadata"]["annotations"].is_null(), "{created}");
}

#[test]
fn the_pack_holds_against_the_crds() {
    let repo = Repo::with(&[("old.yaml", include_str!("fixtures/stack-old.yaml")), ("new.yaml", STACK_NEW)]);
    let [old, new] = match std::env::var_os("PROVIDER_LINODE_DIR") {
        Some(dir) => ["../stack-linode", "after"].map(|part| Path::new(&dir).join(part)),
        None => ["old.yaml", "new.yaml"].map(PathBuf::from),
    };
    repo.run(&["rules", "verify", "--pack", "stack-linode", old.to_str().unwrap(), new.to_str().unwrap()])
        .exits(0)
        .says("Checked 2 breaking change(s)");
}
