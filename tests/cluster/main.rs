//! Tests on a real etcd, kube-apiserver, garbage collector and reconciler. The cloud and the kubelet are simulated.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod availability;
mod bad_requests;
mod chart;
mod composites;
mod connections;
mod deleters;
mod delivery;
mod diff;
mod downloads;
mod drafted;
mod examples;
mod failing_provider;
mod faults;
mod going_back;
mod guards;
mod guided;
mod histories;
mod journeys;
mod manual;
mod overview;
mod owners;
mod packs;
mod pause;
mod politeness;
mod records;
mod rehearsal;
mod released;
mod restore;
mod reversal;
mod safe_end;
mod schemas;
mod settings;
mod shapes;
mod stages;
mod stale;
mod starting_points;
mod unasked;
mod upgrade;
mod versions;
mod waiting;
