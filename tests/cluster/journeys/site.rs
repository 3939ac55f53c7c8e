//! A cluster with its repository, and the things that a person does there.

use std::fs;
use std::sync::Arc;

use harness::composite::{Composites, Mode, composition, referenced_names};
use harness::proxy::Proxy;
use harness::*;
use regex::Regex;
use serde_json::{Value, json};

use super::start::{Holding, Mishap};

const UPGRADE_CHART: &str =
    "helm upgrade linode-migrate migrate-chart -n linode-migrate --reuse-values --wait";
const DELIVER: &str = "[ ! -d git/shop ] || helm upgrade --install shop git/shop; kubectl apply -f git/plain";

pub struct Site {
    pub terminal: Terminal,
    composites: Option<Composites>,
    pub provider: Provider,
    pub cluster: Arc<ControlPlane>,
}

fn text(object: &Value) -> String {
    serde_saphyr::to_string(object).unwrap()
}

impl Site {
    pub fn with(holdings: &[Holding]) -> Self {
        let cluster = ControlPlane::start();
        crds::install(&cluster, Side::Before);
        set_package(&cluster, "provider-linode:old").succeeds();
        let (terminal, provider) = (Terminal::open(&cluster), Provider::start(&cluster.api, Side::Before));
        let mut site = Self { terminal, composites: None, provider, cluster };
        site.terminal.write("git/plain/shop.yaml", include_str!("../fixtures/shop.yaml"));
        for holding in holdings {
            site.declare(*holding);
        }
        site.deliver();
        if site.composites.is_some() {
            until("it has composed", || {
                !referenced_names(&site.cluster.api.get("XDatabase", "tenant"), "MySQL").is_empty()
            });
        }
        site.provider.take_ledger();
        if holdings.contains(&Holding::PrivateNetwork) {
            site.provider.cloud().database_with_label("orders")["privateNetwork"] =
                yaml("[{publicAccess: false, subnetId: 1, vpcId: 2}]");
        }
        site
    }

    fn declare(&mut self, holding: Holding) {
        let write = |name: &str, text: &str| self.terminal.write(&format!("git/{name}"), text);
        match holding {
            Holding::HelmRelease => {
                write("shop/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n");
                write("shop/values.yaml", "type: g6-nanode-1\n");
                let template =
                    text(&old_database("PostgreSQL", "billing")).replace("g6-nanode-1", "{{ .Values.type }}");
                write("shop/templates/database.yaml", &template);
            }
            Holding::PipelineComposite | Holding::ResourcesComposite => {
                let mode =
                    if holding == Holding::PipelineComposite { Mode::Pipeline } else { Mode::Resources };
                let resources = [
                    json!({"name": "database", "base": merged(old_database("MySQL", "tenant"), "metadata: null")}),
                ];
                write("plain/composition.yaml", &text(&composition("tenant", "XDatabase", mode, &resources)));
                write(
                    "plain/tenant.yaml",
                    "{apiVersion: example.org/v1, kind: XDatabase, metadata: {name: tenant}, spec: {compositionRef: {name: tenant}}}\n",
                );
                self.composites = Some(Composites::start(&self.cluster));
            }
            Holding::MonthlyWindow => write("plain/monthly.yaml", &text(&estate::manifest("monthly"))),
            Holding::UnknownCluster => write("plain/faraway.yaml", &text(&estate::manifest("faraway"))),
            Holding::PrivateNetwork => {}
        }
    }

    pub fn deliver(&mut self) {
        self.terminal.run(DELIVER).succeeds();
    }

    pub fn switch_to(&self, side: Side) {
        set_package(&self.cluster, &format!("provider-linode:{}", side.word())).succeeds();
        self.provider.stop();
        crds::install(&self.cluster, side);
        self.provider.restart(side);
    }

    pub fn suffer(&mut self, mishap: Mishap) {
        step(&format!("{mishap:?}"));
        let kill = |command, write| {
            let proxy = Proxy::with_rights_of(&self.cluster, &self.cluster.api.kubeconfig);
            drop(proxy.run_until_write(&self.cluster, command, write));
        };
        match mishap {
            Mishap::WebhooksRemoved => {
                let kinds = "mutatingwebhookconfiguration,validatingwebhookconfiguration";
                self.cluster
                    .kubectl(&format!("delete {kinds} -l app.kubernetes.io/name=linode-migrate"))
                    .succeeds();
            }
            Mishap::Deferral => {
                drop(self.cluster.kubectl("annotate mysql orders linode-migrate/accept=defer").succeeds());
            }
            Mishap::ResizedAtLinode => {
                self.provider.cloud().database_with_label("orders")["type"] = "g6-standard-2".into();
            }
            Mishap::BadToken => drop(self.provider.cloud().faults.bad_tokens.insert("default".into())),
            Mishap::MigrateKilled(write) => kill("migrate", write),
            Mishap::Job => {
                let command = UPGRADE_CHART.trim_end_matches(" --wait");
                self.terminal.run(&format!("{command} --set migrator.enabled=true")).succeeds();
            }
            Mishap::Downgrade => self.switch_to(Side::Before),
            Mishap::FinishKilled(write) => kill("finish", write),
        }
    }

    /// Does what the first remedy in the text says. False if it has none that a person could follow.
    pub fn follow_remedy(&mut self, advice: &str) -> bool {
        let find = |pattern: &str| {
            let found = Regex::new(pattern).unwrap().captures(advice)?;
            Some(found.iter().skip(1).map(|group| group.unwrap().as_str().to_owned()).collect::<Vec<_>>())
        };
        let command = if let Some(pair) = find(r"Write `(type): ([\w-]+)` under forProvider") {
            let file = self.cluster.dir().join("work/git/plain/shop.yaml");
            let edited = fs::read_to_string(&file).unwrap().replace("type: g6-nanode-1", &pair.join(": "));
            fs::write(file, edited).unwrap();
            DELIVER.to_owned()
        } else if let Some(mut words) = find("To accept that, run `(kubectl [^`]*monthly-window)`") {
            words.remove(0)
        } else if let Some(words) = find(r#"(\w+) "([\w-]+)": .*take `defer` out of its accepted decisions"#)
        {
            format!("kubectl annotate {} {} linode-migrate/accept-", words[0], words[1])
        } else if let Some(words) = find(r"--map regions:([\w-]+)=<region>.*set the chart value `([\w.]+)`") {
            format!("{UPGRADE_CHART} --set {}.{}=xx-new", words[1], words[0])
        } else if let Some(words) = find(r"`(linode-migrate diff --write .)` adds it") {
            format!("(cd git; {}); {DELIVER}", words[0])
        } else if advice.contains("valid token") {
            return !std::mem::take(&mut self.provider.cloud().faults.bad_tokens).is_empty();
        } else {
            return false;
        };
        self.terminal.run(&command).succeeds();
        true
    }
}
