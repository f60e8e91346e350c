//! Copies the files, links and directories of a scanned tree, for a copy or a move between mounts.
//!
//! A new file or directory is private to the daemon's user until it is complete, and only then
//! gets the permissions of its source.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;

use alcove_core::fs::mode::PERMISSION_BITS;
use alcove_core::resource::{Error, Result};
use rustix::fs::{
    AtFlags, FileType, Gid, Mode, OFlags, Timespec, Timestamps, UTIME_OMIT, Uid, chownat, fchmod,
    fchown, futimens, symlinkat,
};
use rustix::io::Errno;

use super::disk::FsContext;
use super::journal::{Extent, NewBytes};
use super::locks::{HeldLocks, LockMode};
use super::path::{Cursor, Location, Stat, sync_data};
use super::tree::TreeEntry;
use super::write::prepare_rewrite;

/// The permission bits together with the set-user-id, set-group-id and sticky bits.
const ALL_MODE_BITS: u32 = 0o7777;

/// Which attributes of its source a new file gets.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Preserve {
    /// A copy makes files that belong to the daemon's user, with the source's permissions.
    Permissions,
    /// A move keeps the owner, the modification time and the special mode bits too.
    All,
}

/// Copies entries out of one source tree. It must run as long work, since it blocks on locks.
pub(super) struct Copier<'a> {
    context: &'a FsContext,
    locks: &'a HeldLocks,
    sources: Cursor,
    preserve: Preserve,
}

impl<'a> Copier<'a> {
    pub fn new(
        context: &'a FsContext,
        locks: &'a HeldLocks,
        source: &Location,
        preserve: Preserve,
    ) -> Self {
        Self {
            context,
            locks,
            sources: Cursor::new(source),
            preserve,
        }
    }

    /// Copies `entries` to `top`, where nothing is yet. The first entry is the top of the others.
    pub fn create_tree(&mut self, entries: &[TreeEntry], top: &Location) -> Result<()> {
        let mut targets = Cursor::new(top);

        for entry in entries {
            let target = targets.locate(path_below(&entries[0], entry)?)?;
            match entry.stat.kind {
                FileType::Directory => target.create_directory(Mode::RWXU)?,
                FileType::Symlink => self.create_link(entry, &target)?,
                _ => self.create_file(entry, &target)?,
            }
        }

        // Children go first, since a directory that becomes read-only must be complete by then.
        for entry in entries.iter().rev() {
            let target = targets.locate(path_below(&entries[0], entry)?)?;
            // Every entry is looked for, since another program may have been deleting in the draft.
            if target.stat()?.kind.is_dir() {
                self.finish_directory(entry, &target)?;
            }
        }
        Ok(())
    }

    /// Replaces the content of the file at `target` with that of `entry`, in place.
    pub fn overwrite(&mut self, entry: &TreeEntry, target: &Location) -> Result<()> {
        let source = self.sources.locate(&entry.relative_path)?;
        let (input, input_stat) = source.open_file(OFlags::RDONLY)?;
        let (output, output_stat) = target.open_file(OFlags::WRONLY)?;
        if input_stat.id == output_stat.id {
            return Err(copy_onto_itself(&source.path));
        }

        let _guards = self.locks.block_on_contents(&[
            (input_stat.id, LockMode::Shared),
            (output_stat.id, LockMode::Exclusive),
        ]);
        self.overwrite_locked(&source, &input, target, &output)
            .map_err(Error::at(&target.path))
    }

    /// Claims the blocks, records the change in the journal, makes it and syncs it, in that order.
    fn overwrite_locked(
        &self,
        source: &Location,
        input: &File,
        target: &Location,
        output: &File,
    ) -> io::Result<()> {
        // Either file may have changed during the wait for the locks, so both are measured again.
        let input_stat = Stat::of(input)?;
        let output_stat = Stat::of(output)?;
        let extent = Extent {
            start: 0,
            end: input_stat.size,
            old_size: output_stat.size,
        };
        prepare_rewrite(&self.context.disk, output, output_stat.id, extent)?;

        let journal = &self.context.disk.journal;
        let new_bytes = NewBytes::InFile(source, &input_stat);
        let _journal_entry = journal.record_rewrite(target, extent, new_bytes);

        let copied = self.copy_bytes(input, input_stat.size, output)?;
        output.set_len(copied)?;
        sync_data(output)
    }

    fn create_link(&mut self, entry: &TreeEntry, target: &Location) -> Result<()> {
        // A link on the path of an own file would redirect the daemon.
        target.check_tree()?;

        let link_text = self.sources.locate(&entry.relative_path)?.read_link()?;
        symlinkat(&link_text, &target.dir, &target.name).map_err(Error::at(&target.path))?;

        if self.preserve == Preserve::All {
            let (owner, group) = ownership(&entry.stat);
            let flags = AtFlags::SYMLINK_NOFOLLOW;
            // Only root may give a link away, so a failure is expected.
            let _ = chownat(&target.dir, &target.name, owner, group, flags);
        }
        Ok(())
    }

    fn create_file(&mut self, entry: &TreeEntry, target: &Location) -> Result<()> {
        let source = self.sources.locate(&entry.relative_path)?;
        let (input, stat) = source.open_file(OFlags::RDONLY)?;
        let output = target.create_file(Mode::RUSR | Mode::WUSR)?;

        let _guards = self.locks.block_on_contents(&[(stat.id, LockMode::Shared)]);
        self.fill_file(&input, &stat, &output)
            .map_err(Error::at(&target.path))
    }

    /// Gives a new file the content and the attributes of `input`, and syncs it.
    fn fill_file(&self, input: &File, input_stat: &Stat, output: &File) -> io::Result<()> {
        let size = input.metadata()?.len();
        self.copy_bytes(input, size, output)?;
        self.copy_attributes(input_stat, output)?;
        sync_data(output)
    }

    /// Gives a new directory the attributes of `entry`, and syncs it.
    fn finish_directory(&self, entry: &TreeEntry, target: &Location) -> Result<()> {
        let directory = target.open_directory()?;
        self.copy_attributes(&entry.stat, &directory)
            .map_err(Error::at(&target.path))?;
        directory.sync()
    }

    /// Copies at most `size` bytes, so that the copy of a growing log has an end. A file in `/proc`
    /// claims to be empty and may have no end, so it is refused past the limit for a resource.
    fn copy_bytes(&self, input: &File, size: u64, mut output: &File) -> io::Result<u64> {
        if size > 0 {
            return io::copy(&mut input.take(size), &mut output);
        }

        let limit = self.context.disk.limits.resource;
        let copied = io::copy(&mut input.take(limit.0.saturating_add(1)), &mut output)?;
        if copied > limit.0 {
            return Err(io::Error::other(format!(
                "its source gives no size, and has more than {limit} (limits.resource)"
            )));
        }
        Ok(copied)
    }

    fn copy_attributes(&self, source: &Stat, target: impl AsFd) -> Result<(), Errno> {
        let mut kept_bits = PERMISSION_BITS;

        if self.preserve == Preserve::All {
            let (owner, group) = ownership(source);
            // Only root may give a file away, and a set-id bit must not pass to another owner.
            let has_same_owner = fchown(&target, owner, group).is_ok();
            if has_same_owner {
                kept_bits = ALL_MODE_BITS;
            }

            let times = Timestamps {
                last_access: Timespec {
                    tv_sec: 0,
                    tv_nsec: UTIME_OMIT,
                },
                last_modification: source.modified,
            };
            futimens(&target, &times)?;
        }

        fchmod(&target, Mode::from_raw_mode(source.mode & kept_bits))
    }
}

/// Returns the refusal of a copy that would write to its own source.
pub(super) fn copy_onto_itself(source: &Path) -> Error {
    let source = source.display();
    Error::invalid(format!("{source} cannot be copied onto or into itself"))
}

/// Returns the path of `entry` relative to `top`.
fn path_below<'a>(top: &TreeEntry, entry: &'a TreeEntry) -> Result<&'a Path> {
    let below = entry.relative_path.strip_prefix(&top.relative_path);
    below.map_err(Error::from_source)
}

/// Returns the owner and the group of `file`, in the form that `chown` takes.
fn ownership(file: &Stat) -> (Option<Uid>, Option<Gid>) {
    let owner = Uid::from_raw_unchecked(file.owner);
    let group = Gid::from_raw_unchecked(file.group);
    (Some(owner), Some(group))
}
