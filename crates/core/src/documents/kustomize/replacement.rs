//! Replacements, which copy a value from one resource to others, and whatever else names a kind and a field.

use std::ptr;

use serde_json::Value;

use super::reach::Reach;
use super::step::{Change, Edit, Step};
use crate::base::{FieldPath, Location, text};
use crate::documents::effect::{self, Effect, Impact, without_transform};
use crate::documents::remark::under;
use crate::documents::{Context, Remark, paths};
use crate::findings::Severity;

/// A path in a step, and what conversion does to the field that it leads to.
struct Field<'a> {
    at: Location,
    effect: Option<Effect<'a>>,
    /// The path can follow: it does so in every selected resource, and takes the whole value.
    can_follow: bool,
}

struct Work<'s, 'a> {
    context: &'s Context<'a>,
    step: &'s Step,
    value: Value,
    remarks: Vec<Remark>,
    change: Change,
    reaches: Vec<Reach<'s, 'a>>,
}

pub fn convert(context: &Context<'_>, step: &Step) -> Change {
    let mut work = Work::on(context, step);
    let source = Location::from_keys(&["source"]);
    let mut fields = work.select(&source, vec![source.key("fieldPath")], &step.written["source"]);
    let mut gone = Vec::new();
    for (at, target) in paths::entries(&step.written, "targets") {
        for (place, _) in paths::entries(target, "reject") {
            work.select(&paths::joined(&at, &place), Vec::new(), &Value::Null);
        }
        let places = paths::entries(target, "fieldPaths").map(|(place, _)| paths::joined(&at, &place));
        let is_removed =
            |it: &Field<'_>| it.effect.as_ref().is_some_and(|it| matches!(it.impact, Impact::Removed(_)));
        let (removed, kept): (Vec<_>, Vec<_>) =
            work.select(&at.key("select"), places.collect(), target).into_iter().partition(is_removed);
        // Kustomize takes a target without paths to mean `metadata.name`.
        let can_go = !kept.is_empty() && removed.iter().all(|field| field.can_follow);
        if can_go { &mut gone } else { &mut fields }.extend(removed);
        fields.extend(kept);
    }
    let agree =
        fields.iter().all(|it| it.can_follow && changes_alike(fields[0].effect.as_ref(), it.effect.as_ref()));
    for field in fields {
        work.follow(field, agree);
    }
    for Field { at, effect, .. } in gone.into_iter().rev() {
        let path = at.get(&step.written);
        if let Some(Value::Array(list)) = at.parent().get_mut(&mut work.value) {
            list.retain(|other| Some(other) != path);
        }
        work.remarks.extend(effect.map(|it| it.finding(Severity::Warning, at, it.advice()).into()));
    }
    work.finish("In a Kustomize replacement")
}

pub fn convert_selector(context: &Context<'_>, step: &Step) -> Change {
    let mut work = Work::on(context, step);
    let whole = if step.written["objref"].is_object() {
        Location::from_keys(&["objref"])
    } else {
        Location::default()
    };
    let places = [&["path"][..], &["fieldref", "fieldpath"], &["fieldref", "fieldPath"]];
    let places = places.iter().map(|keys| FieldPath::from_keys(keys).anchor());
    for field in work.select(&whole, places.collect(), &Value::Null) {
        work.follow(field, false);
    }
    work.finish("In a Kustomize setting")
}

/// Whether a value that suited both fields still does.
fn changes_alike(one: Option<&Effect<'_>>, other: Option<&Effect<'_>>) -> bool {
    let keeps_value = |effect: Option<&Effect<'_>>| {
        effect.is_none_or(|effect| effect.is_cosmetic() || matches!(effect.impact, Impact::Moved))
    };
    let is_same = |(one, other): (&Effect<'_>, &Effect<'_>)| match (&one.impact, &other.impact) {
        (Impact::Renamed(one), Impact::Renamed(other)) => one == other,
        (Impact::Member { member, was, .. }, Impact::Member { member: other, was: other_was, .. }) => {
            ptr::eq(*member, *other) && was == other_was
        }
        (Impact::Rewritten(_), Impact::Rewritten(_)) => ptr::eq(one.change.rule, other.change.rule),
        (Impact::Holds, Impact::Holds) => {
            ptr::eq(one.change.rule, other.change.rule) && one.old_path.last() == other.old_path.last()
        }
        _ => false,
    };
    (keeps_value(one) && keeps_value(other)) || one.zip(other).is_some_and(is_same)
}

impl<'s, 'a> Work<'s, 'a> {
    fn on(context: &'s Context<'a>, step: &'s Step) -> Self {
        let (value, change) = (step.written.clone(), Change::default());
        Self { context, step, value, remarks: Vec::new(), change, reaches: Vec::new() }
    }

    /// Converts the selector at `at`, and looks up the paths at `places`. `holder` has their options.
    fn select(&mut self, at: &Location, places: Vec<Location>, holder: &Value) -> Vec<Field<'a>> {
        let (context, step) = (self.context, self.step);
        let resources: Vec<_> = step.applications.iter().map(|application| &*application.before).collect();
        let Some(selector) = at.get_mut(&mut self.value) else { return Vec::new() };
        let (reach, remarks) = Reach::follow(context, step.sight, &resources, selector, &mut self.change);
        self.remarks.extend(under(at, remarks));
        let field = |at: Location| {
            let path =
                paths::from_segments(at.get(&step.written).map_or("", text).split(['.', '/', '[', ']']));
            let mut owners =
                reach.owners(context, &path).into_iter().filter(|(depth, _)| *depth < path.len());
            let effect = owners.find_map(|(depth, kind)| {
                Some(effect::of(context.pack, kind, &path[depth..])?.inside(&path[..depth]))
            });
            let moves_everywhere = effect.as_ref().filter(|effect| effect.moves()).is_none_or(|effect| {
                reach.selected.iter().all(|it| {
                    let is_gone = matches!(effect.impact, Impact::Removed(_));
                    let follows = |new| {
                        is_gone || paths::count(&path, &it.value) <= paths::count(&effect.new_path, new)
                    };
                    it.converted(context).map_or(true, follows)
                })
            });
            let can_follow =
                effect.is_none() || (moves_everywhere && holder["options"]["delimiter"].is_null());
            Field { at, effect, can_follow }
        };
        let fields = places.into_iter().map(field).collect();
        self.reaches.push(reach);
        fields
    }

    fn follow(&mut self, Field { at, effect, .. }: Field<'_>, all_agree: bool) {
        let Some(effect) = effect else { return };
        if !all_agree {
            self.remarks.extend(without_transform(self.context, &effect, at).map(Remark::from));
        } else if effect.moves() {
            let written = at.get(&self.value).map_or("", text);
            let path = paths::respell(written, '.', &effect.old_path, &effect.new_path);
            self.remarks.push(effect.finding(Severity::Note, at.clone(), format!("Write `{path}`.")).into());
            at.set(&mut self.value, path.into());
        }
    }

    fn finish(mut self, title: &str) -> Change {
        self.reaches.iter().for_each(|reach| reach.limit(self.context, &mut self.remarks));
        let remarks = self.remarks.into_iter().map(|remark| remark.about(title)).collect();
        let is_understood = self.reaches.iter().any(|reach| !reach.kinds.is_empty());
        self.change.edits.push(Edit {
            spot: self.step.spot.clone(),
            value: self.value,
            remarks,
            is_understood,
        });
        self.change
    }
}
