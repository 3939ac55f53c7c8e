//! `check` on charts and overlays against rendering them once, and on ten times the input.

use std::process::{Command, Stdio};

use harness::files::{BUCKET, MYSQL, Repo, composition, indented};
use harness::program;

use crate::gauges::seconds;
use crate::table::Table;

const ROUNDS: usize = 5;
const SOURCES: usize = 20;

type Files = Vec<(String, String)>;

fn repository(files: &Files) -> Repo {
    Repo::with(&files.iter().map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>())
}

fn milliseconds(command: &mut Command, code: i32) -> f64 {
    let command = command.stdout(Stdio::null()).stderr(Stdio::null());
    seconds(|| assert_eq!(command.status().unwrap().code(), Some(code), "{command:?}")) * 1000.0
}

fn sources(count: usize) -> Files {
    let templated = |text: &str| {
        text.replace("name: ", "name: {{ .Release.Name }}-").replace("de-fra-1", "{{ .Values.cluster }}")
    };
    let patch = "patches:\n- target: {kind: MySQL}\n  patch: |\n    - {op: add, path: /spec/forProvider/clusterSize, value: 3}\n";
    let of_number = |number| {
        [
            ("chart/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n".to_owned()),
            ("chart/values.yaml", "cluster: de-fra-1\n".to_owned()),
            ("chart/templates/bucket.yaml", templated(BUCKET)),
            ("chart/templates/db.yaml", templated(MYSQL)),
            ("base/kustomization.yaml", "resources: [a.yaml]\n".to_owned()),
            ("base/a.yaml", format!("{BUCKET}---\n{MYSQL}")),
            ("prod/kustomization.yaml", format!("resources: [../base]\n{patch}")),
        ]
        .map(|(name, text)| (format!("{number}/{name}"), text))
    };
    (0..count).flat_map(of_number).collect()
}

fn one_file(name: &str, text: String) -> Files {
    vec![(name.to_owned(), text)]
}

fn repeated(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

fn urls(count: usize) -> Files {
    one_file("a.txt", repeated(count, |number| format!("https://api.linode.com/v4/databases/{number};")))
}

fn key_entries(count: usize) -> Files {
    let head = "apiVersion: objectstorage.linode.upbound.io/v1alpha1\nkind: Key\nspec:\n  forProvider:\n    bucketAccess:\n";
    one_file(
        "a.yaml",
        head.to_owned()
            + &repeated(count, |number| format!("    - {{bucketName: b{number}, cluster: de-fra-1}}\n")),
    )
}

fn composition_patches(count: usize) -> Files {
    let head = format!(
        "apiVersion: pt.fn.crossplane.io/v1beta1\nkind: Resources\nresources:\n- name: db\n  base:\n{}  patches:\n",
        indented(MYSQL, 4)
    );
    let field = |number: usize| ["encrypted", "engineId"][number % 2];
    let patches = repeated(count, |number| {
        format!("  - {{fromFieldPath: spec.a{number}, toFieldPath: spec.forProvider.{}}}\n", field(number))
    });
    one_file("a.yaml", composition(&(head + &patches)))
}

fn patched_resources(count: usize) -> Files {
    let resources =
        repeated(count, |number| format!("---\n{}", MYSQL.replace("orders", &format!("db{number}"))));
    let patch = |number| {
        format!(
            "- target: {{kind: MySQL, name: db{number}}}\n  patch: |\n    - {{op: add, path: /spec/x, value: 1}}\n"
        )
    };
    let kustomization = format!("resources: [a.yaml]\npatches:\n{}", repeated(count, patch));
    [one_file("a.yaml", resources), one_file("kustomization.yaml", kustomization)].concat()
}

fn growth(
    table: &mut Table,
    work: &str,
    count: usize,
    files: fn(usize) -> Files,
    run: impl Fn(&Repo) -> f64,
) {
    let [large, small] = [10 * count, count].map(|count| repository(&files(count)));
    let work = format!("{work}: {} against {count}", 10 * count);
    table.compare_rounds(&work, (0..3).map(|_| [run(&large), run(&small)]), "ms");
}

pub fn run(table: &mut Table) {
    let check = |code| move |repo: &Repo| milliseconds(&mut repo.command(&["check", "."]), code);
    let repo = repository(&sources(SOURCES));
    // As many at a time as `check` runs.
    let threads = std::thread::available_parallelism().unwrap().get();
    let render = |index: usize| {
        let (tool, verb, directory) =
            [("helm", "template", "chart"), ("kubectl", "kustomize", "prod")][index % 2];
        milliseconds(
            Command::new(program(tool)).arg(verb).arg(repo.path(&format!("{}/{directory}", index / 2))),
            0,
        );
    };
    let round =
        |_| [check(1)(&repo), seconds(|| harness::in_parallel(2 * SOURCES, threads, render)) * 1000.0];
    table.compare_rounds(
        &format!("`check`, {SOURCES} charts and {SOURCES} overlays"),
        (0..ROUNDS).map(round),
        "ms",
    );

    growth(table, "`check`, charts and overlays", 5, sources, check(1));
    growth(table, "`check`, URLs on one line", 10_000, urls, check(0));
    growth(table, "`check`, entries of a Key", 1000, key_entries, check(1));
    growth(table, "`check`, patches of a Composition", 1000, composition_patches, check(1));
    let without_tools = |repo: &Repo| milliseconds(repo.command(&["check", "."]).env("PATH", ""), 1);
    growth(
        table,
        "`check` without Kustomize, resources with a patch each",
        500,
        patched_resources,
        without_tools,
    );
    growth(table, "`check` with Kustomize, resources with a patch each", 30, patched_resources, check(1));
}
