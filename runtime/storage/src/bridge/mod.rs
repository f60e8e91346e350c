//! The server half of the files bridge: Homes and team folders, on a disk or in a bucket.

mod bucket;
mod changes;
mod credential;
mod crypt;
mod dir_store;
mod format;
pub mod fuzz;
mod homes;
mod jobs;
mod objects;
mod quota;
mod scoped;
mod team;
mod wire;

pub use self::bucket::Bucket;
pub use self::credential::{Held, StoreSecret};
pub use self::crypt::Crypt;
pub use self::dir_store::DirStore;
pub use self::homes::Homes;
pub use self::homes::{HomeAction, Owner};
pub use self::objects::Storage;
pub use self::objects::{Object, check_length};
pub use self::scoped::{HomeWatch, Info, ScopedStore};
pub use self::team::{TEAM_INDEX_MAX, TeamFolder, Teams};
pub use self::wire::serve;
pub use self::wire::{HomeReply, HomeRequest};
