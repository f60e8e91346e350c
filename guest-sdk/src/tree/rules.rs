//! The checks that come before a change of a tree.

use super::walk::{check_depth, kind_at};
use super::{MAX_DEPTH, Tree, path_below};
use crate::{Caller, Error, Kind, Result, Uri};

pub fn delete(tree: &mut impl Tree, caller: &Caller, uri: &Uri, recursive: bool) -> Result<()> {
    let uri = plain(uri)?;
    let kind = tree.resolve(caller, &uri, /* follow_links */ false)?.kind;
    if uri.is_root() {
        return Err(Error::denied("the root cannot be deleted"));
    }

    if kind == Kind::Directory && recursive {
        return tree.remove_tree(caller, &uri);
    }
    if kind == Kind::Directory && !tree.list(caller, &uri)?.is_empty() {
        return Err(Error::denied(format!(
            "{uri} is a directory that is not empty; deleting it needs recursive"
        )));
    }
    tree.remove(caller, &uri, kind)
}

pub fn mkdir(tree: &mut impl Tree, caller: &Caller, uri: &Uri) -> Result<()> {
    let uri = plain(uri)?;
    if uri.segments().len() > MAX_DEPTH {
        return Err(Error::invalid(format!(
            "a path may be {MAX_DEPTH} names deep at most"
        )));
    }

    let mut missing = Vec::new();
    let mut directory = Uri::root(uri.scheme());
    for name in uri.segments() {
        directory = directory.join(name);
        if missing.is_empty() {
            let resolved = tree.resolve(caller, &directory, /* follow_links */ true);
            match Error::optional(resolved)? {
                Some(found) if found.kind == Kind::Directory => continue,
                Some(_) => return Err(Error::exists(format!("{directory} is a file"))),
                None => {}
            }
        }
        missing.push(directory.clone());
    }

    if missing.is_empty() {
        return Ok(());
    }
    tree.create_directories(caller, &missing)
}

/// The two ends of a move or a copy, by their canonical URIs. With an alias, a tree could go onto
/// itself unnoticed, and a move would then remove the only copy.
pub struct Transfer {
    source: Uri,
    source_kind: Kind,
    destination: Uri,
    /// It is `None` if nothing is there.
    destination_kind: Option<Kind>,
}

impl Transfer {
    /// Looks up both ends, and makes the checks that a move and a copy begin with.
    pub fn find(
        tree: &mut impl Tree,
        caller: &Caller,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<Self> {
        let source = plain(source)?;
        let destination = plain(destination)?;
        let from = tree.resolve(caller, &source, /* follow_links */ false)?;

        let resolved = tree.resolve(caller, &destination, /* follow_links */ false);
        let (destination, destination_kind) = match Error::optional(resolved)? {
            Some(_) if fail_if_exists => {
                return Err(Error::exists(format!("{destination} already exists")));
            }
            Some(to) => (plain(&to.uri.unwrap_or(destination))?, Some(to.kind)),
            None => (place_for(tree, caller, destination)?, None),
        };
        Ok(Self {
            source: plain(&from.uri.unwrap_or(source))?,
            source_kind: from.kind,
            destination,
            destination_kind,
        })
    }

    pub fn run_move(self, tree: &mut impl Tree, caller: &Caller) -> Result<()> {
        if self.source == self.destination {
            return Ok(());
        }
        self.refuse_overlap()?;

        if self.destination_kind == Some(Kind::Directory)
            && !tree.list(caller, &self.destination)?.is_empty()
        {
            return Err(Error::denied(format!(
                "{} is a directory that is not empty",
                self.destination
            )));
        }
        check_replacement(self.source_kind, self.destination_kind, &self.destination)?;
        tree.move_tree(caller, &self.source, &self.destination)
    }

    pub fn run_copy(self, tree: &mut impl Tree, caller: &Caller) -> Result<()> {
        self.refuse_overlap()?;
        check_replacement(self.source_kind, self.destination_kind, &self.destination)?;

        if self.destination_kind == Some(Kind::Directory) {
            // A copy to an ancestor can land in the source too: `a/b` to `a` puts `a/b/b` at `a/b`.
            if let Some(rest) = path_below(&self.destination.path(), &self.source.path())
                && kind_at(tree, caller, &self.source.join(rest))?.is_some()
            {
                return Err(self.overlap_error());
            }
            self.check_merge(tree, caller)?;
        }
        tree.copy_tree(caller, &self.source, &self.destination)
    }

    fn refuse_overlap(&self) -> Result<()> {
        let destination = self.destination.path();
        if destination.is_empty() || path_below(&self.source.path(), &destination).is_some() {
            return Err(self.overlap_error());
        }
        Ok(())
    }

    /// Checks each name that is on both sides, when one directory is merged into another.
    fn check_merge(&self, tree: &mut impl Tree, caller: &Caller) -> Result<()> {
        let mut pending = vec![(self.source.clone(), self.destination.clone(), 0)];
        while let Some((source, destination, depth)) = pending.pop() {
            check_depth(depth, &self.source)?;
            let mut present = tree.list(caller, &destination)?;
            present.sort_unstable_by(|a, b| a.name.cmp(&b.name));

            for entry in tree.list(caller, &source)? {
                let Ok(index) = present.binary_search_by(|other| other.name.cmp(&entry.name))
                else {
                    continue;
                };
                let target = destination.join(&entry.name);
                check_replacement(entry.kind, Some(present[index].kind), &target)?;
                if entry.kind == Kind::Directory {
                    pending.push((source.join(&entry.name), target, depth + 1));
                }
            }
        }
        Ok(())
    }

    fn overlap_error(&self) -> Error {
        Error::invalid(format!(
            "{} cannot go onto or into itself, or onto the root",
            self.source
        ))
    }
}

/// Returns the canonical URI that a new resource at `uri` would have. Fails as "not found" unless
/// its parent is a directory.
fn place_for(tree: &mut impl Tree, caller: &Caller, uri: Uri) -> Result<Uri> {
    let mut parent = uri;
    let name = parent.segments.pop().unwrap_or_default();

    let found = tree.resolve(caller, &parent, /* follow_links */ true)?;
    if found.kind != Kind::Directory {
        return Err(Error::not_found(format!("{parent} is not a directory")));
    }
    Ok(plain(&found.uri.unwrap_or(parent))?.join(&name))
}

fn check_replacement(new: Kind, replaced: Option<Kind>, uri: &Uri) -> Result<()> {
    // A write could follow the link, perhaps back into the source.
    if replaced == Some(Kind::Symlink) {
        return Err(Error::denied(format!("{uri} is a link")));
    }
    let is_directory = |kind| kind == Kind::Directory;
    if replaced.is_some_and(|replaced| is_directory(replaced) != is_directory(new)) {
        return Err(Error::denied(format!(
            "{uri}: a file and a directory cannot replace each other"
        )));
    }
    Ok(())
}

/// Returns `uri` with its authority as a segment, so that one path has one spelling.
fn plain(uri: &Uri) -> Result<Uri> {
    Ok(Uri::root(uri.scheme()).join(&uri.refuse_query()?.path()))
}
