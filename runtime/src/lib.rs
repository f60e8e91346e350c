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
//!
//! # Features
//!
//! Both are on by default. `files-bridge` adds Homes and the clients of the buckets that can hold
//! them. `cli` adds the programs `alcove` and `alcovectl`, which an embedder can leave out.

#![deny(missing_docs)]

// Each module uses only those above it. `docs/architecture.md` describes them.
mod watch;

mod host;

mod session;

mod rpc;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

#[cfg(all(any(test, fuzzing), feature = "cli", feature = "files-bridge"))]
pub mod fuzz;

pub use alcove_core::resource::{
    Attributes, ChangeKind, Changed, Content, DetailedEntry, Entry, Error, ErrorKind, Kind, Limits,
    Metadata, Page, Reason, Result, Write, WriteMode,
};
pub use alcove_sandbox::Plugin;

pub use self::host::{Builder, Files, Host};
pub use self::session::{Reader, Session, Watch};

#[cfg(feature = "files-bridge")]
pub mod bridge {
    //! The server half of the files bridge: Homes and team folders, on a disk or in a bucket.
    //!
    //! ```no_run
    //! # async fn example() -> alcove::Result<()> {
    //! use alcove::bridge::{Crypt, DirStore, Homes};
    //!
    //! let store = Crypt::new(DirStore::open("/srv/homes")?, "a long password", None)?;
    //! let host = alcove::Host::builder().homes(Homes::open(store).await?).build().await?;
    //! # Ok(()) }
    //! ```

    pub use alcove_storage::bridge::{
        Bucket, Crypt, DirStore, Held, Homes, Storage, StoreSecret, TEAM_INDEX_MAX, TeamFolder,
        Teams, serve,
    };
}
