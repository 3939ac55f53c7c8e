//! Declares every type of finding (a problem that we report to the user) that does not come from a rule pack.
//!
//! The tables of findings in the docs, and the decisions in the chart's schema, are generated from this file.

use std::fmt;

use super::{Finding, Severity, Topic};
use crate::base::Location;

/// One type of finding.
#[derive(Clone, Copy)]
pub struct Entry {
    pub id: &'static str,
    /// The highest severity that a finding of this type can have. A single finding may have a lower one.
    pub severity: Severity,
    pub topic: Topic,
    /// Whether the user can accept it, with `--accept`, an annotation or a decisions file.
    pub can_be_accepted: bool,
    /// The table of the docs that lists it.
    pub table: Table,
    /// `cause` and `remedy` are Markdown for the docs. A finding's own message and fix say the same for one object.
    pub cause: &'static str,
    pub remedy: &'static str,
}

/// What a table of the docs is about: objects stored in a cluster, the handover of a database to its new kind, Argo CD
/// and Flux applications, or manifest files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    Stored,
    Handover,
    Apps,
    Files,
}

impl Entry {
    pub fn finding(&self, path: Location, message: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { topic: self.topic, ..Finding::new(self.severity, self.id, path, message, fix) }
    }
}

/// Messages name an entry by its id.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id)
    }
}

const DEFAULTS: Entry = Entry {
    id: "",
    severity: Severity::Error,
    topic: Topic::Other,
    can_be_accepted: false,
    table: Table::Stored,
    cause: "",
    remedy: "",
};

/// Declares a constant for each entry, and lists them in `ALL`. An entry reads `NAME: "id", Severity, Table, field:
/// value, ..;`, and its other fields come from `DEFAULTS`.
macro_rules! entries {
    ($($name:ident: $id:literal, $severity:ident, $table:ident, $($field:ident: $value:expr),+;)+) => {
        $(#[allow(clippy::needless_update, reason = "an entry may set every field")]
        pub const $name: Entry =
            Entry { id: $id, severity: Severity::$severity, table: Table::$table, $($field: $value),+, ..DEFAULTS };)+

        pub const ALL: &[Entry] = &[$($name),+];
    };
}

entries! {
    NOT_RECOVERABLE: "not-recoverable", Error, Stored,
        cause: "The value was pruned before the chart was installed",
        remedy: "Apply the converted manifest, or set the field.";
    CANNOT_KEEP: "cannot-keep", Error, Stored,
        cause: "`linode-migrate/kept` is unreadable, or would not fit",
        remedy: "Use the release that wrote it, or shorten the other annotations. The object is not converted \
            until then.";
    DOES_NOT_FIT: "does-not-fit", Error, Stored,
        cause: "In `plan --from`, a converted object does not fit the new CRD",
        remedy: "Do not upgrade yet. `rules verify` names the change that no rule covers.";
    STILL_DECLARED: "still-declared", Warning, Stored, topic: Topic::SourceSendsOldType,
        cause: "A source still applies an old form",
        remedy: "Convert and apply the source. If it is gone, pass `--ignore-source-of KIND/NAME` to `finish`.";
    NO_EXTERNAL_NAME: "no-external-name", Error, Handover,
        cause: "The provider touched the object, but it has no ID",
        remedy: "If the database exists, set `crossplane.io/external-name`. If not, remove the provider's \
            finalizer and `crossplane.io/external-create-pending`.";
    UNFINISHED_CREATE: "unfinished-create", Error, Handover,
        cause: "A create began and its end is unknown",
        remedy: "Look the database up, set its ID, and remove `crossplane.io/external-create-pending`.";
    STALE_ID: "stale-id", Error, Handover,
        cause: "Linode has no database with that ID",
        remedy: "Set the right ID. If the database is gone, delete the object and remove its finalizer.";
    SPEC_DIFFERS: "spec-differs", Error, Handover, can_be_accepted: true,
        cause: "Type, size, engine, region, label, allow list or maintenance window differs from the live \
            database, under `forProvider` or `initProvider`",
        remedy: "Write the observed value, or accept the change.";
    DEFER: "defer", Warning, Handover, topic: Topic::HandoverDeferred, can_be_accepted: true,
        cause: "You have accepted this for the database, so `migrate` and `convert` leave it out. After the \
            upgrade it keeps running and stays protected, and nothing manages it.",
        remedy: "Take the decision out, and run `migrate`. `finish` waits for that.";
    NOT_OBSERVED: "not-observed", Error, Handover,
        cause: "The provider did not report the database as active within `--observe-timeout`",
        remedy: "Start the provider, read its error with the command shown, or wait for a resize to end. Run again.";
    CANNOT_MANAGE: "cannot-manage", Error, Handover,
        cause: "This release of the provider fails to decode every database",
        remedy: "See [The provider cannot manage the databases](#the-provider-cannot-manage-the-databases).";
    POLICIES_OFF: "policies-off", Error, Handover,
        cause: "The provider runs without management policies, so it cannot only observe",
        remedy: "Start it with `--enable-management-policies`.";
    NO_PROVIDER_CONFIG: "no-provider-config", Error, Handover,
        cause: "The ProviderConfig that the object names does not exist",
        remedy: "Create it. For `rehearse`, `--provider-config` names another.";
    BAD_TOKEN: "bad-token", Error, Handover,
        cause: "Linode refuses the ProviderConfig's token",
        remedy: "Put a valid token into its Secret.";
    RATE_LIMITED: "rate-limited", Error, Handover,
        cause: "The provider runs, and its look does not end. It retries a 429 in silence.",
        remedy: "Stop what else uses the token, take fewer databases at a time, or raise `--observe-timeout`.";
    SUSPENDED: "suspended", Error, Handover,
        cause: "The database is suspended",
        remedy: "Resume it, and run again once it is active.";
    NAME_TAKEN: "name-taken", Error, Handover,
        cause: "Another `MySQLv2` has the name",
        remedy: "Make that one observe-only, then delete it or apply it under another name.";
    ID_TAKEN: "id-taken", Error, Handover,
        cause: "Two objects manage one database",
        remedy: "Make all but one observe-only.";
    ID_DIFFERS: "id-differs", Error, Handover,
        cause: "The old and the new object name different databases",
        remedy: "Give both the right ID. Nothing is forwarded until then.";
    UNKNOWN_SETTING: "unknown-setting", Error, Handover, can_be_accepted: true,
        cause: "The database has a setting that the spec lacks and the pack does not know",
        remedy: "Accept it to carry the setting over, or [extend the \
            pack](rule-packs.md#settings-that-the-old-kind-lacks).";
    EXTERNAL_STORE: "external-store", Error, Handover, can_be_accepted: true,
        cause: "`publishConnectionDetailsTo` names a store outside this cluster",
        remedy: "Accept it, migrate, then set `secret.crossplane.io/owner-uid` in the store to the new object's \
            UID.";
    EARLY_SWITCH: "early-switch", Error, Handover, can_be_accepted: true,
        cause: "A Composition switches the kind, or the logical name, of databases that are not handed over",
        remedy: "Run `migrate` first, and keep the name. If none of those composites follows the Composition, \
            accept it.";
    LOST_REFERENCE: "lost-reference", Error, Handover,
        cause: "Its composite no longer refers to it, or by the wrong kind, or by a misspelt one",
        remedy: "Run `migrate`, or the command shown. If the database is blocked, go back to the old kind in the \
            Composition first.";
    TWO_DATABASES: "two-databases", Error, Handover,
        cause: "Two objects have one logical name in one composite",
        remedy: "See which holds the data, delete the other, and run `migrate`. We delete neither.";
    UNCHECKED_COMPOSITE: "unchecked-composite", Warning, Handover, topic: Topic::CheckForbidden,
        cause: "These credentials may not read its composite",
        remedy: "Run `plan` with ones that may.";
    OLD_KIND_RULE: "old-kind-rule", Error, Handover, topic: Topic::OldKindNamed, can_be_accepted: true,
        cause: "A ValidatingAdmissionPolicy, a webhook, or a Kyverno or Gatekeeper rule names the old kind and \
            not the new",
        remedy: "Add the new kind to it, or accept it. Only what a rule matches is read, not its expressions.";
    OLD_KIND_ROLE: "old-kind-role", Warning, Handover,
        cause: "A role names the old kind and not the new",
        remedy: "Add the new kind to it.";
    TERRAFORM_IMPORT: "terraform-import", Warning, Handover,
        cause: "Terraform's `kubernetes_manifest` declares it, under its default field manager",
        remedy: "After `migrate`, change the kind, and run the import shown before you apply.";
    SECRET_TAKEN: "secret-taken", Error, Handover,
        cause: "Another object controls the connection Secret",
        remedy: "Name a Secret of its own.";
    BEING_DELETED: "being-deleted", Error, Handover,
        cause: "The deletion of an old object is pending",
        remedy: "See [An object is being deleted](#an-object-is-being-deleted).";
    CRD_TERMINATING: "crd-terminating", Error, Handover,
        cause: "The deletion of an old kind's CRD is pending",
        remedy: "See [An object is being deleted](#an-object-is-being-deleted).";
    UNDONE: "undone", Error, Handover,
        cause: "The last `migrate` undid this handover. That is known while its Event lives, an hour by default.",
        remedy: "Run `migrate` again. It shows the remedy, or goes on.";
    WRITE_FAILED: "write-failed", Error, Handover,
        cause: "Something refuses our write, or keeps undoing it. The old object shows `Synced=False`.",
        remedy: "Remove the cause in the message. The controller keeps trying, and the edits then arrive.";
    ANNOTATIONS_FULL: "annotations-full", Error, Handover,
        cause: "Our records would not fit in 256 KiB of annotations",
        remedy: "Shorten the object's annotations by the amount shown.";
    SUCCESSOR_DELETED: "successor-deleted", Error, Handover,
        cause: "The new object was deleted mid-way",
        remedy: "The old object stays paused. If the database still exists, unpause it and run again.";
    UNREADABLE_MARK: "unreadable-mark", Error, Handover,
        cause: "A later release wrote our annotation, or it was edited",
        remedy: "Use that release.";
    STILL_FORWARDING: "still-forwarding", Error, Handover,
        cause: "`finish` found an old object whose source has not switched",
        remedy: "Switch its source to the new kind. If it has no source, delete the old object.";
    UNAPPLIED_VALUE: "unapplied-value", Warning, Handover, topic: Topic::SourceDiffers,
        cause: "A value changed with the kind, and client-side Helm did not send it",
        remedy: "Run the patch shown, or give the chart the live value.";
    RELEASE_NOT_SWITCHED: "release-not-switched", Warning, Handover, topic: Topic::SourceDiffers,
        cause: "The deployed revision of its Helm release still has the old kind",
        remedy: "Upgrade the release until that succeeds.";
    UNDECLARED_SETTING: "undeclared-setting", Warning, Handover, topic: Topic::SourceDiffers,
        cause: "Its source lacks a carried setting, or replaces objects and lacks the ID",
        remedy: "Add what is shown. To go on without, pass `--ignore-source-of KIND/NAME` to `finish`.";
    OWNER_DELETED: "owner-deleted", Error, Handover,
        cause: "`finish` found that only our protection keeps the garbage collector from it",
        remedy: "Remove the owner reference, or annotate `linode-migrate/allow-deletion=true`.";
    ALIAS_DECLARED: "alias-declared", Error, Handover, topic: Topic::SourceSendsOldType,
        cause: "An [Argo CD](argo-cd.md) or [Flux](flux.md) app still has an old object, though the new one has a source",
        remedy: "Switch the kind in Git, or take the manifest out.";
    SECRET_MISSING: "secret-missing", Warning, Handover,
        cause: "After `recover`, the provider has not written the Secret again",
        remedy: "Unpause the new object, or read its conditions.";
    STAYS_RELEASED: "stays-released", Warning, Handover,
        cause: "`rollback` found a new object that a source declares",
        remedy: "Go back to the old kind in the source, and run `rollback` again.";
    LEFT_UNMANAGED: "left-unmanaged", Error, Handover,
        cause: "The old provider cannot run a `MySQLv2` or `PostgreSQLv2`, and no old object takes this one's \
            database back",
        remedy: "Go back to the old kind in the source. See [The way back](#the-way-back).";
    APP_DRIFTS: "app-drifts", Warning, Apps, topic: Topic::AppSetting,
        cause: "The default diff calls no webhook. A map in Git against a stored list, or the reverse, is \
            OutOfSync, and self-heal repeats.",
        remedy: "The annotation above";
    APP_GIVES_UP: "app-gives-up", Warning, Apps, topic: Topic::AppSetting,
        cause: "A kind that is switched early is tried five more times. After that the commit needs a sync by \
            hand.",
        remedy: "The `retry` above";
    APP_PRUNES_FIRST: "app-prunes-first", Warning, Apps, topic: Topic::AppSetting,
        cause: "Git's own `sync-options` on a database replace our [prune exemption](chart.md#deletion-protection). A \
            revert then stops at a refused prune. The database stays.",
        remedy: "Add `PruneLast=true` to `spec.syncPolicy.syncOptions`.";
    BLOCKS_SYNC: "blocks-sync", Warning, Apps,
        cause: "After the upgrade, one removed field fails the sync and every later wave. With the annotation \
            above it fails the comparison, so nothing is synced.",
        remedy: "Commit step 2 below, or install with `removedFields=convert`.";
    UNCHECKED_VALUE: "unchecked-value", Error, Files, can_be_accepted: true,
        cause: "A value, a kind or a resource is known only when something runs, such as a template or a \
            generator",
        remedy: "Make sure that it has the new form, and accept it.";
    UNKNOWN_KIND: "unknown-kind", Error, Files,
        cause: "The new provider has no such kind in that group",
        remedy: "Correct the kind, or move the resource elsewhere before the upgrade.";
    MISSPELLED_KIND: "misspelled-kind", Error, Files,
        cause: "The kind differs from one of the pack's only in letter case or punctuation",
        remedy: "Write the kind shown.";
    NEW_VERSION: "new-version", Note, Files,
        cause: "The kind has a new API version",
        remedy: "Write the `apiVersion` shown.";
    HELD_BACK: "held-back", Error, Files,
        cause: "A part that it is tied to needs a person, cannot be edited or rendered, or is not among the inputs",
        remedy: "Settle the part that it names, or run on a directory that holds both.";
    KUSTOMIZE: "kustomize", Error, Files,
        cause: "A patch cannot be read, or serves targets that need different changes",
        remedy: "Correct it, or give each target a copy of its own.";
    TANGLED: "tangled", Error, Files,
        cause: "A template prints a changed field in a way that is not [rewritten](#helm-charts)",
        remedy: "Make the object's changes by hand, or write that part as a plain `key: value`.";
    NOT_RENDERED: "not-rendered", Error, Files, can_be_accepted: true,
        cause: "A chart or a kustomization cannot be rendered: the tool is missing, a dependency is missing or \
            remote, or the tool fails",
        remedy: "Remove the cause. Or accept it, and check the rendered output yourself.";
    RENDERS_DIFFERENTLY: "renders-differently", Error, Files,
        cause: "After the edit, a source would not render what converting its present rendering gives",
        remedy: "Nothing in it is changed. Find what sets the field shown, and convert that part by hand first.";
    NOT_PROVED: "not-proved", Warning, Files,
        cause: "No rendering has shown that the edit is right",
        remedy: "Render the source yourself, and run `check` on the output.";
    SIGNED_FILE: "signed-file", Error, Files,
        cause: "sops has signed the file, and an edit would break its MAC",
        remedy: "Make the listed changes inside `sops`.";
    UNSAFE_EDIT: "unsafe-edit", Error, Files,
        cause: "The edited text would not read as the converted objects",
        remedy: "Make the listed changes by hand, or write the YAML aliases out.";
    UNREADABLE_HCL: "unreadable-hcl", Error, Files,
        cause: "The HCL, or what it would become, cannot be parsed",
        remedy: "Correct it, or make the listed changes by hand.";
    RESOURCES_MODE: "resources-mode", Warning, Files,
        cause: "A Composition in `Resources` mode changes a kind",
        remedy: "Run `migrate` before you apply it, and again afterwards.";
    SCHEMA_VALIDATION: "schema-validation", Warning, Files,
        cause: "Crossplane 1 cannot check a converted path while the chart is installed",
        remedy: "Set the validation mode to `warn` until `finish` has run.";
}
