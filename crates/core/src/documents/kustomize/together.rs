//! Parts that depend on each other change together, or stay together.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::Value;

use super::resource::Resource;
use super::spot::Spot;
use super::step::{Change, Edit, ParsedFiles};
use crate::documents::remark::under;
use crate::documents::{Context, Draft, Remark, nested, silence};
use crate::findings::registry::{HELD_BACK, KUSTOMIZE};
use crate::syntax::{Lines, ParsedYaml};

pub struct Planned {
    pub file: PathBuf,
    pub parsed: Rc<ParsedYaml>,
    pub draft: Draft,
}

/// One thing that is written in one place: a resource, a target, a patch or a replacement.
struct Part {
    new: Value,
    is_changed: bool,
    /// Where it needs a person.
    stop: Option<Remark>,
    /// None for a resource, which its file's own draft converts.
    edit: Option<Edit>,
}

struct Parts<'p> {
    parsed_files: &'p ParsedFiles<'p>,
    all: IndexMap<Spot, Part>,
    /// What each file would become by itself.
    drafts: IndexMap<PathBuf, Planned>,
    /// By their places in `all`, the parts of each change that has something to do.
    ties: Vec<Vec<usize>>,
}

pub fn settle(
    context: &Context<'_>,
    parsed_files: &ParsedFiles<'_>,
    changes: Vec<Change>,
    unconverted: &[&Path],
) -> Vec<Planned> {
    let mut parts = Parts { parsed_files, all: IndexMap::new(), drafts: IndexMap::new(), ties: Vec::new() };
    let mut tied = Vec::new();
    for Change { edits, resources, seeks } in changes {
        tied.push((edits.into_iter().map(|edit| parts.add_edit(edit)).collect::<Vec<_>>(), resources, seeks));
    }
    let mut elsewhere = None;
    for (mut members, mut resources, seeks) in tied {
        if !members.iter().any(|at| parts.all[*at].is_changed || parts.all[*at].stop.is_some()) {
            continue;
        }
        for selector in seeks {
            let all = elsewhere.get_or_insert_with(|| managed_in(context, parsed_files, unconverted)).iter();
            resources
                .extend(all.filter(|it| selector.selects(&it.value, &it.names)).map(|it| it.origin.clone()));
        }
        members.extend(resources.into_iter().filter_map(|spot| parts.add_resource(spot)));
        parts.ties.push(members);
    }
    // Holding one part back changes what is edited in its file, and so what can be.
    let mut uneditable = HashSet::new();
    loop {
        let planned = parts.plan(&parts.held(&uneditable));
        let fails = |it: &&Planned| {
            it.draft.documents != it.parsed.documents && it.parsed.edited(&it.draft.documents).is_none()
        };
        let known = uneditable.len();
        uneditable.extend(planned.iter().filter(fails).map(|it| it.file.clone()));
        if uneditable.len() == known {
            return planned;
        }
    }
}

fn managed_in(context: &Context<'_>, parsed_files: &ParsedFiles<'_>, files: &[&Path]) -> Vec<Rc<Resource>> {
    let mut resources = Vec::new();
    for (file, parsed) in files.iter().filter_map(|file| Some((file, parsed_files.get(file)?))) {
        for (index, document) in parsed.documents.iter().enumerate() {
            for (at, _) in nested::managed(context, document) {
                let origin = Spot::root(file, index).inner(&nested::object_around(document, &at));
                resources.extend(at.get(document).map(|object| Resource::new(origin, object.clone())));
            }
        }
    }
    resources
}

impl Parts<'_> {
    fn file(&mut self, file: &Path) -> Option<&Planned> {
        let parsed = self.parsed_files.get(file)?;
        let plan = || Planned { file: file.to_owned(), draft: self.parsed_files.disk.draft(&parsed), parsed };
        Some(self.drafts.entry(file.to_owned()).or_insert_with(plan))
    }

    fn add_edit(&mut self, mut edit: Edit) -> usize {
        let Spot { file, document, at } = edit.spot.clone();
        let mut is_changed = false;
        if let Some(Planned { parsed, .. }) = self.file(&file) {
            let old = at.get(&parsed.documents[document]).unwrap_or(&Value::Null);
            let mut remarks = under(&at, std::mem::take(&mut edit.remarks));
            let silenced = silence::take(&mut remarks, parsed, document);
            if silenced.iter().any(|remark| !remark.is_aside && !remark.blocks()) {
                edit.value = old.clone();
                remarks.iter_mut().for_each(silence::leave);
            }
            (is_changed, edit.remarks) = (edit.value != *old, remarks);
        }
        let stop = edit.remarks.iter().find(|remark| remark.blocks()).cloned();
        let Some((index, _, earlier)) = self.all.get_full_mut(&edit.spot) else {
            let part = Part { new: edit.value.clone(), is_changed, stop, edit: None };
            return self.all.insert_full(edit.spot.clone(), Part { edit: Some(edit), ..part }).0;
        };
        if earlier.new != edit.value {
            let message = "This patch serves several targets, which need different changes.";
            edit.remarks.push(KUSTOMIZE.finding(at, message, "Give each target a copy of its own.").into());
        }
        earlier.stop =
            earlier.stop.take().or_else(|| edit.remarks.iter().find(|remark| remark.blocks()).cloned());
        if let Some(first) = &mut earlier.edit {
            first.remarks.extend(edit.remarks);
            first.is_understood |= edit.is_understood;
        }
        index
    }

    /// None for one that has nothing to convert, and so suits every patch as it is.
    fn add_resource(&mut self, spot: Spot) -> Option<usize> {
        if let Some(index) = self.all.get_index_of(&spot) {
            return Some(index);
        }
        let Planned { parsed, draft, .. } = self.file(&spot.file)?;
        let new = spot.at.get(&draft.documents[spot.document])?.clone();
        let is_changed = spot.at.get(&parsed.documents[spot.document]) != Some(&new);
        let left =
            draft.left.iter().filter(|(document, _)| *document == spot.document).map(|(_, remark)| remark);
        let stop = draft.remarks[spot.document]
            .iter()
            .filter(|remark| remark.blocks())
            .chain(left)
            .find(|it| it.is_under(&spot.at));
        let stop = stop.cloned();
        (is_changed || stop.is_some())
            .then(|| self.all.insert_full(spot, Part { new, is_changed, stop, edit: None }).0)
    }

    /// Why a part cannot change, as the end of a sentence, and what to do about it.
    fn obstacle(&self, index: usize, uneditable: &HashSet<PathBuf>) -> Option<(String, &'static str)> {
        let (disk, (spot, part)) = (self.parsed_files.disk, self.all.get_index(index)?);
        let (why, fix) = match &part.stop {
            _ if part.stop.is_none() && !part.is_changed => return None,
            _ if !disk.is_input(&spot.file) => {
                ("is not among the inputs", "Run the command on a directory that holds both.")
            }
            Some(_) => ("needs a person", "Settle that, and run again."),
            None if uneditable.contains(&spot.file) => {
                ("cannot be edited in place", "Make the listed changes by hand.")
            }
            None => return None,
        };
        let line = self.parsed_files.get(&spot.file).map(|parsed| {
            let (at, within) =
                part.stop.as_ref().map_or((&spot.at, None), |it| (&it.finding.path, it.within.as_ref()));
            format!(":{}", Lines::of(&parsed.text).number_at(parsed.place(spot.document, at, within).start))
        });
        Some((format!("{}{}, which {why}", disk.name(&spot.file), line.unwrap_or_default()), fix))
    }

    /// Each part that must stay, with the obstacle that it depends on.
    fn held(&self, uneditable: &HashSet<PathBuf>) -> HashMap<usize, (String, &'static str)> {
        let mut ties_of: HashMap<usize, Vec<usize>> = HashMap::new();
        for (tie, members) in self.ties.iter().enumerate() {
            for member in members {
                ties_of.entry(*member).or_default().push(tie);
            }
        }
        let obstacles =
            (0..self.all.len()).filter_map(|index| Some((index, self.obstacle(index, uneditable)?)));
        let mut waiting: Vec<_> = obstacles.rev().collect();
        let (mut held, mut followed) = (waiting.iter().cloned().collect::<HashMap<_, _>>(), HashSet::new());
        while let Some((index, obstacle)) = waiting.pop() {
            let ties = ties_of.get(&index).into_iter().flatten().filter(|tie| followed.insert(**tie));
            for member in ties.flat_map(|tie| &self.ties[*tie]) {
                waiting.push((*member, held.entry(*member).or_insert_with(|| obstacle.clone()).clone()));
            }
        }
        held
    }

    fn plan(&self, held: &HashMap<usize, (String, &'static str)>) -> Vec<Planned> {
        let mut drafts: IndexMap<_, _> =
            self.drafts.iter().map(|(file, it)| (file, it.draft.clone())).collect();
        for (index, (Spot { file, document, at }, part)) in self.all.iter().enumerate() {
            let (Some(draft), Some(parsed)) = (drafts.get_mut(file), self.parsed_files.get(file)) else {
                continue;
            };
            let (value, remarks) = (&mut draft.documents[*document], &mut draft.remarks[*document]);
            if let Some(edit) = &part.edit {
                remarks.retain(|remark| !remark.is_under(at));
                remarks.extend(edit.remarks.iter().map(|it| Remark { fixable: !it.is_aside, ..it.clone() }));
                draft.understood.extend(edit.is_understood.then(|| (*document, at.clone())));
                at.set(value, part.new.clone());
            }
            let Some((obstacle, fix)) = held.get(&index) else { continue };
            at.set(value, at.get(&parsed.documents[*document]).cloned().unwrap_or_default());
            remarks.iter_mut().filter(|remark| remark.is_under(at)).for_each(|remark| remark.fixable = false);
            let first = remarks.iter().find(|remark| remark.is_under(at) && !remark.is_aside);
            if let Some(first) = first.filter(|_| part.stop.is_none()) {
                let message = format!("This is left unchanged: Kustomize ties it to {obstacle}.");
                let finding = HELD_BACK.finding(first.finding.path.clone(), message, *fix);
                remarks.push(Remark { finding, ..first.clone() });
            }
        }
        let planned = drafts.into_iter().filter(|(file, _)| self.parsed_files.disk.is_input(file));
        planned
            .map(|(file, draft)| Planned {
                file: file.clone(),
                parsed: self.drafts[file].parsed.clone(),
                draft,
            })
            .collect()
    }
}
