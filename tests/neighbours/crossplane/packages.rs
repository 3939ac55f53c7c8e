//! The provider and the function, installed by Crossplane's package manager.

use std::fs;

use harness::{Api, ControlPlane, Process, Provider, Side, crds, eventually, provider, until, yaml};
use serde_json::{Value, json};

use super::NAMESPACE;
use crate::kubelet::Deployment;
use crate::registry::Registry;
use crate::sandbox;

const FUNCTION: &str = "function-patch-and-transform";
const PROVIDER: &str = "provider-linode";

/// A Provider or a Function.
struct Package {
    kind: &'static str,
    name: &'static str,
}

impl Package {
    fn url(&self) -> String {
        format!("/apis/pkg.crossplane.io/v1/{}/{}", crds::plural(self.kind), self.name)
    }

    /// Returns the name of the image's revision, which is also that of its Deployment.
    fn request(&self, api: &Api, image: &str) -> String {
        let package = json!({"apiVersion": "pkg.crossplane.io/v1", "kind": self.kind, "metadata": {"name": self.name}, "spec": {"package": image}});
        api.send("APPLY", &self.url(), Some(&package)).unwrap();
        eventually(&format!("{image} has a revision"), || {
            let status = &api.send("GET", &self.url(), None).unwrap()["status"];
            status["currentRevision"]
                .as_str()
                .filter(|_| status["currentIdentifier"] == image)
                .map(str::to_owned)
        })
    }

    fn await_health(&self, api: &Api, revision: &str) {
        Deployment::awaited(api, NAMESPACE, revision).report_available(api);
        until(&format!("{} is healthy", self.name), || {
            provider::condition(&api.send("GET", &self.url(), None).unwrap(), "Healthy")["status"] == "True"
        });
    }
}

pub fn install_function(cluster: &ControlPlane, registry: &Registry) -> Process {
    let meta = fs::read_to_string(sandbox::path("FUNCTION_SOURCE").join("package/crossplane.yaml")).unwrap();
    let package = Package { kind: "Function", name: FUNCTION };
    let revision = package
        .request(&cluster.api, &registry.push(&format!("contrib/{FUNCTION}"), "v0.1.0", &[yaml(&meta)]));
    let address = cluster.address(harness::Role::Helper);
    sandbox::add_host(&format!("{FUNCTION}.{NAMESPACE}"), address);
    let process = Deployment::awaited(&cluster.api, NAMESPACE, &revision).start(
        cluster,
        &sandbox::path("FUNCTION"),
        |command| command.arg(format!("--address={address}:9443")),
    );
    package.await_health(&cluster.api, &revision);
    process
}

/// Both releases of the provider: the CRDs of each side, and the tests' program in place of the image.
pub struct ProviderPackage {
    images: [String; 2],
    revision: String,
}

impl ProviderPackage {
    const PACKAGE: Package = Package { kind: "Provider", name: PROVIDER };

    pub fn install(cluster: &ControlPlane, registry: &Registry) -> (Self, Provider) {
        let meta = json!({"apiVersion": "meta.pkg.crossplane.io/v1", "kind": "Provider", "metadata": {"name": PROVIDER}, "spec": {}});
        let images = [(Side::Before, "v1.0.0"), (Side::After, "v2.0.0")].map(|(side, tag)| {
            let objects: Vec<Value> = std::iter::once(&meta).chain(crds::all(side)).cloned().collect();
            registry.push(&format!("linode/{PROVIDER}"), tag, &objects)
        });
        let revision = Self::PACKAGE.request(&cluster.api, &images[Side::Before as usize]);
        let (package, provider) = (Self { images, revision }, Provider::stopped(&cluster.api));
        package.run(cluster, &provider, Side::Before);
        (package, provider)
    }

    /// Edits `spec.package`. Each release's program runs while Crossplane has a Deployment for it.
    pub fn switch_to(&mut self, cluster: &ControlPlane, provider: &Provider, side: Side) {
        let next = Self::PACKAGE.request(&cluster.api, &self.images[side as usize]);
        let former = std::mem::replace(&mut self.revision, next);
        until("the former provider is stopped", || {
            Deployment::find(&cluster.api, NAMESPACE, &former).is_none()
        });
        provider.stop();
        self.run(cluster, provider, side);
    }

    fn run(&self, cluster: &ControlPlane, provider: &Provider, side: Side) {
        let deployment = Deployment::awaited(&cluster.api, NAMESPACE, &self.revision);
        // A Pod would restart until it can decode every object.
        until("the CRDs are the release's, and every object fits them", || {
            let updates = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/forProvider/properties/updates";
            let crd = cluster.api.find("CustomResourceDefinition", &crds::name("MySQLv2"));
            crd.is_some_and(|crd| crd.pointer(updates).unwrap()["items"].is_object() == (side == Side::After))
                && provider::decode_error(&cluster.api, side).is_none()
        });
        Self::PACKAGE.await_health(&cluster.api, &self.revision);
        // The program runs only the kinds that it finds as it starts.
        let own = Api::connect(&deployment.kubeconfig(cluster));
        for kind in crds::affected(side).map(|crd| crd["spec"]["names"]["kind"].as_str().unwrap()) {
            let is_listed =
                |found: Value| found["resources"].as_array().unwrap().iter().any(|it| it["kind"] == kind);
            until(&format!("the provider may list {kind}"), || {
                own.try_list(kind).is_ok()
                    && own
                        .send("GET", &format!("/apis/{}", crds::api_version(kind)), None)
                        .is_ok_and(is_listed)
            });
        }
        provider.spawn_as(&own.kubeconfig, side);
        provider.settle();
    }
}
