//! Serves resources by URI over the Agent Host Protocol. `file:` is native; every other scheme is
//! a WASI component that the host does not trust.
//!
//! Build a [`Host`], then call it in process through a [`Session`], or mount its
//! [`router`](Host::router) in an axum app.
//!
//! ```
//! use alcove::{Host, Plugin, Write};
//!
//! # #[tokio::main] async fn main() -> alcove::Result<()> {
//! let host = Host::builder().plugin(Plugin::builtin("mem")).build().await?;
//! let session = host.operator();
//! session.write("mem:///a.txt", Write::new("hello")).await?;
//! assert_eq!(session.read("mem:///a.txt").await?.data, b"hello");
//! # Ok(()) }
//! ```

#![deny(missing_docs)]

// Each module uses only those above it.
mod resource;

mod file;

mod access;

mod usage;

#[cfg(feature = "files-bridge")]
pub mod bridge;

mod sandbox;

mod watch;

mod host;

mod rpc;

#[doc(hidden)]
pub mod cli;

#[cfg(all(any(test, fuzzing), feature = "files-bridge"))]
pub mod fuzz;

pub use host::{Builder, Changed, Files, Host, Session, Watch};
pub use resource::{
    ChangeKind, Content, Entry, Error, ErrorKind, Kind, Limits, Metadata, Result, Write, WriteMode,
};
pub use sandbox::Plugin;
