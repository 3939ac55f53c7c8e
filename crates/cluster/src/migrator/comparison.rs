//! `diff`: compares rendered manifests with the cluster's objects, and reports what applying them would change.
//!
//! A `Succession` pairs an old database kind with the kind that replaces it, and those two count as one kind here. A
//! database can have an object of each: the new one manages it, and the old one is then called its alias.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;

use futures::TryStreamExt;
use linode_migrate_core::base::{Location, Managed, Object, ObjectKey, inline, join, one_line};
use linode_migrate_core::engine::convert_part;
use linode_migrate_core::findings::Finding;
use linode_migrate_core::handover::{
    Difference, differences, is_handed_over, is_trial_copy, values_missing_from_manifest,
};
use linode_migrate_core::rules::{Kind, Pack, Succession};
use serde::Serialize;
use serde_json::Value;

use crate::client::{Cluster, Collection};

/// The result of `diff`. Its JSON form is a stable interface: only add to it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    format_version: u32,
    /// One for each manifest, in their order, and then the live resources that have none.
    pub objects: Vec<Compared>,
    /// How many databases were left out because a composite declares them.
    composed: usize,
}

#[derive(Serialize)]
pub struct Compared {
    #[serde(flatten)]
    key: ObjectKey,
    /// The file or chart that the manifest came from.
    source: Option<String>,
    state: State,
    changes: Vec<Difference>,
    /// The settings that only the cluster's object has, and that the manifest must add to keep them.
    pub lacking: Vec<Setting>,
    /// What `--write` has added to the manifest.
    pub added: Vec<Setting>,
    findings: Vec<Finding>,
    /// What messages call the cloud resource, such as "database".
    #[serde(skip)]
    noun: String,
}

#[derive(Serialize)]
pub struct Setting {
    pub path: Location,
    pub value: Value,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
enum State {
    Changed,
    New,
    /// The object is in the cluster, and no manifest matches it.
    Undeclared,
    /// The manifest cannot be converted without a decision, so its effect is not known.
    Blocked,
    Unchanged,
}

/// The cluster's objects of one kind, and of the old kind that it replaces.
#[derive(Default)]
struct LiveObjects {
    /// In each list, the object that manages the resource comes first, and its alias second.
    by_name: BTreeMap<String, Vec<Value>>,
    /// The object's name for each external name, which is the cloud resource's ID.
    names_by_id: HashMap<String, String>,
}

/// Compares each manifest, given with its source's name, and then lists the databases that have no manifest.
/// The label `selector` limits only that list. The caller must pass only manifests of the pack's kinds if it pairs them
/// with `Comparison::objects` by position, because any other is skipped.
pub async fn compare(
    cluster: &Cluster,
    manifests: &[(&str, &Value)],
    selector: Option<&str>,
) -> anyhow::Result<Comparison> {
    let pack = &*cluster.pack;
    let live = read_live_objects(cluster, pack, manifests).await?;
    let mut comparison = Comparison { format_version: 1, objects: Vec::new(), composed: 0 };
    // The kind and name of each live object that has a manifest.
    let mut matched = HashSet::new();
    for (source, manifest) in manifests {
        let Some(kind) = kind_after_upgrade(pack, manifest) else { continue };
        let live_objects = live[kind].objects_for(manifest);
        matched.extend(live_objects.iter().map(|object| (kind, object.name().to_owned())));
        comparison.objects.push(Compared {
            source: Some((*source).to_owned()),
            ..Compared::from_manifest(pack, kind, manifest, &live_objects)
        });
    }
    for succession in pack.successions() {
        let databases = match selector {
            Some(_) => &LiveObjects::read(cluster, succession.new, selector).await?,
            None => &live[succession.new],
        };
        for (name, live_objects) in &databases.by_name {
            if !matched.contains(&(succession.new, name.clone())) {
                comparison.add_database_without_manifest(succession, live_objects);
            }
        }
    }
    Ok(comparison)
}

/// Lists the objects of the manifests' kinds, and of every database kind.
async fn read_live_objects<'a>(
    cluster: &Cluster,
    pack: &'a Pack,
    manifests: &[(&str, &Value)],
) -> anyhow::Result<HashMap<&'a Kind, LiveObjects>> {
    let declared_kinds = manifests.iter().filter_map(|(_, manifest)| kind_after_upgrade(pack, manifest));
    let database_kinds = pack.successions().map(|succession| succession.new);
    let kinds: HashSet<_> = declared_kinds.chain(database_kinds).collect();
    let mut live = HashMap::new();
    for kind in kinds {
        live.insert(kind, LiveObjects::read(cluster, kind, None).await?);
    }
    Ok(live)
}

/// The kind that the manifest has after the upgrade. None if the pack has no rules for the manifest's kind.
fn kind_after_upgrade<'a>(pack: &'a Pack, manifest: &Value) -> Option<&'a Kind> {
    let kind = pack.kind_of(manifest)?;
    Some(pack.succession_from(kind).map_or(kind, |succession| succession.new))
}

impl LiveObjects {
    async fn read(cluster: &Cluster, kind: &Kind, selector: Option<&str>) -> anyhow::Result<Self> {
        let old_kind = cluster.pack.succession_to(kind).map(|succession| succession.old);
        let mut live = Self::default();
        for listed_kind in std::iter::once(kind).chain(old_kind) {
            let objects: Vec<_> = cluster.list(Collection::of(listed_kind), selector).try_collect().await?;
            for object in objects.into_iter().filter(|object| !is_trial_copy(object)) {
                live.add(object);
            }
        }
        Ok(live)
    }

    fn add(&mut self, object: Value) {
        if let Some(id) = object.external_name() {
            self.names_by_id.insert(id.to_owned(), object.name().to_owned());
        }
        let same_name = self.by_name.entry(object.name().to_owned()).or_default();
        let is_alias = is_handed_over(&object);
        if is_alias {
            same_name.push(object);
        } else {
            same_name.insert(0, object);
        }
    }

    /// The objects with the manifest's name, or else those with its external name.
    fn objects_for(&self, manifest: &Value) -> Vec<&Value> {
        let objects = self.by_name.get(manifest.name()).or_else(|| {
            let name = self.names_by_id.get(manifest.external_name()?)?;
            self.by_name.get(name)
        });
        objects.into_iter().flatten().collect()
    }
}

impl Compared {
    fn new(object: &Value, state: State, noun: &str) -> Self {
        Self {
            key: object.key(),
            source: None,
            state,
            changes: Vec::new(),
            lacking: Vec::new(),
            added: Vec::new(),
            findings: Vec::new(),
            noun: noun.to_owned(),
        }
    }

    /// Compares one manifest with its live objects: none, the one that manages the resource, or that and its alias.
    /// `kind` is the kind that the manifest has after the upgrade.
    fn from_manifest(pack: &Pack, kind: &Kind, manifest: &Value, live_objects: &[&Value]) -> Self {
        let succession = pack.succession_to(kind);
        let noun = succession.map_or("resource", |succession| &succession.replace.noun);
        // Convert the manifest only to see whether that fails.
        let mut findings = convert_part(pack, manifest, &[]).findings;
        findings.retain(Finding::is_error);
        if !findings.is_empty() {
            return Self { findings, ..Self::new(manifest, State::Blocked, noun) };
        }
        let Some(live) = live_objects.first() else { return Self::new(manifest, State::New, noun) };
        let changes = differences(pack, manifest, live_objects);
        let lacking = match succession {
            // Only a manifest of the new kind can lack settings: the old kind has no such fields.
            Some(succession) if kind.is_kind_of(manifest) => lacking_settings(succession, manifest, live),
            _ => Vec::new(),
        };
        let state = if changes.is_empty() { State::Unchanged } else { State::Changed };
        Self { changes, lacking, ..Self::new(manifest, state, noun) }
    }

    fn has_difference(&self) -> bool {
        self.state != State::Unchanged || !self.lacking.is_empty()
    }

    fn lines(&self) -> Vec<String> {
        let noun = &self.noun;
        let verdict = match self.state {
            State::Unchanged => "no change".to_owned(),
            State::Changed => format!("applying it changes the {noun}"),
            State::New => format!("a new {noun}, as the cluster has no such object"),
            State::Undeclared => format!("no source here declares this {noun}"),
            State::Blocked => "it cannot be compared".to_owned(),
        };
        let mut lines = vec![match &self.source {
            Some(source) => format!("{} in {source}: {verdict}", self.key),
            None => format!("{}: {verdict}", self.key),
        }];
        for Difference { path, live, source: in_manifest } in &self.changes {
            lines.push(format!("  {path}: {} -> {}", value_text(live), value_text(in_manifest)));
        }
        for Setting { path, value } in &self.lacking {
            let value = value_text(value);
            lines.push(format!(
                "  Add {path}: {value}. Only the cluster has it, and a new create would lose it."
            ));
        }
        for Setting { path, value } in &self.added {
            lines.push(format!("  Added {path}: {}", value_text(value)));
        }
        lines.extend(self.findings.iter().map(|finding| format!("  {finding}")));
        lines
    }
}

/// `migrate` copies some live settings to the new object, such as those that the provider would otherwise reset. These
/// are the ones that `manifest` does not have.
fn lacking_settings(succession: Succession<'_>, manifest: &Value, live: &Value) -> Vec<Setting> {
    let copied = values_missing_from_manifest(succession, live).into_iter();
    copied
        .filter(|(path, _)| path.get(manifest).is_none())
        .map(|(path, value)| Setting { path, value })
        .collect()
}

fn value_text(value: &Value) -> String {
    if value.is_null() { "not set".to_owned() } else { inline(value) }
}

impl Comparison {
    /// Reports the database, or only counts it if a Crossplane composite owns it, as it then needs no manifest.
    fn add_database_without_manifest(&mut self, succession: Succession<'_>, live_objects: &[Value]) {
        // Any owner counts as a composite, except an object of the old or the new kind.
        let mut owners = live_objects.iter().flat_map(Object::owners);
        if owners.any(|owner| !succession.has_kind_of_owner(owner)) {
            self.composed += 1;
        } else if let Some(managing_object) = live_objects.first() {
            self.objects.push(Compared::new(managing_object, State::Undeclared, &succession.replace.noun));
        }
    }

    pub fn has_difference(&self) -> bool {
        self.objects.iter().any(Compared::has_difference)
    }

    pub fn to_text(&self) -> String {
        let mut objects: Vec<_> = self.objects.iter().collect();
        // Objects with a difference come last, next to the totals.
        objects.sort_by_key(|compared| (compared.has_difference(), compared.state));
        let mut text: String =
            objects.iter().flat_map(|compared| compared.lines()).map(|line| one_line(&line) + "\n").collect();
        // Writing to a string cannot fail.
        let _ = writeln!(text, "\n{}.", self.totals());
        if self.composed > 0 {
            let _ = writeln!(
                text,
                "{} database(s) of composites were not compared: Compositions are not rendered.",
                self.composed
            );
        }
        if self.count(State::New) > 0 && self.count(State::Undeclared) > 0 {
            text += "If a chart names its objects after the release, pass --release and --values as you do to Helm.\n";
        } else if self.count(State::Undeclared) > 0 {
            text += "If other repositories declare those, narrow the comparison with --selector.\n";
        }
        if self.objects.iter().any(|compared| !compared.added.is_empty()) {
            text += "What was added is live already, so applying it changes nothing. Commit and apply it.\n";
        }
        if self.objects.iter().any(|compared| !compared.lacking.is_empty()) {
            text += "--write adds what is lacking. In a chart or an overlay, add it by hand.\n";
        }
        text
    }

    fn count(&self, state: State) -> usize {
        self.objects.iter().filter(|compared| compared.state == state).count()
    }

    /// The counts by state, as in `0 unchanged, 2 new`. Only the unchanged objects are counted even if there are none.
    fn totals(&self) -> String {
        let mut totals = vec![format!("{} unchanged", self.count(State::Unchanged))];
        for (state, label) in [
            (State::Changed, "changed"),
            (State::New, "new"),
            (State::Undeclared, "without a source"),
            (State::Blocked, "not compared"),
        ] {
            let count = self.count(state);
            if count > 0 {
                totals.push(format!("{count} {label}"));
            }
        }
        join(totals)
    }
}
