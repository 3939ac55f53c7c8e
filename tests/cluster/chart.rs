//! What the chart renders, and what its accounts may do.

use std::process::Command;

use harness::*;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

const EVERYTHING: &str = "--set migrator.enabled=true,migrator.backupClaim=backups,migrator.secretNamespaces={default} \
    --set networkPolicy.enabled=true,hostNetwork=true,port=10260,tables.regions.xx-1=xx,podLabels.team=a,priorityClassName=high";

fn template(values: &str) -> Output {
    template_as("linode-migrate", values)
}

fn template_as(release: &str, values: &str) -> Output {
    let mut helm = Command::new(program("helm"));
    helm.env_clear()
        .args(["template", release, CHART, "-n", NAMESPACE, "--kube-version=1.30.0"])
        .args(values.split_whitespace());
    helm.output().unwrap().into()
}

fn rendered(values: &str, kind: &str) -> Vec<Value> {
    let objects: Vec<Value> = serde_saphyr::from_multiple(&template(values).succeeds().stdout).unwrap();
    objects.into_iter().filter(|object| object["kind"] == kind).collect()
}

#[test]
fn the_generated_rules_match_the_pack() {
    let generated =
        Output::from(Command::new(binary()).args(["rules", "chart"]).output().unwrap()).succeeds().stdout;
    let checked_in = std::fs::read_to_string(format!("{CHART}/generated/provider-linode-v4.json")).unwrap();
    assert!(generated == checked_in, "the chart's generated rules are out of date; see docs/development.md");
}

#[test]
fn rendering_is_repeatable_and_holds_no_key() {
    for values in [
        "",
        EVERYTHING,
        "--set certificates.mode=certManager,monitoring.serviceMonitor=true,monitoring.alerts=true",
    ] {
        let first = template(values).succeeds().stdout;
        assert_eq!(template(values).succeeds().stdout, first);
        assert!(!first.contains("caBundle:"));
        assert!(
            rendered(values, "Secret")
                .iter()
                .all(|secret| secret["data"].is_null() && secret["stringData"].is_null())
        );
    }
    let served = rendered("--set certificates.mode=certManager", "Certificate").pop().unwrap();
    assert_eq!(served["spec"]["dnsNames"], json!(["linode-migrate.linode-migrate.svc"]));
    let alerts = &rendered("--set monitoring.alerts=true", "PrometheusRule")[0]["spec"]["groups"][0]["rules"];
    assert_eq!(
        alerts[0]["expr"],
        r#"absent(linode_migrate_leader{namespace="linode-migrate",job="linode-migrate"} == 1)"#
    );
}

#[test]
fn wrong_values_are_refused() {
    template("--set removedField=convert").exits(1).says("removedField");
    template("--set removedFields=drop").exits(1).says("reject");
    template("--set certificates.mode=secret").exits(1).says("needs certificates.secretName");
    template("--set hostNetwork=true").exits(1).says("the kubelet holds port 10250");
    template("--set accept.monthly={*}")
        .exits(1)
        .says("there is no decision \"monthly\"")
        .says("monthly-window");
    template("--set accept.spec-differs={Mysql/a}").exits(1).says("there is no kind \"Mysql\"");
    template("--set tables.region.a=b").exits(1).says("there is no table \"region\"; choose from: regions");
}

#[test]
fn the_server_takes_each_decision_that_the_chart_does() {
    let generated = std::fs::read_to_string(format!("{CHART}/generated/provider-linode-v4.json")).unwrap();
    let decisions = yaml(&generated)["names"]["decisions"].as_array().unwrap().clone();
    assert!(decisions.contains(&json!("early-switch")));
    let values: Vec<_> =
        decisions.iter().map(|id| format!("--set accept.{}={{*}}", id.as_str().unwrap())).collect();
    let server = rendered(&values.join(" "), "Deployment").pop().unwrap();
    let arguments = server["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
    let flags: Vec<_> =
        arguments.iter().filter_map(Value::as_str).filter(|flag| flag.starts_with("--decision=")).collect();
    assert_eq!(flags.len(), decisions.len());
    // `check` loads its pack with the same options as the server.
    harness::files::pipe(&[&["check"], &flags[..]].concat(), "{}").exits(0);
}

#[test]
fn the_job_takes_its_options_from_values() {
    let values = "--set migrator.enabled=true,migrator.hook=argocd,migrator.dryRun=true,migrator.kinds={MySQL} --set-literal migrator.selector=a=$(B)";
    let job = &rendered(values, "Job")[0];
    assert_eq!(annotation(job, "argocd.argoproj.io/hook"), "PostSync");
    let args = job["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
    assert_eq!(args[args.len() - 3..], ["--dry-run", "--kind=MySQL", "--selector=a=$$(B)"]);
    let name = |run: u8| {
        rendered(&format!("--set migrator.enabled=true,migrator.runId={run}"), "Job")[0]["metadata"]["name"]
            .clone()
    };
    assert_ne!(name(1), name(2));
}

#[test]
fn install_upgrade_and_uninstall_with_least_privilege() {
    let scene = Scene::new("--set drain=0s");
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    // Under another name, so that nothing is merged into the installed objects.
    cluster.apply("--dry-run=server", &template_as("other", EVERYTHING).succeeds().stdout).succeeds();
    scene.database(&old_database("MySQL", "orders"), "");
    scene.switch_to(Side::After);

    step("The Job as a Helm hook, with Secrets of one namespace only");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            scene.release.upgrade(
                "--set migrator.enabled=true,migrator.hook=helm,migrator.secretNamespaces={default}",
            );
        });
        api.until("Job", "linode-migrate-migrate", "exists", |_| true);
        let as_job = format!("--as system:serviceaccount:{NAMESPACE}:linode-migrate-migrator");
        cluster.kubectl(&format!("auth can-i patch secret/orders -n default {as_job}")).succeeds();
        cluster.kubectl(&format!("auth can-i get secret/other -n kube-system {as_job}")).exits(1);
        scene.release.run_existing_job().succeeds().says("1 forwarding");
        // Kubernetes 1.30 refuses the first condition, and later ones demand it.
        let is_oldest =
            api.send("GET", "/version", None).unwrap()["minor"].as_str().unwrap().starts_with("30");
        let conditions =
            ["SuccessCriteriaMet", "Complete"].map(|kind| json!({"type": kind, "status": "True"}));
        let (conditions, now) = (&conditions[usize::from(is_oldest)..], "2026-01-01T00:00:00Z");
        let status =
            json!({"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions});
        api.patch("Job", "linode-migrate-migrate/status", &json!({"status": status}));
    });

    for (account, request, answer) in [
        ("linode-migrate", "get secret/linode-migrate-tls -n linode-migrate", "yes"),
        ("linode-migrate", "get secret/other -n linode-migrate", "no"),
        ("linode-migrate", "list secrets -n linode-migrate", "no"),
        ("linode-migrate", "get secret/orders -n default", "no"),
        ("linode-migrate", "patch crd/buckets.objectstorage.linode.upbound.io", "yes"),
        ("linode-migrate", "patch crd/volumes.volume.linode.upbound.io", "no"),
        ("linode-migrate", "create crd", "no"),
        ("linode-migrate", "delete mysqlv2s", "no"),
        ("linode-migrate-migrator", "patch secret/orders -n default", "no"),
        ("linode-migrate-migrator", "get secret/other -n kube-system", "no"),
        ("linode-migrate-migrator", "patch crd/buckets.objectstorage.linode.upbound.io", "no"),
    ] {
        let asked = cluster
            .kubectl(&format!("auth can-i {request} --as system:serviceaccount:{NAMESPACE}:{account}"));
        assert_eq!(asked.stdout.split_whitespace().next(), Some(answer), "{account}: {request}");
    }
    cluster
        .kubectl("get clusterrole -l rbac.crossplane.io/aggregate-to-crossplane=true -o yaml")
        .succeeds()
        .says("postgresqls");

    step("Logs, Events and metrics name rules, and hold no values");
    cluster
        .apply("", &merged(estate::manifest("web"), "spec: {forProvider: {group: hunter2}}"))
        .denied("group: hunter2");
    let said = format!("{}{}", scene.release.logs(), json!(api.list("Event")));
    assert!(
        said.contains("display-group") && !said.contains("hunter2") && !said.contains("password"),
        "{said}"
    );
    assert!(
        scene
            .release
            .logs()
            .lines()
            .all(|line| serde_json::from_str::<Value>(line).unwrap()["level"].is_string())
    );
    scene.release.leader_index();
    let metrics: String = scene.release.pods.lock().unwrap().iter().map(|pod| pod.get("/metrics")).collect();
    for series in [
        r#"findings_total{rule="display-group",severity="warning"} 1"#,
        r#"reviews_total{webhook="mutate",outcome="denied"}"#,
        r#"review_duration_seconds_count{webhook="mutate"}"#,
        r#"objects_left{resource="mysqls.database.linode.upbound.io"} 0"#,
        r#"tasks_total{task="reconcile",result="ok"}"#,
        r#"tasks_total{task="sweep",result="ok"}"#,
        r#"task_duration_seconds_count{task="sweep"}"#,
        r#"certificate_expiry_timestamp_seconds{certificate="leaf"}"#,
    ] {
        assert!(metrics.contains(&format!("linode_migrate_{series}")), "no {series} in {metrics}");
    }

    step("An uninstall in mid-window stops, and leaves the release as it was");
    let refused =
        || scene.release.try_uninstall("").exits(1).says("run `linode-migrate finish`").says("--no-hooks");
    refused();
    assert_eq!(
        cluster.helm(&format!("status linode-migrate -n {NAMESPACE} -o json")).succeeds().json()["info"]["status"],
        "deployed"
    );

    step("A Secret of the user's own");
    own_certificate(&scene);

    step("It stops with the server down too, unless it is overridden");
    scene.release.kill_all();
    refused();
    scene.release.try_uninstall("--no-hooks").succeeds();
    let kinds = "deploy,svc,sa,secret,lease,pdb,role,rolebinding,clusterrole,clusterrolebinding,mutatingwebhookconfiguration,validatingwebhookconfiguration,validatingadmissionpolicy,validatingadmissionpolicybinding";
    assert_eq!(
        cluster
            .kubectl(&format!("get {kinds} -A --no-headers -l app.kubernetes.io/name=linode-migrate"))
            .succeeds()
            .stdout,
        ""
    );
}

fn own_certificate(scene: &Scene) {
    let cluster = &scene.cluster;
    let folder = cluster.dir().join("own");
    Output::from(Command::new("certs/generate").arg(&folder).output().unwrap()).succeeds();
    let files = ["ca.crt", "tls.crt", "tls.key"]
        .map(|file| format!("--from-file={}", folder.join(file).display()))
        .join(" ");
    cluster.kubectl(&format!("create secret generic own -n {NAMESPACE} {files}")).succeeds();
    scene.release.kill_all();
    scene
        .release
        .upgrade("--set migrator.enabled=false,certificates.mode=secret,certificates.secretName=own");
    let bundle = &cluster.api.get("MutatingWebhookConfiguration", "linode-migrate")["webhooks"][0]["clientConfig"]
        ["caBundle"];
    assert_eq!(*bundle, json!(ByteString(std::fs::read(folder.join("ca.crt")).unwrap())));

    // A damaged Secret leaves the running replicas as they are, and keeps a new one from being ready.
    cluster
        .kubectl(&format!(r#"patch secret own -n {NAMESPACE} -p {{"stringData":{{"tls.key":"junk"}}}}"#))
        .succeeds();
    until("the damage is logged", || scene.release.logs().contains("has no usable tls.crt and tls.key"));
    scene.release.await_webhook();
    let pod = scene.release.spawn_unready_pod();
    until("the new Pod has tried", || pod.process.log().contains("has no usable"));
    assert!(
        pod.get("/readyz").starts_with("HTTP/1.1 503") && pod.get("/healthz").starts_with("HTTP/1.1 200")
    );
}

#[test]
fn the_binary_writes_this_chart_and_overwrites_nothing() {
    let folder = tempfile::TempDir::new().unwrap();
    let write = || Output::from(Command::new(binary()).arg("chart").arg(folder.path()).output().unwrap());
    write().succeeds();
    write().succeeds();
    Output::from(Command::new("diff").args(["-r", CHART]).arg(folder.path()).output().unwrap()).succeeds();
    std::fs::write(folder.path().join("values.yaml"), "mine").unwrap();
    write().exits(2).says("its values.yaml is missing or differs. Nothing was written");
    assert_eq!(std::fs::read(folder.path().join("values.yaml")).unwrap(), b"mine");
}
