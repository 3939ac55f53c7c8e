//! Seeded Kustomize trees with several overlays, built by real kubectl before and after.

use fastrand::Rng;
use harness::files::Repo;
use serde_json::{Value, json};

const TREES: u64 = 8;
const OVERLAYS: [&str; 4] = ["dev", "prod", "prod-eu", "test"];
const CLUSTERS: [&str; 4] = ["us-east-1", "de-fra-1", "jp-tyo-1", "nl-ams-1"];
const DAYS: [&str; 3] = ["monday", "friday", "sunday"];
/// The first label of its group, its kind and its name.
const RESOURCES: [[&str; 3]; 6] = [
    ["database", "MySQL", "orders"],
    ["database", "PostgreSQL", "ledger"],
    ["database", "MySQLv2", "stock"],
    ["objectstorage", "Bucket", "logs"],
    ["objectstorage", "Key", "reader"],
    ["instance", "Instance", "web"],
];

fn object([group, kind, name]: [&str; 3], fields: &Value) -> Value {
    let api_version = format!("{group}.linode.upbound.io/v1alpha1");
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": {"forProvider": fields}})
}

fn yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap()
}

struct Generator {
    random: Rng,
    files: Vec<(String, String)>,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn fields(&mut self, kind: &str) -> Value {
        let (cluster, day, number) = (self.pick(&CLUSTERS), self.pick(&DAYS), self.random.u8(1..8));
        let mut fields = match kind {
            "Bucket" => json!({"cluster": cluster}),
            "Key" => json!({"bucketAccess": [{"bucketName": "logs", "cluster": cluster}]}),
            "Instance" => json!({"group": day}),
            "MySQLv2" => {
                let text = number.to_string();
                json!({"updates": {"day_of_week": text, "duration": "1", "frequency": "weekly", "hour_of_day": text}})
            }
            _ => json!({
                "engineId": format!("{}/14.{number}", kind.to_lowercase()),
                "encrypted": true,
                "allowList": [format!("192.0.2.{number}")],
                "updates": [{"dayOfWeek": day, "duration": 1, "frequency": "weekly", "hourOfDay": number}],
            }),
        };
        fields["label"] = format!("label-{number}").into();
        fields
    }

    /// Sets one field, whole or some way down.
    fn operation(&mut self, kind: &str) -> Value {
        let (mut path, mut value) = ("/spec/forProvider".to_owned(), self.fields(kind));
        while (value.is_object() || value.is_array()) && self.random.u8(..5) > 0 {
            let members = value.as_object().map(|map| map.clone().into_iter().collect::<Vec<_>>());
            let (key, inner) = members
                .map_or_else(|| ("0".to_owned(), value[0].clone()), |it| self.random.choice(it).unwrap());
            (path, value) = (format!("{path}/{key}"), inner);
        }
        json!({"op": "replace", "path": path, "value": value})
    }

    fn patch(&mut self, directory: &str) -> Value {
        let resource @ [group, kind, name] = self.pick(&RESOURCES);
        let is_merge = self.random.bool();
        let body = if is_merge {
            let mut fields = self.fields(kind);
            fields.as_object_mut().unwrap().retain(|_, _| self.random.u8(..3) > 0);
            if let Some(window) = fields.get_mut("updates").and_then(Value::as_object_mut) {
                window.retain(|_, _| self.random.bool());
            }
            object(resource, &fields)
        } else {
            (0..self.random.u8(1..4)).map(|_| self.operation(kind)).collect()
        };
        let text = if self.random.u8(..4) == 0 { format!("{body:#}") } else { yaml(&body) };
        let mut entry = if self.random.bool() {
            json!({"patch": text})
        } else {
            let file = format!("patch-{}.yaml", self.files.len());
            self.files.push((format!("{directory}/{file}"), text));
            json!({"path": file})
        };
        if !is_merge || self.random.bool() {
            entry["target"] = match self.random.u8(..4) {
                0 => json!({"group": format!("{group}.linode.upbound.io"), "kind": kind, "name": name}),
                1 => json!({"kind": format!("{kind}|Other"), "name": format!(".*{name}")}),
                2 => json!({"kind": kind, "labelSelector": format!("app in ({name}), !gone")}),
                _ => json!({"name": name}),
            };
        }
        entry
    }

    fn kustomization(&mut self, directory: &str, mut settings: Value) {
        settings["patches"] = (0..self.random.u8(1..5)).map(|_| self.patch(directory)).collect();
        self.files.push((format!("{directory}/kustomization.yaml"), yaml(&settings)));
    }

    fn tree(seed: u64) -> Vec<(String, String)> {
        let mut it = Self { random: Rng::with_seed(seed), files: Vec::new() };
        for resource @ [_, kind, name] in RESOURCES {
            let mut object = object(resource, &it.fields(kind));
            object["metadata"]["labels"] = json!({"app": name});
            it.files.push((format!("base/{name}.yaml"), yaml(&object)));
        }
        it.kustomization("base", json!({"resources": RESOURCES.map(|[.., name]| format!("{name}.yaml"))}));
        it.kustomization(
            "extra",
            json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}),
        );
        for overlay in OVERLAYS {
            let mut settings =
                json!({"resources": [if overlay == "prod-eu" { "../prod" } else { "../base" }]});
            if it.random.bool() {
                settings["components"] = json!(["../extra"]);
            }
            if it.random.bool() {
                settings["namePrefix"] = format!("{overlay}-").into();
            }
            it.kustomization(overlay, settings);
        }
        it.files
    }
}

#[test]
fn generated_trees_render_as_their_converted_output_and_convert_alike_in_stages() {
    let trees = std::env::var("TREES").map_or(TREES, |count| count.parse().unwrap());
    for seed in 0..trees {
        println!("seed {seed}");
        let tree = Generator::tree(seed);
        let files: Vec<_> = tree.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
        let (whole, staged) = (Repo::with(&files), Repo::with(&files));
        whole.assert_converts_as_rendered(&OVERLAYS);
        for stage in ["fields", "kinds"] {
            staged.run(&["convert", "--write", "--only", stage, "."]).exits(0);
        }
        for (name, _) in files {
            assert_eq!(staged.read(name), whole.read(name), "{name}");
        }
    }
}
