//! What goes wrong. The first replica is never killed, so that a leak would show in it.

use std::thread::sleep;
use std::time::Duration;

use harness::{Api, Scene};
use serde_json::Value;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    KillReplica,
    FreezeLeader,
    FreezeOther,
    RestartApiServer,
    CompactEtcd,
    DropConnections,
}

impl Fault {
    pub const ALL: [Self; 6] = [
        Self::KillReplica,
        Self::FreezeLeader,
        Self::FreezeOther,
        Self::RestartApiServer,
        Self::CompactEtcd,
        Self::DropConnections,
    ];

    pub fn play(self, scene: &Scene, random: &mut fastrand::Rng) {
        let (release, mut seconds) = (&scene.release, |range| Duration::from_secs(random.u64(range)));
        // A frozen replica stays in the Service, as until its probes have failed.
        let freeze = |index: usize, time| {
            release.pods.lock().unwrap()[index].process.signal("STOP");
            sleep(time);
            release.pods.lock().unwrap()[index].process.signal("CONT");
        };
        match self {
            Self::KillReplica => {
                release.kill_pod(1);
                sleep(seconds(0..4));
                release.start_pod();
            }
            // Longer than the Lease lasts.
            Self::FreezeLeader => freeze(release.leader_index(), seconds(26..34)),
            Self::FreezeOther => freeze(1 - release.leader_index(), seconds(2..10)),
            Self::RestartApiServer => scene.cluster.restart_server(|| sleep(seconds(0..8))),
            Self::CompactEtcd => scene.cluster.compact_etcd(),
            Self::DropConnections => release.nat.lock().unwrap().as_ref().unwrap().forget_connections(true),
        }
        release.pods.lock().unwrap().iter_mut().for_each(|pod| pod.process.assert_running());
    }
}

pub fn bundle(api: &Api) -> Value {
    api.get("MutatingWebhookConfiguration", "linode-migrate")["webhooks"][0]["clientConfig"]["caBundle"]
        .take()
}
