//! Write an Alcove provider: a WASI component that serves a URI scheme.
//!
//! Implement a trait for each operation, and list those traits in [`export!`]. Only [`Read`] is
//! required. The traits for large files and large directories are in [`streaming`]. With
//! [`tree::Tree`], a few primitive operations give delete, mkdir, move and copy. [`search`] lets
//! the host use a service's own search.
//!
//! ```
//! use alcove_guest::{Caller, Content, Read, Result, Uri};
//!
//! #[derive(Default)]
//! struct Hello;
//!
//! impl Read for Hello {
//!     fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
//!         Ok(format!("Hello, {}!", uri.path()).into())
//!     }
//! }
//!
//! alcove_guest::export!(Hello: Read; schemes = ["hello"]);
//!
//! # use alcove_guest::testing;
//! let content = Hello.read(&testing::person("ana"), &"hello:///world".parse()?)?;
//! assert_eq!(content.data, b"Hello, world!");
//! # Ok::<(), alcove_guest::Error>(())
//! ```
//!
//! Give the crate `crate-type = ["cdylib"]` and build it with `cargo build --release --target
//! wasm32-wasip2` or `cargo component build --release`. It builds natively too, where
//! [`testing`] stands in for the host.
//!
//! | Feature | Adds |
//! |---|---|
//! | `files-client` | `files`: durable storage, in a Home or a team's folder |
//! | `records` | `records`: a scheme of JSON records from one type |
//! | `http` | `http`: requests to the origins that the operator grants |
//! | `json` | `config_as`: a typed config. JSON bodies in `http` |
//! | `resources` | `resources`: other schemes. `root`: seekable files, wherever they are |

#![deny(missing_docs)]

#[doc(hidden)]
pub mod abi;
pub mod cache;
mod caller;
mod change;
mod content;
mod description;
mod error;
mod export;
#[cfg(feature = "files-client")]
pub mod files;
mod host;
#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "json")]
mod json;
mod operations;
pub mod poll;
#[cfg(feature = "records")]
pub mod records;
#[cfg(feature = "resources")]
pub mod resources;
#[cfg(feature = "resources")]
pub mod root;
pub mod search;
pub mod streaming;
pub mod testing;
pub mod tree;
mod uri;

pub use caller::Caller;
pub use change::{Change, ChangeKind, Progress, Scope};
pub use content::{Condition, Content, Entry, Kind, Metadata};
pub use description::{Description, Operation};
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "json")]
pub use host::config_as;
pub use host::{Level, announce, config, log, memory_limit, time_left};
pub use operations::{
    Authorize, CopyTo, Delete, Describe, List, Mkdir, MoveTo, Read, Resolve, Watch, Write,
};
pub use uri::Uri;
