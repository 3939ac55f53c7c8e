//! Reads Helm's release records, to find chart values that client-side Helm does not send when a chart switches from
//! the old object (the *alias*) to its new-kind *successor*. Anyone who may write Secrets can forge a record. So a
//! record only leads to a refusal or a finding, and no value is ever taken from it.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::Value;

use super::manifest::{HelmChanges, Manifest};
use super::request::{inputs, is_same, leaves, with_defaults};
use super::{Handover, Link, World, settings};
use crate::base::{
    EXTERNAL_NAME, Location, Managed, Method, Object, PAUSED, Versioned, annotation_at, items,
};
use crate::rules::{Pack, Succession};

/// The limit on a decompressed record. A Secret holds 1 MiB, and manifests compress about tenfold.
const MAX_RECORD_BYTES: u64 = 32 << 20;

/// The limit on the total length of the paths from `unknown_chart_paths`, which are stored in an annotation. A real
/// chart stays far below it.
const MAX_NOTED_BYTES: usize = 512;

#[derive(Deserialize)]
struct Record {
    name: String,
    #[serde(default)]
    namespace: String,
    version: u64,
    #[serde(default)]
    manifest: String,
    #[serde(default)]
    apply_method: String,
}

/// One revision of a release, with its objects of the old and new kinds.
pub struct Revision {
    namespace: String,
    name: String,
    pub number: u64,
    /// Such as `deployed`, `superseded` or `failed`.
    pub status: String,
    pub is_client_side: bool,
    objects: Vec<Value>,
}

/// The namespace and name of the release that an object belongs to.
pub fn helm_release(object: &Value) -> Option<(&str, &str)> {
    object.annotation("meta.helm.sh/release-namespace").zip(object.annotation("meta.helm.sh/release-name"))
}

impl Revision {
    /// Decodes the record in a Secret or a `ConfigMap`. None if it holds no readable record.
    pub fn read(pack: &Pack, holder: &Value) -> Option<Self> {
        let mut packed = BASE64_STANDARD.decode(holder["data"]["release"].as_str()?).ok()?;
        // Only a Secret has a `type`, and its data has a second layer of base64.
        if holder["type"].is_string() {
            packed = BASE64_STANDARD.decode(packed).ok()?;
        }
        let unpacked = std::io::BufReader::new(GzDecoder::new(&packed[..]).take(MAX_RECORD_BYTES));
        let record: Record = serde_json::from_reader(unpacked).ok()?;
        let kinds = || pack.successions().flat_map(|succession| [succession.old, succession.new]);
        let texts =
            record.manifest.split("\n---\n").filter(|text| kinds().any(|kind| text.contains(&kind.group)));
        let documents = texts.filter_map(|text| crate::syntax::yaml::parse_as_helm(text).ok()).flatten();
        let objects = documents.flat_map(|document| match document.get("items") {
            Some(list) => items(list).to_vec(),
            None => vec![document],
        });
        Some(Self {
            objects: objects.filter(|object| kinds().any(|kind| kind.is_kind_of(object))).collect(),
            namespace: record.namespace,
            name: record.name,
            number: record.version,
            status: holder.label("status").unwrap_or_default().to_owned(),
            is_client_side: record.apply_method != "ssa",
        })
    }

    /// The release's namespace and name, from inside the record. The record may be stored in another namespace.
    pub fn release(&self) -> (&str, &str) {
        (&self.namespace, &self.name)
    }

    /// The manifest of that name, under either kind.
    pub fn manifest(&self, succession: Succession<'_>, name: &str) -> Option<&Value> {
        let of_kind = |kind: &crate::rules::Kind| {
            self.objects.iter().find(|object| object.name() == name && kind.is_kind_of(object))
        };
        of_kind(succession.new).or_else(|| of_kind(succession.old))
    }
}

/// The paths at which the deployed chart differs from the manifest that we derive from the old object's
/// `managedFields`, because of an edit by hand. The webhook may not read the deployed record. Without this list it
/// would treat each difference as a change that the next release makes.
pub fn unknown_chart_paths(world: &World<'_>) -> Vec<String> {
    let is_deployed = |revision: &&Revision| {
        revision.status == "deployed" && Some(revision.release()) == helm_release(world.old)
    };
    let deployed = world.helm_revisions.iter().find(is_deployed).filter(|revision| revision.is_client_side);
    let Some(manifest) = deployed.and_then(|revision| revision.manifest(world.succession, world.old.name()))
    else {
        return Vec::new();
    };
    let in_chart = inputs(world.pack, manifest);
    let shown = Manifest::of_helm(world.pack, world.old).map(|shown| shown.inputs).unwrap_or_default();
    let mut paths = leaves(&[&in_chart]);
    paths.retain(|at| !is_same(at.get(&in_chart), at.get(&shown)));
    let mut bytes = 0;
    let fits = |path: &String| {
        bytes += path.len();
        bytes <= MAX_NOTED_BYTES
    };
    paths.iter().map(ToString::to_string).take_while(fits).collect()
}

/// The changes in the next release's `manifest` that client-side Helm would fail to make, while the deployed revision
/// has the old kind.
pub fn unsent_changes(
    pack: &Pack,
    succession: Succession<'_>,
    manifest: &Value,
    alias: &Value,
    (successor, link): (&Value, &Link),
) -> HelmChanges {
    let earlier = link.manifests.iter().find(|earlier| earlier.method == Method::ManifestDiff);
    if succession.old.is_kind_of(manifest) {
        // The kind stays, so only a new pause is lost: the alias is always paused, and Helm's patch changes nothing.
        let pause = annotation_at(PAUSED);
        let is_lost = manifest.is_paused()
            && !successor.is_paused()
            && !earlier.is_some_and(|earlier| earlier.names(&pause));
        let certain = if is_lost { vec![pause] } else { Vec::new() };
        return HelmChanges { certain, possible: Vec::new() };
    }
    // The kind changes. Helm adopts the existing successor, and sends it no values.
    let next_manifest = Manifest::new(Method::ManifestDiff, "", inputs(pack, manifest));
    let unasked = settings::unasked(successor, link);
    let mut changes = next_manifest.helm_changes(earlier, &inputs(pack, successor), &unasked);
    if let Ok(Some(mark)) = Handover::on(alias) {
        let is_unknown = |at: &mut Location| mark.unknown_chart_paths.contains(&at.to_string());
        changes.possible.extend(changes.certain.extract_if(.., is_unknown));
    }
    if manifest.external_name().is_some_and(|id| Some(id) != successor.external_name()) {
        changes.certain.push(annotation_at(EXTERNAL_NAME));
    }
    changes
}

/// Each value that changed from the manifest `before` to `after`, is the same in `deployed`, and differs on the
/// successor. A value of None means that `after` removed the field.
pub fn unapplied_values(
    pack: &Pack,
    [before, after, deployed]: [&Value; 3],
    successor: &Value,
) -> Vec<(Location, Option<Value>)> {
    let [before, after, deployed, live] =
        [before, after, deployed, successor].map(|object| with_defaults(inputs(pack, object)));
    let mut changed = leaves(&[&before, &after]);
    changed.retain(|at| {
        let wanted = at.get(&after);
        !is_same(wanted, at.get(&before))
            && is_same(wanted, at.get(&deployed))
            && !is_same(wanted, at.get(&live))
    });
    changed.into_iter().map(|at| (at.clone(), at.get(&after).cloned())).collect()
}
