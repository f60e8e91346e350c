//! Turns a path into a descriptor, one name at a time.
//!
//! The kernel is never handed a person's whole path. Each directory on the path is opened and
//! checked against the [`Guard`], and the next name is looked up in that descriptor. So what was
//! checked is what is used, whatever is renamed, linked or mounted meanwhile.
//!
//! A [`View`] walks an absolute path and follows its links. A [`Cursor`] walks below a location
//! that is already known, and follows none. Both end at a [`Location`], which is a name in an open
//! [`Dir`].
//!
//! A view also judges each name by the caller's [`Rules`]. A cursor does not, since what a member
//! of a tree needs depends on what is done to it, so whoever lists the tree judges its names.

mod cursor;
mod dir;
mod guard;
mod location;
mod mounts;
mod rename;
mod rules;
mod stat;
mod view;

pub(super) use self::cursor::Cursor;
pub(super) use self::dir::{Dir, check_depth, sync_all, sync_data};
pub(super) use self::guard::{Classification, Guard};
pub(super) use self::location::Location;
pub(super) use self::rename::IfExists;
#[cfg(feature = "files-bridge")]
pub(crate) use self::rename::rename_at;
pub(super) use self::rules::Rules;
pub(super) use self::stat::{FileId, Stat, system_time};
pub use self::view::second_mount_of;
pub(super) use self::view::{MAX_LINKS, View};
