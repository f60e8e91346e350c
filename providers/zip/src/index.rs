//! The members of an archive, as a tree.
//!
//! A member's path is `/`-separated with no slash at either end, and the archive's root has the
//! empty path.

use std::collections::BTreeMap;
use std::iter;

use alcove_guest::root::File;
use alcove_guest::{Kind, Metadata};
use zip::result::ZipResult;
use zip::{CompressionMethod, ZipArchive};

use crate::names::Encoding;

/// The most names in a member's path. A deeper member is left out, because the directories that it
/// implies would cost far more memory than the archive's size.
const MAX_DEPTH: usize = 64;

/// The most bytes in the path of a member's directory, for the same reason. It is Linux's limit for
/// a whole path.
const MAX_DIRECTORY_BYTES: usize = 4096;

/// The members by path, including the directories that the archive only implies. All that is above
/// a member is a directory.
pub struct Index(BTreeMap<String, Member>);

#[derive(Clone, Copy)]
pub enum Member {
    Directory,
    File(Entry),
    /// A symbolic link, whose content is its target.
    Link(Entry),
}

/// What the archive's index states about the content of a member. Any of it may be false.
#[derive(Clone, Copy)]
pub struct Entry {
    /// The position of the header that comes before the content.
    pub header_start: u64,
    pub method: CompressionMethod,
    pub is_encrypted: bool,
    pub compressed_size: u64,
    pub size: u64,
    /// The CRC-32 of the content.
    pub checksum: u32,
}

impl Index {
    /// Builds the tree from the archive's flat list of names.
    ///
    /// A name that holds `..` or is too deep is left out. Of several entries with one path, the
    /// last counts, unless the path is also the parent of another entry, which makes it a
    /// directory.
    pub fn read(file: &mut File, encoding: Encoding) -> ZipResult<Self> {
        let zip = ZipArchive::new(file)?;

        // The library keeps a repeated name in the place where it first came.
        let mut order = Vec::with_capacity(zip.len());
        for number in 0..zip.len() {
            order.push((zip.by_index_data(number)?.central_header_start(), number));
        }
        order.sort_unstable();

        let mut members = BTreeMap::from([(String::new(), Member::Directory)]);
        for (_, number) in order.into_iter().rev() {
            let listed = zip.by_index_data(number)?;
            let path = encoding.decode_path(listed.name_raw());
            let names: Vec<&str> = path
                .split('/')
                .filter(|name| !matches!(*name, "" | "."))
                .collect();
            let is_too_deep =
                names.len() > MAX_DEPTH || path.rfind('/').unwrap_or(0) > MAX_DIRECTORY_BYTES;
            if names.is_empty() || is_too_deep || names.contains(&"..") {
                continue;
            }

            let entry = Entry {
                header_start: listed.header_start(),
                method: listed.compression(),
                is_encrypted: listed.encrypted(),
                compressed_size: listed.compressed_size(),
                size: listed.size(),
                checksum: listed.crc32(),
            };
            let member = if path.ends_with('/') {
                Member::Directory
            } else if listed.is_symlink() {
                Member::Link(entry)
            } else {
                Member::File(entry)
            };

            for depth in 1..names.len() {
                members.insert(names[..depth].join("/"), Member::Directory);
            }
            members.entry(names.join("/")).or_insert(member);
        }
        Ok(Self(members))
    }

    /// Returns the member at `path`, without following any link.
    pub fn get(&self, path: &str) -> Option<Member> {
        self.0.get(path).copied()
    }

    /// Returns all the members inside `directory`, each with its path relative to `directory`.
    pub fn descendants(&self, directory: &str) -> impl Iterator<Item = (&str, &Member)> {
        let prefix = prefix_of(directory);

        // The paths with this prefix are adjacent in the map. The NUL skips the root's own entry.
        let following = self.0.range(format!("{prefix}\0")..);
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
                let (path, member) = self.0.range(from.clone()..).next()?;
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
        Metadata::file(self.size).with_etag(self.etag())
    }

    fn etag(&self) -> String {
        format!("\"{:x}-{:x}\"", self.size, self.checksum)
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

/// Returns the path of `child` in `directory`.
pub fn join(directory: &str, child: &str) -> String {
    prefix_of(directory) + child
}
