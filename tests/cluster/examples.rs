//! Example files that the old CRDs accept convert to ones that the new CRDs accept.

use std::collections::BTreeMap;
use std::fs;

use crate::harness::{ControlPlane, MAP_WINDOW, Side, crds, old_database, windowed};

const STRICT: &str = "--dry-run=server --validate=strict";

/// Its cluster is a placeholder. The old CRDs take any string, and no region can be known for it.
const PLACEHOLDER: &str = "17-bucket-placeholder.yaml";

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
        ("mysql.json", old_database("MySQL", "orders").to_string()),
        ("postgresql.json", old_database("PostgreSQL", "billing").to_string()),
        ("window.json", windowed("events", MAP_WINDOW).to_string()),
    ];
    own.into_iter().map(|(name, text)| (name.to_owned(), text)).collect()
}

/// Each side has a cluster of its own, so that no request can meet a schema that is on its way out.
fn cluster_on(side: Side) -> std::sync::Arc<ControlPlane> {
    let cluster = ControlPlane::start();
    crds::replace(&cluster, crds::all(side));
    cluster
}

#[test]
fn examples_that_the_old_crds_accept_convert_to_ones_that_the_new_accept() {
    let mut examples = examples();
    let before = cluster_on(Side::Before);
    examples.retain(|_, text| before.apply(STRICT, text).code == 0);
    drop(before);

    let after = cluster_on(Side::After);
    let mut repaired = 0;
    for (name, old) in &examples {
        let path = after.dir().join(name);
        fs::write(&path, old).unwrap();
        let write = || after.tool(&format!("convert --write {}", path.display()));
        if name == PLACEHOLDER {
            write().exits(1).says("no region is known").says("Rewrote 0 files");
            continue;
        }
        write().ok();
        after.apply(STRICT, &fs::read_to_string(&path).unwrap()).ok();
        write().ok().says("Rewrote 0 files");
        repaired += usize::from(after.apply(STRICT, old).code != 0);
    }
    println!("The old CRDs accept {} files, of which {repaired} needed converting.", examples.len());
    assert!(repaired >= 4, "only {repaired} of {:?} needed converting", examples.keys());
}
