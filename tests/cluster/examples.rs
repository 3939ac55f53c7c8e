//! Example files that the old CRDs accept convert to ones that the new CRDs accept.

use std::collections::BTreeMap;
use std::fs;

use harness::{
    ControlPlane, MAP_WINDOW, RunningChart, Side, crds, mysql_v2_with_window, old_database, step, until,
};

const STRICT: &str = "--dry-run=server --validate=strict";

/// Its cluster is a placeholder. The old CRDs take any string, and no region can be known for it.
const PLACEHOLDER: &str = "17-bucket-placeholder.yaml";

const SERVER: &str = "apiVersion: instance.linode.upbound.io/v1alpha1\nkind: Instance\nmetadata: {name: web}\n\
                      spec:\n  forProvider:\n    region: nl-ams\n";

/// By file name: the provider's own examples when they are at hand, else a few of ours.
fn examples() -> BTreeMap<String, String> {
    if let Some(dir) = crds::provider_dir() {
        let files = fs::read_dir(dir.join("examples")).unwrap().map(Result::unwrap);
        let read = |file: fs::DirEntry| {
            (file.file_name().into_string().unwrap(), fs::read_to_string(file.path()).unwrap())
        };
        return files.map(read).collect();
    }
    let bucket = |cluster: &str| {
        format!(
            "apiVersion: {}\nkind: Bucket\nmetadata: {{name: logs}}\nspec:\n  forProvider:\n    label: logs\n    cluster: {cluster}\n---\n",
            crds::api_version("Bucket")
        )
    };
    let own = [
        ("bucket.yaml", bucket("de-fra-1")),
        ("invalid.yaml", bucket("[7]")),
        (PLACEHOLDER, bucket("${cluster}")),
        ("server.yaml", format!("{SERVER}    group: web\n")),
        ("mysql.json", old_database("MySQL", "orders").to_string()),
        ("postgresql.json", old_database("PostgreSQL", "billing").to_string()),
        ("window.json", mysql_v2_with_window("events", MAP_WINDOW).to_string()),
    ];
    own.into_iter().map(|(name, text)| (name.to_owned(), text)).collect()
}

/// Each side has a cluster of its own, so that no request can meet a schema that is on its way out.
fn cluster_on(side: Side) -> std::sync::Arc<ControlPlane> {
    let cluster = ControlPlane::start();
    crds::create_or_replace(&cluster, crds::all(side));
    cluster
}

#[test]
fn examples_that_the_old_crds_accept_convert_to_ones_that_the_new_accept() {
    let mut examples = examples();
    let before = cluster_on(Side::Before);
    examples.retain(|_, text| before.apply(STRICT, text).code == 0);
    let staged = examples.iter().filter(|(name, _)| *name != PLACEHOLDER).map(|(name, old)| {
        let path = before.dir().join(name);
        fs::write(&path, old).unwrap();
        before.tool(&format!("convert --write --only fields {}", path.display())).succeeds();
        let text = fs::read_to_string(path).unwrap();
        before.apply(STRICT, &text).succeeds();
        (name, text)
    });
    let staged: BTreeMap<_, _> = staged.collect();
    assert!(staged.iter().filter(|(name, text)| examples[**name] != **text).count() >= 2);
    drop(before);

    let after = cluster_on(Side::After);
    let mut repaired = 0;
    for (name, old) in &examples {
        let path = after.dir().join(name);
        fs::write(&path, old).unwrap();
        let write = || after.tool(&format!("convert --write {}", path.display()));
        if name == PLACEHOLDER {
            write().exits(1).says("Its value is a variable").says("Rewrote 0 files");
            continue;
        }
        write().succeeds();
        after.apply(STRICT, &fs::read_to_string(&path).unwrap()).succeeds();
        write().succeeds().says("Rewrote 0 files");
        repaired += usize::from(after.apply(STRICT, old).code != 0);
    }
    println!("The old CRDs accept {} files, of which {repaired} needed converting.", examples.len());
    assert!(repaired >= 4, "only {repaired} of {:?} needed converting", examples.keys());

    step("After `--only fields`, only what the second stage changes needs the old kinds or the bridge");
    let waiting: Vec<_> = staged.iter().filter(|(_, text)| after.apply(STRICT, text).code != 0).collect();
    for (name, text) in &waiting {
        assert!(text.contains("database.linode.upbound.io"), "{name} does not apply");
    }
    // Crossplane leaves the CRDs that a release drops.
    let is_dropped = |crd: &&serde_json::Value| {
        ["MySQL", "PostgreSQL"].iter().any(|it| crd["spec"]["names"]["kind"] == *it)
    };
    crds::create_or_replace(&after, crds::all(Side::Before).iter().filter(is_dropped));
    let _release = RunningChart::install(&after, "--set replicas=1");
    for (name, text) in waiting {
        until(&format!("{name} applies"), || after.apply(STRICT, text).code == 0);
    }

    step("An old value in a new field is admitted with a warning");
    for (kind, fields, fix) in [
        ("Bucket", "{label: a, region: nl-ams-1}", "Write `region: nl-ams`."),
        ("Key", "{label: a, bucketAccess: [{bucketName: a, region: de-fra-1}]}", "Write `region: de-fra-2`."),
        (
            "MySQLv2",
            "{label: a, region: nl-ams, type: a, engineId: mysql/8.0.26}",
            "Write `engineId: mysql/8`.",
        ),
    ] {
        let api_version = crds::api_version(kind);
        let manifest = format!(
            "apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: a}}\nspec: {{forProvider: {fields}}}"
        );
        until(&format!("a {kind} gets its warning"), || {
            let applied = after.apply(STRICT, &manifest);
            applied.code == 0 && applied.stderr.contains(fix)
        });
    }
}
