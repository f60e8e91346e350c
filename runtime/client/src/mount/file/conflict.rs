//! Keeps both versions of a file that was changed here and elsewhere at once.
//!
//! The other version keeps the name. This mount's is saved beside it, and the open file becomes
//! that copy, as if it had been renamed. So a program that writes on makes no further copies.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use alcove_core::resource::{ChangeKind, Error, Result};
use fuser::INodeNo;
use jiff::Timestamp;

use super::draft::Draft;
use super::upload::{Base, Outgoing};
use crate::mount::Mount;
use crate::mount::listing::MAX_NAME_BYTES;
use crate::mount::path_lock::{Access, Target};
use crate::output;

/// The longest extension that stays at the end of a copy's name, where programs look for it.
const MAX_EXTENSION_BYTES: usize = 16;

impl Mount {
    pub(super) async fn save_as_conflict_copy(
        &self,
        ino: INodeNo,
        draft: &mut Draft,
    ) -> Result<()> {
        let (parent, name, unsaved) = {
            let tree = self.tree.lock();
            let node = tree.node(ino)?;
            (
                node.parent,
                copy_name(&node.name, &mark()),
                node.unsaved_state()?,
            )
        };
        let targets = [Target::Node(ino), Target::Child(parent, &name)];
        let ([path, copy_path], _guard) = self.lock_paths(targets, Access::Change).await?;
        let uri = self.uri_at(&path)?;
        let copy_uri = self.uri_at(&copy_path)?;

        let outgoing = Outgoing {
            uri: &copy_uri,
            base: Base::Nothing,
            unsaved,
        };
        let conflict = format!("{uri} was changed elsewhere while it was open");
        let stat = outgoing.send(&self.host, draft).await.map_err(|error| {
            output::warning(format!("{conflict}, and no copy could be saved: {error}"));
            Error::conflict(&conflict)
        })?;
        output::warning(format!("{conflict}; this version is in {copy_uri}"));

        let mut tree = self.tree.lock();
        tree.doubt(&path, ChangeKind::Deleted);
        tree.rename(ino, parent, &name)?;
        drop(tree);
        self.note_saved(ino, stat)
    }
}

/// Returns what makes a copy's name its own, as in `conflict-20260131-093000-c3f1`.
fn mark() -> String {
    let time = Timestamp::now().strftime("%Y%m%d-%H%M%S");
    format!("conflict-{time}-{:04x}", fastrand::u16(..))
}

/// Returns `name` with `mark` before its extension, cut to a length that a name may have.
fn copy_name(name: &OsStr, mark: &str) -> OsString {
    let extension = Path::new(name).extension();
    let extension = extension.filter(|it| it.len() <= MAX_EXTENSION_BYTES);
    let extension_length = extension.map_or(0, |it| it.len() + ".".len());
    let (stem, extension) = name.as_bytes().split_at(name.len() - extension_length);

    let room = MAX_NAME_BYTES - ".".len() - mark.len() - extension.len();
    let stem = String::from_utf8_lossy(stem);
    let stem = &stem[..stem.floor_char_boundary(room)];

    let mut copy = OsString::from(format!("{stem}.{mark}"));
    copy.push(OsStr::from_bytes(extension));
    copy
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_keeps_the_extension() {
        for (name, copy) in [
            ("plan.md", "plan.X.md"),
            ("Makefile", "Makefile.X"),
            (".env", ".env.X"),
        ] {
            assert_eq!(copy_name(OsStr::new(name), "X"), copy);
        }
    }

    #[test]
    fn the_copy_of_a_long_name_fits() {
        let name = "é".repeat(125) + ".md";
        let copy = copy_name(OsStr::new(&name), &mark());

        assert!(copy.len() <= MAX_NAME_BYTES);
        assert!(copy.to_str().unwrap().ends_with(".md"));
    }
}
