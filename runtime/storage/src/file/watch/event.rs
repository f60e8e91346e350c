//! The events that the kernel's watches deliver to a watch on `file:`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use alcove_core::sync::Inbox;

/// The inbox of one watch. Its address tells that watch from the others.
pub(super) type Listener = Arc<Inbox<FsEvent>>;

/// A notice that something has happened to a real path.
pub(super) struct FsEvent {
    pub path: PathBuf,
    pub kind: FsEventKind,
}

/// What has happened to a path.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FsEventKind {
    /// Its content or its attributes have changed.
    Modified,
    /// Something was created there, or moved there.
    Appeared,
    Removed,
    MovedAway,
}

/// Puts an event into the inbox of `listener`. This never waits for room.
pub(super) fn send_event(listener: &Listener, path: &Path, kind: FsEventKind) {
    let event = FsEvent {
        path: path.to_owned(),
        kind,
    };
    listener.push(event, path.as_os_str().len());
}
