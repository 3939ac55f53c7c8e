//! A user's shell, with the tools on its PATH. The test cluster has no kubelet and no workload controllers, so while a
//! command runs, `Terminal` plays them: it runs the chart's Deployment and Jobs as processes, and writes their status.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Api, ControlPlane, Output, Process, RunningChart, binary, eventually, program};

const NAME: &str = "linode-migrate";

pub struct Terminal {
    /// The working directory.
    dir: PathBuf,
    /// The shell's environment.
    pub variables: Vec<(&'static str, OsString)>,
    /// How each Job has ended so far.
    pub jobs: Vec<Output>,
    pub release: Option<RunningChart>,
    cluster: Arc<ControlPlane>,
}

impl Terminal {
    pub fn open(cluster: &Arc<ControlPlane>) -> Self {
        let dir = cluster.dir().join("work");
        let bin = cluster.dir().join("bin");
        fs::create_dir(&dir).unwrap();
        fs::create_dir(&bin).unwrap();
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
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Runs a line of bash. Its stdout and stderr both come back in `stdout`, in the order that a user sees them.
    pub fn run(&mut self, line: &str) -> Output {
        println!("$ {line}");
        let mut command = self.cluster.command("/bin/bash");
        command.args(["-ec", line]).current_dir(&self.dir).envs(self.variables.clone());
        let mut process = Process::spawn(&mut command, self.cluster.dir().join("terminal.log"));
        let code = eventually("the command ends", || {
            // Read this first, so that the workloads run once more after the command has ended.
            let code = process.exit_code();
            self.run_workloads();
            code
        });
        Output { code, stdout: process.log(), stderr: String::new() }.printed()
    }

    /// Makes the running processes match the chart's Deployment and Jobs.
    fn run_workloads(&mut self) {
        let api = &self.cluster.api;
        // A `RunningChart` listens on the Service's address, so it needs the Service too.
        let (Some(deployment), Some(_)) = (api.find("Deployment", NAME), api.find("Service", NAME)) else {
            // Dropping the release ends its Pods.
            self.release = None;
            return;
        };
        let release = self
            .release
            .get_or_insert_with(|| RunningChart::attach(&self.cluster, crate::service::Service::relayed));
        if deployment["status"]["observedGeneration"] != deployment["metadata"]["generation"] {
            release.roll_out();
            create_ready_replica_set(api, &deployment);
            mark_deployment_ready(api, &deployment);
        }
        for job in api.list("Job") {
            let is_new =
                job["status"]["startTime"].is_null() && job["metadata"]["deletionTimestamp"].is_null();
            if is_new {
                let output = release.run_pod_of(&job);
                mark_job_ended(api, &job, output.code);
                self.jobs.push(output);
            }
        }
    }
}

fn mark_deployment_ready(api: &Api, deployment: &Value) {
    let replicas = &deployment["spec"]["replicas"];
    let conditions = json!([
        {"type": "Available", "status": "True"},
        {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
    ]);
    let status = json!({
        "observedGeneration": deployment["metadata"]["generation"], "conditions": conditions,
        "replicas": replicas, "updatedReplicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas,
    });
    api.patch("Deployment", &format!("{NAME}/status"), &json!({"status": status}));
}

fn mark_job_ended(api: &Api, job: &Value, exit_code: i32) {
    let time = "2026-01-01T00:00:00Z";
    let true_condition = |name: &str| json!({"type": name, "status": "True", "lastTransitionTime": time});
    let status = if exit_code == 0 {
        let conditions = ["SuccessCriteriaMet", "Complete"].map(true_condition);
        json!({"startTime": time, "completionTime": time, "succeeded": 1, "conditions": conditions})
    } else {
        let conditions = ["FailureTarget", "Failed"].map(true_condition);
        json!({"startTime": time, "failed": 1, "conditions": conditions})
    };
    let name = job["metadata"]["name"].as_str().unwrap();
    api.patch("Job", &format!("{name}/status"), &json!({"status": status}));
}

/// Creates the Deployment's `ReplicaSet`, with all Pods ready. Helm 3's `--wait` reads that, and not the Deployment.
fn create_ready_replica_set(api: &Api, deployment: &Value) {
    let metadata = &deployment["metadata"];
    let spec = &deployment["spec"];
    let name = format!("{NAME}-{}", metadata["generation"]);
    let owner = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "name": NAME, "uid": metadata["uid"], "controller": true,
    });
    api.create(&json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet",
        "metadata": {"name": name, "labels": spec["template"]["metadata"]["labels"], "ownerReferences": [owner]},
        "spec": {"replicas": spec["replicas"], "selector": spec["selector"], "template": spec["template"]},
    }));
    let status =
        json!({"observedGeneration": 1, "replicas": spec["replicas"], "readyReplicas": spec["replicas"]});
    api.patch("ReplicaSet", &format!("{name}/status"), &json!({"status": status}));
}
