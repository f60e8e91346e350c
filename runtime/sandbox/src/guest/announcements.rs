//! The changes that a guest announces during a call, which watchers hear of once it has returned.

use alcove_core::resource::Uri;

use crate::abi::{lift_uri, types};

/// The most memory that one call's announcements may take. The host holds them, where the guest's
/// memory limit does not see them.
const MAX_BYTES: usize = 4 << 20;

/// What one call has announced.
#[derive(Default)]
pub(crate) struct Announcements {
    pub changes: Vec<Announcement>,
    /// An estimate of the memory that they take.
    pub bytes: usize,
    /// Whether some were dropped for passing a limit.
    pub overflowed: bool,
}

/// One announced change.
pub(crate) struct Announcement {
    /// Its URI as the host parsed it, to match against watches.
    pub uri: Uri,
    /// The change as the guest gave it, to hand back to the guest's `narrow`.
    pub change: types::Change,
}

impl Announcements {
    /// Adds `changes`, up to `max_count` in all. One whose URI is malformed is left out.
    pub(super) fn add(&mut self, changes: Vec<types::Change>, max_count: usize) {
        for change in changes {
            self.bytes += size_in_memory(&change);
            if self.changes.len() >= max_count || self.bytes > MAX_BYTES {
                self.overflowed = true;
            }
            if self.overflowed {
                return;
            }

            if let Some(uri) = lift_uri(&change.uri.scheme, &change.uri) {
                self.changes.push(Announcement { uri, change });
            }
        }
    }
}

/// Each text is counted twice, since the URI is kept both parsed and as it was given.
fn size_in_memory(change: &types::Change) -> usize {
    let uri = &change.uri;
    [&uri.scheme, &uri.authority]
        .into_iter()
        .chain(&uri.path)
        .chain(&uri.query)
        .chain(&change.note)
        .map(|text| 2 * text.len() + size_of::<String>())
        .sum()
}
