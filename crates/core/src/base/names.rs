//! The annotation keys and field manager names that this tool uses. Stored objects have them, so they never change. A
//! *handover* moves a live resource from an object of a replaced kind to its *successor*, an object of the new kind.

/// The field manager of our writes, and the prefix of our annotations.
pub const TOOL: &str = "linode-migrate";

/// The start of the names of the templates that we define in a chart or a Composition.
pub const HELPER_PREFIX: &str = "linode-migrate.";

/// Set by users: the lossy decisions that they accept for one object, separated by commas.
pub const ACCEPT: &str = "linode-migrate/accept";

/// On a converted object: the values that conversion removed or changed.
pub const KEPT: &str = "linode-migrate/kept";

/// On an object of a replaced kind: the phase and state of its handover.
pub const HANDOVER: &str = "linode-migrate/handover";

/// On a successor: the UID of its old object, and the values that were last forwarded from that object.
pub const PREDECESSOR: &str = "linode-migrate/predecessor";

/// In the `title` of a CRD field that we added or widened, so that the CRD accepts both the old and the new form.
pub const BRIDGE: &str = "linode-migrate/bridge";

/// On a CRD that we installed for a replaced kind.
pub const STAND_IN: &str = "linode-migrate/stand-in";

/// The field manager of dry runs that ask whether the webhook answers.
pub const PROBE: &str = "linode-migrate-probe";

/// Set by users, to `true`: this object may be deleted, and its live resource with it.
pub const ALLOW_DELETION: &str = "linode-migrate/allow-deletion";

/// On an object that is protected from deletion: which do-not-prune annotations we added.
pub const PROTECTED: &str = "linode-migrate/protected";

/// On our copy of a Usage that a delivery tool applies. The copy protects the successor.
pub const USAGE_COPY: &str = "linode-migrate/copy";

/// Only in the answer to a delivery tool's dry run: the fields whose form the tool's manifest has changed.
pub const CHANGED_FORM: &str = "linode-migrate/changed-form";

/// On the policy that blocks the uninstall: `finish` has begun. It removes this policy last.
pub const FINISHING: &str = "linode-migrate/finishing";

/// On an old object of client-side Helm: a record of its manifest, which cannot be read from the object
/// after another edit.
pub const HELM_MANIFEST: &str = "linode-migrate/helm-manifest";

/// On an observe-only copy that `migrate` or `rehearse` made, to test that the provider can observe a live resource.
pub const TRIAL: &str = "linode-migrate/trial";
