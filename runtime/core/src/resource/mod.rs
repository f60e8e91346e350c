//! The vocabulary of resources: URIs, requests, errors, and the store that answers a request.

mod attributes;
mod change;
mod content;
mod error;
mod limits;
mod namespace;
mod page;
mod place;
mod request;
mod scan;
mod scope;
mod search;
mod store;
mod stream;
mod uri;
mod write;

pub use self::attributes::{Attributes, from_unix_millis, to_unix_millis};
pub use self::change::{Change, ChangeKind, Changed, Feed};
pub use self::content::{Content, Entry, Kind, Metadata, Space, sort_entries};
pub use self::error::{Error, ErrorKind, REASON_KEY, Reason, RelayedError, Result};
pub use self::limits::Limits;
pub use self::namespace::NamespacePath;
pub use self::page::{DetailedEntry, MAX_CURSOR, MAX_PAGE_ENTRIES, Page, PageRequest};
pub use self::place::Place;
pub use self::request::{
    Group, Operation, Operations, Reply, Request, Transfer, TransferKind, Verb,
};
pub use self::scan::{DiskFile, DiskFolder, OnEntry, Scan, confine_scan};
pub use self::scope::{Filter, Scope, compile_pattern};
pub use self::search::{SearchRequest, TextQuery};
pub use self::store::{Call, Confinement, Description, Links, Shape, Store};
pub use self::stream::{
    ByteRange, ByteStream, CHUNK_BYTES, Download, Upload, exactly, have_same_bytes, stream_of,
};
pub use self::uri::Uri;
pub use self::write::{Condition, KeptBytes, Write, WriteMode};
pub use crate::access::Caller;
