//! Drafted packs, as they are written, on a real API server.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use harness::packs::{CONVERTED_POOL, FLEET_NEW, FLEET_OLD, POOL};
use harness::*;
use serde_json::{Value, json};

use crate::packs::install;
use crate::schemas::Folder;

const POOLS: &str = "/apis/fleet.acme.example/v1/namespaces/default/pools";

fn documents(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).unwrap()
}

#[test]
fn a_draft_runs_the_whole_window_and_back() {
    let (cluster, folder) = (ControlPlane::start(), Folder::new());
    let [old, new] =
        [("old.yaml", FLEET_OLD), ("new.yaml", FLEET_NEW)].map(|(name, text)| folder.write(name, text));
    let get = |name: &str| cluster.api.send("GET", &format!("{POOLS}/{name}"), None).unwrap();
    let patch = |name: &str, patch: &str| {
        cluster.api.send("PATCH", &format!("{POOLS}/{name}"), Some(&yaml(patch))).unwrap()
    };
    crds::create_or_replace(&cluster, &documents(FLEET_OLD));
    cluster.apply("--server-side", POOL).succeeds();
    patch("web/status", "status: {atProvider: {network: [{legacy: seen, rules: [{target: [{host: a}]}]}]}}");
    let undecided = POOL
        .replace("web", "old")
        .replace("name: front", "legacy: x")
        .replace("myDHCP: true", "phrase: open-sesame");
    cluster.api.send("POST", POOLS, Some(&yaml(&undecided))).unwrap();
    let before = get("web");

    step("The draft has only the kinds in use, and is padded past what one argument holds");
    let draft = cluster.tool(&format!("rules diff {old} {new} --draft --used-in-cluster")).succeeds().stdout;
    assert!(!draft.contains("Ship"), "{draft}");
    let (release, _) = install(&cluster, &folder, &(draft + &"# A comment.\n".repeat(12_000)), "");
    let plan = || cluster.tool("plan --format json").json();
    until("the bridge is live", || plan()["crds"].as_array().unwrap().iter().any(|it| it["probe"] == "live"));
    assert_blocked(&plan(), "Pool", "old", "secret-phrase", "phraseSecretRef");
    assert_blocked(&plan(), "Pool", "old", "remove-legacy", "--accept remove-legacy");

    step("The upgrade converts what is stored, and holds what needs a choice");
    crds::create_or_replace(&cluster, &documents(FLEET_NEW));
    let said = release.run_existing_job().exits(1);
    assert!(
        !(said.stdout + &said.stderr + &release.logs() + &get("old")["metadata"].to_string())
            .contains("sesame")
    );
    assert_eq!(get("web")["spec"], yaml(CONVERTED_POOL));
    assert_eq!(get("web")["status"]["atProvider"], yaml("network: {rules: [{target: {host: a}}]}"));
    assert_eq!(get("old")["spec"]["forProvider"]["network"]["legacy"], "x");

    step("Old manifests are converted or refused with the fix, in either version");
    let reshaped = POOL.replace("  managementPolicy: OrphanOnDelete\n", "").replace("    myDHCP: true\n", "");
    for version in ["example/v1", "example/v1beta1"] {
        let manifest = reshaped.replace("web", "api").replace("example/v1", version);
        let made = cluster.apply("--server-side --dry-run=server -o json", &manifest).succeeds().json();
        assert_eq!(made["spec"]["forProvider"]["network"], yaml(CONVERTED_POOL)["forProvider"]["network"]);
    }
    cluster.apply("", &POOL.replace("web", "api")).denied("Replace `myDHCP: true` with `myDhcp: true`");
    cluster
        .apply("", &reshaped.replace("web", "api").replace("owner: shop", "tier: gold"))
        .denied("owner is not set");

    step("A downgrade and a rollback give back the objects as they were");
    crds::create_or_replace(&cluster, &documents(FLEET_OLD));
    cluster.tool("rollback").succeeds();
    let after = get("web");
    assert_eq!([&after["spec"], &after["status"]], [&before["spec"], &before["status"]]);
    assert_eq!(get("old")["spec"]["forProvider"]["phrase"], "open-sesame");

    step("With the choices made, the second attempt finishes");
    crds::create_or_replace(&cluster, &documents(FLEET_NEW));
    cluster.tool("migrate").exits(1).says("phraseSecretRef");
    patch(
        "old",
        "{metadata: {annotations: {linode-migrate/accept: remove-legacy}}, spec: {forProvider: {phrase: null, phraseSecretRef: {name: s}}}}",
    );
    cluster.tool("migrate").succeeds();
    cluster.tool("finish").exits(1).says("spec.forProvider.network is still declared in its old form");
    folder.write("pool.yaml", POOL);
    cluster
        .apply("--server-side", &folder.run("convert --pack pack.yaml pool.yaml").succeeds().stdout)
        .succeeds();
    cluster.tool("finish").succeeds();
    let crd = cluster.api.get("CustomResourceDefinition", "pools.fleet.acme.example");
    assert_eq!(crd["spec"]["versions"], documents(FLEET_NEW)[0]["spec"]["versions"]);
    assert_eq!(get("web")["spec"], yaml(CONVERTED_POOL));
}

#[test]
fn the_api_server_takes_the_chart_for_a_thousand_kinds() {
    let (cluster, folder) = (ControlPlane::start(), Folder::new());
    let kinds = (0..1000).map(|it| {
        let kind = json!({"group": format!("g{}.acme.example", it / 10), "version": "v1", "kind": format!("K{it}"), "plural": format!("k{it}s")});
        (format!("K{it}"), kind)
    });
    let rules = (0..2000).map(|it| {
        let retype = json!({"field": format!("block{it}"), "from": "list", "to": "object"});
        json!({"id": format!("r{it}"), "kinds": [format!("K{}", it / 2)], "why": "it changed", "retype": retype})
    });
    let pack = json!({"formatVersion": 1, "name": "large", "kinds": kinds.collect::<Value>(), "rules": rules.collect::<Value>()});
    folder.write("pack.json", &pack);
    let value = folder.write("chart.json", &folder.run("rules chart --pack pack.json").succeeds().stdout);
    let _release = RunningChart::install_without_pods(
        &cluster,
        harness::CHART,
        &format!("--set-file pack={value} --set migrator.enabled=true"),
    );
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        let webhooks = cluster.api.get(kind, "linode-migrate")["webhooks"].to_string();
        assert!(webhooks.contains("\"k999s\"") && webhooks.len() < 256 << 10, "{} bytes", webhooks.len());
    }
}

#[test]
fn an_early_release_goes_through_the_earlier_pack() {
    let (cluster, folder) = (ControlPlane::start(), Folder::new());
    let later =
        crds::all(Side::Before).iter().find(|it| it["metadata"]["name"] == crds::name("Domain")).unwrap();
    let mut early = later.clone();
    let policy = "{type: string, default: FullControl, enum: [FullControl, ObserveOnly, OrphanOnDelete]}";
    let spec = &mut early["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    let changes = format!(
        "{{x-kubernetes-validations: null, properties: {{initProvider: null, managementPolicies: null, managementPolicy: {policy}}}}}"
    );
    *spec = merged(spec.take(), &changes);
    crds::create_or_replace(&cluster, [&early]);
    let domain = "{apiVersion: domain.linode.upbound.io/v1alpha1, kind: Domain, metadata: {name: seen},
                   spec: {managementPolicy: ObserveOnly, forProvider: {domain: example.org, type: master}}}";
    let before = cluster.api.create(&yaml(domain));
    cluster.tool("plan").exits(1).says("must first go through v0.0.29").says("provider-linode-v0.0.29");

    let pack = folder.run("rules show --pack provider-linode-v0.0.29").succeeds().stdout;
    let (release, _) = install(&cluster, &folder, &pack, "");
    until("the bridge is live", || cluster.tool("status").stdout.contains("ready"));
    crds::create_or_replace(&cluster, [later]);
    release.run_existing_job().succeeds();
    let spec = &cluster.api.get("Domain", "seen")["spec"];
    assert_eq!([&spec["managementPolicies"], &spec["managementPolicy"]], [&json!(["Observe"]), &Value::Null]);

    crds::create_or_replace(&cluster, [&early]);
    cluster.tool("rollback").succeeds();
    assert_eq!(cluster.api.get("Domain", "seen")["spec"], before["spec"]);
}

fn yaml_files(folder: &Path) -> Vec<PathBuf> {
    let files =
        ignore::WalkBuilder::new(folder).standard_filters(false).build().map(|it| it.unwrap().into_path());
    files
        .filter(|path| path.extension().is_some_and(|ending| ending == "yaml"))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

/// Each object's answer to a strict dry run. One CRD is installed at a time, as a provider can have a thousand.
fn dry_runs(
    cluster: &ControlPlane,
    release: &Path,
    objects: &BTreeMap<usize, Value>,
) -> BTreeMap<usize, Result<(), String>> {
    let (answers, files) = (Mutex::new(BTreeMap::new()), yaml_files(release));
    // The API server holds back the first create of a new kind for two seconds.
    in_parallel(files.len(), 12, |index| {
        let file = &files[index];
        let group = file.file_name().unwrap().to_str().unwrap().split('_').next().unwrap();
        let in_group = objects
            .iter()
            .filter(|(_, it)| it["apiVersion"].as_str().unwrap().split('/').next() == Some(group));
        let (mut own, text): (Vec<_>, _) = (in_group.collect(), fs::read_to_string(file).unwrap());
        own.retain(|(_, it)| text.contains(&format!("\n    kind: {}\n", it["kind"].as_str().unwrap())));
        if own.is_empty() {
            return;
        }
        // No provider is there to convert, and a dry run of a create needs none.
        let crd = merged(yaml(&text), "spec: {conversion: null}");
        crds::create_or_replace(cluster, [&crd]);
        let scope = if crd["spec"]["scope"] == "Namespaced" { "namespaces/default/" } else { "" };
        for (number, object) in own {
            let (version, plural) =
                (object["apiVersion"].as_str().unwrap(), crd["spec"]["names"]["plural"].as_str().unwrap());
            let url = format!("/apis/{version}/{scope}{plural}?dryRun=All&fieldValidation=Strict");
            let answer =
                cluster.api.send("POST", &url, Some(&merged(object.clone(), "metadata: {namespace: null}")));
            answers.lock().unwrap().insert(*number, answer.map(drop).map_err(|error| error.to_string()));
        }
        let name = crd["metadata"]["name"].as_str().unwrap();
        cluster.api.delete("CustomResourceDefinition", name);
    });
    answers.into_inner().unwrap()
}

#[test]
#[ignore = "needs PROVIDER_RELEASE_DIR, a folder with a provider's old/ and new/ CRDs and its old examples/"]
fn a_real_providers_examples_fit_or_stop() {
    let place = PathBuf::from(std::env::var_os("PROVIDER_RELEASE_DIR").unwrap());
    let [old, new] = ["old", "new"].map(|side| place.join(side).canonicalize().unwrap());
    let folder = Folder::new();
    let draft =
        folder.run(&format!("rules diff {} {} --draft", old.display(), new.display())).succeeds().stdout;
    folder.write("pack.txt", &draft);
    let texts = yaml_files(&place.join("examples")).into_iter().map(|file| fs::read_to_string(file).unwrap());
    let texts: Vec<_> =
        texts.flat_map(|text| text.split("\n---").map(|it| format!("{it}\n")).collect::<Vec<_>>()).collect();
    let object = |text: &str| {
        serde_saphyr::from_str::<Value>(text)
            .ok()
            .filter(|it| it["apiVersion"].is_string() && it["kind"].is_string())
    };
    let examples: BTreeMap<_, _> =
        texts.iter().enumerate().filter_map(|(number, text)| Some((number, object(text)?))).collect();
    let valid =
        dry_runs(&ControlPlane::start(), &old, &examples).into_iter().filter(|(_, answer)| answer.is_ok());
    let paths: BTreeMap<_, _> =
        valid.map(|(it, _)| (it, folder.write(&format!("{it}.yaml"), &texts[it]))).collect();

    folder.run("convert --pack pack.txt --write .");
    let report = folder.run("check --pack pack.txt --format json .").json();
    assert_eq!(report["unreadable"], json!([]));
    let findings = report["findings"].as_array().unwrap();
    let stop = |number: usize| {
        let is_its = |it: &&Value| {
            Path::new(it["file"].as_str().unwrap()).file_stem().unwrap() == &*number.to_string()
        };
        findings.iter().filter(is_its).find(|it| it["severity"] == "error")
    };
    let mut converted = BTreeMap::new();
    for (number, path) in &paths {
        match stop(*number) {
            Some(finding) => println!("stopped: {}: {}", finding["object"], finding["message"]),
            None => drop(converted.insert(*number, yaml(&fs::read_to_string(path).unwrap()))),
        }
    }
    let answers = dry_runs(&ControlPlane::start(), &new, &converted);
    let invalid: Vec<_> = converted
        .iter()
        .filter(|(it, _)| answers.get(it) != Some(&Ok(())))
        .map(|(it, object)| (object.to_string(), answers.get(it)))
        .collect();
    let changed = converted.iter().filter(|(number, it)| examples[number] != **it).count();
    println!(
        "{} valid before; {} go on, of which {changed} changed; {} invalid",
        paths.len(),
        converted.len(),
        invalid.len()
    );
    assert!(invalid.is_empty(), "{invalid:#?}");
    assert!(!paths.is_empty() && converted.len() * 100 >= paths.len() * 95);
}
