//! Real Argo CD and Flux, delivering from a real Git repository.

mod argo_cd;
mod flux;
mod repository;
mod window;

use harness::{ControlPlane, RunningChart, until, yaml};
use serde_json::Value;

use self::repository::Repository;

pub fn under_argo_cd() {
    window::play(argo_cd::ArgoCd::start);
}

pub fn under_flux() {
    window::play(flux::Flux::start);
}

/// When an app's Git is converted, and what is special about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Habit {
    /// In the order that the pages advise.
    Orderly,
    /// All of it before the upgrade.
    Early,
    /// Between the upgrade and `migrate`.
    Between,
    /// Nothing before `migrate`, though it sets removed fields.
    Late,
    /// Before the upgrade, and Git has options of its own in the place of our prune exemptions.
    OwnOptions,
    /// In the advised order, under `Replace=true`.
    Replacing,
    /// After `migrate`, and the app never gets the page's settings.
    Untuned,
    /// Between the upgrade and `migrate`, with the old object deleted past its protection.
    Deleted,
}

struct App {
    /// Also of its folder, its database and its Secret.
    name: String,
    habit: Habit,
}

/// What keeps an app from being green.
#[derive(Clone, Copy)]
enum Trouble {
    EarlyKind,
    RemovedField,
    Drift,
    UnservedKind,
}

/// What the window needs of a delivery tool.
trait Tool {
    /// The kind of its apps, and what `plan` puts before their names.
    const REPORTED_AS: (&str, &str);
    /// The prefix of each mode's apps.
    const MODES: &[&str];
    const HABITS: &[Habit];

    /// An app with automatic sync, prune and self-heal, and defaults otherwise.
    fn create(&self, app: &App);
    /// Gives it the settings of the tool's page.
    fn tune(&self, app: &App);
    /// The rules that `plan` has to name for it, before it is tuned and before Git changes.
    fn warnings(app: &App) -> Vec<&'static str>;
    /// Makes these apps look at the repository's last commit now.
    fn refresh(&self, apps: &[&App]);
    /// Nothing once the app is green at that commit. Otherwise all that it shows.
    fn complaint(&self, app: &App) -> Option<String>;
    /// What the complaint has to say.
    fn sign_of(trouble: Trouble) -> &'static str;
    /// Grows whenever the tool sets out to change something.
    fn syncs(&self) -> usize;
    /// Applies every manifest of the app, whether it differs or not.
    fn sync_by_hand(&self, app: &App);
    fn install_chart(&self, repository: &Repository) -> RunningChart;
    fn migrate(&self, release: &RunningChart);
    fn finish(&self, release: &RunningChart);
}

fn create_crds(cluster: &ControlPlane, files: &str) {
    cluster.kubectl(&format!("create {files}")).succeeds();
    // kubectl fails on a CRD that has no conditions yet.
    until("they are served", || {
        cluster.kubectl(&format!("wait --for=condition=Established {files}")).code == 0
    });
}

/// The YAML block of a page that begins with this comment.
fn settings(page: &str, comment: &str) -> Value {
    let (_, rest) = page.split_once(&format!("```yaml\n# {comment}\n")).unwrap();
    yaml(rest.split_once("```").unwrap().0)
}
