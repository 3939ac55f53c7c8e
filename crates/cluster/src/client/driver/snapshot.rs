//! Reads the objects of one handover, and arranges them as the input of `handover::next`, which chooses the next step.
//! A handover moves a live database from an object of the old kind to its successor: the new-kind object of that name.

use linode_migrate_core::base::{Object, ObjectKey};
use linode_migrate_core::handover::{self, Actor, HandoverInput};
use serde_json::Value;

use super::Driver;
use crate::client::{ApiError, Collection};

/// The objects of one handover, as they were read for one step.
pub(super) struct Snapshot {
    pub old: Value,
    pub successor: Option<Value>,
    pub secrets: Secrets,
    usages: Vec<Value>,
    /// Other objects that manage the same database.
    objects_with_same_id: Vec<ObjectKey>,
}

/// The Secrets with the database's connection details. Only their metadata is read.
#[derive(Default)]
pub(super) struct Secrets {
    /// The Secret that the old object's `writeConnectionSecretToRef` names.
    current: Option<Value>,
    /// The Secrets that either object wrote under an earlier Secret name.
    earlier: Vec<Value>,
    /// The `StoreConfig` that the old object's `publishConnectionDetailsTo` names.
    store_config: Option<Value>,
    /// The Secret that was written through `store_config`.
    published: Option<Value>,
    /// The message of a 403 that ended the reading. The next step can still be previewed then.
    pub forbidden_message: Option<String>,
}

impl Driver<'_> {
    /// Reads the objects of the handover called `name`. None if the old object is gone.
    pub(super) async fn read_snapshot(&self, name: &str) -> Result<Option<Snapshot>, ApiError> {
        // Read the successor first, so that a write to it is never based on an older read of the old object.
        let successor = self.read_successor(name).await?;
        let Some(old) = self.cluster.get(&Collection::of(self.succession.old), name).await? else {
            return Ok(None);
        };
        let objects_with_same_id = handover::objects_with_same_id(&old, &self.related.object_summaries);
        let mut secrets = Secrets::default();
        let mut usages = Vec::new();
        // The server's controller has no right to read Secrets or Usages.
        if self.actor != Actor::Controller {
            match self.read_secrets(&old, &mut secrets).await {
                Err(ApiError::Refused { code: 403, message }) => secrets.forbidden_message = Some(message),
                result => result?,
            }
            usages = self.read_usages(old.name()).await?;
        }
        Ok(Some(Snapshot { old, successor, secrets, usages, objects_with_same_id }))
    }

    pub(in crate::client) async fn read_successor(&self, name: &str) -> Result<Option<Value>, ApiError> {
        self.cluster.get(&Collection::of(self.succession.new), name).await
    }

    /// Fills `secrets`. After an error it keeps what was read until then.
    async fn read_secrets(&self, old: &Value, secrets: &mut Secrets) -> Result<(), ApiError> {
        let cluster = self.cluster;
        if let Some((namespace, name)) = handover::secret_reference(old) {
            secrets.current = cluster.secret_metadata(namespace, name).await?;
        }
        for (namespace, name) in self.related.secrets_of(old.name()) {
            let is_current = handover::secret_reference(old) == Some((namespace, name));
            if !is_current {
                secrets.earlier.extend(cluster.secret_metadata(namespace, name).await?);
            }
        }
        if let Some(name) = handover::store_name(old) {
            secrets.store_config =
                cluster.get(&Collection::store_configs_of(self.succession.old), name).await?;
        }
        if let Some(store) = &secrets.store_config
            && let Some((namespace, name)) = handover::published_reference(old, store)
        {
            secrets.published = cluster.secret_metadata(namespace, name).await?;
        }
        Ok(())
    }

    /// The latest version of each Crossplane Usage of the old object or its successor, and of our copies: a Usage that
    /// a manifest declares cannot be pointed at the successor, so the handover creates a copy that is.
    async fn read_usages(&self, name: &str) -> Result<Vec<Value>, ApiError> {
        let mut usages = Vec::new();
        for listed in &self.related.usages {
            if !handover::is_usage_of(listed, self.succession, name) {
                continue;
            }
            let Some(usage) = self.cluster.get_live(listed).await? else { continue };
            // The copy may have been created since the Usages were listed.
            if let Some(copy) = handover::usage_copy(&usage, self.succession, name) {
                usages.extend(self.cluster.get_live(&copy).await?);
            }
            usages.push(usage);
        }
        Ok(usages)
    }

    /// The input of `handover::next`. A caller that has waited for the provider overrides `observation_timed_out`.
    pub(super) fn handover_input<'a>(&'a self, snapshot: &'a Snapshot) -> HandoverInput<'a> {
        let old_crd = self.crds.get(self.succession.old);
        let new_crd = self.crds.get(self.succession.new);
        HandoverInput {
            pack: &self.cluster.pack,
            succession: self.succession,
            actor: self.actor,
            old: &snapshot.old,
            successor: snapshot.successor.as_ref(),
            secret: snapshot.secrets.current.as_ref(),
            earlier_secrets: &snapshot.secrets.earlier,
            store: snapshot.secrets.store_config.as_ref(),
            published_secret: snapshot.secrets.published.as_ref(),
            old_kind_settings: old_crd.map_or(&[], |crd| &crd.for_provider_fields),
            new_kind_settings: new_crd.map_or(&[], |crd| &crd.for_provider_fields),
            usages: &snapshot.usages,
            objects_with_same_id: &snapshot.objects_with_same_id,
            admission_rules_for_old_kind: &self.related.admission_rules_for_old_kind,
            helm_revisions: &self.related.helm_revisions,
            is_provider_upgraded: self.crds.is_successor_installed(self.succession),
            crd_terminating: old_crd.is_some_and(|crd| crd.is_terminating),
            observation_timed_out: false,
        }
    }
}
