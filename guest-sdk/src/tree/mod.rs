//! Delete, mkdir, move and copy, for a provider that has the primitive operations of a tree.
//!
//! Implement [`Tree`], and list [`Delete`], [`Mkdir`], [`MoveTo`] and [`CopyTo`] in
//! [`export!`](crate::export!). They follow the rules that clients know from `file:`:
//!
//! | Request | Outcome |
//! |---|---|
//! | A source, or a destination's directory, is missing | "Not found" |
//! | A delete of the root, or of a directory with entries without `recursive` | "Denied" |
//! | A mkdir where a file is in the way | "Exists" |
//! | A move onto itself | Nothing happens |
//! | A copy onto itself, or a move or a copy into itself or onto the root | "Invalid" |
//! | A file would replace a directory, or a directory a file, or anything a link | "Denied" |
//! | A move onto a directory with entries | "Denied" |
//! | A copy onto a directory with entries | The two are merged |
//!
//! [`Links`] follows the symbolic links in a tree of your own.
//!
//! A request that breaks a rule is refused before anything is changed. A primitive that fails can
//! leave a tree partly copied or removed, but a move removes nothing until all has been copied.
//!
//! ```
//! use alcove_guest::tree::Tree;
//! use alcove_guest::*;
//! # #[derive(Default)]
//! # struct Drive;
//! # impl Drive {
//! #     fn call_server(&self, _: &str, _: &str) -> Result<()> { Ok(()) }
//! # }
//! # impl Read for Drive {
//! #     fn read(&mut self, _: &Caller, _: &Uri) -> Result<Content> { Ok("".into()) }
//! # }
//! # impl List for Drive {
//! #     fn list(&mut self, _: &Caller, _: &Uri) -> Result<Vec<Entry>> { Ok(vec![]) }
//! # }
//! # impl Resolve for Drive {
//! #     fn resolve(&mut self, _: &Caller, _: &Uri, _: bool) -> Result<Metadata> {
//! #         Ok(Metadata::directory())
//! #     }
//! # }
//! # impl Write for Drive {
//! #     fn write(&mut self, _: &Caller, _: &Uri, _: Content, _: Condition) -> Result<()> {
//! #         Ok(())
//! #     }
//! # }
//!
//! impl Tree for Drive {
//!     fn create_directory(&mut self, _: &Caller, uri: &Uri) -> Result<()> {
//!         self.call_server("MKCOL", &uri.path())
//!     }
//!
//!     fn remove(&mut self, _: &Caller, uri: &Uri, _: Kind) -> Result<()> {
//!         self.call_server("DELETE", &uri.path())
//!     }
//! }
//!
//! export!(Drive: Read, List, Resolve, Write, Delete, Mkdir, MoveTo, CopyTo);
//! ```

mod links;
mod rules;
mod walk;

pub use self::links::Links;
use self::rules::Transfer;
use self::walk::Steps;
use crate::{
    Caller, Condition, CopyTo, Delete, Kind, List, Mkdir, MoveTo, Read, Resolve, Result, Uri, Write,
};

/// The most directories that one mkdir creates, and the deepest tree that is walked. Aliases can
/// make a tree endless.
const MAX_DEPTH: usize = 256;

/// The primitive operations of a tree.
///
/// Two methods are required. Replace any of the others where your storage has a quicker or an
/// atomic way: the rules have been checked before any of them is called.
///
/// Each URI has its whole [`path`](Uri::path) in its segments, and no query. The methods that
/// change something [`announce`](crate::announce) it, if the provider's watches need that.
pub trait Tree: Read + List + Resolve + Write + Sized {
    /// Creates one directory. Its parent exists, and nothing is at `uri`.
    fn create_directory(&mut self, caller: &Caller, uri: &Uri) -> Result<()>;

    /// Removes a file, a link or an empty directory.
    fn remove(&mut self, caller: &Caller, uri: &Uri, kind: Kind) -> Result<()>;

    /// Copies one file, and replaces any file at `destination`. The default reads and writes it
    /// whole.
    fn copy_file(&mut self, caller: &Caller, source: &Uri, destination: &Uri) -> Result<()> {
        let content = self.read(caller, source)?;
        self.write(caller, destination, content, Condition::Any)
    }

    /// Creates the directories of one mkdir, each of which is inside the one before.
    fn create_directories(&mut self, caller: &Caller, missing: &[Uri]) -> Result<()> {
        let mut steps = Steps::default();
        for directory in missing {
            steps.create_directory(self, caller, directory)?;
        }
        Ok(())
    }

    /// Removes a directory and all that is in it.
    fn remove_tree(&mut self, caller: &Caller, uri: &Uri) -> Result<()> {
        let members = walk::members(self, caller, uri)?;
        Steps::default().remove(self, caller, uri, &members)
    }

    /// Copies a file, or merges a directory into `destination`.
    ///
    /// The default fails as "unsupported" if there is a link to copy. One that is listed as a file
    /// is copied as that file.
    fn copy_tree(&mut self, caller: &Caller, source: &Uri, destination: &Uri) -> Result<()> {
        let members = walk::members(self, caller, source)?;
        Steps::default().copy(self, caller, source, destination, &members)
    }

    /// Moves a file or a directory. At most a file or an empty directory is at `destination`. The
    /// default copies all of it, and then removes what it has copied.
    fn move_tree(&mut self, caller: &Caller, source: &Uri, destination: &Uri) -> Result<()> {
        let members = walk::members(self, caller, source)?;
        let mut steps = Steps::default();
        steps.copy(self, caller, source, destination, &members)?;
        steps.remove(self, caller, source, &members)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Tree> Delete for T {
    fn delete(&mut self, caller: &Caller, uri: &Uri, recursive: bool) -> Result<()> {
        rules::delete(self, caller, uri, recursive)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Tree> Mkdir for T {
    fn mkdir(&mut self, caller: &Caller, uri: &Uri) -> Result<()> {
        rules::mkdir(self, caller, uri)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Tree> MoveTo for T {
    fn move_to(
        &mut self,
        caller: &Caller,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<()> {
        Transfer::find(self, caller, source, destination, fail_if_exists)?.run_move(self, caller)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Tree> CopyTo for T {
    fn copy_to(
        &mut self,
        caller: &Caller,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<()> {
        Transfer::find(self, caller, source, destination, fail_if_exists)?.run_copy(self, caller)
    }
}

/// Returns the path of `name` in `directory`. Either may be empty.
pub fn join(directory: &str, name: &str) -> String {
    if directory.is_empty() || name.is_empty() {
        return format!("{directory}{name}");
    }
    format!("{directory}/{name}")
}

/// Returns whether a URI can have `name` as one of its segments. A listing leaves any other out.
pub fn is_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '\0'])
}

/// Returns the rest of `path` after `ancestor`, or `None` if it is neither that nor inside it.
pub fn path_below<'a>(ancestor: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(ancestor)?;
    if ancestor.is_empty() || rest.is_empty() {
        Some(rest)
    } else {
        rest.strip_prefix('/')
    }
}
