//! A reader who has passed the gate, and which of a watch's changes they may be told of.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use alcove_core::resource::{Caller, Change, Operation, Shape, Uri};

/// A reader, with the rules of one moment.
pub(crate) struct Reader {
    pub caller: Caller,
    pub shape: Shape,
    /// What the store calls the watch's root, if that is an alias.
    pub canonical_root: Option<Uri>,
}

impl Reader {
    /// Drops the changes below `root` that are out of reach. It takes a while if they are many.
    pub fn drop_hidden(&self, root: &Uri, changes: &mut Vec<Change>) {
        // Whatever let the reader in at the root, a grant or the store, covers all below it.
        let access = self.caller.access().with_shape(self.shape);
        let access = access.without_need_of_grants();
        if !access.may_hide_in(root.scheme()) {
            return;
        }

        changes.retain(|change| {
            let canonical = self.canonical_uri(root, &change.uri);
            let mut uris = std::iter::once(&change.uri).chain(&canonical);
            uris.all(|uri| access.allows(Operation::Watch, uri))
        });
    }

    /// Whether what was in reach when a batch was made is sure to be in reach still.
    pub(super) fn may_be_replayed_to(&self, root: &Uri) -> bool {
        let access = self.caller.access();
        !access.has_changeable_path_rules(root.scheme())
    }

    fn canonical_uri(&self, root: &Uri, uri: &Uri) -> Option<Uri> {
        let canonical_root = self.canonical_root.as_ref()?;
        let relative_path = uri.relative_to(root)?;
        Some(canonical_root.join(Path::new(OsStr::from_bytes(&relative_path))))
    }
}
