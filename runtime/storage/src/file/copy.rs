use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{
    AtFlags, FileType, Gid, Mode, OFlags, Timespec, Timestamps, UTIME_OMIT, Uid, chownat, fchmod,
    fchown, futimens, symlinkat,
};
use rustix::io::Errno;

use super::disk::FsContext;
use super::draft::Drafts;
use super::journal::{Extent, NewBytes};
use super::locks::{Access, Attempt, HeldLocks};
use super::path::{Cursor, FileId, Name, Stat, sync};
use super::rearrange::rename_name;
use super::tree::{Item, inventory};
use super::write::reserve;
use alcove_core::resource::{Condition, Error, Result};

pub(super) fn copy(
    visit: &FsContext,
    locks: &mut HeldLocks,
    source: &Path,
    destination: &Path,
    fail_if_exists: bool,
) -> Attempt<()> {
    let (from, _) = visit.view.follow(source)?;
    let to = visit.view.aim(destination)?;
    from.check_tree()?;
    locks.try_lock(&to, Access::Exclusive)?;
    locks.try_lock(&from, Access::Shared)?;
    if fail_if_exists && to.look()?.is_some() {
        Condition::Absent.check(destination.display(), Some(""))?;
    }
    if to.path.starts_with(&from.path) {
        return Err(onto_itself(&from.path).into());
    }
    let items = inventory(visit, &from)?;
    let plan = Plan::new(&items.value, &from, &to)?;
    Ok(plan.carry_out(
        &mut Copier::new(visit, locks, &from, Fidelity::Content),
        &to,
    )?)
}

fn onto_itself(source: &Path) -> Error {
    Error::invalid(format!(
        "{} cannot be copied onto or into itself",
        source.display()
    ))
}

/// What a copy will do, which is worked out before it does any of it.
#[derive(Default)]
struct Plan<'a> {
    new: Vec<NewTree<'a>>,
    /// Files that exist, and are written in place.
    overwritten: Vec<&'a Item>,
}

/// A file, a link or a whole directory that is made as a draft, and then renamed.
struct NewTree<'a> {
    /// Its top comes first.
    items: &'a [Item],
    replaces_link: bool,
}

impl<'a> Plan<'a> {
    fn new(mut items: &'a [Item], from: &Name, to: &Name) -> Result<Self> {
        let sources: HashSet<FileId> = items.iter().map(|item| item.found.id).collect();
        let mut targets = Cursor::new(to);
        let mut plan = Self::default();
        while let Some(item) = items.first() {
            let target = targets.name(&item.relative)?;
            let there = target.look()?;
            // It may be a hard link to any file of the source.
            if target.path.starts_with(&from.path)
                || there.is_some_and(|there| sources.contains(&there.id))
            {
                return Err(onto_itself(&from.path));
            }
            let mut count = 1;
            match there {
                None => {
                    count = items
                        .iter()
                        .take_while(|below| below.relative.starts_with(&item.relative))
                        .count();
                    plan.new.push(NewTree {
                        items: &items[..count],
                        replaces_link: false,
                    });
                }
                Some(there) if item.found.kind.is_file() => {
                    target.require_regular(&there)?;
                    target.check_content(&there)?;
                    plan.overwritten.push(item);
                }
                Some(there) if there.kind != item.found.kind => {
                    let target = target.path.display();
                    return Err(Error::denied(format!(
                        "{target} is in the way, and is of another kind"
                    )));
                }
                Some(there) if there.kind.is_symlink() => {
                    plan.new.push(NewTree {
                        items: &items[..1],
                        replaces_link: true,
                    });
                }
                Some(_) => {}
            }
            items = &items[count..];
        }
        Ok(plan)
    }

    fn carry_out(&self, copier: &mut Copier, to: &Name) -> Result<()> {
        let mut targets = Cursor::new(to);
        let mut drafts = Drafts::new(&copier.visit.disk.journal);
        let mut draft_names = Vec::new();
        for tree in &self.new {
            let draft = drafts.beside(&targets.name(&tree.items[0].relative)?);
            copier.make_tree(tree.items, &draft)?;
            draft_names.push(draft.name);
        }
        let mut done = 0;
        let publish = || {
            for item in &self.overwritten {
                copier.overwrite(item, &targets.name(&item.relative)?)?;
                done += 1;
            }
            for (tree, draft) in self.new.iter().zip(draft_names) {
                let target = targets.name(&tree.items[0].relative)?;
                rename_name(&target.stand_in(draft), &target, !tree.replaces_link)
                    .map_err(Error::at(&target.path))?;
                done += 1;
            }
            Ok::<_, Error>(())
        };
        match publish() {
            Ok(()) => drafts.all_published(),
            Err(error) if done == 0 => return Err(error),
            Err(error) => return Err(error.after_partial_change("only a part was copied")),
        }
        let mut synced = BTreeSet::new();
        for top in self.new.iter().map(|tree| &tree.items[0].relative) {
            if synced.insert(top.parent()) {
                targets.name(top)?.dir.sync()?;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fidelity {
    /// A copy makes new files of the daemon's own, with the source's permissions.
    Content,
    /// A move keeps owners, times and special mode bits too.
    Exact,
}

pub(super) struct Copier<'a> {
    visit: &'a FsContext,
    locks: &'a HeldLocks,
    sources: Cursor,
    fidelity: Fidelity,
}

impl<'a> Copier<'a> {
    pub fn new(
        visit: &'a FsContext,
        locks: &'a HeldLocks,
        from: &Name,
        fidelity: Fidelity,
    ) -> Self {
        Self {
            visit,
            locks,
            sources: Cursor::new(from),
            fidelity,
        }
    }

    /// Makes the items again at `top`, where nothing is yet. The first item is their top.
    pub fn make_tree(&mut self, items: &[Item], top: &Name) -> Result<()> {
        let mut targets = Cursor::new(top);
        let mut target_of = |item: &Item| {
            let below_top = item
                .relative
                .strip_prefix(&items[0].relative)
                .map_err(Error::failed)?;
            targets.name(below_top)
        };
        for item in items {
            let target = target_of(item)?;
            match item.found.kind {
                FileType::Directory => target.make_directory(Mode::RWXU)?,
                FileType::Symlink => self.make_link(item, &target)?,
                _ => self.make_file(item, &target)?,
            }
        }
        // Children go first, since a directory that becomes read-only must be full by then.
        for item in items.iter().rev() {
            let target = target_of(item)?;
            // Another program may have been deleting in the draft.
            if !target.stat()?.kind.is_dir() {
                continue;
            }
            let directory = target.open_directory()?;
            self.set_attributes(&*directory, &item.found)
                .map_err(Error::at(&target.path))?;
            directory.sync()?;
        }
        Ok(())
    }

    fn make_link(&mut self, item: &Item, target: &Name) -> Result<()> {
        // A link on the way to an own file would redirect the daemon.
        target.check_tree()?;
        let text = self.sources.name(&item.relative)?.read_link()?;
        symlinkat(&text, &*target.dir, &target.name).map_err(Error::at(&target.path))?;
        if self.fidelity == Fidelity::Exact {
            let (owner, group) = ownership(&item.found);
            // Only root may give a link away.
            let _ = chownat(
                &*target.dir,
                &target.name,
                owner,
                group,
                AtFlags::SYMLINK_NOFOLLOW,
            );
        }
        Ok(())
    }

    fn make_file(&mut self, item: &Item, target: &Name) -> Result<()> {
        let (input, found) = self
            .sources
            .name(&item.relative)?
            .open_file(OFlags::RDONLY)?;
        let output = target.create_file(0o600)?;
        let _source = self.locks.block_on_contents(&[(found.id, Access::Shared)]);
        let fill = || {
            self.pour(&input, input.metadata()?.len(), &output)?;
            self.set_attributes(&output, &found)?;
            sync(&output)
        };
        fill().map_err(Error::at(&target.path))
    }

    fn overwrite(&mut self, item: &Item, target: &Name) -> Result<()> {
        let source = self.sources.name(&item.relative)?;
        let (input, found) = source.open_file(OFlags::RDONLY)?;
        let (output, old) = target.open_file(OFlags::WRONLY)?;
        if found.id == old.id {
            return Err(onto_itself(&source.path));
        }
        let _contents = self
            .locks
            .block_on_contents(&[(found.id, Access::Shared), (old.id, Access::Exclusive)]);
        let replace = || {
            let found = Stat::of(&input)?;
            let extent = Extent {
                start: 0,
                end: found.size,
                old_size: output.metadata()?.len(),
            };
            reserve(&output, extent)?;
            let _entry = self.visit.disk.journal.note_rewrite(
                target,
                extent,
                NewBytes::InFile(&source, &found),
            );
            output.set_len(self.pour(&input, found.size, &output)?)?;
            sync(&output)
        };
        replace().map_err(Error::at(&target.path))
    }

    /// Copies up to `size`, so that a growing log has an end. A file in /proc claims no size at all.
    fn pour(&self, input: &File, size: u64, mut output: &File) -> io::Result<u64> {
        let most = if size > 0 {
            size
        } else {
            self.visit.disk.limits.resource.0
        };
        io::copy(&mut input.take(most), &mut output)
    }

    fn set_attributes(&self, made: impl AsFd, source: &Stat) -> Result<(), Errno> {
        let mut kept_bits = 0o777;
        if self.fidelity == Fidelity::Exact {
            let (owner, group) = ownership(source);
            // Only root may give a file away, and a set-id bit must not pass to another owner.
            if fchown(&made, owner, group).is_ok() {
                kept_bits = 0o7777;
            }
            let unchanged = Timespec {
                tv_sec: 0,
                tv_nsec: UTIME_OMIT,
            };
            futimens(
                &made,
                &Timestamps {
                    last_access: unchanged,
                    last_modification: source.modified,
                },
            )?;
        }
        fchmod(&made, Mode::from_raw_mode(source.mode & kept_bits))
    }
}

fn ownership(file: &Stat) -> (Option<Uid>, Option<Gid>) {
    (
        Some(Uid::from_raw_unchecked(file.owner)),
        Some(Gid::from_raw_unchecked(file.group)),
    )
}
