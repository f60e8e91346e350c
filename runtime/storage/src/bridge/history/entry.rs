//! One old version, as the name of its object tells of it. That name is a stored format:
//! `<time>,<end>,<author>`, of the change that ended it, and then `,` and its [`Origin`] or `-`.
//!
//! The entries of a path share their folder with the folders of the paths below it. So a name in a
//! path that starts like an entry's, after any commas, is stored with one more comma before it.

use std::borrow::Cow;

use super::origin::{Author, Moment, Origin};
use crate::bridge::objects::{ObjectInfo, join};

/// What stands in a name for an origin that is not known.
const NO_ORIGIN: &str = "-";

/// The most bytes in the name of an entry. It is the most that a name may have under crypt.
pub(super) const MAX_NAME_BYTES: usize = 143;

/// How a version stopped being the one at its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::bridge) enum End {
    Replaced,
    Deleted,
    /// The entry holds no content, but says where that went.
    Moved,
}

impl End {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Replaced => "replaced",
            Self::Deleted => "deleted",
            Self::Moved => "moved",
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let all = [Self::Replaced, Self::Deleted, Self::Moved];
        all.into_iter().find(|end| end.as_str() == text)
    }
}

#[derive(Clone)]
pub(in crate::bridge) struct Entry {
    key: String,
    path: String,
    /// The size of the entry's own object.
    pub size: u64,
    /// It also names the version among those of its path.
    pub ended_at: Moment,
    pub end: End,
    pub ended_by: Author,
    pub origin: Option<Origin>,
}

impl Entry {
    /// Returns the key of a new entry. `root` is the folder of its owner's history.
    pub(super) fn new_key(
        root: &str,
        path: &str,
        end: End,
        ended_by: &Author,
        origin: Option<Origin>,
    ) -> String {
        let origin = origin.map_or(NO_ORIGIN.to_owned(), |origin| origin.to_string());
        let name = format!("{},{},{ended_by},{origin}", Moment::now(), end.as_str());
        join(&folder_of(root, path), &name)
    }

    /// Returns `None` for an object below `root` that is no entry.
    pub(super) fn parse(root: &str, object: ObjectInfo) -> Option<Self> {
        let (folder, name) = object.key.get(root.len() + 1..)?.rsplit_once('/')?;
        let mut fields = name.splitn(4, ',');
        Some(Self {
            path: path_of(folder),
            size: object.size,
            ended_at: Moment::parse(fields.next()?)?,
            end: End::parse(fields.next()?)?,
            ended_by: Author::parse(fields.next()?),
            origin: Origin::parse(fields.next()?),
            key: object.key,
        })
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn was_written_after(&self, time: Moment) -> bool {
        self.origin.as_ref().is_some_and(|it| it.time > time)
    }

    /// Returns the path that the version had, from the top of its Home.
    pub fn path(&self) -> &str {
        &self.path
    }
}

/// Returns the key of the folder that holds the entries of `path`.
pub(super) fn folder_of(root: &str, path: &str) -> String {
    let escape = |name| match starts_like_an_entry(name) {
        true => Cow::Owned(format!(",{name}")),
        false => Cow::Borrowed(name),
    };
    let names: Vec<Cow<str>> = path.split('/').map(escape).collect();
    join(root, &names.join("/"))
}

/// Undoes [`folder_of`], for the part of a folder's key that is below the root.
fn path_of(folder: &str) -> String {
    let names = folder.split('/').map(|name| match name.strip_prefix(',') {
        Some(plain) if starts_like_an_entry(plain) => plain,
        _ => name,
    });
    names.collect::<Vec<_>>().join("/")
}

fn starts_like_an_entry(name: &str) -> bool {
    let mut fields = name.trim_start_matches(',').split(',');
    fields.next().and_then(Moment::parse).is_some() && fields.next().and_then(End::parse).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT: &str = "alcove-history/team-web";

    fn parse(key: String) -> Option<Entry> {
        Entry::parse(ROOT, ObjectInfo::stand_in(key))
    }

    #[test]
    fn the_longest_name_fits_under_crypt() {
        let author = Author::parse(&"a".repeat(48));
        let origin = Origin {
            author: author.clone(),
            time: Moment::now(),
            is_new: false,
        };
        let key = Entry::new_key(ROOT, "a/b", End::Replaced, &author, Some(origin));
        assert!(key.rsplit('/').next().unwrap().len() <= MAX_NAME_BYTES);
        assert_eq!(parse(key).unwrap().path(), "a/b");
    }

    #[test]
    fn another_programs_object_is_no_entry() {
        for name in [
            "a/notes.txt",
            "1,deleted,operator,-",
            "a/x,deleted,operator,-",
        ] {
            assert!(parse(join(ROOT, name)).is_none(), "{name}");
        }
    }
}
