//! A simulated provider-linode. It manages databases as crossplane-runtime does, decodes by the side
//! that it is on, and stands still while any object fails to decode.

mod cloud;
mod decode;
mod reconcile;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::Value;

pub use self::cloud::Cloud;
use super::{Api, Side, crds, until};

const DATABASES: [&str; 4] = ["MySQL", "PostgreSQL", "MySQLv2", "PostgreSQLv2"];

pub struct Provider {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    api: Api,
    /// Locked for a whole round, so that stopping waits for the round's end.
    running: Mutex<Option<Running>>,
    cloud: Mutex<Cloud>,
    ended: AtomicBool,
}

struct Running {
    side: Side,
    rounds: usize,
}

pub fn condition<'a>(object: &'a Value, condition_type: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == condition_type).unwrap_or(&Value::Null)
}

/// Why a provider on that side could not list its objects, if it could not.
pub fn undecodable(api: &Api, side: Side) -> Option<String> {
    crds::affected(side).find_map(|crd| match api.try_list(crd["spec"]["names"]["kind"].as_str().unwrap()) {
        Ok(objects) => objects.iter().find_map(|object| decode::decode(crd, object).err()),
        Err(error) => Some(error),
    })
}

impl Provider {
    pub fn start(api: &Api, side: Side) -> Self {
        let running = Mutex::new(Some(Running { side, rounds: 0 }));
        let shared = Arc::new(Shared {
            api: api.as_manager("provider"),
            running,
            cloud: Mutex::default(),
            ended: AtomicBool::new(false),
        });
        let worker = shared.clone();
        let thread = std::thread::spawn(move || {
            while !worker.ended.load(Ordering::Relaxed) {
                worker.round();
                std::thread::sleep(Duration::from_millis(100));
            }
        });
        Self { shared, thread: Some(thread) }
    }

    pub fn stop(&self) {
        *self.shared.running.lock().unwrap() = None;
    }

    /// Returns once it has started, which takes every object to decode.
    pub fn restart(&self, side: Side) {
        *self.shared.running.lock().unwrap() = Some(Running { side, rounds: 0 });
        self.settle();
    }

    /// Gives it the time to act on everything that it can see now.
    pub fn settle(&self) {
        let rounds = || self.shared.running.lock().unwrap().as_ref().unwrap().rounds;
        let enough = rounds() + 3;
        until("the provider decodes every object and has run", || rounds() >= enough);
    }

    pub fn cloud(&self) -> MutexGuard<'_, Cloud> {
        self.shared.cloud.lock().unwrap()
    }

    /// What it has done to databases since the last call, after time to act.
    pub fn ledger(&self) -> Vec<String> {
        self.settle();
        std::mem::take(&mut self.cloud().ledger)
    }
}

impl Shared {
    fn round(&self) {
        let mut running = self.running.lock().unwrap();
        let Some(Running { side, rounds }) = &mut *running else { return };
        if *rounds == 0 && undecodable(&self.api, *side).is_some() {
            return;
        }
        let mut objects = Vec::new();
        for crd in crds::affected(*side)
            .filter(|crd| DATABASES.iter().any(|kind| crd["spec"]["names"]["kind"] == *kind))
        {
            let listed = self.api.try_list(crd["spec"]["names"]["kind"].as_str().unwrap());
            match listed.and_then(|listed| {
                listed.iter().map(|object| decode::decode(crd, object)).collect::<Result<Vec<_>, _>>()
            }) {
                Ok(decoded) => objects.extend(decoded),
                Err(_) => return,
            }
        }
        for object in objects {
            // A failed write is tried again in the next round.
            drop(reconcile::reconcile(&self.api, &mut self.cloud.lock().unwrap(), *side, object));
        }
        *rounds += 1;
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.shared.ended.store(true, Ordering::Relaxed);
        let outcome = self.thread.take().unwrap().join();
        assert!(outcome.is_ok() || std::thread::panicking(), "the simulated provider failed");
    }
}
