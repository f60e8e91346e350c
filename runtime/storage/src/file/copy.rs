//! The verb `copy`, which merges a file or a tree into its destination.
//!
//! A copy takes four steps, so that it changes what others can see as late as it can:
//!
//! 1. Scan the source, and plan what becomes of each entry. What the caller may not read is left
//!    out, and only what was scanned is ever copied. A refusal here changes nothing.
//! 2. Build everything that is new as drafts. A failure here changes nothing either.
//! 3. Overwrite the files that exist, in place, and then rename the drafts into place. A failure
//!    after the first of these says that only a part was copied.
//! 4. Sync each directory that has gained a name.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::Path;

use alcove_core::resource::{Condition, Error, Reason, Result};

use super::copier::{Copier, Preserve, copy_onto_itself};
use super::disk::FsContext;
use super::draft::Drafts;
use super::journal::Journal;
use super::locks::{Attempt, HeldLocks, LockKey, LockMode};
use super::members::member_path;
use super::path::{Cursor, FileId, IfExists, Location, Rules, Stat};
use super::tree::{TreeEntry, scan_tree};

pub(super) fn copy(
    context: &FsContext,
    locks: &mut HeldLocks,
    source: &Path,
    destination: &Path,
    if_exists: IfExists,
) -> Attempt<()> {
    let (from, copied) = context.view.follow(source)?;
    let to = context.view.locate(destination)?;
    let rules = context.view.rules.as_ref();
    if let Some(rules) = rules {
        rules.check_transfer(&from.path, &to.path, copied.kind)?;
    }
    from.check_tree()?;
    locks.try_lock(LockKey::name(&to), LockMode::Exclusive)?;
    locks.try_lock(LockKey::name(&from), LockMode::Shared)?;

    if if_exists == IfExists::Fail && to.try_stat()?.is_some() {
        Condition::Absent.check(destination.display(), Some(""))?;
    }
    if to.path.starts_with(&from.path) {
        return Err(copy_onto_itself(&from.path).into());
    }

    let tree = scan_tree(context, &from, |relative_path, kind| {
        let Some(rules) = rules else {
            return Ok(true);
        };
        let member = member_path(&from, relative_path);
        if rules.copy_leaves_out(&from.path, &member) {
            return Ok(false);
        }
        rules.check_transfer(&member, &member_path(&to, relative_path), kind)?;
        Ok(true)
    })?;
    let plan = Plan::new(&tree.value, &from, &to, rules)?;

    let mut copier = Copier::new(context, locks, &from, Preserve::Permissions);
    plan.execute(&mut copier, &context.disk.journal, &to)?;
    Ok(())
}

/// Returns the refusal to put `source` in the place of `existing`. It has a reason if just one of
/// the two is a directory.
pub(super) fn kind_mismatch(message: String, source: &Stat, existing: &Stat) -> Error {
    let error = Error::denied(message);
    match (source.kind.is_dir(), existing.kind.is_dir()) {
        (false, true) => error.with_reason(Reason::IsDirectory),
        (true, false) => error.with_reason(Reason::NotDirectory),
        _ => error,
    }
}

/// What a copy will do, which is worked out before it does any of it.
#[derive(Default)]
struct Plan<'a> {
    new_trees: Vec<NewTree<'a>>,
    /// The files that exist at the destination, and are written in place.
    overwrites: Vec<&'a TreeEntry>,
}

/// A file, a link or a whole directory that is made as a draft, and then renamed.
struct NewTree<'a> {
    /// The top of the tree comes first.
    entries: &'a [TreeEntry],
    /// Only a link replaces what is there, which is then a link too.
    if_exists: IfExists,
}

impl NewTree<'_> {
    /// Returns the path of this tree's top, relative to the top of the whole copy.
    fn relative_path(&self) -> &Path {
        &self.entries[0].relative_path
    }
}

impl<'a> Plan<'a> {
    fn new(
        entries: &'a [TreeEntry],
        from: &Location,
        to: &Location,
        rules: Option<&Rules>,
    ) -> Result<Self> {
        let source_ids: HashSet<FileId> = entries.iter().map(|entry| entry.stat.id).collect();
        let mut targets = Cursor::new(to);
        let mut plan = Self::default();

        let mut remaining = entries;
        while let Some(entry) = remaining.first() {
            let target = targets.locate(&entry.relative_path)?;
            let existing = target.try_stat()?;

            // The target may be a hard link to any file of the source.
            let is_source_file = existing.is_some_and(|stat| source_ids.contains(&stat.id));
            if target.path.starts_with(&from.path) || is_source_file {
                return Err(copy_onto_itself(&from.path));
            }

            if let Some(existing) = existing {
                if let Some(rules) = rules
                    && !existing.kind.is_dir()
                {
                    rules.check_removal(&target.path)?;
                }
                plan.merge(entry, &target, &existing)?;
                remaining = &remaining[1..];
            } else {
                let (subtree, rest) = split_first_subtree(remaining);
                plan.new_trees.push(NewTree {
                    entries: subtree,
                    if_exists: IfExists::Fail,
                });
                remaining = rest;
            }
        }
        Ok(plan)
    }

    /// Plans for an entry whose target exists. A directory that meets a directory needs nothing
    /// done, since its children are planned one by one.
    fn merge(&mut self, entry: &'a TreeEntry, target: &Location, existing: &Stat) -> Result<()> {
        if entry.stat.kind.is_file() {
            target.check_regular(existing)?;
            target.check_content(existing)?;
            self.overwrites.push(entry);
        } else if existing.kind != entry.stat.kind {
            let path = target.path.display();
            let message = format!("{path} is in the way, and is of another kind");
            return Err(kind_mismatch(message, &entry.stat, existing));
        } else if existing.kind.is_symlink() {
            self.new_trees.push(NewTree {
                entries: std::slice::from_ref(entry),
                if_exists: IfExists::Replace,
            });
        }
        Ok(())
    }

    fn execute(&self, copier: &mut Copier, journal: &Journal, to: &Location) -> Result<()> {
        let mut targets = Cursor::new(to);
        let mut drafts = Drafts::new(journal);

        let mut draft_names = Vec::new();
        for tree in &self.new_trees {
            let draft = drafts.add_beside(&targets.locate(tree.relative_path())?);
            copier.create_tree(tree.entries, &draft)?;
            draft_names.push(draft.name);
        }

        let mut has_changed = false;
        match self.publish(copier, &mut targets, draft_names, &mut has_changed) {
            Ok(()) => drafts.mark_published(),
            Err(error) if has_changed => {
                return Err(error.after_partial_change("only a part was copied"));
            }
            Err(error) => return Err(error),
        }

        self.sync_parents(&mut targets)
    }

    /// Overwrites the files that exist, and renames each new tree's draft into place. It sets
    /// `has_changed` once the first of those has succeeded.
    fn publish(
        &self,
        copier: &mut Copier,
        targets: &mut Cursor,
        draft_names: Vec<OsString>,
        has_changed: &mut bool,
    ) -> Result<()> {
        for entry in &self.overwrites {
            let target = targets.locate(&entry.relative_path)?;
            copier.overwrite(entry, &target)?;
            *has_changed = true;
        }

        for (tree, draft_name) in self.new_trees.iter().zip(draft_names) {
            let target = targets.locate(tree.relative_path())?;
            let draft = target.substitute(draft_name);
            draft
                .rename(&target, tree.if_exists)
                .map_err(Error::at(&target.path))?;
            *has_changed = true;
        }
        Ok(())
    }

    /// Syncs each directory that holds a new tree, once.
    fn sync_parents(&self, targets: &mut Cursor) -> Result<()> {
        let mut synced = BTreeSet::new();
        for tree in &self.new_trees {
            let top = tree.relative_path();
            let is_first_in_parent = synced.insert(top.parent());
            if is_first_in_parent {
                targets.locate(top)?.dir.sync()?;
            }
        }
        Ok(())
    }
}

/// Splits the first entry, with all that is below it, from the rest.
fn split_first_subtree(entries: &[TreeEntry]) -> (&[TreeEntry], &[TreeEntry]) {
    let top = &entries[0].relative_path;
    let subtree = entries
        .iter()
        .take_while(|entry| entry.relative_path.starts_with(top));
    entries.split_at(subtree.count())
}
