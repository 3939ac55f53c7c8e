//! Basic helpers: Kubernetes objects as JSON, paths into them, our annotation names, and the conventions of Crossplane
//! and the delivery tools. Uses no other module. Start at [`Object`].

mod crossplane;
mod delivery;
mod metadata;
pub mod names;
mod object;
mod path;
pub mod sensitive;
mod size;
mod text;
mod versioned;
mod write;

pub use self::crossplane::{
    CREATE_PENDING, CompositeSettings, Condition, ConditionStatus, EXTERNAL_NAME, FINALIZER, LOGICAL_NAME,
    Managed, PAUSED, composite_settings_at, finalizers_without_provider,
};
pub use self::delivery::{
    ARGO_CD_OPTIONS, ARGO_CD_TRACKING, Method, Source, Tool, appliers_of, is_tracking_key, prune_exemptions,
};
pub use self::metadata::{ManagedFields, Owner};
pub use self::object::{
    LAST_APPLIED, Object, ObjectKey, annotate, annotation_location, group_of, items, non_empty_text, text,
};
pub use self::path::{FieldPath, Location, Part, Segment};
pub use self::sensitive::{is_sensitive, is_sensitive_at, redact_api_error};
pub use self::size::{annotation_bytes_over_limit, json_bytes};
pub use self::text::{
    escaped_scalar, inline, inline_or_hidden, is_yaml_keyword, join, nearest, one_line, redact_values_of,
    with_sensitive_hidden,
};
pub use self::versioned::{UnreadableMark, Versioned};
pub use self::write::{Write, merge_patch, without_removals};
