//! Packs other than the default one.

use harness::packs::{ACME_NEW, ACME_OLD, CONVERTED_QUEUE, QUEUE, STACK_EXPORT, STACK_NEW, acme_pack};
use harness::*;
pub use serde_json::{Value, json};

use crate::schemas::Folder;

/// Installs the chart with this pack and the Job, and returns the pack's path.
pub fn install(
    cluster: &std::sync::Arc<ControlPlane>,
    folder: &Folder,
    pack: &str,
    values: &str,
) -> (RunningChart, String) {
    let path = folder.write("pack.yaml", pack);
    let value = folder.write("chart.json", &folder.run("rules chart --pack pack.yaml").succeeds().stdout);
    let values = format!("--set-file pack={value} --set migrator.enabled=true {values}");
    let release = RunningChart::install_without_pods(cluster, harness::CHART, &values);
    release.start_pod();
    (release, path)
}

#[test]
fn an_invented_provider_is_upgraded_with_the_reference_pages_pack() {
    let (cluster, folder) = (ControlPlane::start(), Folder::new());
    let stored = || cluster.kubectl("get queue jobs -o json").succeeds().json();
    crds::create_or_replace(&cluster, [&yaml(ACME_OLD)]);
    cluster.apply("--server-side", QUEUE).succeeds();
    let raw = folder.write("raw.yaml", acme_pack());
    cluster.helm(&format!("template x {CHART} --set-file pack={raw}")).exits(1).says("must be the output of");
    let (release, pack) = install(&cluster, &folder, acme_pack(), "");
    until("the bridge is live", || {
        cluster.tool(&format!("plan --pack {pack} --format json")).json()["crds"][0]["probe"] == "live"
    });
    cluster
        .apply("--server-side", QUEUE)
        .succeeds()
        .says("after the provider upgrade, spec.forProvider.rack");

    step("The upgrade converts what is stored, and what is applied");
    crds::create_or_replace(&cluster, [&yaml(ACME_NEW)]);
    release.run_existing_job().succeeds();
    assert_eq!(stored()["spec"]["forProvider"], yaml(CONVERTED_QUEUE));
    let another = QUEUE.replace("jobs", "mail");
    cluster.apply("", &another).denied("Replace `rack: south-1` with `site: south-2`");
    let reshaped =
        merged(yaml(&another), "spec: {forProvider: {rack: null, ttl: null, turbo: null, site: north}}");
    cluster.apply("", &reshaped).succeeds().says("retry: [{maxTries: 3, mode: linear}]");

    step("A field that goes with no rule is held, however often the CRD is written");
    let next = ACME_NEW.replace("colour: {type: string}", "");
    cluster
        .apply("--server-side --force-conflicts", &next)
        .succeeds()
        .says("no rule covers this: spec.forProvider.colour");
    crds::create_or_replace(&cluster, [&yaml(&next)]);
    cluster
        .tool(&format!("migrate --pack {pack}"))
        .exits(1)
        .says("spec.forProvider.colour has a schema that");
    cluster.kubectl("label queue jobs written=again").succeeds();
    assert_eq!(stored()["spec"]["forProvider"]["colour"], "red");
    cluster.tool(&format!("finish --ignore-sources --pack {pack}")).exits(1).says("nothing was changed");

    step("A waiver lets it go");
    let waiver = "waivers: [{crd: queues.queue.acme.example, path: spec.forProvider.colour, why: unused}]";
    folder.write("pack.yaml", &format!("{}{waiver}", acme_pack()));
    cluster.tool(&format!("finish --ignore-sources --pack {pack}")).succeeds();
    let crd = cluster.api.get("CustomResourceDefinition", "queues.queue.acme.example");
    assert_eq!(crd["spec"]["versions"], yaml(&next)["spec"]["versions"]);
}

#[test]
fn converted_stack_objects_pass_a_strict_dry_run() {
    let (cluster, folder) = (ControlPlane::start(), Folder::new());
    let own: Vec<Value> = serde_saphyr::from_multiple(STACK_NEW).unwrap();
    let provided = if crds::provider_dir().is_some() { crds::all(Side::After) } else { &own };
    let is_needed = |crd: &&Value| own.iter().any(|it| it["metadata"]["name"] == crd["metadata"]["name"]);
    crds::create_or_replace(&cluster, provided.iter().filter(is_needed));

    folder.write("export.yaml", &STACK_EXPORT.replace("id: 77,", ""));
    let converted =
        folder.run("convert --pack stack-linode --accept new-linode export.yaml").succeeds().stdout;
    let strict = "--dry-run=server --validate=strict";
    let accepted = cluster.apply(&format!("{strict} -o json"), &converted).succeeds().json();
    let names: Vec<_> =
        accepted["items"].as_array().unwrap().iter().map(|it| &it["metadata"]["name"]).collect();
    assert_eq!(json!(names), yaml("[shop.web, blog.web, infra.main]"));
    assert_eq!(annotation(&accepted["items"][0], "crossplane.io/external-name"), "1234");
    cluster.apply(strict, &converted.replace("booted", "boted")).exits(1).says("unknown field");
}
