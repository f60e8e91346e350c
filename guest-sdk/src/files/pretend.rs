//! The bridge in a native test: files in memory, with conditions but with no grants or quotas.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::abi::files::{Info, Object, Place};
use crate::abi::types::{Condition, Error, Kind};

/// `None` is a directory.
type Tree = BTreeMap<String, Option<Object>>;

thread_local! {
    static TREES: RefCell<BTreeMap<String, Tree>> = RefCell::default();
    static WRITES: RefCell<u64> = RefCell::default();
}

fn with_tree<T>(place: &Place, act: impl FnOnce(&mut Tree) -> T) -> T {
    let empty = || Tree::from([(String::new(), None)]);
    TREES.with_borrow_mut(|trees| act(trees.entry(format!("{place:?}")).or_insert_with(empty)))
}

fn index_of(place: &Place) -> Place {
    Place {
        owner: place.owner,
        team: Some(format!("the index of {:?}", place.team)),
    }
}

/// The way from `folder` down to `path`, with the slash before it.
fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder)
        .filter(|rest| folder.is_empty() || rest.is_empty() || rest.starts_with('/'))
}

fn missing(path: &str) -> Error {
    Error::NotFound(format!("{path} is not there"))
}

fn check_path(path: &str) -> Result<(), Error> {
    if !path.is_empty() && path.split('/').any(|name| matches!(name, "" | "." | "..")) {
        return Err(Error::Invalid(format!(
            "{path:?} is not a path: a name is empty, . or .."
        )));
    }
    Ok(())
}

fn require_version(place: &Place, condition: &Condition) -> Result<(), Error> {
    if place.team.is_some() && matches!(condition, Condition::Any) {
        return Err(Error::Invalid(
            "a team's file is changed only from the version that was read".to_owned(),
        ));
    }
    Ok(())
}

fn check(place: &Place, path: &str, condition: &Condition) -> Result<(), Error> {
    let version = stat(place, path)
        .ok()
        .map(|found| found.version.unwrap_or_default());
    Ok(crate::Condition::from(condition.clone()).check(version.as_deref())?)
}

pub fn read(place: &Place, path: &str) -> Result<Object, Error> {
    check_path(path)?;
    with_tree(place, |tree| tree.get(path).cloned().flatten()).ok_or_else(|| missing(path))
}

pub fn stat(place: &Place, path: &str) -> Result<Info, Error> {
    check_path(path)?;
    let found = with_tree(place, |tree| tree.get(path).cloned()).ok_or_else(|| missing(path))?;
    let kind = if found.is_some() {
        Kind::File
    } else {
        Kind::Directory
    };
    let size = found.as_ref().map_or(0, |file| file.data.len() as u64);
    Ok(Info {
        path: path.to_owned(),
        kind,
        size,
        version: found.map(|file| file.version),
        modified_ms: None,
    })
}

pub fn write(
    place: &Place,
    path: &str,
    data: &[u8],
    condition: &Condition,
) -> Result<String, Error> {
    require_version(place, condition)?;
    store(place, path, data, condition)
}

fn store(place: &Place, path: &str, data: &[u8], condition: &Condition) -> Result<String, Error> {
    check_path(path)?;
    check(place, path, condition)?;
    if stat(place, path).is_ok_and(|found| found.kind == Kind::Directory) {
        return Err(Error::Denied(format!("{path} is a directory")));
    }
    mkdir(
        place,
        path.rsplit_once('/').map_or("", |(folder, _)| folder),
    )?;
    let version = WRITES
        .with_borrow_mut(|writes| std::mem::replace(writes, *writes + 1))
        .to_string();
    let object = Object {
        data: data.to_vec(),
        version: version.clone(),
    };
    with_tree(place, |tree| tree.insert(path.to_owned(), Some(object)));
    Ok(version)
}

pub fn delete(
    place: &Place,
    path: &str,
    condition: &Condition,
    recursive: bool,
) -> Result<(), Error> {
    if stat(place, path)?.kind == Kind::File {
        require_version(place, condition)?;
    }
    remove(place, path, condition, recursive)
}

fn remove(place: &Place, path: &str, condition: &Condition, recursive: bool) -> Result<(), Error> {
    let is_full =
        stat(place, path)?.kind == Kind::Directory && !list(place, path, false)?.is_empty();
    if path.is_empty() || (is_full && !recursive) {
        return Err(Error::Denied(format!(
            "{path} is the top, or a directory that is not empty"
        )));
    }
    check(place, path, condition)?;
    with_tree(place, |tree| {
        tree.retain(|other, _| below(other, path).is_none())
    });
    Ok(())
}

pub fn mkdir(place: &Place, path: &str) -> Result<(), Error> {
    check_path(path)?;
    for folder in path
        .match_indices('/')
        .map(|(end, _)| &path[..end])
        .chain([path])
    {
        if with_tree(place, |tree| {
            tree.entry(folder.to_owned()).or_default().is_some()
        }) {
            return Err(Error::Exists(format!("{folder} is a file")));
        }
    }
    Ok(())
}

pub fn copy(
    place: &Place,
    source: &str,
    destination: &str,
    fail_if_exists: bool,
) -> Result<(), Error> {
    stat(place, source)?;
    if below(destination, source).is_some() {
        return Err(Error::Invalid(format!("{destination} is inside {source}")));
    }
    check(
        place,
        destination,
        if fail_if_exists {
            &Condition::Absent
        } else {
            &Condition::Any
        },
    )?;
    for (path, found) in with_tree(place, |tree| tree.clone()) {
        match (below(&path, source), found) {
            (Some(way), Some(file)) => drop(store(
                place,
                &format!("{destination}{way}"),
                &file.data,
                &Condition::Any,
            )?),
            (Some(way), None) => mkdir(place, &format!("{destination}{way}"))?,
            (None, _) => {}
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
    if !fail_if_exists && list(place, destination, false).is_ok_and(|inside| !inside.is_empty()) {
        return Err(Error::Denied(format!(
            "{destination} is a directory that is not empty"
        )));
    }
    copy(place, source, destination, fail_if_exists)?;
    remove(place, source, &Condition::Any, true)
}

pub use self::{copy as defer_copy, rename as defer_rename};

pub fn defer_delete(place: &Place, path: &str) -> Result<(), Error> {
    delete(place, path, &Condition::Any, true)
}

/// A native test has no host to serve the watch, so only the path is checked.
pub fn defer_watch(_place: &Place, path: &str) -> Result<(), Error> {
    check_path(path)
}

pub fn list(place: &Place, folder: &str, recursive: bool) -> Result<Vec<Info>, Error> {
    if stat(place, folder)?.kind != Kind::Directory {
        return Err(missing(folder));
    }
    let paths: Vec<String> = with_tree(place, |tree| tree.keys().cloned().collect());
    let listed =
        |way: &str| !way.is_empty() && (recursive || !way.trim_start_matches('/').contains('/'));
    paths
        .iter()
        .filter(|path| below(path, folder).is_some_and(listed))
        .map(|path| stat(place, path))
        .collect()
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
    Ok(list(&index_of(place), engine, false).unwrap_or_default())
}

pub fn index_delete(place: &Place, name: &str, condition: &Condition) -> Result<(), Error> {
    match remove(&index_of(place), name, condition, false) {
        Err(Error::NotFound(_)) => Ok(()),
        other => other,
    }
}
