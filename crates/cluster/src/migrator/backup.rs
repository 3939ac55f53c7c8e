//! `--backup`: writes the selected objects to a file before the first change. The messages of their conditions are
//! replaced with fixed sentences, because the provider's errors can contain a password.

use std::io::{BufWriter, Write as _};
use std::path::{Path, PathBuf};
use std::pin::pin;

use anyhow::Context;
use futures::TryStreamExt;
use linode_migrate_core::base::Object;
use linode_migrate_core::handover::{is_usage_of, redact_condition_messages, secret_reference};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::Migrator;
use crate::client::{Collection, RelatedObjects};

/// The start of the file. It is a `List`, so that kubectl and `convert` can read it.
const OPENING: &str = r#"{"apiVersion":"v1","kind":"List","formatVersion":1,"items":["#;

/// `path`, unless a file has that name. Then, for `last.json`, the first free one of `last.2.json`, `last.3.json`, ...
pub fn unused_backup_path(path: &Path) -> PathBuf {
    let mut candidate = path.to_owned();
    let mut number = 1;
    while candidate.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir()) {
        number += 1;
        candidate = path.with_extension("").with_added_extension(number.to_string());
        candidate.add_extension(path.extension().unwrap_or_default());
    }
    candidate
}

struct Backup {
    file: BufWriter<NamedTempFile>,
    count: usize,
}

impl Backup {
    fn add(&mut self, object: &Value) -> std::io::Result<()> {
        let mut object = object.clone();
        if let Some(Value::Array(conditions)) = object.pointer_mut("/status/conditions") {
            redact_condition_messages(conditions);
        }
        let separator = if self.count == 0 { "" } else { "," };
        self.count += 1;
        write!(self.file, "{separator}\n{object}")
    }
}

impl Migrator {
    pub(super) async fn back_up(&self) -> anyhow::Result<()> {
        let Some(path) = &self.backup else { return Ok(()) };
        let failure_message =
            || format!("cannot write the backup {}, so nothing was changed", path.display());
        // Never overwrite an earlier backup: that may be the only copy from before the first attempt.
        anyhow::ensure!(path.symlink_metadata().is_err(), "{}: it exists", failure_message());
        let count = self.write_backup(path).await.with_context(failure_message)?;
        // Write to stderr directly, because `plan` and `finish` log nothing. Failing to print does not fail the backup.
        self.progress
            .suspend(|| drop(writeln!(std::io::stderr(), "Saved {count} objects to {}.", path.display())));
        Ok(())
    }

    /// Writes the file, and returns the number of objects in it.
    async fn write_backup(&self, path: &Path) -> anyhow::Result<usize> {
        let cluster = &self.cluster;
        let absolute_path = std::path::absolute(path)?;
        let directory = absolute_path.parent().unwrap_or(path);
        // The temporary file has mode 0600, and is renamed to `path` only once it is complete.
        let mut backup = Backup { file: BufWriter::new(NamedTempFile::new_in(directory)?), count: 0 };
        backup.file.write_all(OPENING.as_bytes())?;
        for kind in self.selected_kinds() {
            let succession = cluster.pack.succession_from(kind);
            let usages = match succession {
                Some(succession) => RelatedObjects::list(cluster, succession).await?.usages,
                None => Vec::new(),
            };
            let mut objects = pin!(self.selected_objects(kind));
            while let Some(object) = objects.try_next().await? {
                backup.add(&object)?;
                let Some(succession) = succession else { continue };
                // For a replaced kind, also save what moving its database to the new kind changes: the new-kind
                // object, the connection Secret's metadata, and the Usages.
                let mut related = Vec::new();
                let is_new_kind_saved_anyway =
                    self.selected_kinds().any(|selected| selected == succession.new);
                if !is_new_kind_saved_anyway {
                    related.extend(cluster.get(&Collection::of(succession.new), object.name()).await?);
                }
                if let Some((namespace, name)) = secret_reference(&object) {
                    related.extend(cluster.secret_metadata(namespace, name).await?);
                }
                let own_usages = usages.iter().filter(|usage| is_usage_of(usage, succession, object.name()));
                for related_object in related.iter().chain(own_usages) {
                    backup.add(related_object)?;
                }
            }
        }
        backup.file.write_all(b"\n]}\n")?;
        let file = backup.file.into_inner()?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        // Sync the directory so that the rename is durable. Windows cannot open a directory.
        #[cfg(unix)]
        std::fs::File::open(directory)?.sync_all()?;
        Ok(backup.count)
    }
}
