//! Tests on a real etcd, kube-apiserver and garbage collector. The provider and the kubelet are simulated.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod harness;

mod examples;
mod upgrade;
