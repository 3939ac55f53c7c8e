//! The upgrade window beside the real neighbours. `scripts/neighbours` runs it; see docs/neighbours.md.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod crossplane;
mod delivery;
mod kubelet;
mod registry;
mod sandbox;

const SCENARIOS: [(&str, fn()); 4] = [
    ("crossplane1", crossplane::window::on_version_1),
    ("crossplane2", crossplane::window::on_version_2),
    ("argocd", delivery::under_argo_cd),
    ("flux", delivery::under_flux),
];

fn main() {
    sandbox::assert_inside();
    let wanted = std::env::args().nth(1).unwrap_or_default();
    let (name, play) = SCENARIOS
        .iter()
        .find(|(name, _)| *name == wanted)
        .unwrap_or_else(|| panic!("there is no scenario {wanted:?}"));
    play();
    println!("\n{name} passed");
}
