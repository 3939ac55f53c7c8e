//! Every command in the README and the runbook, as it is written there.

use std::collections::BTreeSet;

use harness::*;

const PAGES: [&str; 2] = [include_str!("../../README.md"), include_str!("../../docs/runbook.md")];
/// These build a release, or run tests themselves. `scripts/shipping` runs `scripts/image`.
const NOT_RUN: [&str; 5] =
    ["cargo install", "scripts/image", "scripts/demo", "scripts/quick-test", "scripts/test"];

/// The blocks of a page that are fenced as `language`.
fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Each line of a shell block, and each command in running text that has more than its name.
fn commands(page: &str) -> Vec<String> {
    let fenced: String = blocks(page, "sh").collect();
    let joined = regex::Regex::new(r"\\\n *").unwrap().replace_all(&fenced, "");
    let fenced = joined.lines().map(|line| line.split(" #").next().unwrap().trim().to_owned());
    let is_command = |span: &&str| {
        ["linode-migrate ", "kubectl ", "helm "].iter().any(|it| span.starts_with(it))
            && span.split(' ').count() > 2
    };
    let inline = page.split("```").step_by(2).flat_map(|text| text.split('`').skip(1).step_by(2));
    let all = fenced.chain(inline.filter(is_command).map(str::to_owned));
    all.filter(|line| !line.is_empty() && !line.starts_with('#')).collect()
}

struct Reader {
    terminal: Terminal,
    all: BTreeSet<String>,
    unread: BTreeSet<String>,
}

impl Reader {
    /// Runs the one command that ends so.
    #[track_caller]
    fn run(&mut self, ending: &str) -> Output {
        let found: Vec<_> = self.all.iter().filter(|command| command.ends_with(ending)).collect();
        let [command] = found[..] else { panic!("{ending:?} ends {found:?}") };
        self.unread.remove(command);
        self.terminal.run(command)
    }
}

#[test]
fn every_documented_command_runs_as_written() {
    let cluster = ControlPlane::start();
    crds::install(&cluster, Side::Before);
    let provider = Provider::start(&cluster.api, Side::Before);
    let switch_to = |side| {
        provider.stop();
        crds::install(&cluster, side);
        provider.restart(side);
    };
    let mut all: BTreeSet<_> = PAGES.into_iter().flat_map(commands).collect();
    all.retain(|command| !NOT_RUN.iter().any(|start| command.starts_with(start)));
    let mut reader = Reader { terminal: Terminal::open(&cluster), unread: all.clone(), all };
    for (variable, side) in [("OLD", Side::Before), ("NEW", Side::After)] {
        let name = format!("{}.json", side.word());
        let list = estate::list(&crds::affected(side).cloned().collect::<Vec<_>>());
        reader.terminal.write(&format!("crds/{name}"), &list.to_string());
        reader.terminal.variables.push((variable, format!("crds/{name}").into()));
    }
    let reports = merged(estate::manifest("monthly"), "metadata: {name: reports}");
    reader.terminal.write("manifests/shop.yaml", include_str!("fixtures/shop.yaml"));
    reader.terminal.write("manifests/reports.json", &format!("{reports:#}"));
    reader.terminal.write("decisions.yaml", blocks(PAGES[1], "yaml").next().unwrap());
    let apply = |reader: &mut Reader| reader.terminal.run("kubectl apply -f manifests").succeeds();
    apply(&mut reader);
    cluster.apply("", &old_database("MySQL", "scratch")).succeeds();
    assert_eq!(provider.take_ledger().len(), 3);

    step("Before the window");
    reader.run("linode-migrate status").exits(1).says("not-installed");
    reader.run("chart migrate-chart").succeeds();
    reader.run(r#"image.repository="${IMAGE:?}""#).succeeds();
    reader.run("--backup before.json").exits(1).says("monthly-window").says("Webhook: ready");
    reader.run("-f decisions.yaml").succeeds();
    reader.run("--only fields --write manifests/").succeeds();
    apply(&mut reader);
    reader.run(r#"verify "${OLD:?}" "${NEW:?}""#).succeeds();
    reader
        .run(r#"--crds "${NEW:?}" --decisions decisions.yaml"#)
        .succeeds()
        .says("the saved objects fit the new CRDs");
    rehearse(&mut reader, &provider);
    reader.run("--wait ready").succeeds();
    reader.run("mysql scratch linode-migrate/allow-deletion=true").succeeds();
    cluster.kubectl("delete mysql scratch").succeeds();
    assert_eq!(provider.take_ledger(), ["delete scratch"]);

    step("In the window. A Job that failed is retried, and one that succeeded is not");
    cluster
        .apply("", &merged(old_database("MySQL", "late"), "spec: {forProvider: {type: g6-standard-2}}"))
        .succeeds();
    assert_eq!(provider.take_ledger(), ["create late"]);
    switch_to(Side::After);
    provider.cloud().database_with_label("late")["type"] = "g6-nanode-1".into();
    reader
        .run("migrate --kind MySQL --name orders")
        .succeeds()
        .says("1 forwarding")
        .says("without a selection");
    reader.run("migrator.enabled=true").succeeds();
    reader.run("linode-migrate status").exits(1).says("undone");
    provider.cloud().database_with_label("late")["type"] = "g6-standard-2".into();
    reader.run("migrator.enabled=true").succeeds();
    reader.run("-l app.kubernetes.io/name=linode-migrate").succeeds();
    reader.run("linode-migrate status").says("not-live").says("--reuse-values");
    for _ in 0..2 {
        reader.run("-n linode-migrate --reuse-values").succeeds();
    }
    assert_eq!(reader.terminal.jobs.iter().map(|job| job.code).collect::<Vec<_>>(), [1, 0]);
    assert_eq!(cluster.api.list("Job").len(), 1);
    reader.terminal.release.as_ref().unwrap().await_webhook();

    step("The way back, and forward again");
    reader.run("rollback --dry-run").succeeds();
    switch_to(Side::Before);
    reader.run("linode-migrate rollback").succeeds().says("3 restored");
    switch_to(Side::After);
    keep_a_database_that_is_being_deleted(&mut reader, &cluster);
    reader.run("linode-migrate migrate").succeeds().says("3 forwarding");

    step("After the window");
    cluster.kubectl("delete mysql late").succeeds();
    reader.run("convert --write manifests/").exits(1).says("monthly-window");
    reader.run("convert --write manifests/ --decisions decisions.yaml").succeeds();
    apply(&mut reader);
    for name in ["orders", "reports"] {
        cluster.api.until("MySQL", name, "is released", |old| handover_phase(old) == "released");
    }
    reader.run("--backup last.json").succeeds();
    reader.run("uninstall linode-migrate -n linode-migrate").succeeds();
    let ledger = provider.take_ledger();
    assert!(ledger.iter().all(|line| line.starts_with("change monthly updates")), "{ledger:?}");
    assert_eq!(reader.unread, BTreeSet::new());
}

fn rehearse(reader: &mut Reader, live_provider: &Provider) {
    let second = ControlPlane::start();
    crds::install(&second, Side::After);
    let provider = Provider::start(&second.api, Side::After);
    provider.cloud().databases.clone_from(&live_provider.cloud().databases);
    reader.terminal.variables.push(("SECOND", second.api.kubeconfig.clone().into()));
    reader.run(r#"--on-kubeconfig "${SECOND:?}""#).succeeds().says("would hand it over");
}

fn keep_a_database_that_is_being_deleted(reader: &mut Reader, cluster: &ControlPlane) {
    let id = annotation(&cluster.api.get("MySQL", "orders"), "crossplane.io/external-name").to_owned();
    cluster.kubectl(&format!("annotate mysql orders {ALLOW_DELETION}")).succeeds();
    cluster.kubectl("delete mysql orders --wait=false").succeeds();
    reader.run("recover --kind MySQL --name orders").succeeds();
    assert_eq!(annotation(&cluster.api.get("MySQLv2", "orders"), "crossplane.io/external-name"), id);
    cluster.apply("", include_str!("fixtures/shop.yaml").split("---").next().unwrap()).succeeds();
}
