//! Breadth-first search over every interleaving.
//!
//! The controller, the migrator and the rollback each act at any time. One more run may stall for any
//! length of time between its reads, and between reading and writing. A crash needs no move of its own:
//! runs keep no state, so it is a run that never acts again.

use std::collections::HashMap;
use std::hash::Hash;
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use super::composite::can_create_another;
use super::model::{Model, Start};
use super::provider;
use super::stored::Stored;
use crate::base::names::ACCEPT;
use crate::base::{Managed, Object, PAUSED, Write, annotate, annotation_at};
use crate::engine::tests::PACK;
use crate::handover::{Actor, Move, Step, World, is_handed_over, next};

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

type Moves = Rc<Vec<(&'static str, usize)>>;

#[derive(Default)]
struct Search {
    without: Option<Safeguard>,
    /// Each with its successor's position.
    models: IndexMap<Rc<Model>, usize>,
    successors: IndexSet<Option<Stored>>,
    writes: IndexMap<String, Write>,
    external_moves: HashMap<usize, Moves>,
    decisions: HashMap<(usize, usize), Moves>,
    decisions_by_view: HashMap<(Vec<Option<Stored>>, usize, bool), Moves>,
    outcomes: HashMap<(usize, usize), usize>,
}

/// The error is the violation, and the shortest sequence of moves that causes it.
pub fn explore(start: Start, without: Option<Safeguard>) -> Result<Explored, String> {
    let mut search = Search { without, ..Search::default() };
    let first = search.first_model(start);
    let mut reached = IndexMap::from([((search.intern(first), Stalled::No), (0, ""))]);
    let (mut explored, mut checked) =
        (Explored { states: 0, hands_over: false, gives_back: false, returns: false }, 0);
    while let Some((&(model, stalled), _)) = reached.get_index(explored.states) {
        let from = explored.states;
        for (what, state) in search.moves(model, stalled) {
            explored.gives_back |= what == Move::Unclaim.describe().1;
            reached.entry(state).or_insert((from, what));
        }
        while let Some((model, _)) = search.models.get_index(checked) {
            explored.hands_over |=
                model.user_actions == 0 && model.old.as_deref().is_some_and(is_handed_over);
            explored.returns |= model.has_returned();
            let is_managed = || {
                !model.asked.deletion
                    && model.objects().any(|object| !object.is_deleting() && object.external_name().is_some())
            };
            let duplicates = start == Start::Composed
                && is_managed()
                && can_create_another(model, without != Some(Safeguard::LogicalNames));
            if let Some(violation) =
                model.find_violation().or(duplicates.then_some("a composite can create a second database"))
            {
                let last = reached.keys().position(|(model, _)| *model == checked).unwrap();
                let trail = std::iter::successors(Some(last), |at| (*at > 0).then(|| reached[*at].0));
                let mut steps: Vec<_> = trail.map(|at| reached[at].1).collect();
                steps.reverse();
                return Err(format!("{violation} after:{}", steps.join("\n  ")));
            }
            checked += 1;
        }
        explored.states += 1;
    }
    Ok(explored)
}

fn memoize<K: Hash + Eq, V: Clone>(
    search: &mut Search,
    table: fn(&mut Search) -> &mut HashMap<K, V>,
    key: K,
    compute: impl FnOnce(&mut Search) -> V,
) -> V {
    if let Some(known) = table(search).get(&key) {
        return known.clone();
    }
    let value = compute(search);
    table(search).insert(key, value.clone());
    value
}

impl Search {
    fn first_model(&mut self, start: Start) -> Model {
        let mut model = Model::new(start);
        while start == Start::Switched && !model.old.as_deref().is_some_and(is_handed_over) {
            provider::reconcile(&mut model, "MySQLv2");
            let successor = self.successors.insert_full(model.successor.clone()).0;
            if let Some((_, write)) = self.step(&model, successor, Actor::Migrator, false) {
                model.write(&write, true);
            }
        }
        model.switch_source();
        model
    }

    fn intern(&mut self, model: Model) -> usize {
        let successor = self.successors.insert_full(model.successor.clone()).0;
        self.models.insert_full(Rc::new(model), successor).0
    }

    fn model(&self, at: usize) -> Rc<Model> {
        self.models.get_index(at).unwrap().0.clone()
    }

    fn moves(&mut self, model: usize, stalled: Stalled) -> Vec<(&'static str, (usize, Stalled))> {
        let others = memoize(
            self,
            |search| &mut search.external_moves,
            model,
            |search| {
                Rc::new(
                    search
                        .model(model)
                        .external_moves(search.without)
                        .into_iter()
                        .map(|(what, next)| (what, search.intern(next)))
                        .collect(),
                )
            },
        );
        let mut moves: Vec<_> = others.iter().map(|&(what, next)| (what, (next, stalled))).collect();
        let successor = self.models[model];
        for &(what, write) in self.decide(model, successor).iter() {
            moves.push((what, (self.apply(model, write), stalled)));
        }
        match stalled {
            Stalled::No => {
                moves.push(("a slow run reads the successor", (model, Stalled::HasReadSuccessor(successor))));
            }
            Stalled::HasReadSuccessor(earlier) => {
                let decisions = self.decide(model, earlier);
                // The driver looks again before it moves the Secret.
                let uid = |at: usize| self.successors[at].as_deref().map(Object::uid);
                let moves_secret = |what| what == Move::GiveSecret.describe().1;
                let kept = decisions
                    .iter()
                    .filter(|(what, _)| !moves_secret(*what) || uid(earlier) == uid(successor));
                moves.extend(
                    kept.map(|&(_, write)| {
                        ("the slow run reads the rest", (model, Stalled::HasDecided(write)))
                    }),
                );
            }
            Stalled::HasDecided(write) => {
                moves.push(("the slow run writes", (self.apply(model, write), Stalled::No)));
            }
        }
        moves
    }

    fn apply(&mut self, model: usize, write: usize) -> usize {
        memoize(
            self,
            |search| &mut search.outcomes,
            (model, write),
            |search| {
                let mut next = Model::clone(&search.model(model));
                next.write(&search.writes[write], search.without != Some(Safeguard::ConditionalWrites));
                search.intern(next)
            },
        )
    }

    /// The writes that any actor, overdue or not, would make on seeing the model with that successor.
    fn decide(&mut self, model: usize, successor: usize) -> Moves {
        memoize(
            self,
            |search| &mut search.decisions,
            (model, successor),
            |search| {
                let model = search.model(model);
                let view = (vec![model.old.clone(), model.secret.clone()], successor, model.upgraded);
                memoize(
                    search,
                    |search| &mut search.decisions_by_view,
                    view,
                    |search| {
                        let runs = [
                            (Actor::Controller, false),
                            (Actor::Migrator, false),
                            (Actor::Migrator, true),
                            (Actor::Rollback, false),
                        ];
                        let steps: Vec<_> = runs
                            .into_iter()
                            .filter_map(|(actor, overdue)| search.step(&model, successor, actor, overdue))
                            .collect();
                        let mut moves: Vec<_> = steps
                            .into_iter()
                            .map(|(what, write)| {
                                (what, search.writes.insert_full(format!("{write:?}"), write).0)
                            })
                            .collect();
                        moves.dedup();
                        Rc::new(moves)
                    },
                )
            },
        )
    }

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
        let world = World {
            pack: &PACK,
            succession: PACK.successions().next().unwrap(),
            actor,
            old: &old,
            successor: self.successors[successor].as_deref(),
            secret: if sees_secret { model.secret.as_deref() } else { None },
            store: None,
            published: None,
            settable: &[],
            old_settable: &[],
            old_kind_rules: &[],
            helm_revisions: &[],
            earlier_secrets: &[],
            usages: &[],
            rivals: &[],
            upgraded: model.upgraded,
            crd_terminating: false,
            overdue,
        };
        let Step::Do(action, mut write) = next(&world) else { return None };
        match (self.without, &mut write) {
            (Some(Safeguard::ObserveOnly), Write::Create(successor)) => {
                successor["spec"]["managementPolicies"] = json!(["*"]);
            }
            (Some(Safeguard::FirstObservation), Write::Create(successor)) => {
                successor["metadata"]["finalizers"] = json!([]);
            }
            (Some(Safeguard::Pause), Write::Patch(_, patch)) => drop(annotation_at(PAUSED).remove(patch)),
            (Some(Safeguard::Comparison), Write::Patch(read, _)) => annotate(read, ACCEPT, None),
            (Some(Safeguard::SecretKeepsBothOwners), Write::Patch(_, patch))
                if action == Move::GiveSecret =>
            {
                patch["metadata"]["ownerReferences"].as_array_mut()?.truncate(1);
            }
            _ => {}
        }
        Some((action.describe().1, write))
    }
}
