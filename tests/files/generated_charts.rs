//! Seeded charts, which real Helm 3 and Helm 4 render before and after. `CHARTS=200` plays more.
//!
//! They are also rendered with a caller's values, which the conversion has never seen.

use std::path::PathBuf;
use std::process::Command;

use fastrand::Rng;
use harness::files::{Repo, indented, pipe, sorted_objects};
use harness::program;
use serde_json::{Value, json};

use crate::charts::CHART;

const CHARTS: u64 = 10;
const CLUSTERS: [&str; 5] = ["us-east-1", "de-fra-1", "jp-tyo-1", "us-lax-4", "nl-ams"];
const DAYS: [&str; 4] = ["monday", "Friday", "sunday", "wednesday"];
const KINDS: [[&str; 2]; 7] = [
    ["database", "MySQL"],
    ["database", "PostgreSQL"],
    ["database", "MySQLv2"],
    ["objectstorage", "Bucket"],
    ["objectstorage", "Key"],
    ["instance", "Instance"],
    ["user", "User"],
];

/// The same members for any `random`, with other values.
fn fields(random: &mut Rng, kind: &str) -> Value {
    let (cluster, day, number) = (random.choice(CLUSTERS), random.choice(DAYS), random.u8(1..8));
    match kind {
        "Bucket" => json!({"label": "logs", "cluster": cluster}),
        "Key" => json!({"label": "reader", "bucketAccess": [
            {"cluster": cluster, "bucketName": "logs"},
            {"bucketName": "media", "cluster": random.choice(CLUSTERS)},
        ]}),
        "Instance" => json!({"group": day, "type": "g6-nanode-1", "tags": ["web"]}),
        "User" => {
            json!({"email": "a@example.org", "globalGrants": [{"addDomains": true, "addPlacementGroups": random.bool()}]})
        }
        "MySQLv2" => {
            let (day, hour) = (number.to_string(), (number - 1).to_string());
            json!({"label": "stock", "updates": {"day_of_week": day, "duration": "1", "frequency": "weekly", "hour_of_day": hour}})
        }
        _ => json!({
            "label": "orders",
            "engineId": format!("{}/14.0.{number}", kind.to_lowercase()),
            "encrypted": random.bool(),
            "replicationType": "none",
            "allowList": [format!("192.0.2.{number}"), "198.51.100.0/24"],
            "updates": [{"dayOfWeek": day, "duration": 1, "frequency": "weekly", "hourOfDay": number - 1}],
        }),
    }
}

/// Writes the lines that print a value, in one of the ways that people do.
struct Author(Rng);

impl Author {
    fn scalar(&mut self, value: &Value, source: &str) -> String {
        let needs_quotes = value.as_str().is_some_and(|text| text.parse::<u8>().is_ok());
        match self.0.u16(..200) {
            0..40 => value.to_string(),
            40..70 if value.is_string() => format!("\"{{{{ {source} }}}}\""),
            70..100 if value.is_string() => format!("{{{{ {source} | default {value} | quote }}}}"),
            100..110 if value.is_string() => format!("{{{{ quote {source} }}}} # from the values"),
            110..120 => format!("{{{{ toJson {source} }}}}"),
            120 => format!(
                "{{{{ if $.Values.enabled }}}}{{{{ toJson {source} }}}}{{{{ else }}}}{value}{{{{ end }}}}"
            ),
            _ if needs_quotes => format!("{{{{ {source} | quote }}}}"),
            _ => format!("{{{{ {source} }}}}"),
        }
    }

    fn member(&mut self, key: &str, value: &Value, source: &str, column: usize) -> String {
        let (margin, inner) = (" ".repeat(column), column + 2);
        if !value.is_object() && !value.is_array() {
            return format!("{margin}{key}: {}\n", self.scalar(value, source));
        }
        match self.0.u8(..12) {
            0 => format!("{margin}{key}: {{{{ toJson {source} }}}}\n"),
            1 => format!("{margin}{key}: {{{{- toYaml {source} | nindent {inner} }}}}\n"),
            2 => format!("{margin}{key}:\n{{{{ toYaml {source} | indent {inner} }}}}\n"),
            3 => format!(
                "{margin}{{{{- with {source} }}}}\n{margin}{key}:\n{margin}  {{{{- toYaml . | nindent {inner} }}}}\n{margin}{{{{- end }}}}\n"
            ),
            4 => format!("{margin}{key}:\n{}", indented(&serde_saphyr::to_string(value).unwrap(), inner)),
            _ if value.is_object() => format!("{margin}{key}:\n{}", self.members(value, source, inner)),
            style => {
                let dash = if self.0.bool() { column } else { inner };
                let entries = if style < 8 {
                    format!(
                        "{margin}{{{{- range $entry := {source} }}}}\n{}{margin}{{{{- end }}}}\n",
                        self.entry(&value[0], "$entry", dash)
                    )
                } else {
                    let entries = value.as_array().unwrap().iter().enumerate();
                    entries
                        .map(|(index, entry)| self.entry(entry, &format!("(index {source} {index})"), dash))
                        .collect()
                };
                format!("{margin}{key}:\n{entries}")
            }
        }
    }

    fn entry(&mut self, value: &Value, source: &str, dash: usize) -> String {
        let margin = " ".repeat(dash);
        if value.is_object() {
            format!("{margin}- {}", self.members(value, source, dash + 2).trim_start())
        } else {
            format!("{margin}- {}\n", self.scalar(value, source))
        }
    }

    fn members(&mut self, map: &Value, source: &str, column: usize) -> String {
        let member = |(index, (key, value)): (usize, (&String, &Value))| {
            let lines = self.member(key, value, &format!("{source}.{key}"), column);
            match self.0.u8(..8) {
                0 if index > 0 => format!("{{{{- if $.Values.enabled }}}}\n{lines}{{{{- end }}}}\n"),
                1 if index > 0 => format!("{}# {key} matters\n{lines}", " ".repeat(column)),
                _ => lines,
            }
        };
        map.as_object().unwrap().iter().enumerate().map(member).collect()
    }

    fn template(&mut self, [group, kind]: [&str; 2], fields: &Value) -> String {
        let name = kind.to_lowercase();
        let object = format!(
            "apiVersion: {group}.linode.upbound.io/v1alpha1\nkind: {kind}\nmetadata:\n  name: {{{{ $.Release.Name }}}}-{name}\nspec:\n{}",
            self.member("forProvider", fields, &format!("$.Values.{name}"), 2)
        );
        match self.0.u8(..4) {
            0 => format!("{{{{- if .Values.enabled }}}}\n{object}{{{{- end }}}}\n"),
            1 => format!(
                "{{{{- define \"{name}\" -}}}}\n{object}{{{{- end }}}}\n{{{{ include \"{name}\" . }}}}\n"
            ),
            _ => object,
        }
    }
}

fn generate(seed: u64) -> Repo {
    let mut random = Rng::with_seed(seed);
    let kinds = random.choose_multiple(KINDS, 3);
    let [defaults, prod, caller] = [(); 3].map(|()| {
        let by_kind = kinds.iter().map(|[_, kind]| (kind.to_lowercase(), fields(&mut random, kind)));
        by_kind.chain([("enabled".to_owned(), true.into())]).collect::<Value>()
    });
    let mut author = Author(random);
    let mut files = vec![("Chart.yaml".to_owned(), CHART.to_owned())];
    for (name, values) in [("values.yaml", &defaults), ("values-prod.yaml", &prod), ("caller.txt", &caller)] {
        files.push((name.to_owned(), serde_saphyr::to_string(values).unwrap()));
    }
    for kind in kinds {
        files.push((
            format!("templates/{}.yaml", kind[1]),
            author.template(kind, &defaults[kind[1].to_lowercase()]),
        ));
    }
    Repo::with(&files.iter().map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>())
}

fn helm_3() -> PathBuf {
    let script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/conda"))
        .arg("kubernetes-helm=3.19.0")
        .output()
        .unwrap();
    assert!(script.status.success(), "{script:?}");
    PathBuf::from(String::from_utf8(script.stdout).unwrap().trim()).join("helm")
}

#[test]
fn nine_in_ten_convert_with_no_hand_edit_and_none_wrongly() {
    let charts = std::env::var("CHARTS").map_or(CHARTS, |count| count.parse().unwrap());
    let (helm_3, helm_4, mut converted) = (helm_3(), program("helm"), 0);
    let judges = [(&helm_3, "values-prod.yaml"), (&helm_3, "caller.txt"), (&helm_4, "caller.txt")];
    for seed in 0..charts {
        let repo = generate(seed);
        let render = |(helm, values): (&PathBuf, &str)| {
            repo.helm(helm, &[values]).unwrap_or_else(|error| panic!("seed {seed}: {error}"))
        };
        let before = judges.map(render);
        let run = repo.run(&["convert", "--write", "."]);
        assert!(run.code < 2, "seed {seed}: {}", run.stderr);
        for (before, after) in before.iter().zip(judges.map(render)) {
            let wanted = pipe(&["convert"], before).exits(0).stdout;
            let [before, after, wanted] = [before, &after, &wanted].map(|text| sorted_objects(text));
            assert_eq!(after.len(), 3, "seed {seed}");
            for ((before, after), wanted) in before.iter().zip(&after).zip(&wanted) {
                assert!(
                    after == wanted || (run.code == 1 && after == before),
                    "seed {seed}: {after} is not {wanted}"
                );
            }
        }
        if run.code == 0 {
            println!("seed {seed}");
            repo.run(&["check", "."]).exits(0);
            converted += 1;
        } else {
            println!("seed {seed} needs a person:\n{}", run.stderr);
        }
    }
    println!("{converted} of {charts} are converted");
    assert!(converted * 10 >= charts * 9);
}
