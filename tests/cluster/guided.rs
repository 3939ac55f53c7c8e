//! The window, by the commands that `status` prints and nothing else. `scripts/demo` shows it as a story.

use std::fs::File;
use std::io::Write;

use harness::*;
use tokio::signal::unix::{SignalKind, signal};

/// The README's eight, and the one that waits for the upgrade.
const MOST_COMMANDS: usize = 9;

struct Story {
    terminal: Terminal,
    reader: Option<File>,
}

impl Story {
    fn tell(&mut self, text: &str) {
        self.reader.iter_mut().for_each(|reader| writeln!(reader, "{}", text.trim_end()).unwrap());
    }

    fn show(&mut self, folder: &str, command: &str) -> Output {
        self.tell(&format!("$ {}", command.replace('\n', "\n  ")));
        let output = self.terminal.run(&format!("cd {folder}; RUST_LOG=warn; export RUST_LOG\n{command}"));
        // Helm's own account of a release says nothing about the upgrade.
        let is_helms = |line: &&str| line.split(':').next().is_some_and(|key| key == key.to_uppercase());
        let lines = output.stdout.lines().filter(|line| !command.contains("helm install") || !is_helms(line));
        self.tell(&lines.collect::<Vec<_>>().join("\n"));
        output
    }

    /// The README opens with these two.
    fn apply_old_forms(&mut self) {
        self.tell("# An old form is converted on apply. A removed field is rejected, with the fix.");
        let logs = include_str!("fixtures/shop.yaml").split("---").last().unwrap().replace("logs", "assets");
        for (file, manifest, code) in [
            ("carts.yaml", mysql_v2_with_window("carts", MAP_WINDOW).to_string(), 0),
            ("assets.yaml", logs, 1),
        ] {
            self.terminal.write(file, &manifest);
            let output =
                self.show(".", &format!("kubectl apply --dry-run=server -f {file}")).exits(code).stdout;
            let words = |text: &str| text.split_whitespace().collect::<String>();
            let readme = words(include_str!("../../README.md"));
            assert!(
                readme.contains(&words(&output.replace(" (server dry run)", ""))),
                "the README lacks: {output}"
            );
        }
    }
}

#[test]
fn status_leads_through_the_window() {
    let cluster = ControlPlane::start();
    crds::install(&cluster, Side::Before);
    set_package(&cluster, "provider-linode:old").succeeds();
    let provider = Provider::start(&cluster.api, Side::Before);
    let reader = std::env::var_os("DEMO_STORY").map(|path| File::options().append(true).open(path).unwrap());
    let mut story = Story { terminal: Terminal::open(&cluster), reader };
    story.terminal.write("git/shop.yaml", include_str!("fixtures/shop.yaml"));
    story
        .terminal
        .run("kubectl apply -f git && kubectl wait --for=condition=Ready --timeout=2m mysql/orders")
        .succeeds();
    assert_eq!(provider.take_ledger(), ["create orders"]);
    let identity = |kind: &str| {
        let (database, secret) = (cluster.api.get(kind, "orders"), cluster.api.get("Secret", "orders"));
        let id = annotation(&database, "crossplane.io/external-name");
        (
            format!(
                "{kind} orders is database {id}, and its Secret has the UID {}.",
                secret["metadata"]["uid"].as_str().unwrap()
            ),
            secret["data"].clone(),
        )
    };
    let (before, password) = identity("MySQL");
    story.tell(&format!("# {before}"));
    story.show(".", "linode-migrate status").succeeds();
    story.tell("# Each command below is the one that `status` names next.");

    let (mut commands, mut stages) = (0, Vec::new());
    loop {
        let status =
            story.terminal.run("linode-migrate status --format json").succeeds().json()["clusters"][0].take();
        stages.push(status["stage"].as_str().unwrap().to_owned());
        let (why, Some(command)) =
            (status["next"]["why"].as_str().unwrap(), status["next"]["command"].as_str())
        else {
            break;
        };
        let screen = story.terminal.run("linode-migrate status").succeeds().stdout;
        assert!(
            command.lines().all(|line| screen.contains(line)) && screen.lines().count() <= 24,
            "{screen}"
        );
        commands += command.split("&&").count();
        assert!(commands <= MOST_COMMANDS, "{stages:?}");

        if why.contains("Then upgrade the provider") {
            story.tell("# You upgrade the provider.");
            assert_eq!(set_package(&cluster, "provider-linode:new").succeeds().stderr, "");
            provider.stop();
            crds::install(&cluster, Side::After);
            provider.restart(Side::After);
            story.apply_old_forms();
        }
        let is_in_git = why.contains("in your Git repository");
        story.show(if is_in_git { "git" } else { "." }, command).succeeds();
        if is_in_git {
            story.tell("# You commit that, and it is applied.");
            story.terminal.run("kubectl apply -f git").succeeds();
            let is_released = |old: &serde_json::Value| ["", "released"].contains(&&*handover_phase(old));
            cluster.api.until("MySQL", "orders", "is not forwarded", is_released);
        }
    }
    stages.dedup();
    assert_eq!(
        (commands, stages.join(" ")),
        (MOST_COMMANDS, "not-installed ready upgraded migrated finished".into())
    );
    let (after, same_password) = identity("MySQLv2");
    assert_eq!((after.replace("MySQLv2", "MySQL"), same_password), (before, password));
    assert_eq!(provider.take_ledger(), [""; 0]);
    story.tell(&format!("# {after}\n# Both are as before, and the cloud saw no create, change or delete."));

    if std::env::var_os("DEMO_KEEP").is_some() {
        let signals = [SignalKind::interrupt(), SignalKind::terminate()];
        let [mut interrupt, mut terminate] =
            RUNTIME.block_on(async { signals.map(|it| signal(it).unwrap()) });
        let (kubeconfig, tools) = (cluster.api.kubeconfig.display(), cluster.dir().join("bin"));
        story.tell(&format!(
            "\nThe cluster stays up until Ctrl-C. In another terminal:\n  export KUBECONFIG={kubeconfig} PATH={}:$PATH",
            tools.display()
        ));
        RUNTIME.block_on(async {
            tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => () }
        });
    }
}
