//! A mock of the files bridge for native tests, which keeps the files in memory.
//!
//! Its public functions have the signatures of the WIT interface `files`. It checks conditions, but
//! has no grants and no quotas.

#[cfg(feature = "resources")]
pub mod resources;
pub mod streaming;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use crate::abi::files::{Info, Object, Place};
use crate::abi::streams::Attributes;
use crate::abi::types::{Condition, Error, Kind};

// With no host to defer to, the work is done at once.
pub use self::{copy as defer_copy, rename as defer_rename};

#[derive(Clone)]
enum Node {
    Directory,
    File(File),
}

#[derive(Clone)]
struct File {
    object: Object,
    /// The time that a writer set. The mock has no clock, so that tests are repeatable.
    modified_ms: Option<i64>,
    executable: bool,
}

/// The files and directories of one place, by path. The root has the empty path.
type Tree = BTreeMap<String, Node>;

thread_local! {
    /// The tree of each place, by the place's debug text, since `Place` is not ordered.
    static TREES: RefCell<BTreeMap<String, Tree>> = RefCell::default();

    /// The version that the next write gets.
    static NEXT_VERSION: Cell<u64> = const { Cell::new(0) };
}

pub fn read(place: &Place, path: &str) -> Result<Object, Error> {
    match find(place, path)? {
        Node::File(file) => Ok(file.object),
        Node::Directory => Err(not_found(path)),
    }
}

pub fn stat(place: &Place, path: &str) -> Result<Info, Error> {
    let mut info = Info {
        path: path.to_owned(),
        kind: Kind::Directory,
        size: 0,
        version: None,
        modified_ms: None,
    };
    if let Node::File(file) = find(place, path)? {
        info.kind = Kind::File;
        info.size = file.object.data.len() as u64;
        info.version = Some(file.object.version);
        info.modified_ms = file.modified_ms.and_then(|millis| millis.try_into().ok());
    }
    Ok(info)
}

pub fn write(
    place: &Place,
    path: &str,
    data: &[u8],
    condition: &Condition,
) -> Result<String, Error> {
    require_condition_in_team(place, condition)?;
    store(place, path, data, condition)
}

pub fn delete(
    place: &Place,
    path: &str,
    condition: &Condition,
    recursive: bool,
) -> Result<(), Error> {
    if stat(place, path)?.kind == Kind::File {
        require_condition_in_team(place, condition)?;
    }
    if recursive {
        remove_all(place, path, condition)
    } else {
        remove(place, path, condition)
    }
}

pub fn mkdir(place: &Place, path: &str) -> Result<(), Error> {
    check_path(path)?;

    let ancestors = path.match_indices('/').map(|(end, _)| &path[..end]);
    with_tree(place, |tree| {
        for directory in ancestors.chain([path]) {
            let node = tree.entry(directory.to_owned()).or_insert(Node::Directory);
            if let Node::File(_) = node {
                return Err(Error::Exists(format!("{directory} is a file")));
            }
        }
        Ok(())
    })
}

pub fn copy(
    place: &Place,
    source: &str,
    destination: &str,
    fail_if_exists: bool,
) -> Result<(), Error> {
    // The source must exist.
    stat(place, source)?;
    if strip_ancestor(destination, source).is_some() {
        return Err(Error::Invalid(format!("{destination} is inside {source}")));
    }
    if fail_if_exists {
        check_condition(place, destination, &Condition::Absent)?;
    }

    let snapshot = with_tree(place, |tree| tree.clone());
    for (path, node) in snapshot {
        let Some(suffix) = strip_ancestor(&path, source) else {
            continue;
        };
        let target = format!("{destination}{suffix}");
        match node {
            Node::Directory => mkdir(place, &target)?,
            Node::File(file) => {
                store(place, &target, &file.object.data, &Condition::Any)?;
                let attributes = Attributes {
                    modified_ms: file.modified_ms,
                    executable: Some(file.executable),
                };
                streaming::set_attributes(place, &target, attributes)?;
            }
        }
    }
    Ok(())
}

pub fn rename(
    place: &Place,
    source: &str,
    destination: &str,
    fail_if_exists: bool,
) -> Result<(), Error> {
    if !fail_if_exists && has_children(place, destination) {
        return Err(Error::Denied(format!(
            "{destination} is a directory that is not empty"
        )));
    }
    copy(place, source, destination, fail_if_exists)?;
    remove_all(place, source, &Condition::Any)
}

pub fn defer_delete(place: &Place, path: &str) -> Result<(), Error> {
    delete(place, path, &Condition::Any, /* recursive */ true)
}

pub fn defer_mkdir(place: &Place, path: &str) -> Result<(), Error> {
    mkdir(place, path)
}

/// Checks only the path, because a native test has no host to serve the watch.
pub fn defer_watch(_place: &Place, path: &str) -> Result<(), Error> {
    check_path(path)
}

pub fn list(place: &Place, folder: &str, recursive: bool) -> Result<Vec<Info>, Error> {
    if stat(place, folder)?.kind != Kind::Directory {
        return Err(not_found(folder));
    }

    let paths: Vec<String> = with_tree(place, |tree| tree.keys().cloned().collect());
    let mut listing = Vec::new();
    for path in &paths {
        let Some(suffix) = strip_ancestor(path, folder) else {
            continue;
        };
        let is_nested = suffix.trim_start_matches('/').contains('/');
        if !suffix.is_empty() && (recursive || !is_nested) {
            listing.push(stat(place, path)?);
        }
    }
    Ok(listing)
}

pub fn index_get(place: &Place, name: &str) -> Result<Object, Error> {
    read(&index_of(place), name)
}

pub fn index_put(
    place: &Place,
    name: &str,
    data: &[u8],
    condition: &Condition,
) -> Result<String, Error> {
    store(&index_of(place), name, data, condition)
}

pub fn index_list(place: &Place, engine: &str) -> Result<Vec<Info>, Error> {
    let listing = list(&index_of(place), engine, /* recursive */ false);
    Ok(listing.unwrap_or_default())
}

pub fn index_delete(place: &Place, name: &str, condition: &Condition) -> Result<(), Error> {
    match remove(&index_of(place), name, condition) {
        Err(Error::NotFound(_)) => Ok(()),
        result => result,
    }
}

/// Calls `f` with the tree of `place`, which starts as an empty root directory.
fn with_tree<T>(place: &Place, f: impl FnOnce(&mut Tree) -> T) -> T {
    TREES.with_borrow_mut(|trees| {
        let tree = trees
            .entry(format!("{place:?}"))
            .or_insert_with(|| Tree::from([(String::new(), Node::Directory)]));
        f(tree)
    })
}

/// Returns a made-up place for the index of `place`, which keeps the index apart from the files.
fn index_of(place: &Place) -> Place {
    Place {
        owner: place.owner,
        team: Some(format!("the index of {:?}", place.team)),
    }
}

fn find(place: &Place, path: &str) -> Result<Node, Error> {
    check_path(path)?;
    with_tree(place, |tree| tree.get(path).cloned()).ok_or_else(|| not_found(path))
}

/// Returns whether `path` is a directory that is not empty.
fn has_children(place: &Place, path: &str) -> bool {
    list(place, path, /* recursive */ false).is_ok_and(|children| !children.is_empty())
}

/// Stores a file, creating its parent directories, and returns its new version.
fn store(place: &Place, path: &str, data: &[u8], condition: &Condition) -> Result<String, Error> {
    check_path(path)?;
    check_condition(place, path, condition)?;
    let executable = match find(place, path) {
        Ok(Node::Directory) => return Err(Error::Denied(format!("{path} is a directory"))),
        Ok(Node::File(replaced)) => replaced.executable,
        Err(_) => false,
    };
    if let Some((parent, _)) = path.rsplit_once('/') {
        mkdir(place, parent)?;
    }

    let version = NEXT_VERSION.get();
    NEXT_VERSION.set(version + 1);

    let file = Node::File(File {
        object: Object {
            data: data.to_vec(),
            version: version.to_string(),
        },
        modified_ms: None,
        executable,
    });
    with_tree(place, |tree| tree.insert(path.to_owned(), file));
    Ok(version.to_string())
}

/// Removes a file or an empty directory.
fn remove(place: &Place, path: &str, condition: &Condition) -> Result<(), Error> {
    if has_children(place, path) {
        return Err(not_removable(path));
    }
    remove_all(place, path, condition)
}

/// Removes a file, or a directory and all that is in it. The root cannot be removed.
fn remove_all(place: &Place, path: &str, condition: &Condition) -> Result<(), Error> {
    // The path must exist.
    stat(place, path)?;
    if path.is_empty() {
        return Err(not_removable(path));
    }
    check_condition(place, path, condition)?;

    with_tree(place, |tree| {
        tree.retain(|other, _| strip_ancestor(other, path).is_none());
    });
    Ok(())
}

/// Returns what follows `ancestor` in `path`, or `None` if `path` is neither `ancestor` nor inside
/// it. The result keeps the slash that separates the two.
fn strip_ancestor<'a>(path: &'a str, ancestor: &str) -> Option<&'a str> {
    let suffix = path.strip_prefix(ancestor)?;
    if ancestor.is_empty() || suffix.is_empty() || suffix.starts_with('/') {
        Some(suffix)
    } else {
        None
    }
}

fn check_path(path: &str) -> Result<(), Error> {
    if !path.is_empty() && path.split('/').any(|name| matches!(name, "" | "." | "..")) {
        return Err(Error::Invalid(format!(
            "{path:?} is not a path: a name is empty, . or .."
        )));
    }
    Ok(())
}

/// Refuses an unconditional change to a team's file, as the real bridge does.
fn require_condition_in_team(place: &Place, condition: &Condition) -> Result<(), Error> {
    if place.team.is_some() && matches!(condition, Condition::Any) {
        return Err(Error::Invalid(
            "a team's file is changed only from the version that was read".to_owned(),
        ));
    }
    Ok(())
}

/// Checks `condition` against what is at `path`. A directory counts as having the empty version.
fn check_condition(place: &Place, path: &str, condition: &Condition) -> Result<(), Error> {
    let existing = stat(place, path).ok();
    let version = existing.map(|info| info.version.unwrap_or_default());
    crate::Condition::from(condition.clone()).check(version.as_deref())?;
    Ok(())
}

fn not_found(path: &str) -> Error {
    Error::NotFound(format!("{path} is not there"))
}

fn not_removable(path: &str) -> Error {
    Error::Denied(format!(
        "{path} is the top, or a directory that is not empty"
    ))
}
