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

mod bucket;
mod changes;
mod credential;
mod crypt;
mod dir_store;
mod format;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod homes;
mod jobs;
mod objects;
mod quota;
mod reach;
mod team;
mod wire;

pub use self::bucket::Bucket;
pub use self::credential::{Held, StoreSecret};
pub use self::crypt::Crypt;
pub use self::dir_store::DirStore;
pub use self::homes::Homes;
pub(crate) use self::homes::{Act, Owner};
pub use self::objects::Storage;
pub(crate) use self::objects::{Object, check_length};
pub(crate) use self::reach::{HomeWatch, Info, Reach};
pub use self::team::{TEAM_INDEX_MAX, TeamFolder, Teams};
pub use self::wire::serve;
pub(crate) use self::wire::serve_caller;
