//! What `status` shows beside the stage: the checks before the window, the Job and the databases.

use harness::proxy::Proxy;
use harness::*;
use serde_json::json;

#[test]
fn a_reader_sees_the_job_and_each_database_and_a_deferred_one_holds_only_the_end() {
    let scene = Scene::new("--set replicas=1,readerRole=true");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    cluster.kubectl("create serviceaccount reader").succeeds();
    cluster.kubectl("create clusterrolebinding reader --clusterrole=linode-migrate-reader --serviceaccount=default:reader").succeeds();
    let reader = cluster.kubeconfig_of("default", "reader");
    let read = |arguments: &str| cluster.tool(&format!("{arguments} --kubeconfig {}", reader.display()));
    let orders = scene.database(&old_database("MySQL", "orders"), "");
    scene.database(&estate::manifest("monthly"), "");
    scene.provider.take_ledger();

    step("A deferral settles an open decision");
    cluster.tool("status").exits(1).says("needs-decision").says("this needs you");
    cluster.kubectl("annotate mysql monthly linode-migrate/accept=defer").succeeds();
    read("status").succeeds().says("Stage     ready").says("The webhook was not tried");
    read("plan").succeeds().says("It is deferred");
    let source = cluster.dir().join("orders.json");
    std::fs::write(
        &source,
        estate::list(&[old_database("MySQL", "orders"), estate::manifest("monthly")]).to_string(),
    )
    .unwrap();
    read(&format!("diff {} --decision monthly-window:MySQL/monthly", source.display()))
        .succeeds()
        .says("2 unchanged");
    checks_before_the_window(cluster);

    step("SIGTERM ends `migrate` between two writes, and the Job does the rest");
    scene.switch_to(Side::After);
    let proxy = Proxy::with_rights_of(cluster, &api.kubeconfig);
    let mut stopped = proxy.run_until_write(cluster, "migrate", 5).unwrap();
    stopped.terminate();
    assert_eq!(eventually("it ends", || stopped.exit_code()), 2);
    assert!(stopped.log().contains("run the command again"));
    scene.release.upgrade("--set migrator.enabled=true");
    read("status").says("is running").says("wait for the Job").says("kubectl logs job/linode-migrate");
    let job = format!("{}/status", api.list("Job")[0]["metadata"]["name"].as_str().unwrap());
    let conditions = ["FailureTarget", "Failed"]
        .map(|name| json!({"type": name, "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}));
    api.patch(
        "Job",
        &job,
        &json!({"status": {"startTime": "2026-01-01T00:00:00Z", "conditions": conditions}}),
    );
    read("status").says("has failed").says("kubectl logs job/").says("  linode-migrate migrate");
    scene.release.run_existing_job().succeeds();

    let id = annotation(&orders, "crossplane.io/external-name");
    let rows = read("status --databases --format json").succeeds().json()["clusters"][0]["databases"].take();
    let moved = json!({
        "name": "orders", "kind": "MySQLv2", "id": id, "declaredBy": "kubectl-client-side-apply",
        "state": "moved", "waitsFor": "the new kind in its source",
    });
    assert_eq!((&rows[0]["state"], &rows[1]), (&json!("deferred"), &moved));
    read("status --databases").succeeds().says("WAITS FOR").says("the end of its deferral");
    read("status --format markdown").succeeds().says(&format!("| orders | MySQLv2 | {id} |"));

    step("The deferred database stays protected, and `finish` waits for it");
    cluster.kubectl("delete mysql monthly").exits(1).says("allow-deletion");
    cluster.kubectl("delete mysql orders").succeeds();
    assert_blocked(
        &cluster.tool("finish --format json").exits(1).json(),
        "MySQL",
        "monthly",
        "defer",
        "run `migrate`",
    );
    assert_eq!(scene.provider.take_ledger(), [""; 0]);
}

fn checks_before_the_window(cluster: &ControlPlane) {
    let with_package = |crds: Vec<_>| {
        let package = cluster.dir().join("package.json");
        std::fs::write(&package, estate::list(&crds).to_string()).unwrap();
        cluster.tool(&format!("status --package {}", package.display()))
    };
    with_package(crds::affected(Side::After).cloned().collect()).succeeds();
    with_package(crds::affected(Side::After).skip(1).cloned().collect())
        .exits(1)
        .says("do not upgrade to it");

    set_package(cluster, "provider-linode:old").succeeds();
    let mut crd = merged(
        crds::schemaless("DeploymentRuntimeConfig"),
        "{metadata: {name: deploymentruntimeconfigs.pkg.crossplane.io}, spec: {group: pkg.crossplane.io}}",
    );
    crd["spec"]["versions"][0]["name"] = "v1beta1".into();
    crds::create_or_replace(cluster, [&crd]);
    let config = "{apiVersion: pkg.crossplane.io/v1beta1, kind: DeploymentRuntimeConfig, metadata: {name: default}, spec: {
        deploymentTemplate: {spec: {template: {spec: {containers: [{args: [--enable-management-policies=false]}]}}}}}}";
    cluster.apply("", &yaml(config)).succeeds();
    cluster.tool("status").exits(1).says("turns management policies off");
    cluster.kubectl("delete deploymentruntimeconfig default").succeeds();
}
