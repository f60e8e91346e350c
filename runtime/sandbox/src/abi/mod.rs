//! The interface between the host and a guest: the bindings that are generated from the WIT, the
//! list of exports, and the conversions between the WIT's types and ours.

mod bindings;
mod convert;
mod exports;

pub(crate) use self::bindings::alcove::provider::{host, streams, types};
pub(crate) use self::bindings::alcove::{private, provider};
pub(crate) use self::bindings::exports::alcove::provider as exported;
pub(crate) use self::convert::{
    borrow_caller, lift_attributes, lift_error, lift_uri, lower_error, lower_uri,
};
pub(crate) use self::exports::{ExportIndices, Exports, exported_operations, version};

/// The longest etag, media type or id of a draft that crosses the interface, in bytes. They are
/// kept and sent on where no memory limit sees them.
pub(crate) const MAX_LABEL: usize = 1024;
