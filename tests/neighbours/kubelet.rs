//! Runs a neighbour's Deployment as a process, with its arguments, environment, Secrets and ServiceAccount.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::{Api, ControlPlane, Output, Process, eventually, until};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub struct Deployment(Value);

impl Deployment {
    pub fn find(api: &Api, namespace: &str, name: &str) -> Option<Self> {
        api.send("GET", &Self::url(namespace, name), None).ok().map(Self)
    }

    pub fn awaited(api: &Api, namespace: &str, name: &str) -> Self {
        eventually(&format!("there is a Deployment {name}"), || Self::find(api, namespace, name))
    }

    fn url(namespace: &str, name: &str) -> String {
        format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}")
    }

    fn name(&self) -> &str {
        text(&self.0["metadata"]["name"])
    }

    fn namespace(&self) -> &str {
        text(&self.0["metadata"]["namespace"])
    }

    fn pod(&self) -> &Value {
        &self.0["spec"]["template"]["spec"]
    }

    /// Runs the init containers, each until it succeeds, as a kubelet does.
    pub fn initialize(
        &self,
        cluster: &ControlPlane,
        program: &Path,
        adapt: impl Fn(&mut Command) -> &mut Command,
    ) {
        for container in items(&self.pod()["initContainers"]) {
            until(&format!("{} is initialized", self.name()), || {
                let output =
                    Output::from(adapt(&mut self.command(cluster, container, program)).output().unwrap());
                let succeeded = output.code == 0;
                if !succeeded {
                    println!("  (again, after: {})", output.stderr.lines().last().unwrap_or_default());
                }
                succeeded
            });
        }
    }

    /// `adapt` changes what cannot hold outside a Pod, such as a port that all processes would share.
    pub fn start(
        &self,
        cluster: &ControlPlane,
        program: &Path,
        adapt: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Process {
        let mut command = self.command(cluster, &self.pod()["containers"][0], program);
        Process::spawn(adapt(&mut command), cluster.dir().join(format!("{}.log", self.name())))
    }

    pub fn report_available(&self, api: &Api) {
        let status = json!({"status": {"conditions": [{"type": "Available", "status": "True"}]}});
        api.send("PATCH", &format!("{}/status", Self::url(self.namespace(), self.name())), Some(&status))
            .unwrap();
    }

    pub fn kubeconfig(&self, cluster: &ControlPlane) -> PathBuf {
        cluster.kubeconfig_of(self.namespace(), text(&self.pod()["serviceAccountName"]))
    }

    fn command(&self, cluster: &ControlPlane, container: &Value, program: &Path) -> Command {
        let account = text(&self.pod()["serviceAccountName"]);
        let mut command = cluster.command(program);
        command.args(items(&container["args"]).iter().map(text));
        command.env("KUBECONFIG", self.kubeconfig(cluster));
        let mounts: BTreeMap<_, _> = items(&container["volumeMounts"])
            .iter()
            .map(|mount| (text(&mount["mountPath"]), self.volume(cluster, text(&mount["name"]))))
            .collect();
        for variable in items(&container["env"]) {
            let value =
                match (variable["value"].as_str(), variable["valueFrom"]["fieldRef"]["fieldPath"].as_str()) {
                    (Some(value), _) => mounts.get(value).cloned().unwrap_or_else(|| value.into()),
                    (_, Some("metadata.namespace")) => self.namespace().into(),
                    (_, Some("spec.serviceAccountName")) => account.into(),
                    // The limits of a container, and the labels of a Pod.
                    _ => continue,
                };
            command.env(text(&variable["name"]), value);
        }
        command
    }

    /// A folder with the volume's content.
    fn volume(&self, cluster: &ControlPlane, name: &str) -> PathBuf {
        let dir = cluster.dir().join(self.name()).join(name);
        fs::create_dir_all(&dir).unwrap();
        let volume = items(&self.pod()["volumes"]).iter().find(|volume| volume["name"] == name).unwrap();
        if let Some(secret) = volume["secret"]["secretName"].as_str() {
            let url = format!("/api/v1/namespaces/{}/secrets/{secret}", self.namespace());
            let files: BTreeMap<String, ByteString> =
                eventually(&format!("the Secret {secret} is filled"), || {
                    serde_json::from_value(cluster.api.send("GET", &url, None).ok()?["data"].take()).ok()
                });
            for (file, ByteString(content)) in files {
                fs::write(dir.join(file), content).unwrap();
            }
        }
        dir
    }
}
