//! One interface to the three kinds of app: an Argo CD Application, a Flux Kustomization and a Flux `HelmRelease`.
//! `AffectedObjects` lists the objects of one app that the upgrade affects.

use linode_migrate_core::base::{Object, ObjectKey, Tool, group_of};
use linode_migrate_core::findings::Finding;
use serde::Deserialize;
use serde_json::Value;

use super::affected::AffectedObjects;
use super::argo_cd::{self, Application};
use super::flux::{self, FluxApp};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AppKind {
    ArgoCd,
    Kustomization,
    HelmRelease,
}

/// An app's name, as found in the tracking labels or annotations that the app puts on its objects.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct AppName {
    pub kind: AppKind,
    pub name: String,
}

pub enum App {
    ArgoCd(Application),
    Kustomization(FluxApp),
    HelmRelease(FluxApp),
}

/// How the API server names one kind of app.
pub struct AppResource {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

impl AppKind {
    pub const ALL: [Self; 3] = [Self::ArgoCd, Self::Kustomization, Self::HelmRelease];

    pub fn resource(self) -> AppResource {
        match self {
            Self::ArgoCd => AppResource {
                api_version: "argoproj.io/v1alpha1",
                kind: "Application",
                plural: "applications",
            },
            Self::Kustomization => AppResource {
                api_version: "kustomize.toolkit.fluxcd.io/v1",
                kind: "Kustomization",
                plural: "kustomizations",
            },
            Self::HelmRelease => AppResource {
                api_version: "helm.toolkit.fluxcd.io/v2",
                kind: "HelmRelease",
                plural: "helmreleases",
            },
        }
    }
}

impl AppName {
    /// The app that has applied `object`, if one has.
    pub fn of(object: &Value) -> Option<Self> {
        AppKind::ALL.into_iter().find_map(|kind| {
            let group = group_of(kind.resource().api_version);
            let name = match kind {
                AppKind::ArgoCd => argo_cd::app_of(object),
                AppKind::Kustomization => flux::app_of(object, Tool::FluxKustomize, group),
                AppKind::HelmRelease => flux::app_of(object, Tool::FluxHelm, group),
            };
            name.map(|name| Self { kind, name })
        })
    }

    pub fn key(&self) -> ObjectKey {
        let AppResource { api_version, kind, .. } = self.kind.resource();
        ObjectKey { api_version: api_version.to_owned(), kind: kind.to_owned(), name: self.name.clone() }
    }

    /// Parses `listed` if it is the app with this name. `sample_object` is one of the app's objects, and tells apart
    /// Argo CD Applications of the same name. An app that does not parse is treated like one that cannot be read.
    pub fn parse(&self, listed: &Value, sample_object: &ObjectKey) -> Option<App> {
        let has_flux_name = self.name.split_once('/') == Some((listed.namespace(), listed.name()));
        match self.kind {
            AppKind::ArgoCd if self.name.ends_with(listed.name()) => {
                let app = Application::deserialize(without_nulls(listed)).ok()?;
                app.is_named(&self.name, sample_object).then_some(App::ArgoCd(app))
            }
            AppKind::Kustomization if has_flux_name => {
                FluxApp::deserialize(without_nulls(listed)).ok().map(App::Kustomization)
            }
            AppKind::HelmRelease if has_flux_name => {
                FluxApp::deserialize(without_nulls(listed)).ok().map(App::HelmRelease)
            }
            _ => None,
        }
    }

    /// How the upgrade will affect the app. `app` is None if it is in another cluster, or cannot be read.
    pub fn findings(&self, app: Option<&App>, affected: &AffectedObjects) -> Vec<Finding> {
        match (self.kind, app) {
            (_, Some(App::ArgoCd(app))) => argo_cd::findings(Some(app), affected),
            (AppKind::ArgoCd, _) => argo_cd::findings(None, affected),
            (_, Some(App::Kustomization(app))) => {
                Vec::from_iter(flux::kustomization_finding(Some(app), affected))
            }
            (AppKind::Kustomization, _) => Vec::from_iter(flux::kustomization_finding(None, affected)),
            (AppKind::HelmRelease, _) => Vec::from_iter(flux::release_finding(affected)),
        }
    }
}

impl App {
    /// Whether Git had the object when the app was last reconciled.
    pub fn declares(&self, object: &ObjectKey) -> bool {
        match self {
            Self::ArgoCd(app) => app.declares(object),
            Self::Kustomization(app) => app.inventory_has(object),
            // Only Helm's release record lists the objects, and `report_differences_from_sources` checks that record.
            Self::HelmRelease(_) => false,
        }
    }

    /// Tells the user how to stop the app from recreating deleted objects. None if it does not recreate them.
    pub fn how_to_suspend(&self) -> Option<&'static str> {
        match self {
            Self::ArgoCd(app) => app.how_to_suspend(),
            Self::Kustomization(app) => app.how_to_suspend_kustomization(),
            Self::HelmRelease(app) => app.how_to_suspend_release(),
        }
    }
}

/// Removes null fields, which Kubernetes treats as absent. Serde would reject a null in place of a number or a list.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            let present = members.iter().filter(|(_, member)| !member.is_null());
            present.map(|(key, member)| (key.clone(), without_nulls(member))).collect()
        }
        Value::Array(entries) => entries.iter().map(without_nulls).collect(),
        _ => value.clone(),
    }
}
