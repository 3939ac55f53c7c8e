//! Names that this tool leaves in a cluster. Stored objects carry them, so they never change.

/// The field manager of our writes, and the prefix of our marks.
pub const TOOL: &str = "linode-migrate";

/// The start of the names of the templates that we define in a chart or a Composition.
pub const HELPER_PREFIX: &str = "linode-migrate.";

/// Set by users: the lossy decisions that they accept for one object, separated by commas.
pub const ACCEPT: &str = "linode-migrate/accept";

/// What conversion took out of a stored object.
pub const KEPT: &str = "linode-migrate/kept";

/// On an object of a replaced kind: how far its handover has come.
pub const HANDOVER: &str = "linode-migrate/handover";

/// On a successor: where it came from, and what was last forwarded to it.
pub const PREDECESSOR: &str = "linode-migrate/predecessor";

/// In the `title` of a CRD field that the bridge added or widened.
pub const BRIDGE: &str = "linode-migrate/bridge";

/// On a CRD that we installed for a replaced kind.
pub const STAND_IN: &str = "linode-migrate/stand-in";

/// The field manager of dry runs that ask whether the webhook answers.
pub const PROBE: &str = "linode-migrate-probe";

/// Set by users, to `true`: this object may be deleted, and its live resource with it.
pub const ALLOW_DELETION: &str = "linode-migrate/allow-deletion";

/// On a protected object: which prune exemptions we added.
pub const PROTECTED: &str = "linode-migrate/protected";

/// On a Usage that we made, to stand in for a declared one.
pub const USAGE_COPY: &str = "linode-migrate/copy";

/// Only in the answer to a delivery tool's dry run: the fields whose form its source has changed.
pub const CHANGED_FORM: &str = "linode-migrate/changed-form";

/// On the policy that guards the uninstall, from when `finish` begins to remove things until it removes that.
pub const FINISHING: &str = "linode-migrate/finishing";

/// On an old object of client-side Helm: a record of its manifest, which cannot be read from the object
/// after another edit.
pub const HELM_MANIFEST: &str = "linode-migrate/helm-manifest";

/// On an observe-only copy that `migrate` or `rehearse` made, to see what the provider makes of a live resource.
pub const TRIAL: &str = "linode-migrate/trial";
