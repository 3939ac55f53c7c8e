//! A user's shell, with the tools on its PATH. While a command runs, the chart's Pods and Jobs come and go.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Api, ControlPlane, Output, Process, Release, binary, eventually, program};

const NAME: &str = "linode-migrate";

pub struct Terminal {
    /// The working directory.
    dir: PathBuf,
    pub variables: Vec<(&'static str, PathBuf)>,
    /// How each Job has ended so far.
    pub jobs: Vec<Output>,
    pub release: Option<Release>,
    cluster: Arc<ControlPlane>,
}

impl Terminal {
    pub fn open(cluster: &Arc<ControlPlane>) -> Self {
        let (dir, bin) = (cluster.dir().join("work"), cluster.dir().join("bin"));
        fs::create_dir(&dir).and(fs::create_dir(&bin)).unwrap();
        for (name, target) in
            [(NAME, binary().into()), ("kubectl", program("kubectl")), ("helm", program("helm"))]
        {
            symlink::<PathBuf, _>(target, bin.join(name)).unwrap();
        }
        let path = format!("{}:/usr/bin:/bin", bin.display());
        let variables = vec![("PATH", path.into()), ("IMAGE", "example.org/linode-migrate".into())];
        Self { dir, variables, jobs: Vec::new(), release: None, cluster: cluster.clone() }
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.dir.join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    }

    /// Both of its streams are in `stdout`, in the order that a user sees.
    pub fn run(&mut self, line: &str) -> Output {
        println!("$ {line}");
        let mut command = self.cluster.command("/bin/bash");
        command.args(["-ec", line]).current_dir(&self.dir).envs(self.variables.clone());
        let mut process = Process::spawn(&mut command, self.cluster.dir().join("terminal.log"));
        let code = eventually("the command ends", || {
            let code = process.exit_code();
            self.act_as_kubelet();
            code
        });
        Output { code, stdout: process.log(), stderr: String::new() }.shown()
    }

    fn act_as_kubelet(&mut self) {
        let api = &self.cluster.api;
        let Some(deployment) = api.find("Deployment", NAME).filter(|_| api.find("Service", NAME).is_some())
        else {
            self.release = None;
            return;
        };
        let release = self.release.get_or_insert_with(|| Release::installed(&self.cluster));
        let (generation, replicas) = (&deployment["metadata"]["generation"], &deployment["spec"]["replicas"]);
        if deployment["status"]["observedGeneration"] != *generation {
            release.roll_out();
            report_replica_set(api, &deployment);
            let conditions = json!([
                {"type": "Available", "status": "True"},
                {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
            ]);
            let status = json!({
                "observedGeneration": generation, "conditions": conditions,
                "replicas": replicas, "updatedReplicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas,
            });
            api.patch("Deployment", &format!("{NAME}/status"), &json!({"status": status}));
        }
        let is_new = |job: &&Value| {
            job["status"]["startTime"].is_null() && job["metadata"]["deletionTimestamp"].is_null()
        };
        for job in api.list("Job").iter().filter(is_new) {
            let ended = release.run_pod_of(job);
            let time = "2026-01-01T00:00:00Z";
            let holding = |types: [&str; 2]| {
                types.map(|name| json!({"type": name, "status": "True", "lastTransitionTime": time}))
            };
            let status = if ended.code == 0 {
                let conditions = holding(["SuccessCriteriaMet", "Complete"]);
                json!({"startTime": time, "completionTime": time, "succeeded": 1, "conditions": conditions})
            } else {
                json!({"startTime": time, "failed": 1, "conditions": holding(["FailureTarget", "Failed"])})
            };
            let status = json!({"status": status});
            api.patch("Job", &format!("{}/status", job["metadata"]["name"].as_str().unwrap()), &status);
            self.jobs.push(ended);
        }
    }
}

/// Helm 3's `--wait` counts the ready Pods there, and not on the Deployment.
fn report_replica_set(api: &Api, deployment: &Value) {
    let (metadata, spec) = (&deployment["metadata"], &deployment["spec"]);
    let name = format!("{NAME}-{}", metadata["generation"]);
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": NAME, "uid": metadata["uid"], "controller": true});
    api.create(&json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet",
        "metadata": {"name": name, "labels": spec["template"]["metadata"]["labels"], "ownerReferences": [owner]},
        "spec": {"replicas": spec["replicas"], "selector": spec["selector"], "template": spec["template"]},
    }));
    let status =
        json!({"observedGeneration": 1, "replicas": spec["replicas"], "readyReplicas": spec["replicas"]});
    api.patch("ReplicaSet", &format!("{name}/status"), &json!({"status": status}));
}
