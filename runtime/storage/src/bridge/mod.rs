//! The server half of the files bridge: Homes and team folders, on a disk or in a bucket.
//!
//! The bottom layer is a flat store of versioned objects: a [`DirStore`], a [`Bucket`], or a
//! [`Crypt`] over either. [`Homes`] divides that store among its owners, and gives each call a
//! [`ScopedStore`], which presents one owner's part as a tree of files, within its quota and as far
//! as the call may reach (`view`). Work that spans many objects runs as a job that survives a crash
//! (`jobs`), and every change is reported to the watches that cover it (`changes`). What a change
//! destroys is kept in the `history`. [`serve`] and [`HomeRequest`] offer the calls as JSON.

mod bucket;
mod by_owner;
mod changes;
mod concurrently;
mod copying;
mod credential;
mod crypt;
mod dir_store;
mod format;
pub mod fuzz;
mod history;
mod home_action;
mod homes;
mod jobs;
mod objects;
mod path_rules;
mod quota;
mod scoped;
mod team;
#[cfg(test)]
mod tests;
mod view;
mod wire;

pub use self::bucket::Bucket;
pub use self::credential::{Held, RefreshTokens, StoreSecret};
pub use self::crypt::Crypt;
pub use self::dir_store::DirStore;
pub use self::home_action::HomeAction;
pub use self::homes::{Homes, Owner};
pub use self::objects::{Object, Storage, check_length};
pub use self::scoped::{HomeWatch, Info, InfoPage, OpenFile, Parents, ScopedStore};
pub use self::team::{TEAM_INDEX_MAX, TeamFolder, Teams, team_at};
pub use self::wire::{HistoryRequest, HomeReply, HomeRequest, serve};
