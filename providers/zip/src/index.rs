//! The members of an archive, as a tree.
//!
//! A member's path is `/`-separated with no slash at either end, and the archive's root has the
//! empty path.

use std::collections::BTreeMap;
use std::iter;
use std::time::SystemTime;

use alcove_guest::tree::is_name;
use alcove_guest::{Kind, Metadata};

use crate::zip::Packed;

/// The most names in a member's path. A deeper member is left out, because the directories that it
/// implies would cost far more memory than the archive's size.
const MAX_DEPTH: usize = 64;

/// The most bytes in the path of a member's directory, for the same reason. It is Linux's limit for
/// a whole path.
const MAX_DIRECTORY_BYTES: usize = 4096;

/// The bytes that a member takes besides its path. The map's nodes are about half full.
const MEMBER_BYTES: u64 = 2 * size_of::<(String, Member)>() as u64;

/// The members by path, including the directories that the archive only implies. All that is above
/// a member is a directory.
pub struct Index {
    members: BTreeMap<String, Member>,
    /// The targets of those links that have them in their headers.
    targets: Vec<String>,
    weight: u64,
}

#[derive(Clone, Copy)]
pub enum Member {
    Directory,
    File(Entry),
    /// A symbolic link, whose content is its target.
    Link(Entry),
}

/// What the archive states about a file or a link. Any of it may be false.
#[derive(Clone, Copy)]
pub struct Entry {
    pub size: u64,
    /// A number that differs when the content does.
    pub version: u64,
    pub modified: Option<SystemTime>,
    pub executable: bool,
    pub storage: Storage,
}

/// Where the content of a member is.
#[derive(Clone, Copy)]
pub enum Storage {
    Zip(Packed),
    /// It is at this position of a tar archive, once that has been inflated.
    Tar(u64),
    /// It is in a tar archive with its holes left out, and cannot be read.
    Sparse,
    /// It is the target of a link, which the index keeps under this number.
    Target(usize),
}

impl Index {
    pub fn new() -> Self {
        Self {
            members: BTreeMap::from([(String::new(), Member::Directory)]),
            targets: Vec::new(),
            weight: 0,
        }
    }

    /// Adds the member that comes next in the archive, under the path that it has there.
    ///
    /// A path that no URI can name or that is too deep is left out. Of several members with one
    /// path, the last counts, unless the path is also the parent of another, which makes it a
    /// directory.
    pub fn add(&mut self, listed_path: &str, member: Member) {
        let Some(path) = normalize(listed_path) else {
            return;
        };
        for (end, _) in path.rmatch_indices('/') {
            if matches!(self.get(&path[..end]), Some(Member::Directory)) {
                break;
            }
            self.insert(path[..end].to_owned(), Member::Directory);
        }
        if self.descendants(&path).next().is_none() {
            self.insert(path, member);
        }
    }

    fn insert(&mut self, path: String, member: Member) {
        self.weight += MEMBER_BYTES + path.len() as u64;
        self.members.insert(path, member);
    }

    /// Returns the member that was added under `listed_path`, for a hard link to it.
    pub fn added_as(&self, listed_path: &str) -> Option<Member> {
        self.get(&normalize(listed_path)?)
    }

    /// Keeps the target of a link, and returns the member that leads there.
    pub fn link_to(&mut self, target: String, entry: Entry) -> Member {
        let link = Entry {
            size: target.len() as u64,
            storage: Storage::Target(self.targets.len()),
            ..entry
        };
        self.weight += MEMBER_BYTES + link.size;
        self.targets.push(target);
        Member::Link(link)
    }

    pub fn target(&self, number: usize) -> &str {
        &self.targets[number]
    }

    /// Returns about how many bytes it takes in memory.
    pub fn weight(&self) -> u64 {
        self.weight
    }

    /// Returns the member at `path`, without following any link.
    pub fn get(&self, path: &str) -> Option<Member> {
        self.members.get(path).copied()
    }

    /// Returns all the members inside `directory`, each with its path relative to `directory`.
    pub fn descendants(&self, directory: &str) -> impl Iterator<Item = (&str, &Member)> {
        let prefix = prefix_of(directory);

        // The paths with this prefix are adjacent in the map. The NUL skips the root's own entry.
        let following = self.members.range(format!("{prefix}\0")..);
        following.map_while(move |(path, member)| {
            let relative_path = path.strip_prefix(&prefix)?;
            Some((relative_path, member))
        })
    }

    /// Returns the members directly in `directory` in order of name, from the first name that
    /// follows `after`.
    pub fn children<'a>(
        &'a self,
        directory: &str,
        after: Option<&str>,
    ) -> impl Iterator<Item = (&'a str, &'a Member)> + use<'a> {
        let prefix = prefix_of(directory);
        let mut from = format!("{prefix}{}\0", after.unwrap_or_default());

        iter::from_fn(move || {
            loop {
                let (path, member) = self.members.range(from.clone()..).next()?;
                let name = path.strip_prefix(&prefix)?;
                if let Some((child, _)) = name.split_once('/') {
                    // `0` is the character after `/`, so this skips all that is inside the child.
                    from = format!("{prefix}{child}0");
                } else {
                    from = format!("{path}\0");
                    return Some((name, member));
                }
            }
        })
    }
}

impl Member {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Directory => Kind::Directory,
            Self::File(_) => Kind::File,
            Self::Link(_) => Kind::Symlink,
        }
    }

    pub fn etag(&self) -> Option<String> {
        match self {
            Self::Directory => None,
            Self::File(entry) | Self::Link(entry) => Some(entry.etag()),
        }
    }

    /// A link has no details. The host fills in those of its target, if the caller may see that.
    pub fn metadata(&self) -> Metadata {
        if let Self::File(entry) = self {
            return entry.metadata();
        }
        let mut metadata = Metadata::directory();
        metadata.kind = self.kind();
        metadata
    }
}

impl Entry {
    pub fn metadata(&self) -> Metadata {
        let mut metadata = Metadata::file(self.size).with_etag(self.etag());
        metadata.modified = self.modified;
        metadata.executable = self.executable;
        metadata
    }

    fn etag(&self) -> String {
        format!("\"{:x}-{:x}\"", self.size, self.version)
    }
}

/// Returns what the paths inside `directory` begin with.
fn prefix_of(directory: &str) -> String {
    if directory.is_empty() {
        String::new()
    } else {
        format!("{directory}/")
    }
}

/// Returns a member's path in the index, or `None` if it is left out.
fn normalize(listed_path: &str) -> Option<String> {
    let names = listed_path.split('/');
    let names: Vec<_> = names.filter(|name| !matches!(*name, "" | ".")).collect();
    let is_too_deep =
        names.len() > MAX_DEPTH || listed_path.rfind('/').unwrap_or(0) > MAX_DIRECTORY_BYTES;
    let is_usable = !names.is_empty() && !is_too_deep && names.iter().copied().all(is_name);
    is_usable.then(|| names.join("/"))
}

/// Whether a mode of Unix lets the file's owner run it.
pub fn is_executable(mode: u32) -> bool {
    mode & 0o100 != 0
}
