//! A Composition that changes more than the kind.

use harness::composite::{Composites, Mode, composition, referenced_names};
use harness::*;
use serde_json::{Value, json};

use super::{NO_WRITES, switched};

fn composing(logical_name: &str, base: &Value) -> Value {
    composition("shop", "XDatabase", Mode::Pipeline, &[json!({"name": logical_name, "base": base})])
}

#[test]
fn a_composite_keeps_its_database_through_a_new_logical_name_and_a_misspelt_kind() {
    let scene = Scene::new("--set replicas=1");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let composites = Composites::start(cluster);
    let old =
        merged(old_database("MySQL", "shop"), "{metadata: null, spec: {writeConnectionSecretToRef: null}}");
    let new = switched(&old);
    cluster.apply("", &composing("db", &old)).succeeds();
    api.create(&yaml("{apiVersion: example.org/v1, kind: XDatabase, metadata: {name: shop}, spec: {compositionRef: {name: shop}}}"));
    composites.await_success("shop");
    assert_eq!(scene.provider.take_ledger(), ["create shop"]);
    scene.switch_to(Side::After);
    cluster.tool("migrate").succeeds().says("1 forwarding");
    let name = referenced_names(&api.get("XDatabase", "shop"), "MySQL").remove(0);

    step("The logical name changes with the kind");
    cluster.apply("", &composing("database", &new)).denied("get another logical name with it").says(&name);

    step("Where only a function's code has the names, the composite's deletion of the old object is refused");
    let as_crossplane = "--as system:serviceaccount:crossplane-system:crossplane --as-group system:masters";
    cluster
        .kubectl(&format!("delete mysql {name} {as_crossplane}"))
        .exits(1)
        .says("Switch the kind first, under the same logical name");

    step("The kind is misspelt");
    cluster.apply("", &composing("db", &merged(new.clone(), "kind: MySQLV2"))).succeeds();
    api.until("XDatabase", "shop", "has the misspelt kind", |it| {
        referenced_names(it, "MySQLV2") == [name.clone()]
    });
    let report = cluster.tool("plan --format json").exits(1).says("which does not exist").json();
    assert_blocked(&report, "MySQL", &name, "lost-reference", "Write `kind: MySQLv2` in its Composition");

    step("Once it is corrected, the composite is still stuck, and `migrate` frees it");
    cluster.apply("", &composing("db", &new)).succeeds();
    composites.await_failure("shop", "no matches for kind");
    let report = cluster.tool("plan --format json").exits(1).json();
    assert_blocked(&report, "MySQL", &name, "lost-reference", "Run linode-migrate migrate");
    cluster.tool("migrate").succeeds();
    composites.await_success("shop");
    assert_eq!(referenced_names(&api.get("XDatabase", "shop"), "MySQLv2"), [name]);
    assert_eq!(scene.provider.take_ledger(), NO_WRITES);
}
