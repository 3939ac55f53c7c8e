//! What a seed stands for: a tool, a first manifest, and edits between the window's steps.

use std::fmt;

use fastrand::Rng;
use harness::{merged, mysql_v2_with_window};
use serde_json::{Value, json};

use super::tools::Tool;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Round {
    Edits,
    Install,
    Upgrade,
    Recover,
    Migrate,
    /// A downgrade and a second upgrade. In between, some databases are rolled back.
    SecondAttempt,
    SwitchAll,
    Finish,
    RevertAll,
}

pub const WINDOW: [Round; 15] = {
    use Round::*;
    [
        Edits,
        Install,
        Edits,
        Upgrade,
        Edits,
        Recover,
        Migrate,
        Edits,
        Edits,
        SecondAttempt,
        Edits,
        Edits,
        SwitchAll,
        Finish,
        RevertAll,
    ]
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Type,
    Size,
    NoSize,
    AddAddress,
    RemoveAddress,
    ReplaceAddress,
    Window,
    NoWindow,
    InitialSize,
    InitialAllowList,
    NothingInitial,
    ToggleObserveOnly,
    ToggleLateInitialization,
    ToggleOrphan,
    TogglePause,
    Secret,
}

const CHANGES: [Change; 17] = {
    use Change::*;
    [
        Type,
        Size,
        AddAddress,
        RemoveAddress,
        ReplaceAddress,
        Window,
        Type,
        NoSize,
        NoWindow,
        InitialSize,
        InitialAllowList,
        NothingInitial,
        ToggleObserveOnly,
        ToggleLateInitialization,
        ToggleOrphan,
        TogglePause,
        Secret,
    ]
};
/// The first of [`CHANGES`] can be made at Linode too.
const AT_LINODE: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    /// The manifest is changed and delivered.
    InSource(Change),
    Redeliver,
    /// From the old kind to the new, or back.
    SwitchKind(Option<Change>),
    /// A merge patch of the object that the source declares.
    ByHand(Change),
    /// The same of the successor, if there is one.
    ByHandOnSuccessor(Change),
    AtLinode(Change),
    /// The old object is deleted past its protection, and `recover` keeps the database. Only as the first edit, since
    /// one that is pending would stop `recover` as it stops `migrate`.
    DeleteOldObject,
    /// `rollback` gives the database back, and `migrate` hands it over again.
    RollBack,
}

/// What the database has before the first edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Declares(Change),
    /// Settings that the old kind cannot name.
    PrivateNetwork,
    EngineConfiguration,
    /// As a chart renders it when the value is unset.
    EmptyExternalName,
}

#[derive(Clone)]
pub struct History {
    pub seed: u64,
    pub tool: Tool,
    pub start: Vec<Start>,
    /// By the position in [`WINDOW`].
    pub edits: Vec<(usize, Edit)>,
}

impl History {
    pub fn draw(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let tool = rng.choice(Tool::ALL).unwrap();
        let declared =
            [Change::Size, Change::AddAddress, Change::Window, Change::InitialSize, Change::InitialAllowList];
        let mut start = Vec::from(declared.map(Start::Declares));
        start.extend([
            Start::Declares(Change::ToggleLateInitialization),
            Start::PrivateNetwork,
            Start::EngineConfiguration,
        ]);
        start.extend(tool.is_client_side_helm().then_some(Start::EmptyExternalName));
        start.retain(|_| rng.u8(..3) == 0);
        let migrate = WINDOW.iter().position(|round| *round == Round::Migrate).unwrap();
        let mut edits = Vec::new();
        for (position, round) in WINDOW.iter().enumerate() {
            let change = rng.choice(CHANGES).unwrap();
            let edit = match (round, rng.u8(..16)) {
                (Round::Recover, 0..=3) if tool != Tool::Composite && edits.is_empty() => {
                    Edit::DeleteOldObject
                }
                (Round::SecondAttempt, 0..=4) => Edit::RollBack,
                (Round::Edits, 0..=3) => Edit::InSource(change),
                (Round::Edits, 4) => Edit::Redeliver,
                (Round::Edits, 5..=6) => Edit::ByHand(change),
                (Round::Edits, 7..=8) => Edit::ByHandOnSuccessor(change),
                (Round::Edits, 9) => Edit::AtLinode(CHANGES[rng.usize(..AT_LINODE)]),
                (Round::Edits, 10..=12) if position > migrate => Edit::SwitchKind(None),
                (Round::Edits, 13..) if position > migrate => Edit::SwitchKind(Some(change)),
                _ => continue,
            };
            edits.push((position, edit));
        }
        Self { seed, tool, start, edits }
    }

    /// In the new kind's terms.
    pub fn first_manifest(&self, name: &str) -> Value {
        let mut manifest = mysql_v2_with_window(name, "null");
        for start in &self.start {
            manifest = match start {
                Start::Declares(change) => {
                    merged(manifest.clone(), &change.patch(&manifest, WINDOW.len()).to_string())
                }
                Start::EmptyExternalName => {
                    merged(manifest, "metadata: {annotations: {crossplane.io/external-name: ''}}")
                }
                Start::PrivateNetwork | Start::EngineConfiguration => manifest,
            };
        }
        manifest
    }

    pub fn up_to(&self, round: usize) -> Self {
        Self { edits: self.edits.iter().filter(|edit| edit.0 <= round).copied().collect(), ..self.clone() }
    }

    /// Each choice of up to three of its parts, and each that lacks one part. The shortest come first.
    pub fn shorter(&self) -> Vec<Self> {
        let parts = self.start.len() + self.edits.len();
        let size = |kept: &u32| kept.count_ones() as usize;
        let mut choices: Vec<_> =
            (0..1_u32 << parts).filter(|kept| size(kept) <= 3 || size(kept) + 1 == parts).collect();
        choices.sort_by_key(size);
        let shortened = |kept: u32| {
            let (mut history, mut bits) = (self.clone(), (0..).map(|part| kept >> part & 1 == 1));
            history.start.retain(|_| bits.next().unwrap());
            history.edits.retain(|_| bits.next().unwrap());
            history
        };
        choices.into_iter().map(shortened).collect()
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "seed {}, {:?}, {:?}:", self.seed, self.tool, self.start)?;
        let last = self.edits.last().map_or(0, |edit| edit.0 + 1);
        for (position, round) in WINDOW.iter().enumerate().take(last) {
            for (_, edit) in self.edits.iter().filter(|edit| edit.0 == position) {
                write!(f, " {edit:?};")?;
            }
            if *round != Round::Edits {
                write!(f, " [{round:?}]")?;
            }
        }
        Ok(())
    }
}

impl Change {
    /// The merge patch that makes this change to `object`. Each round has values of its own.
    pub fn patch(self, object: &Value, round: usize) -> Value {
        let (spec, address) = (&object["spec"], json!(format!("192.0.2.{round}/32")));
        let mut addresses = spec["forProvider"]["allowList"].as_array().cloned().unwrap_or_default();
        addresses.sort_by_key(Value::to_string);
        let kept = addresses.get(1..).unwrap_or_default();
        let toggled = |key: &str, value: Value| json!({"spec": {key: (spec[key] != value).then_some(value)}});
        let other_size = |section: &str| if spec[section]["clusterSize"] == 3 { 2 } else { 3 };
        let setting = |name: &str, value: Value| json!({"spec": {"forProvider": {name: value}}});
        // The API server refuses a server-side apply that empties the map, so the label stays in it.
        let initial = |mut settings: Value| {
            settings["label"] = object["metadata"]["name"].clone();
            json!({"spec": {"initProvider": settings}})
        };
        match self {
            Self::Type => setting("type", format!("g6-standard-{round}").into()),
            Self::Size => setting("clusterSize", other_size("forProvider").into()),
            Self::NoSize => setting("clusterSize", Value::Null),
            Self::AddAddress => setting("allowList", [&addresses[..], &[address]].concat().into()),
            Self::RemoveAddress => setting("allowList", json!((!kept.is_empty()).then_some(kept))),
            Self::ReplaceAddress => setting("allowList", [kept, &[address]].concat().into()),
            Self::Window => {
                let window = json!({"dayOfWeek": round % 7 + 1, "duration": 2, "frequency": "weekly", "hourOfDay": round});
                setting("updates", json!([window]))
            }
            Self::NoWindow => setting("updates", Value::Null),
            Self::InitialSize => initial(json!({"clusterSize": other_size("initProvider")})),
            Self::InitialAllowList => initial(json!({"allowList": [format!("198.51.100.{round}/32")]})),
            Self::NothingInitial => initial(json!({"clusterSize": null, "allowList": null})),
            Self::ToggleObserveOnly => toggled("managementPolicies", json!(["Observe"])),
            Self::ToggleLateInitialization => {
                toggled("managementPolicies", json!(["Observe", "Create", "Update", "Delete"]))
            }
            Self::ToggleOrphan => toggled("deletionPolicy", json!("Orphan")),
            Self::TogglePause => {
                let pause =
                    object["metadata"]["annotations"]["crossplane.io/paused"].is_null().then_some("true");
                json!({"metadata": {"annotations": {"crossplane.io/paused": pause}}})
            }
            Self::Secret => {
                let name = format!("{}-{round}", object["metadata"]["name"].as_str().unwrap());
                json!({"spec": {"writeConnectionSecretToRef": {"name": name}}})
            }
        }
    }
}
