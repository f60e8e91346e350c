//! Branches and tags, as one tree of names.
//!
//! A ref is a file of its own, or else a line of `packed-refs`. Git packs a ref before it removes
//! the file, so the file is always looked for first.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use alcove_guest::root::Root;
use alcove_guest::tree::{is_name, join};
use alcove_guest::{Error, ErrorKind, Kind, Metadata, Result};
use gix_hash::ObjectId;

use crate::cache::Cache;
use crate::repository::{parse_id, read_text};

/// Where a name is looked for, in this order. A branch comes first, so that whoever may push only
/// tags cannot stand in for one.
const NAMESPACES: [&str; 3] = ["refs/heads", "refs/tags", "refs/remotes"];

const HEAD: &str = "HEAD";
const PACKED_REFS: &str = "packed-refs";

/// The most symbolic refs in a row, as in git.
const MAX_SYMBOLIC_REFS: usize = 5;

/// The number of loose refs whose text is kept.
const CACHED_REFS: usize = 1024;

/// The most bytes in the file of one ref.
const MAX_REF_BYTES: u64 = 4096;

/// A file that is younger than this is read again each time. A disk's clock can be so coarse that a
/// second change would leave the metadata as it is.
const MIN_AGE_TO_CACHE: Duration = Duration::from_secs(2);

type PackedRefs = BTreeMap<String, ObjectId>;

/// What a name in a folder of refs is.
#[derive(Clone, Copy)]
pub enum RefEntry {
    Ref(ObjectId),
    /// It is a ref that cannot be read. Only a listing has such an entry.
    Damaged,
    Folder,
}

/// What a path starts with.
pub enum Lookup<'a> {
    Ref {
        name: &'a str,
        id: ObjectId,
    },
    /// All of the path is a folder of refs.
    Folder,
    Missing,
}

pub struct Refs {
    root: Root,
    git_dir: String,
    /// Each text has the metadata that its file had before it was read.
    loose: Cache<String, Rc<(Metadata, String)>>,
    packed: Option<(Metadata, Rc<PackedRefs>)>,
}

impl Refs {
    pub fn new(root: &Root, git_dir: &str) -> Self {
        Self {
            root: root.clone(),
            git_dir: git_dir.to_owned(),
            loose: Cache::new(CACHED_REFS),
            packed: None,
        }
    }

    /// Finds the ref that `path` starts with.
    pub fn look_up<'a>(&mut self, path: &'a str) -> Result<Lookup<'a>> {
        if path.is_empty() {
            // The repository may have gone since it was opened.
            let gone = || Error::conflict("it has been removed");
            return self
                .metadata(HEAD)?
                .map(|_| Lookup::Folder)
                .ok_or_else(gone);
        }
        if path.split('/').next() == Some(HEAD) {
            return Ok(match self.entry(HEAD)? {
                Some(RefEntry::Ref(id)) => Lookup::Ref { name: HEAD, id },
                _ => Lookup::Missing,
            });
        }

        // A folder hides a ref of its name in a later namespace, but not the refs inside it.
        let mut folder_end = 0;
        for namespace in NAMESPACES {
            let ends = path.match_indices('/').map(|(end, _)| end);
            for end in ends.chain([path.len()]) {
                let name = &path[..end];
                match self.entry(&join(namespace, name))? {
                    Some(RefEntry::Folder) => folder_end = folder_end.max(end),
                    Some(RefEntry::Ref(id)) if end > folder_end => {
                        return Ok(Lookup::Ref { name, id });
                    }
                    _ => break,
                }
            }
        }
        if folder_end == path.len() {
            return Ok(Lookup::Folder);
        }
        Ok(Lookup::Missing)
    }

    /// Returns what is in a folder of refs, by name.
    pub fn list(&mut self, folder: &str) -> Result<BTreeMap<String, RefEntry>> {
        let mut entries = BTreeMap::new();
        // What comes first in a look-up is added last, and so replaces the rest.
        for namespace in NAMESPACES.into_iter().rev() {
            entries.extend(self.list_in(&join(namespace, folder))?);
        }
        if folder.is_empty() {
            entries.remove(HEAD);
            let head = self.entry(HEAD).unwrap_or(Some(RefEntry::Damaged));
            entries.extend(head.map(|entry| (HEAD.to_owned(), entry)));
        }
        Ok(entries)
    }

    fn list_in(&mut self, folder: &str) -> Result<BTreeMap<String, RefEntry>> {
        let mut entries = BTreeMap::new();
        let listed = Error::optional(self.root.list(&join(&self.git_dir, folder)))?;
        for loose in listed.unwrap_or_default() {
            let entry = match self.entry(&join(folder, &loose.name)) {
                // One damaged ref must not hide the others. A use of it gives the cause.
                Err(error) if error.kind() == ErrorKind::Other && loose.kind == Kind::File => {
                    Some(RefEntry::Damaged)
                }
                entry => entry?,
            };
            entries.extend(entry.map(|entry| (loose.name, entry)));
        }

        for (rest, id) in inside(&*self.packed()?, folder) {
            let (name, entry) = match rest.split_once('/') {
                Some((name, _)) => (name, RefEntry::Folder),
                None => (rest, RefEntry::Ref(id)),
            };
            entries.entry(name.to_owned()).or_insert(entry);
        }
        Ok(entries)
    }

    /// Returns what has a full name such as `refs/heads/main`.
    fn entry(&mut self, full_name: &str) -> Result<Option<RefEntry>> {
        let mut name = full_name.to_owned();
        for _ in 0..MAX_SYMBOLIC_REFS {
            if !is_ref_name(&name) {
                return Ok(None);
            }
            let found = self.metadata(&name)?;
            let has_folder = found.as_ref().is_some_and(|it| it.kind == Kind::Directory);
            let Some(file) = found.filter(|_| !has_folder) else {
                let packed = self.packed()?;
                let is_folder = has_folder || inside(&packed, &name).next().is_some();
                let entry = packed.get(&name).map(|&id| RefEntry::Ref(id));
                return Ok(entry.or(is_folder.then_some(RefEntry::Folder)));
            };

            let loose = self.read_loose(&name, file)?;
            let (_, text) = &*loose;
            match text.strip_prefix("ref:") {
                Some(target) => name = target.trim().to_owned(),
                None => return parse_id(text, &name).map(|id| Some(RefEntry::Ref(id))),
            }
        }
        Err(Error::other(format!("{full_name} refers to itself")))
    }

    fn read_loose(&mut self, name: &String, file: Metadata) -> Result<Rc<(Metadata, String)>> {
        if let Some(cached) = self.loose.get(name).filter(|cached| cached.0 == file) {
            return Ok(cached);
        }
        if file.size > Some(MAX_REF_BYTES) {
            return Err(Error::other(format!("{name} is too long to be a ref")));
        }

        let may_cache = is_old(&file);
        let loose = Rc::new((file, self.read(name)?));
        if may_cache {
            self.loose.insert(name.clone(), loose.clone(), 1);
        }
        Ok(loose)
    }

    fn packed(&mut self) -> Result<Rc<PackedRefs>> {
        let Some(file) = self.metadata(PACKED_REFS)? else {
            return Ok(Rc::default());
        };
        if let Some((_, packed)) = self.packed.as_ref().filter(|(cached, _)| *cached == file) {
            return Ok(packed.clone());
        }

        let may_cache = is_old(&file);
        let packed = Rc::new(parse_packed(&self.read(PACKED_REFS)?)?);
        self.packed = may_cache.then(|| (file, packed.clone()));
        Ok(packed)
    }

    fn metadata(&self, name: &str) -> Result<Option<Metadata>> {
        let path = join(&self.git_dir, name);
        Error::optional(self.root.metadata(&path, /* follow_links */ true))
    }

    fn read(&self, name: &str) -> Result<String> {
        read_text(&self.root, &join(&self.git_dir, name))?
            .ok_or_else(|| Error::conflict(format!("{name} was removed while it was read")))
    }
}

fn parse_packed(text: &str) -> Result<PackedRefs> {
    let mut refs = BTreeMap::new();
    // The other lines are the header, and the commits of annotated tags.
    for line in text.lines().filter(|line| !line.starts_with(['#', '^'])) {
        let (id, name) = line.split_once(' ').unwrap_or_default();
        let id = parse_id(id, "a line of packed-refs")?;
        if is_ref_name(name) && NAMESPACES.iter().any(|it| name.starts_with(it)) {
            refs.insert(name.to_owned(), id);
        }
    }
    Ok(refs)
}

/// Returns the packed refs in `folder` at any depth, each by the rest of its name.
fn inside<'a>(packed: &'a PackedRefs, folder: &str) -> impl Iterator<Item = (&'a str, ObjectId)> {
    let prefix = format!("{folder}/");
    let following = packed.range(prefix.clone()..);
    following.map_while(move |(name, &id)| Some((name.strip_prefix(&prefix)?, id)))
}

/// A file that ends in `.lock` is a ref that git is still writing.
fn is_ref_name(full_name: &str) -> bool {
    let mut names = full_name.split('/');
    names.all(|name| is_name(name) && !name.starts_with('.') && !name.ends_with(".lock"))
}

fn is_old(file: &Metadata) -> bool {
    let age = |time| SystemTime::now().duration_since(time).ok();
    file.modified.and_then(age) > Some(MIN_AGE_TO_CACHE)
}
