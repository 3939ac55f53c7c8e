//! Reads Helm's release records, to find chart values that get lost when a chart switches from the old object (the
//! *alias*) to its new-kind *successor*. The successor exists already, so Helm adopts it. Without server-side apply
//! (*client-side* Helm), it sends nothing for an object that it adopts, and so drops any value that the same release
//! changes.
//!
//! 1. [`unknown_chart_paths`] runs when the resource moves to the successor, and notes chart values that we cannot
//!    know.
//! 2. [`unsent_changes`] runs in our webhook before a Helm upgrade, and predicts the losses.
//! 3. [`unapplied_values`] runs afterwards, and finds the losses that have happened.
//!
//! An object's `inputs` are its spec and its pause annotation, converted to the new kind. Anyone who may write Secrets
//! can forge a record, so a record only leads to a refusal or a report, and no value is ever taken from it.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::Value;

use super::manifest::{HelmChanges, Manifest};
use super::request::{inputs, is_equivalent, leaf_locations, with_defaults};
use super::{Handover, HandoverInput, Link, settings};
use crate::base::{
    EXTERNAL_NAME, Location, Managed, Method, Object, PAUSED, Versioned, annotation_location, items,
};
use crate::rules::{Kind, Pack, Succession};

/// The limit on a decompressed record. A Secret holds 1 MiB, and manifests compress about tenfold.
const MAX_RECORD_BYTES: u64 = 32 * 1024 * 1024;

/// The limit on the total length of the paths from `unknown_chart_paths`, which are stored in an annotation. A real
/// chart stays far below it.
const MAX_NOTED_BYTES: usize = 512;

/// The fields that we need of Helm's gzipped JSON record.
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
    pub fn read(pack: &Pack, secret_or_config_map: &Value) -> Option<Self> {
        let mut compressed =
            BASE64_STANDARD.decode(secret_or_config_map["data"]["release"].as_str()?).ok()?;
        // Only a Secret has a `type`, and its data has a second layer of base64.
        if secret_or_config_map["type"].is_string() {
            compressed = BASE64_STANDARD.decode(compressed).ok()?;
        }
        let reader = std::io::BufReader::new(GzDecoder::new(&compressed[..]).take(MAX_RECORD_BYTES));
        let record: Record = serde_json::from_reader(reader).ok()?;
        Some(Self {
            objects: objects_of_old_and_new_kinds(pack, &record.manifest),
            namespace: record.namespace,
            name: record.name,
            number: record.version,
            status: secret_or_config_map.label("status").unwrap_or_default().to_owned(),
            is_client_side: record.apply_method != "ssa",
        })
    }

    /// The release's namespace and name, from inside the record. The record may be stored in another namespace.
    pub fn release(&self) -> (&str, &str) {
        (&self.namespace, &self.name)
    }

    /// The manifest of that name, under the new kind or else under the old.
    pub fn manifest(&self, succession: Succession<'_>, name: &str) -> Option<&Value> {
        let of_kind =
            |kind: &Kind| self.objects.iter().find(|object| object.name() == name && kind.is_kind_of(object));
        of_kind(succession.new).or_else(|| of_kind(succession.old))
    }
}

/// The objects in a release's rendered YAML that have a replaced kind, or a kind that replaces one.
fn objects_of_old_and_new_kinds(pack: &Pack, rendered: &str) -> Vec<Value> {
    let kinds = || pack.successions().flat_map(|succession| [succession.old, succession.new]);
    let mut objects = Vec::new();
    for text in rendered.split("\n---\n") {
        // Parse only the documents that mention one of the API groups.
        if !kinds().any(|kind| text.contains(&kind.group)) {
            continue;
        }
        let Ok(documents) = crate::syntax::yaml::parse_as_helm(text) else { continue };
        for document in documents {
            let candidates = match document.get("items") {
                Some(list) => items(list).to_vec(),
                None => vec![document],
            };
            objects
                .extend(candidates.into_iter().filter(|object| kinds().any(|kind| kind.is_kind_of(object))));
        }
    }
    objects
}

/// The paths at which the deployed chart differs from our reconstruction of it from the old object's `managedFields`.
/// That happens where someone has edited a field by hand. Our webhook has only the reconstruction, as it has no right
/// to read the deployed record. Without this list it would blame each such difference on the next release.
pub fn unknown_chart_paths(world: &HandoverInput<'_>) -> Vec<String> {
    let Some(manifest) = deployed_client_side_manifest(world) else { return Vec::new() };
    let chart_inputs = inputs(world.pack, manifest);
    let derived_inputs =
        Manifest::of_helm(world.pack, world.old).map(|derived| derived.inputs).unwrap_or_default();
    let mut paths = Vec::new();
    let mut total_bytes = 0;
    for at in leaf_locations(&[&chart_inputs]) {
        if is_equivalent(at.get(&chart_inputs), at.get(&derived_inputs)) {
            continue;
        }
        let path = at.to_string();
        total_bytes += path.len();
        if total_bytes > MAX_NOTED_BYTES {
            break;
        }
        paths.push(path);
    }
    paths
}

/// The old object's manifest in the deployed revision of its release. None if that revision used server-side apply.
fn deployed_client_side_manifest<'a>(world: &HandoverInput<'a>) -> Option<&'a Value> {
    let deployed = world.helm_revisions.iter().find(|revision| {
        revision.status == "deployed" && Some(revision.release()) == helm_release(world.old)
    })?;
    if deployed.is_client_side { deployed.manifest(world.succession, world.old.name()) } else { None }
}

/// The changes in the next release's `manifest` that client-side Helm would fail to make, while the deployed revision
/// has the old kind. `link`, our annotation on the successor, holds the reconstruction of Helm's earlier manifest.
pub fn unsent_changes(
    pack: &Pack,
    succession: Succession<'_>,
    manifest: &Value,
    alias: &Value,
    (successor, link): (&Value, &Link),
) -> HelmChanges {
    let earlier = link.manifests.iter().find(|earlier| earlier.method == Method::ManifestDiff);
    if succession.old.is_kind_of(manifest) {
        // The chart keeps the old kind, so Helm patches the alias as usual. Only a new pause is lost: we keep the alias
        // paused, so that patch changes nothing, and nothing is forwarded to the successor.
        let pause = annotation_location(PAUSED);
        let was_paused_earlier = earlier.is_some_and(|earlier| earlier.has_field(&pause));
        let adds_pause = manifest.is_paused() && !was_paused_earlier;
        let certain = if adds_pause && !successor.is_paused() { vec![pause] } else { Vec::new() };
        return HelmChanges { certain, possible: Vec::new() };
    }
    // The kind changes. Helm adopts the existing successor, and sends it no values.
    let unknown_manager = "";
    let next_manifest = Manifest::new(Method::ManifestDiff, unknown_manager, inputs(pack, manifest));
    let auto_filled = settings::auto_filled_settings(successor, link);
    let mut changes = next_manifest.helm_changes(earlier, &inputs(pack, successor), &auto_filled);
    // Where we do not know the deployed chart's value, a change is only possible.
    if let Ok(Some(mark)) = Handover::on(alias) {
        let is_unknown = |at: &mut Location| mark.unknown_chart_paths.contains(&at.to_string());
        changes.possible.extend(changes.certain.extract_if(.., is_unknown));
    }
    if manifest.external_name().is_some_and(|id| Some(id) != successor.external_name()) {
        changes.certain.push(annotation_location(EXTERNAL_NAME));
    }
    changes
}

/// The values that a release changed and that never reached the successor: each changed from the manifest `before` to
/// `after`, is still the same in `deployed`, and differs on the successor. None means that `after` removed the field.
pub fn unapplied_values(
    pack: &Pack,
    before: &Value,
    after: &Value,
    deployed: &Value,
    successor: &Value,
) -> Vec<(Location, Option<Value>)> {
    let inputs_before = with_defaults(inputs(pack, before));
    let inputs_after = with_defaults(inputs(pack, after));
    let deployed_inputs = with_defaults(inputs(pack, deployed));
    let live_inputs = with_defaults(inputs(pack, successor));
    let mut unapplied = Vec::new();
    for at in leaf_locations(&[&inputs_before, &inputs_after]) {
        let new_value = at.get(&inputs_after);
        let has_changed = !is_equivalent(new_value, at.get(&inputs_before));
        if has_changed
            && is_equivalent(new_value, at.get(&deployed_inputs))
            && !is_equivalent(new_value, at.get(&live_inputs))
        {
            unapplied.push((at, new_value.cloned()));
        }
    }
    unapplied
}
