//! Breadth-first search over every interleaving.
//!
//! The controller, the migrator and the rollback each act at any time. One more run may stall for any
//! length of time between its reads, and between reading and writing. A crash needs no move of its own:
//! runs keep no state, so it is a run that never acts again.

use std::collections::HashMap;
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use super::composite::can_create_another;
use super::model::{Model, Start};
use super::provider;
use super::stored::Stored;
use crate::base::names::ACCEPT;
use crate::base::{Managed, Object, PAUSED, Write, annotate, annotation_location};
use crate::engine::tests::PACK;
use crate::handover::{Actor, HandoverInput, Move, Step, is_handed_over, next};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safeguard {
    ObserveOnly,
    SecretMoves,
    SecretKeepsBothOwners,
    Pause,
    Comparison,
    ConditionalWrites,
    DeletionProtection,
    LogicalNames,
    FirstObservation,
}

pub struct Explored {
    pub states: usize,
    /// With no help from a user, the old object can become an alias.
    pub hands_over: bool,
    /// Control can go back to it.
    pub gives_back: bool,
    /// A source that has switched kind can go back.
    pub returns: bool,
}

/// The numbers are positions in the [`Search`]'s tables.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Stalled {
    No,
    HasReadSuccessor(usize),
    HasDecided(usize),
}

/// A node of the search: a model's position, and how far the slow run has got.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct State {
    model: usize,
    stalled: Stalled,
}

/// How the search first reached a state.
struct Arrival {
    /// The position of the state before.
    from: usize,
    what: &'static str,
}

/// Everything that a run's decision depends on.
#[derive(PartialEq, Eq, Hash)]
struct View {
    old: Option<Stored>,
    secret: Option<Stored>,
    successor: usize,
    upgraded: bool,
}

/// Each move's description, with the position of the model that it leads to or of the write that it makes.
type Moves = Rc<Vec<(&'static str, usize)>>;

/// Tables that give each distinct model, successor and write a position, and caches of what follows from them.
#[derive(Default)]
struct Search {
    without: Option<Safeguard>,
    /// Each model, with its successor's position.
    models: IndexMap<Rc<Model>, usize>,
    successors: IndexSet<Option<Stored>>,
    writes: IndexMap<String, Write>,
    external_moves_by_model: HashMap<usize, Moves>,
    /// By model and successor.
    decisions: HashMap<(usize, usize), Moves>,
    decisions_by_view: HashMap<View, Moves>,
    /// The resulting model, by model and write.
    outcomes: HashMap<(usize, usize), usize>,
}

/// Visits every state that can follow from `start`. The error is a violation, and the shortest sequence of moves that
/// causes it.
pub fn explore(start: Start, without: Option<Safeguard>) -> Result<Explored, String> {
    let mut search = Search { without, ..Search::default() };
    let first_model = search.first_model(start);
    let first_state = State { model: search.intern(first_model), stalled: Stalled::No };
    // This is also the queue: `explored.states` is the position of the next state to expand.
    let mut reached = IndexMap::from([(first_state, Arrival { from: 0, what: "" })]);
    let mut explored = Explored { states: 0, hands_over: false, gives_back: false, returns: false };
    let mut checked_models = 0;
    while let Some((&state, _)) = reached.get_index(explored.states) {
        for (what, next_state) in search.moves(state) {
            explored.gives_back |= what == description(&Move::RestoreOldObject);
            reached.entry(next_state).or_insert(Arrival { from: explored.states, what });
        }
        while let Some((model, _)) = search.models.get_index(checked_models) {
            explored.hands_over |=
                model.user_actions == 0 && model.old.as_deref().is_some_and(is_handed_over);
            explored.returns |= model.has_returned();
            if let Some(violation) = violation_in(model, without) {
                let steps = steps_to(checked_models, &reached);
                return Err(format!("{violation} after:{}", steps.join("\n  ")));
            }
            checked_models += 1;
        }
        explored.states += 1;
    }
    Ok(explored)
}

fn description(action: &Move) -> &'static str {
    (action.description()) as _
}

fn violation_in(model: &Model, without: Option<Safeguard>) -> Option<&'static str> {
    if let Some(violation) = model.find_violation() {
        return Some(violation);
    }
    if model.start != Start::Composed || model.asked.deletion {
        return None;
    }
    let is_managed = model.objects().any(|object| !object.is_deleting() && object.external_name().is_some());
    let knows_logical_names = without != Some(Safeguard::LogicalNames);
    (is_managed && can_create_another(model, knows_logical_names))
        .then_some("a composite can create a second database")
}

/// The moves from the start to the first state that has this model.
fn steps_to(model: usize, reached: &IndexMap<State, Arrival>) -> Vec<&'static str> {
    let mut position = reached.keys().position(|state| state.model == model).unwrap();
    let mut steps = vec![reached[position].what];
    while position > 0 {
        position = reached[position].from;
        steps.push(reached[position].what);
    }
    steps.reverse();
    steps
}

impl Search {
    fn first_model(&mut self, start: Start) -> Model {
        let mut model = Model::new(start);
        while start == Start::Switched && !model.old.as_deref().is_some_and(is_handed_over) {
            provider::reconcile(&mut model, "MySQLv2");
            let (successor, _) = self.successors.insert_full(model.successor.clone());
            let overdue = false;
            if let Some((_, write)) = self.step(&model, successor, Actor::Migrator, overdue) {
                let conditional = true;
                model.write(&write, conditional);
            }
        }
        model.switch_source();
        model
    }

    /// The model's position, after adding the model to the table if it is new.
    fn intern(&mut self, model: Model) -> usize {
        let (successor, _) = self.successors.insert_full(model.successor.clone());
        let (position, _) = self.models.insert_full(Rc::new(model), successor);
        position
    }

    fn model(&self, position: usize) -> Rc<Model> {
        let (model, _) = self.models.get_index(position).unwrap();
        Rc::clone(model)
    }

    /// Every move from this state, with the state that it leads to.
    fn moves(&mut self, State { model, stalled }: State) -> Vec<(&'static str, State)> {
        let mut moves = Vec::new();
        for &(what, next_model) in self.external_moves(model).iter() {
            moves.push((what, State { model: next_model, stalled }));
        }
        let successor = self.models[model];
        for &(what, write) in self.decide(model, successor).iter() {
            moves.push((what, State { model: self.apply(model, write), stalled }));
        }
        match stalled {
            Stalled::No => {
                let stalled = Stalled::HasReadSuccessor(successor);
                moves.push(("a slow run reads the successor", State { model, stalled }));
            }
            Stalled::HasReadSuccessor(earlier) => {
                for &(what, write) in self.decide(model, earlier).iter() {
                    // The driver reads the successor again before it moves the Secret, and so notices a new UID.
                    if what == description(&Move::GiveSecret)
                        && self.successor_uid(earlier) != self.successor_uid(successor)
                    {
                        continue;
                    }
                    moves.push((
                        "the slow run reads the rest",
                        State { model, stalled: Stalled::HasDecided(write) },
                    ));
                }
            }
            Stalled::HasDecided(write) => {
                moves.push((
                    "the slow run writes",
                    State { model: self.apply(model, write), stalled: Stalled::No },
                ));
            }
        }
        moves
    }

    fn successor_uid(&self, position: usize) -> Option<&str> {
        self.successors[position].as_deref().map(Object::uid)
    }

    /// The moves of the providers, the garbage collector and the users.
    fn external_moves(&mut self, model: usize) -> Moves {
        if let Some(moves) = self.external_moves_by_model.get(&model) {
            return Rc::clone(moves);
        }
        let mut moves = Vec::new();
        for (what, next_model) in self.model(model).external_moves(self.without) {
            moves.push((what, self.intern(next_model)));
        }
        let moves = Rc::new(moves);
        self.external_moves_by_model.insert(model, Rc::clone(&moves));
        moves
    }

    /// The position of the model that results from the write.
    fn apply(&mut self, model: usize, write: usize) -> usize {
        if let Some(&outcome) = self.outcomes.get(&(model, write)) {
            return outcome;
        }
        let mut next_model = Model::clone(&self.model(model));
        let conditional = self.without != Some(Safeguard::ConditionalWrites);
        next_model.write(&self.writes[write], conditional);
        let outcome = self.intern(next_model);
        self.outcomes.insert((model, write), outcome);
        outcome
    }

    /// The writes that any actor, overdue or not, would make on seeing the model with that successor.
    fn decide(&mut self, model: usize, successor: usize) -> Moves {
        if let Some(moves) = self.decisions.get(&(model, successor)) {
            return Rc::clone(moves);
        }
        let moves = self.decide_by_view(&self.model(model), successor);
        self.decisions.insert((model, successor), Rc::clone(&moves));
        moves
    }

    /// Does the work of `decide`, once for all models that look the same to a run.
    fn decide_by_view(&mut self, model: &Model, successor: usize) -> Moves {
        let view = View {
            old: model.old.clone(),
            secret: model.secret.clone(),
            successor,
            upgraded: model.upgraded,
        };
        if let Some(moves) = self.decisions_by_view.get(&view) {
            return Rc::clone(moves);
        }
        let mut moves = Vec::new();
        for (actor, overdue) in [
            (Actor::Controller, false),
            (Actor::Migrator, false),
            (Actor::Migrator, true),
            (Actor::Rollback, false),
        ] {
            if let Some((what, write)) = self.step(model, successor, actor, overdue) {
                let (position, _) = self.writes.insert_full(format!("{write:?}"), write);
                moves.push((what, position));
            }
        }
        moves.dedup();
        let moves = Rc::new(moves);
        self.decisions_by_view.insert(view, Rc::clone(&moves));
        moves
    }

    /// The actor's next write and its description, with the safeguard `without` taken out. None if it would not write.
    fn step(
        &self,
        model: &Model,
        successor: usize,
        actor: Actor,
        overdue: bool,
    ) -> Option<(&'static str, Write)> {
        let mut old = model.old.as_deref()?.clone();
        if self.without == Some(Safeguard::Comparison) {
            annotate(&mut old, ACCEPT, Some("spec-differs"));
        }
        let sees_secret = actor != Actor::Controller && self.without != Some(Safeguard::SecretMoves);
        let world = HandoverInput {
            pack: &PACK,
            succession: PACK.successions().next().unwrap(),
            actor,
            old: &old,
            successor: self.successors[successor].as_deref(),
            secret: if sees_secret { model.secret.as_deref() } else { None },
            store: None,
            published_secret: None,
            new_kind_settings: &[],
            old_kind_settings: &[],
            admission_rules_for_old_kind: &[],
            helm_revisions: &[],
            earlier_secrets: &[],
            usages: &[],
            objects_with_same_id: &[],
            is_provider_upgraded: model.upgraded,
            crd_terminating: false,
            observation_timed_out: overdue,
        };
        let Step::Do(action, mut write) = next(&world) else { return None };
        match (self.without, &mut write) {
            (Some(Safeguard::ObserveOnly), Write::Create(successor)) => {
                successor["spec"]["managementPolicies"] = json!(["*"]);
            }
            (Some(Safeguard::FirstObservation), Write::Create(successor)) => {
                successor["metadata"]["finalizers"] = json!([]);
            }
            (Some(Safeguard::Pause), Write::Patch(_, patch)) => {
                drop(annotation_location(PAUSED).remove(patch));
            }
            (Some(Safeguard::Comparison), Write::Patch(read, _)) => annotate(read, ACCEPT, None),
            (Some(Safeguard::SecretKeepsBothOwners), Write::Patch(_, patch))
                if action == Move::GiveSecret =>
            {
                patch["metadata"]["ownerReferences"].as_array_mut()?.truncate(1);
            }
            _ => {}
        }
        Some((description(&action), write))
    }
}
