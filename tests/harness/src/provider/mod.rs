//! Runs the test provider: the Go program in `tests/provider`, which is crossplane-runtime's reconciler as
//! provider-linode sets it up. It works on a fake cloud, which this process serves. Like the real provider, it notices
//! a change in the cloud only when it next reconciles that object. `Side` is the release that it plays.

mod cloud;
mod decode;
mod faults;
mod progress;
mod server;
mod window;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard};

use serde_json::Value;

pub use self::cloud::Cloud;
pub use self::faults::CANARY;
use self::server::Server;
pub use self::window::DAYS;
use super::{Api, Output, Process, Side, crds, until};

const DATABASES: [&str; 4] = ["MySQL", "PostgreSQL", "MySQLv2", "PostgreSQLv2"];

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/provider");
    Output::from(Command::new(script).output().unwrap()).succeeds().stdout.trim().into()
});

pub struct Provider {
    running: Mutex<Option<(Process, Side)>>,
    server: Server,
    api: Api,
}

pub fn condition<'a>(object: &'a Value, condition_type: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == condition_type).unwrap_or(&Value::Null)
}

/// The error that provider-linode on that side would get when it lists the objects of the changed kinds, if any.
pub fn decode_error(api: &Api, side: Side) -> Option<String> {
    crds::affected(side).find_map(|crd| match api.try_list(crd["spec"]["names"]["kind"].as_str().unwrap()) {
        Ok(objects) => objects.iter().find_map(|object| decode::mismatch(crd, object)),
        // An older release has fewer kinds.
        Err(failure) if side == Side::Before && failure.is_not_found() => None,
        Err(failure) => Some(failure.to_string()),
    })
}

impl Provider {
    /// An empty cloud, and no process yet.
    pub fn stopped(api: &Api) -> Self {
        Self { running: Mutex::default(), server: Server::start(), api: api.clone() }
    }

    pub fn start(api: &Api, side: Side) -> Self {
        let provider = Self::stopped(api);
        provider.restart(side);
        provider
    }

    /// Ends the process with SIGTERM, which lets it finish its reconciles, so that no create is left half done.
    pub fn stop(&self) {
        if let Some((mut process, _)) = self.running.lock().unwrap().take() {
            process.terminate();
            until("the provider ends", || process.exit_code().is_some());
        }
    }

    /// Stops the provider, and starts that release once it can decode every object. Returns when it has settled.
    pub fn restart(&self, side: Side) {
        self.stop();
        until("the provider can decode every object", || decode_error(&self.api, side).is_none());
        self.spawn_as(&self.api.kubeconfig, side);
        self.settle();
    }

    /// Replaces the process by one with those credentials, and does not wait for it.
    pub fn spawn_as(&self, kubeconfig: &Path, side: Side) {
        self.stop();
        *self.server.progress() = progress::Progress::default();
        self.cloud().side = Some(side);
        let mut command = Command::new(&*PROGRAM);
        command.env_clear().arg("--kubeconfig").arg(kubeconfig);
        command.args(["--side", side.word(), "--cloud", &self.server.url]);
        command.arg(format!("--management-policies={}", !self.cloud().faults.has_policies_off));
        let process = Process::spawn(&mut command, self.api.kubeconfig.with_file_name("provider.log"));
        *self.running.lock().unwrap() = Some((process, side));
    }

    /// Waits until the provider has reconciled every database as it is now. Triggers no reconcile itself.
    pub fn settle(&self) {
        until("the provider has acted on every object", || {
            let mut running = self.running.lock().unwrap();
            let (process, side) = running.as_mut().expect("the provider is stopped");
            process.assert_running();
            if self.server.progress().is_busy_with_many() {
                return false;
            }
            // The new provider has only the v2 kinds.
            let kinds = DATABASES.iter().filter(|kind| *side == Side::Before || kind.ends_with("v2"));
            self.server.progress().started && kinds.into_iter().all(|kind| self.is_done_with(kind))
        });
    }

    fn is_done_with(&self, kind: &str) -> bool {
        match self.api.try_list(kind) {
            Ok(objects) => objects.iter().all(|object| self.server.progress().is_done_with(object)),
            Err(failure) => failure.is_not_found(),
        }
    }

    pub fn cloud(&self) -> MutexGuard<'_, Cloud> {
        self.server.cloud()
    }

    /// Waits until the provider has settled, and then takes its writes to the cloud since the last call.
    pub fn take_ledger(&self) -> Vec<String> {
        self.settle();
        std::mem::take(&mut self.cloud().ledger)
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        if std::thread::panicking()
            && let Ok(Some((process, _))) = self.running.get_mut()
        {
            println!("--- the provider's log\n{}", process.log());
        }
    }
}
