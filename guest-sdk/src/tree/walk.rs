//! Copying and removing a tree one member at a time.

use super::{MAX_DEPTH, Tree};
use crate::{Caller, Error, ErrorKind, Kind, Result, Uri};

/// A resource in a tree.
pub struct Member {
    /// The path from the top of the tree, whose own is empty.
    path: String,
    kind: Kind,
}

/// Returns what is at `top` and all that is inside it, with each directory before its contents.
pub fn members(tree: &mut impl Tree, caller: &Caller, top: &Uri) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    let mut pending = vec![Member {
        path: String::new(),
        kind: tree.resolve(caller, top, /* follow_links */ false)?.kind,
    }];

    while let Some(mut member) = pending.pop() {
        let uri = top.join(&member.path);
        // A listing may show a link as the directory that it leads to, whose files are not ours.
        if member.kind == Kind::Directory && !member.path.is_empty() {
            member.kind = tree.resolve(caller, &uri, /* follow_links */ false)?.kind;
        }
        if member.kind == Kind::Directory {
            check_depth(uri.segments().len() - top.segments().len(), top)?;
            for entry in tree.list(caller, &uri)? {
                check_name(&entry.name, &uri)?;
                pending.push(Member {
                    path: format!("{}/{}", member.path, entry.name),
                    kind: entry.kind,
                });
            }
        }
        members.push(member);
    }
    Ok(members)
}

/// Returns the kind of what is at `uri`, or `None` if nothing is.
pub fn kind_at(tree: &mut impl Tree, caller: &Caller, uri: &Uri) -> Result<Option<Kind>> {
    let found = Error::optional(tree.resolve(caller, uri, /* follow_links */ false))?;
    Ok(found.map(|metadata| metadata.kind))
}

pub fn check_depth(depth: usize, top: &Uri) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(Error::invalid(format!(
            "{top} is more than {MAX_DEPTH} directories deep"
        )));
    }
    Ok(())
}

/// Refuses a listed name that would lead a walk to some other resource. An object store can have
/// such names.
fn check_name(name: &str, directory: &Uri) -> Result<()> {
    if !super::is_name(name) {
        return Err(Error::other(format!(
            "{directory} lists {name:?}, which no URI can name"
        )));
    }
    Ok(())
}

/// The changes of one request, which are made one after another.
#[derive(Default)]
pub struct Steps {
    has_changed: bool,
}

impl Steps {
    /// Takes the outcome of a change. "Try later" promises that nothing was changed, so after the
    /// first change it becomes an ordinary failure.
    fn take(&mut self, outcome: Result<()>) -> Result<()> {
        outcome.map_err(|error| self.reworded(error))?;
        self.has_changed = true;
        Ok(())
    }

    fn reworded(&self, error: Error) -> Error {
        if self.has_changed && error.kind() == ErrorKind::TryLater {
            return error.after_change();
        }
        error
    }

    pub fn create_directory(
        &mut self,
        tree: &mut impl Tree,
        caller: &Caller,
        uri: &Uri,
    ) -> Result<()> {
        let created = tree.create_directory(caller, uri);
        // Another request may have made it meanwhile, on the way to a directory of its own.
        if created.is_err() && kind_at(tree, caller, uri) == Ok(Some(Kind::Directory)) {
            return self.take(Ok(()));
        }
        self.take(created)
    }

    pub fn copy(
        &mut self,
        tree: &mut impl Tree,
        caller: &Caller,
        source: &Uri,
        destination: &Uri,
        members: &[Member],
    ) -> Result<()> {
        if let Some(link) = members.iter().find(|member| member.kind == Kind::Symlink) {
            let link = source.join(&link.path);
            return Err(Error::unsupported(format!(
                "{link} is a link, which cannot be copied"
            )));
        }

        for member in members {
            let target = destination.join(&member.path);
            if member.kind != Kind::Directory {
                self.take(tree.copy_file(caller, &source.join(&member.path), &target))?;
                continue;
            }
            let present = kind_at(tree, caller, &target).map_err(|error| self.reworded(error))?;
            match present {
                Some(Kind::Directory) => {}
                Some(_) => return Err(Error::denied(format!("{target} is not a directory"))),
                None => self.create_directory(tree, caller, &target)?,
            }
        }
        Ok(())
    }

    pub fn remove(
        &mut self,
        tree: &mut impl Tree,
        caller: &Caller,
        top: &Uri,
        members: &[Member],
    ) -> Result<()> {
        for member in members.iter().rev() {
            // In an object store, a directory goes with its last file.
            let removed = tree.remove(caller, &top.join(&member.path), member.kind);
            self.take(Error::optional(removed).map(drop))?;
        }
        Ok(())
    }
}
