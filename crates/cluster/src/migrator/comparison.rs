//! `diff`: compares rendered manifests with the cluster's objects, and reports what applying them would change.
//! A manifest's source is the file or chart that it came from. An old kind and the kind that replaces it count as one.
//! A database can have an object of each: the new one manages it, and the old one is then called its alias.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;

use futures::TryStreamExt;
use linode_migrate_core::base::{Location, Managed, Object, ObjectKey, inline, join, one_line};
use linode_migrate_core::engine::convert_part;
use linode_migrate_core::findings::Finding;
use linode_migrate_core::handover::{Difference, differences, is_handed_over, is_trial_copy, undeclared};
use linode_migrate_core::rules::{Kind, Pack};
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
    source: Option<String>,
    state: State,
    changes: Vec<Difference>,
    /// The settings that only the cluster's object has, and that the manifest must add to keep them.
    pub lacking: Vec<Setting>,
    /// What `--write` has added to the manifest.
    pub added: Vec<Setting>,
    findings: Vec<Finding>,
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
struct Live {
    /// In each list, the object that manages the resource comes first, and its alias second.
    by_name: BTreeMap<String, Vec<Value>>,
    names_by_id: HashMap<String, String>,
}

/// Compares each manifest, given with its source's name, and then lists the databases that have no manifest.
/// The label `selector` limits only that list.
pub async fn compare(
    cluster: &Cluster,
    manifests: &[(&str, &Value)],
    selector: Option<&str>,
) -> anyhow::Result<Comparison> {
    let pack = &*cluster.pack;
    let final_kind = |kind| pack.succession_from(kind).map_or(kind, |succession| succession.new);
    let declared_kinds = manifests.iter().filter_map(|(_, manifest)| pack.kind_of(manifest)).map(final_kind);
    let mut live: HashMap<&Kind, Live> = HashMap::new();
    for kind in
        declared_kinds.chain(pack.successions().map(|succession| succession.new)).collect::<HashSet<_>>()
    {
        live.insert(kind, Live::read(cluster, kind, None).await?);
    }
    let (mut objects, mut matched) = (Vec::new(), HashSet::new());
    for (source, manifest) in manifests {
        let Some(kind) = pack.kind_of(manifest).map(final_kind) else { continue };
        let live_objects = live[kind].objects_for(manifest);
        matched.extend(live_objects.iter().map(|object| (kind, object.name().to_owned())));
        objects.push(Compared {
            source: Some((*source).to_owned()),
            ..Compared::of(pack, kind, manifest, &live_objects)
        });
    }
    let mut composed = 0;
    for succession in pack.successions() {
        let expected = match selector {
            Some(_) => &Live::read(cluster, succession.new, selector).await?,
            None => &live[succession.new],
        };
        for (name, live_objects) in &expected.by_name {
            // An object that a composite owns needs no manifest.
            let is_composed = live_objects
                .iter()
                .flat_map(Object::owners)
                .any(|owner| !succession.has_kind_of_owner(owner));
            if matched.contains(&(succession.new, name.clone())) {
                continue;
            }
            if is_composed {
                composed += 1;
            } else {
                objects.push(Compared::new(&live_objects[0], State::Undeclared, &succession.replace.noun));
            }
        }
    }
    Ok(Comparison { format_version: 1, objects, composed })
}

impl Live {
    async fn read(cluster: &Cluster, kind: &Kind, selector: Option<&str>) -> anyhow::Result<Self> {
        let mut live = Self::default();
        for kind in
            [kind].into_iter().chain(cluster.pack.succession_to(kind).map(|succession| succession.old))
        {
            for object in cluster.list(Collection::of(kind), selector).try_collect::<Vec<_>>().await? {
                if is_trial_copy(&object) {
                    continue;
                }
                live.names_by_id
                    .extend(object.external_name().map(|id| (id.to_owned(), object.name().to_owned())));
                let live_objects = live.by_name.entry(object.name().to_owned()).or_default();
                live_objects.insert(if is_handed_over(&object) { live_objects.len() } else { 0 }, object);
            }
        }
        Ok(live)
    }

    /// The objects with the manifest's name, or else those with its external name.
    fn objects_for(&self, manifest: &Value) -> Vec<&Value> {
        let by_id = || self.by_name.get(self.names_by_id.get(manifest.external_name()?)?);
        self.by_name.get(manifest.name()).or_else(by_id).into_iter().flatten().collect()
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

    fn of(pack: &Pack, kind: &Kind, manifest: &Value, live_objects: &[&Value]) -> Self {
        let succession = pack.succession_to(kind);
        let noun = succession.map_or("resource", |succession| &succession.replace.noun);
        let mut findings = convert_part(pack, manifest, &[]).findings;
        findings.retain(Finding::is_error);
        if !findings.is_empty() {
            return Self { findings, ..Self::new(manifest, State::Blocked, noun) };
        }
        let Some(live) = live_objects.first() else { return Self::new(manifest, State::New, noun) };
        let changes = differences(pack, manifest, live_objects);
        // Only a manifest of the new kind can lack settings: the old kind has no fields for them.
        let needed =
            succession.filter(|_| kind.is_kind_of(manifest)).map(|succession| undeclared(succession, live));
        let lacking = needed.into_iter().flatten().filter(|(at, _)| at.get(manifest).is_none());
        let state = if changes.is_empty() { State::Unchanged } else { State::Changed };
        Self {
            changes,
            lacking: lacking.map(|(path, value)| Setting { path, value }).collect(),
            ..Self::new(manifest, state, noun)
        }
    }

    fn has_difference(&self) -> bool {
        self.state != State::Unchanged || !self.lacking.is_empty()
    }

    fn lines(&self) -> Vec<String> {
        let (key, noun) = (&self.key, &self.noun);
        let verdict = match self.state {
            State::Unchanged => "no change".to_owned(),
            State::Changed => format!("applying it changes the {noun}"),
            State::New => format!("a new {noun}, as the cluster has no such object"),
            State::Undeclared => format!("no source here declares this {noun}"),
            State::Blocked => "it cannot be compared".to_owned(),
        };
        let source = self.source.as_ref().map(|source| format!(" in {source}")).unwrap_or_default();
        let show = |value: &Value| if value.is_null() { "not set".to_owned() } else { inline(value) };
        let changes = self
            .changes
            .iter()
            .map(|Difference { path, live, source }| format!("  {path}: {} -> {}", show(live), show(source)));
        let lacking = self.lacking.iter().map(|Setting { path, value }| {
            format!("  Add {path}: {}. Only the cluster has it, and a new create would lose it.", show(value))
        });
        let added =
            self.added.iter().map(|Setting { path, value }| format!("  Added {path}: {}", show(value)));
        let findings = self.findings.iter().map(|finding| format!("  {finding}"));
        [format!("{key}{source}: {verdict}")]
            .into_iter()
            .chain(changes)
            .chain(lacking)
            .chain(added)
            .chain(findings)
            .collect()
    }
}

impl Comparison {
    pub fn has_difference(&self) -> bool {
        self.objects.iter().any(Compared::has_difference)
    }

    pub fn to_text(&self) -> String {
        let mut objects: Vec<_> = self.objects.iter().collect();
        objects.sort_by_key(|compared| (compared.has_difference(), compared.state));
        let mut text: String =
            objects.iter().flat_map(|compared| compared.lines()).map(|line| one_line(&line) + "\n").collect();
        let count = |state| self.objects.iter().filter(|compared| compared.state == state).count();
        let counts = [
            (count(State::Unchanged), "unchanged"),
            (count(State::Changed), "changed"),
            (count(State::New), "new"),
            (count(State::Undeclared), "without a source"),
            (count(State::Blocked), "not compared"),
        ];
        // Always show the first count, and the others only if they are not zero.
        let parts = counts.iter().enumerate().filter(|(position, (count, _))| *position == 0 || *count > 0);
        // Writing to a string cannot fail.
        let _ = writeln!(text, "\n{}.", join(parts.map(|(_, (count, what))| format!("{count} {what}"))));
        if self.composed > 0 {
            let _ = writeln!(
                text,
                "{} database(s) of composites were not compared: Compositions are not rendered.",
                self.composed
            );
        }
        if count(State::New) > 0 && count(State::Undeclared) > 0 {
            text += "If a chart names its objects after the release, pass --release and --values as you do to Helm.\n";
        } else if count(State::Undeclared) > 0 {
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
}
