//! A simulated function-patch-and-transform: the patches and transforms that the tests use.

use regex::Regex;
use serde_json::{Map, Value, json};

pub struct Rendered {
    /// By logical name.
    pub resources: Map<String, Value>,
    /// What patches and connection details gave to the composite and the environment.
    pub outputs: Value,
}

/// `source` stands for both the composite and the environment. `observed` is keyed by logical name.
pub fn render(composition: &Value, source: &Value, observed: &Value) -> Rendered {
    let spec = &composition["spec"];
    let mut rendered = Rendered { resources: Map::new(), outputs: json!({}) };
    for input in list(&spec["pipeline"]).iter().map(|step| &step["input"]).chain([spec]) {
        for resource in list(&input["resources"]) {
            let name = text(&resource["name"]);
            let mut desired = resource.get("base").unwrap_or_else(|| &rendered.resources[name]).clone();
            for patch in list(&resource["patches"]).iter().flat_map(|patch| expand(input, patch)) {
                if text(&patch["type"]).contains("To") {
                    apply(patch, &observed[name], &mut rendered.outputs);
                } else {
                    apply(patch, source, &mut desired);
                }
            }
            for detail in list(&resource["connectionDetails"]) {
                if let Some(value) = get(&observed[name], text(&detail["fromFieldPath"])) {
                    rendered.outputs["connection"][text(&detail["name"])] = shown(value).into();
                }
            }
            for check in list(&resource["readinessChecks"]) {
                let value = get(&observed[name], text(&check["fieldPath"]));
                let ready =
                    value.is_some_and(|value| check["type"] == "NonEmpty" || *value == check["matchString"]);
                assert!(ready, "{name} is not ready: {check}");
            }
            rendered.resources.insert(name.to_owned(), desired);
        }
    }
    rendered
}

fn expand<'a>(input: &'a Value, patch: &'a Value) -> &'a [Value] {
    if patch["type"] != "PatchSet" {
        return std::slice::from_ref(patch);
    }
    list(
        &list(&input["patchSets"]).iter().find(|set| set["name"] == patch["patchSetName"]).unwrap()["patches"],
    )
}

fn apply(patch: &Value, from: &Value, to: &mut Value) {
    let value = match patch.get("combine") {
        Some(combine) => list(&combine["variables"])
            .iter()
            .try_fold(text(&combine["string"]["fmt"]).to_owned(), |format, variable| {
                Some(format.replacen("%s", get(from, text(&variable["fromFieldPath"]))?.as_str().unwrap(), 1))
            })
            .map(Value::from),
        None => get(from, text(&patch["fromFieldPath"])).cloned(),
    };
    // A patch whose source is missing is skipped.
    let Some(value) = value else { return };
    let value = list(&patch["transforms"]).iter().fold(value, |value, step| transform(step, &value));
    let target = text(patch.get("toFieldPath").unwrap_or(&patch["fromFieldPath"]));
    if !target.contains("[*]") {
        return set(to, target, value);
    }
    // A wildcard expands only to fields that exist, and must find one.
    let paths = (0..9).map(|index| target.replace('*', &index.to_string()));
    let existing: Vec<_> = paths.filter(|target| get(to, target).is_some()).collect();
    assert!(!existing.is_empty(), "cannot expand {target}");
    for target in existing {
        set(to, &target, value.clone());
    }
}

fn transform(step: &Value, input: &Value) -> Value {
    let settings = &step[text(&step["type"])];
    let string = || input.as_str().unwrap_or_else(|| panic!("{step} takes only strings, not {input}"));
    match (text(&step["type"]), text(settings.get("toType").unwrap_or(&settings["type"]))) {
        ("map", _) => settings.get(string()).unwrap_or_else(|| panic!("{input} is not in the map")).clone(),
        ("match", _) => {
            match list(&settings["patterns"]).iter().find(|pattern| pattern["literal"] == string()) {
                Some(pattern) => pattern["result"].clone(),
                None if settings["fallbackTo"] == "Input" => input.clone(),
                None => settings["fallbackValue"].clone(),
            }
        }
        ("convert", "string") => shown(input).into(),
        ("convert", "int64") => shown(input).parse::<i64>().unwrap().into(),
        ("string", "Format") => text(&settings["fmt"]).replace("%s", string()).into(),
        ("string", "Convert") if settings["convert"] == "ToLower" => shown(input).to_lowercase().into(),
        ("string", "Regexp") => {
            let group = usize::try_from(settings["regexp"]["group"].as_u64().unwrap_or(0)).unwrap();
            Regex::new(text(&settings["regexp"]["match"])).unwrap().captures(&shown(input)).unwrap()[group]
                .into()
        }
        _ => panic!("{step} is not simulated"),
    }
}

fn segments(path: &str) -> Vec<&str> {
    let groups = path.split(['[', ']']).enumerate();
    let split = groups
        .flat_map(|(index, group)| if index % 2 == 0 { group.split('.').collect() } else { vec![group] });
    split.filter(|segment| !segment.is_empty()).collect()
}

fn get<'a>(root: &'a Value, path: &str) -> Option<&'a Value> {
    segments(path).into_iter().try_fold(root, |value, segment| match segment.parse::<usize>() {
        Ok(index) => value.get(index),
        Err(_) => value.get(segment),
    })
}

/// Makes missing maps and lists on the way, and panics on a value of the other type.
fn set(root: &mut Value, path: &str, value: Value) {
    *segments(path).into_iter().fold(root, |parent, segment| {
        let Ok(index) = segment.parse::<usize>() else { return &mut parent[segment] };
        if parent.is_null() {
            *parent = json!([]);
        }
        let entries = parent.as_array_mut().unwrap();
        entries.resize(entries.len().max(index + 1), Value::Null);
        &mut entries[index]
    }) = value;
}

/// As Go's `%v`.
fn shown(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
