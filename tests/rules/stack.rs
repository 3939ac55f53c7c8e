use std::path::{Path, PathBuf};

use harness::files::{Repo, documents, pipe, rewritten};
use harness::packs::{STACK_EXPORT, STACK_NEW};

use crate::edited;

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
