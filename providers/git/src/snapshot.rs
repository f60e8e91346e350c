//! The files and directories of one revision.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::rc::Rc;

use alcove_guest::streaming::{Page, PageEntry};
use alcove_guest::tree::{Links, is_name, join};
use alcove_guest::{Entry, Error, Kind, Metadata, Result, time_left};
use gix_hash::ObjectId;
use gix_object::TreeRefIter;
use gix_object::tree::EntryKind;

use crate::bare_metadata;
use crate::objects::damaged;
use crate::place::Revision;
use crate::repository::Repository;

/// The longest target of a link, as on Linux.
const MAX_TARGET_BYTES: u64 = 4096;

/// The bytes that an entry of a parsed tree takes besides its name.
const ENTRY_BYTES: usize = 96;

/// One directory, by the names of its entries.
#[derive(Default)]
pub struct Tree(pub BTreeMap<String, TreeEntry>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TreeEntry {
    pub mode: EntryKind,
    pub id: ObjectId,
}

impl Tree {
    /// An entry that no URI can name is left out. So is `.git`, which git refuses to check out: a
    /// copy of the revision would otherwise bring a config and hooks along.
    pub fn parse(id: ObjectId, data: &[u8]) -> Result<Self> {
        let mut entries = BTreeMap::new();
        for entry in TreeRefIter::from_bytes(data, id.kind()) {
            let entry = entry.map_err(|cause| damaged(id, cause))?;
            if let Ok(name) = str::from_utf8(entry.filename)
                && is_name(name)
                && !name.eq_ignore_ascii_case(".git")
            {
                let mode = entry.mode.kind();
                let id = entry.oid.to_owned();
                entries.insert(name.to_owned(), TreeEntry { mode, id });
            }
        }
        Ok(Self(entries))
    }

    /// Returns about how many bytes it takes in memory.
    pub fn weight(&self) -> usize {
        self.0.keys().map(|name| name.len() + ENTRY_BYTES).sum()
    }
}

impl TreeEntry {
    /// A submodule is an empty directory, as it is after a clone.
    pub fn kind(self) -> Kind {
        match self.mode {
            EntryKind::Tree | EntryKind::Commit => Kind::Directory,
            EntryKind::Blob | EntryKind::BlobExecutable => Kind::File,
            EntryKind::Link => Kind::Symlink,
        }
    }

    /// Every file has the time of the revision's commit, as it has in `git archive`.
    pub fn file_metadata(self, size: u64, revision: &Revision) -> Metadata {
        let mut metadata = Metadata::file(size).with_etag(format!("\"{}\"", self.id));
        metadata.modified = revision.commit.time;
        metadata.executable = self.mode == EntryKind::BlobExecutable;
        metadata
    }
}

pub struct Snapshot<'a> {
    repository: &'a mut Repository,
    revision: &'a Revision,
}

impl<'a> Snapshot<'a> {
    pub fn new(repository: &'a mut Repository, revision: &'a Revision) -> Self {
        Self {
            repository,
            revision,
        }
    }

    /// Returns the entry that `path` leads to, and its path by way of no link. A link that is the
    /// last name is followed only with `follow`.
    pub fn find(&mut self, path: &str, follow: bool) -> Result<(String, TreeEntry)> {
        // Most paths have no link in them, and need only this one look.
        if let Some(entry) = self.entry_at(path)?.filter(|it| it.kind() != Kind::Symlink) {
            return Ok((path.to_owned(), entry));
        }
        if let Some(real_path) = self.real_path(path, follow)?
            && let Some(entry) = self.entry_at(&real_path)?
        {
            return Ok((real_path, entry));
        }
        let revision = &self.revision.name;
        Err(Error::not_found(format!("{path} is not in {revision}")))
    }

    /// Returns the entry of the file that `path` leads to, or fails as "not found".
    pub fn find_file(&mut self, path: &str) -> Result<TreeEntry> {
        let (_, entry) = self.find(path, /* follow */ true)?;
        if entry.kind() != Kind::File {
            return Err(Error::not_found(format!(
                "/{path} is a directory; list it instead"
            )));
        }
        Ok(entry)
    }

    /// A link has no details. The host fills in those of its target, if the caller may see that.
    pub fn metadata(&mut self, entry: TreeEntry) -> Result<Metadata> {
        if entry.kind() != Kind::File {
            return Ok(bare_metadata(entry.kind()));
        }
        let size = self.repository.objects.size(entry.id)?;
        Ok(entry.file_metadata(size, self.revision))
    }

    pub fn list(&mut self, path: &str) -> Result<Vec<Entry>> {
        let (directory, tree) = self.find_directory(path)?;
        let mut entries = Vec::new();
        for (name, entry) in &tree.0 {
            let mut kind = entry.kind();
            // As on a disk, a link is listed as what it leads to.
            if kind == Kind::Symlink
                && let Ok((_, target)) = self.find(&join(&directory, name), /* follow */ true)
            {
                kind = target.kind();
            }
            entries.push(Entry::new(name, kind));
        }
        Ok(entries)
    }

    pub fn list_page(&mut self, path: &str, cursor: Option<&str>, limit: usize) -> Result<Page> {
        let (_, tree) = self.find_directory(path)?;
        let start = cursor.map_or(Bound::Unbounded, Bound::Excluded);
        // Each size may cost a request to a server, so a page ends early when it is slow.
        let reserve = time_left() / 2;

        let mut entries: Vec<PageEntry> = Vec::new();
        for (name, &entry) in tree.0.range::<str, _>((start, Bound::Unbounded)) {
            if let Some(last) = entries.last()
                && (entries.len() == limit || time_left() < reserve)
            {
                let next = last.name.clone();
                return Ok(Page::new(entries, Some(next)));
            }
            // One damaged file must not hide the others. A read of it gives the cause.
            let metadata = self.metadata(entry);
            let metadata = metadata.unwrap_or_else(|_| bare_metadata(entry.kind()));
            entries.push(PageEntry::new(name, metadata));
        }
        Ok(Page::new(entries, None))
    }

    /// Returns the directory that `path` leads to, and its path by way of no link.
    fn find_directory(&mut self, path: &str) -> Result<(String, Rc<Tree>)> {
        let (real_path, entry) = self.find(path, /* follow */ true)?;
        match entry.mode {
            EntryKind::Tree => Ok((real_path, self.repository.tree(entry.id)?)),
            EntryKind::Commit => Ok((real_path, Rc::default())),
            _ => Err(Error::not_found(format!("/{path} is not a directory"))),
        }
    }

    /// Returns the entry at `path`, without following any link.
    fn entry_at(&mut self, path: &str) -> Result<Option<TreeEntry>> {
        let mut entry = self.revision.commit.top();
        for name in path.split('/').filter(|name| !name.is_empty()) {
            if entry.mode != EntryKind::Tree {
                return Ok(None);
            }
            match self.repository.tree(entry.id)?.0.get(name) {
                Some(&inner) => entry = inner,
                None => return Ok(None),
            }
        }
        Ok(Some(entry))
    }
}

impl Links for Snapshot<'_> {
    fn kind_at(&mut self, path: &str) -> Result<Option<Kind>> {
        Ok(self.entry_at(path)?.map(TreeEntry::kind))
    }

    fn target_of(&mut self, path: &str) -> Result<String> {
        let Some(link) = self.entry_at(path)? else {
            return Ok(String::new());
        };
        let objects = &mut self.repository.objects;
        if objects.size(link.id)? > MAX_TARGET_BYTES {
            return Ok(String::new());
        }
        Ok(String::from_utf8(objects.read_blob(link.id)?).unwrap_or_default())
    }
}
