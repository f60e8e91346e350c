//! The entries of a directory that one caller is shown, which `list` and `list page` share.
//!
//! An entry must be in reach both by its real path and as the caller would spell it. What is not
//! counts against no limit and leaves no gap in a page. A directory that is only a way down is not
//! read at all: the names that the rules have in it are looked up one by one.

use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use alcove_core::access::Reach;
use alcove_core::resource::{Error, Kind, Result};
use rustix::fs::{AtFlags, FileType, SeekFrom, seek, statat};

use super::draft::{is_draft, is_draft_of_any_process};
use super::path::{Dir, Rules, Stat, View};

/// An open directory, and a position in it.
pub(super) struct Listing<'a> {
    view: &'a View,
    /// The path as the caller spelled it.
    path: &'a Path,
    pub directory: Arc<Dir>,
    /// All that could be shown, if the directory is only a way down.
    ways_down: Option<Vec<OsString>>,
    /// Whether the rules hide nothing here, so that no name need be judged.
    is_all_in_reach: bool,
    /// The kernel's offset in the directory, or else an index into `ways_down`.
    position: u64,
}

/// An entry that the caller is shown.
pub(super) struct ShownEntry<'a> {
    pub name: &'a OsStr,
    pub listed_type: FileType,
    /// Where a listing must start to give this entry first.
    position: u64,
}

impl ShownEntry<'_> {
    /// Returns what [`Listing::seek`] takes to come back to this entry.
    pub fn cursor(&self) -> String {
        format!("{:x}", self.position)
    }
}

impl<'a> Listing<'a> {
    pub fn open(view: &'a View, path: &'a Path) -> Result<Self> {
        let (location, _) = view.follow(path)?;
        let ways_down = view.rules.as_ref().and_then(|rules| {
            let mut names = rules
                .ways_down(&location.path)
                .or_else(|| rules.ways_down(path))?;
            names.retain(|name| reach_of(rules, path, &location.path, name) != Reach::None);
            Some(names)
        });

        let allows_all =
            |rules: &Rules| rules.allows_tree(path) && rules.allows_tree(&location.path);
        let is_all_in_reach = view.rules.as_ref().is_some_and(allows_all);

        let directory = match ways_down {
            Some(_) => location.enter()?,
            None => location.open_directory()?,
        };
        Ok(Self {
            view,
            path,
            directory,
            ways_down,
            is_all_in_reach,
            position: 0,
        })
    }

    pub fn seek(&mut self, cursor: &str) -> Result<()> {
        let can_reach = |&position: &u64| {
            self.ways_down.is_some() || seek(&self.directory, SeekFrom::Start(position)).is_ok()
        };
        let Some(position) = u64::from_str_radix(cursor, 16).ok().filter(can_reach) else {
            return Err(Error::invalid(format!(
                "the cursor is not from a listing of {}",
                self.directory.path.display()
            )));
        };
        self.position = position;
        Ok(())
    }

    /// Calls `on_entry` with each entry from the position on, until it breaks off.
    pub fn scan(
        &self,
        mut on_entry: impl FnMut(ShownEntry) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut offer = |entry: ShownEntry| {
            if !self.shows(entry.name, entry.listed_type) {
                return Ok(ControlFlow::Continue(()));
            }
            on_entry(entry)
        };

        let Some(names) = &self.ways_down else {
            let mut position = self.position;
            return self.directory.scan(|listed| {
                offer(ShownEntry {
                    name: listed.name,
                    listed_type: listed.kind,
                    position: std::mem::replace(&mut position, listed.next_offset),
                })
            });
        };

        for (position, name) in (0..).zip(names).skip(self.position as usize) {
            let Ok(stat) = Stat::at(&self.directory, name) else {
                continue;
            };
            let entry = ShownEntry {
                name,
                listed_type: stat.kind,
                position,
            };
            if offer(entry)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn shows(&self, name: &OsStr, listed_type: FileType) -> bool {
        if is_draft(name) {
            return false;
        }
        let Some(rules) = &self.view.rules else {
            return true;
        };
        if self.is_all_in_reach && !is_draft_of_any_process(name) {
            return true;
        }
        match reach_of(rules, self.path, &self.directory.path, name) {
            Reach::None => false,
            Reach::WayDown => listed_type.is_dir() || listed_type.is_symlink(),
            Reach::Allowed => true,
        }
    }

    /// Returns the kind of an entry. A link counts as its target, so that a dialog can enter a
    /// linked folder, and as a file if it leads nowhere or out of reach.
    pub fn kind_of(&self, entry: &ShownEntry) -> Kind {
        let is_directory = match entry.listed_type {
            FileType::Symlink | FileType::Unknown => self.leads_to_directory(entry.name),
            known => known.is_dir(),
        };

        if is_directory {
            Kind::Directory
        } else {
            Kind::File
        }
    }

    fn leads_to_directory(&self, name: &OsStr) -> bool {
        if self.view.rules.is_some() {
            let target = self.view.follow(&self.directory.path.join(name));
            return target.is_ok_and(|(_, stat)| stat.kind.is_dir());
        }
        let target = statat(&self.directory, name, AtFlags::empty());
        target.is_ok_and(|target| FileType::from_raw_mode(target.st_mode).is_dir())
    }
}

/// Returns the reach of `name` in a directory that is spelled one way and may really be another.
fn reach_of(rules: &Rules, spelled: &Path, real: &Path, name: &OsStr) -> Reach {
    let reach = rules.reach(&real.join(name));
    if spelled == real {
        return reach;
    }
    reach.min(rules.reach(&spelled.join(name)))
}
