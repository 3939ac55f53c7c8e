//! Sample CRDs and manifests for the tests of rule packs (files of conversion rules).

pub const ACME_OLD: &str = include_str!("../../rules/fixtures/acme-old.yaml");
pub const ACME_NEW: &str = include_str!("../../rules/fixtures/acme-new.yaml");
pub const FLEET_OLD: &str = include_str!("../../rules/fixtures/fleet-old.yaml");
pub const FLEET_NEW: &str = include_str!("../../rules/fixtures/fleet-new.yaml");
pub const STACK_EXPORT: &str = include_str!("../../rules/fixtures/stack-export.yaml");
pub const STACK_NEW: &str = include_str!("../../rules/fixtures/stack-new.yaml");

pub const QUEUE: &str = "\
apiVersion: queue.acme.example/v1
kind: Queue
metadata:
  name: jobs
spec:
  forProvider:
    colour: red
    rack: south-1 # near the workers
    ttl: 60
    turbo: true
    retry: {max_tries: \"3\", mode: linear}
";

pub const CONVERTED_QUEUE: &str =
    "{colour: red, site: south-2, ttlSeconds: 60, retry: [{maxTries: 3, mode: linear}]}";

pub const POOL: &str = "\
apiVersion: fleet.acme.example/v1
kind: Pool
metadata:
  name: web
spec:
  managementPolicy: OrphanOnDelete
  forProvider:
    owner: shop
    size: 3 # nodes
    myDHCP: true
    backup:
      days: 7
    network:
      - name: front
        rules:
          - port: \"443\"
            target:
              - host: a # the proxy
";

pub const CONVERTED_POOL: &str = "
managementPolicies: [Observe, Create, Update, LateInitialize]
forProvider:
  {owner: shop, size: '3', myDhcp: true, zone: a, backup: [{days: 7}],
   network: {name: front, rules: [{port: 443, target: {host: a}}]}}";

/// The first YAML block of `docs/rule-packs.md`, which is an example of a rule pack.
pub fn acme_pack() -> &'static str {
    let page = include_str!("../../../docs/rule-packs.md");
    page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap()
}
