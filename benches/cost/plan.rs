//! `plan` in a cluster with many Roles and Helm releases, against the same cluster without them.

use harness::source::Apply;
use harness::{Provider, Side, crds, in_parallel, old_database};
use serde_json::json;

use crate::load::{cluster_on, install, run_tool, settle};
use crate::table::Table;

const ROLES: usize = 1000;
const RELEASES: usize = 200;
/// These are in Helm releases in both runs, so that the records are searched.
const DATABASES: usize = 20;
const ROUNDS: usize = 5;

pub fn run(table: &mut Table) {
    let cluster = cluster_on(Side::Before);
    let provider = Provider::start(&cluster.api, Side::Before);
    in_parallel(DATABASES, 2, |number| {
        let name = format!("db-{number}");
        Apply::ClientSide.upgrade(&cluster, &name, Some(&old_database("MySQL", &name))).succeeds();
    });
    assert_eq!(provider.take_ledger().len(), DATABASES);
    provider.stop();
    let _release = install(&cluster);
    crds::install(&cluster, Side::After);
    provider.restart(Side::After);
    run_tool(&cluster, "migrate");
    let median = || {
        settle(&[&cluster]);
        let mut seconds: Vec<_> = (0..ROUNDS).map(|_| run_tool(&cluster, "plan").seconds).collect();
        seconds.sort_by(f64::total_cmp);
        seconds[ROUNDS / 2]
    };
    let without = median();
    in_parallel(ROLES, 8, |number| {
        let reading = |resource| json!({"apiGroups": ["", "apps"], "resources": [resource], "verbs": ["get", "list", "watch"]});
        let role = json!({"metadata": {"name": format!("role-{number}")}, "rules": (["pods", "services", "deployments"].map(reading))});
        cluster
            .api
            .send("POST", "/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles", Some(&role))
            .unwrap();
    });
    in_parallel(RELEASES, 2, |number| {
        Apply::ClientSide.upgrade(&cluster, &format!("app-{number}"), None).succeeds();
    });
    table.compare("`plan` with 1,000 Roles and 200 Helm releases, against without", median(), without, "s");
}
