//! The window on a large cluster that keeps failing. `scripts/soak` runs it; see docs/development.md.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::cast_precision_loss)]

mod faults;
mod memory;
mod promise;
mod source;

use std::process::Command;
use std::time::{Duration, Instant};

use harness::nat::Nat;
use harness::{
    ControlPlane, Output, Process, Provider, RunningChart, Scene, Side, assert_blocked, crds, provider, step,
    until_within,
};

use self::faults::Fault;
use self::memory::Memory;
use self::promise::Promise;
use self::source::{Git, Source};

const VALUES: &str = "--set removedFields=convert,certificates.caLifetime=4m,certificates.lifetime=2m";
const STEADY_ROUNDS: usize = 4;
const LONGEST: Duration = Duration::from_mins(40);

struct Soak<'a> {
    scene: &'a Scene,
    promise: Promise,
    memory: Memory,
    random: fastrand::Rng,
    started: Instant,
    steps: usize,
}

impl Soak<'_> {
    /// Every fault once, in a seeded order. `between` runs before each.
    fn round(&mut self, mut between: impl FnMut()) {
        let mut faults = Fault::ALL;
        self.random.shuffle(&mut faults);
        for fault in faults {
            assert!(self.started.elapsed() < LONGEST, "the soak is out of time");
            between();
            self.memory.note_peaks(&self.scene.release);
            fault.play(self.scene, &mut self.random);
            let converted = self.promise.check(self.scene);
            self.steps += 1;
            println!(
                "{:4} s  {fault:?}: the promise holds, {converted} converted",
                self.started.elapsed().as_secs()
            );
        }
        promise::converted_large_objects(&self.scene.cluster.api);
    }
}

fn main() {
    let [_, binary, seed] = &std::env::args().collect::<Vec<_>>()[..] else { panic!("run scripts/soak") };
    let (started, mut random) = (Instant::now(), fastrand::Rng::with_seed(seed.parse().unwrap()));

    step(&format!("Seed {seed}: {} objects and {} databases", source::OBJECTS, source::DATABASES));
    let cluster = ControlPlane::start();
    crds::install(&cluster, Side::Before);
    cluster.start_garbage_collector();
    let provider = Provider::start(&cluster.api, Side::Before);
    source::store(&cluster.api);
    assert_eq!(provider.take_ledger().len(), source::DATABASES);
    let (release, shipped) =
        (RunningChart::install_without_pods(&cluster, harness::CHART, VALUES), binary.clone());
    *release.runtime.lock().unwrap() = Some(Box::new(move |_, kubeconfig| {
        let mut command = Command::new(&shipped);
        command.env_clear().env("KUBECONFIG", kubeconfig);
        command
    }));
    *release.nat.lock().unwrap() = Some(Nat::start(&cluster));
    release.roll_out();
    let scene = &Scene { release, provider, cluster };
    let (cluster, api) = (&scene.cluster, &scene.cluster.api);
    let first_bundle = faults::bundle(api);
    let source = Source::start(api, Side::Before, Git::default(), random.fork());
    let memory = Memory::default();
    let mut soak = Soak { scene, promise: Promise::of(api), memory, random, started, steps: 0 };
    soak.round(|| {});

    step("The provider is upgraded");
    let source = Source::start(api, Side::After, source.stop(&scene.provider), soak.random.fork());
    scene.provider.stop();
    crds::install(cluster, Side::After);
    soak.round(|| {});
    while provider::decode_error(api, Side::After).is_some() {
        soak.round(|| {});
    }
    scene.provider.spawn_as(&api.kubeconfig, Side::After);

    step("`migrate` runs, and again whenever it has ended");
    let migrate = || {
        let mut command = cluster.command(binary);
        Process::spawn(command.args(["migrate", "--format=json"]), cluster.dir().join("migrate.log"))
    };
    let mut run = migrate();
    while !promise::is_handed_over(api) {
        soak.round(|| {
            if run.exit_code().is_some() {
                run = migrate();
            }
        });
    }
    until_within(LONGEST / 4, "the last run ends", || run.exit_code().is_some());

    step("Everything is migrated, and the source goes on");
    for _ in 0..STEADY_ROUNDS {
        soak.round(|| {});
        soak.memory.sample(scene);
    }

    step("The source stops");
    let Git { applies, .. } = source.stop(&scene.provider);
    let report = Output::from(cluster.command(binary).args(["migrate", "--format=json"]).output().unwrap())
        .exits(1)
        .json();
    assert_blocked(&report, "Bucket", "faraway", "storage-cluster", "Write `region`");
    assert_eq!(report["summary"]["blocked"], 1, "{}", report["summary"]);
    assert_eq!(soak.promise.check(scene), source::OBJECTS);
    assert_eq!(promise::converted_large_objects(api), source::LARGE_OBJECTS);
    assert_eq!(provider::decode_error(api, Side::After), None);
    assert_ne!(faults::bundle(api), first_bundle, "the CA was never renewed");
    soak.memory.assert_flat_and_within_limit(scene);
    println!(
        "\nThe soak passed: {} faults and {applies} applies in {} s",
        soak.steps,
        started.elapsed().as_secs()
    );
}
