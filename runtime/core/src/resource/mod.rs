//! The vocabulary of resources: URIs, requests, errors, and the store that answers a request.

mod caller;
mod change;
mod content;
mod error;
mod limits;
mod request;
mod scope;
mod store;
mod uri;
mod write;

pub use self::caller::{Caller, Identity};
pub use self::change::{Change, ChangeKind, Changed, Feed};
pub use self::content::{Content, Entry, Kind, Metadata, sort_entries};
pub use self::error::{Error, ErrorKind, Reason, RelayedError, Result};
pub use self::limits::Limits;
pub use self::request::{Group, Operation, Operations, Reply, Request, Transfer, Verb};
pub use self::scope::{Filter, Scope};
pub use self::store::{Call, Description, Shape, Store};
pub use self::uri::Uri;
pub use self::write::{Condition, KeptBytes, Write, WriteMode};
