//! The mock of the WIT interface `resources`, whose signatures its public functions have.
//!
//! Each scheme and authority is a tree like that of a Home. There are no grants and no links.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::streaming::{self, Opened, Sink};
use crate::Uri;
use crate::abi::files::{Owner, Place};
use crate::abi::resources::{Child, Event, Info, Object};
use crate::abi::streams::{Attributes, Page, Range, Upload};
use crate::abi::types::{ChangeKind, Condition, Error};

/// The version of each resource below a watched one, by its relative path. A directory has none.
type Snapshot = BTreeMap<String, Option<String>>;

thread_local! {
    /// The media types that writers gave, by the version that they wrote.
    static CONTENT_TYPES: RefCell<BTreeMap<String, String>> = RefCell::default();

    /// What each watch saw when it was last called, by its URI and whether it is recursive.
    static WATCHES: RefCell<BTreeMap<(String, bool), Snapshot>> = RefCell::default();
}

pub fn read(uri: &str) -> Result<Object, Error> {
    let (place, path) = locate(uri)?;
    Ok(Object {
        data: super::read(&place, &path)?.data,
        content_type: content_type(&place, &path),
    })
}

pub fn open(uri: &str, range: Range) -> Result<(Opened, Option<String>), Error> {
    let (place, path) = locate(uri)?;
    let opened = streaming::open(&place, &path, range)?;
    Ok((opened, content_type(&place, &path)))
}

pub fn resolve(uri: &str, _follow_links: bool) -> Result<Info, Error> {
    let (place, path) = locate(uri)?;
    let (kind, details) = streaming::stat(&place, &path)?;
    Ok(Info {
        uri: uri.to_owned(),
        kind,
        details,
        created_ms: None,
        content_type: content_type(&place, &path),
    })
}

pub fn list(uri: &str) -> Result<Vec<Child>, Error> {
    let page = list_page(uri, None, u32::MAX)?;
    let children = page.entries.into_iter().map(|entry| Child {
        name: entry.name,
        kind: entry.kind,
    });
    Ok(children.collect())
}

pub fn list_page(uri: &str, cursor: Option<&str>, limit: u32) -> Result<Page, Error> {
    let (place, path) = locate(uri)?;
    streaming::list_page(&place, &path, cursor, limit)
}

pub fn watch(uri: &str, recursive: bool) -> Result<Vec<Event>, Error> {
    let now = snapshot(uri, recursive)?;
    let key = (uri.to_owned(), recursive);
    let Some(before) = WATCHES.with_borrow_mut(|watches| watches.insert(key, now.clone())) else {
        return Ok(Vec::new());
    };

    let mut events = Vec::new();
    for path in before.keys().rev().filter(|path| !now.contains_key(*path)) {
        events.push(Event {
            path: path.clone(),
            kind: ChangeKind::Deleted,
        });
    }
    for (path, version) in now {
        let kind = match before.get(&path) {
            None => ChangeKind::Added,
            Some(old) if *old != version => ChangeKind::Updated,
            Some(_) => continue,
        };
        events.push(Event { path, kind });
    }
    Ok(events)
}

pub fn write(
    uri: &str,
    data: &[u8],
    content_type: Option<&str>,
    condition: &Condition,
) -> Result<(), Error> {
    let (place, path) = locate(uri)?;
    let version = super::store(&place, &path, data, condition)?;
    if let Some(content_type) = content_type {
        CONTENT_TYPES.with_borrow_mut(|types| types.insert(version, content_type.to_owned()));
    }
    Ok(())
}

pub fn create(uri: &str, upload: &Upload) -> Result<Sink, Error> {
    let (place, path) = locate(uri)?;
    streaming::create(&place, &path, upload)
}

pub fn set_attributes(uri: &str, attributes: Attributes) -> Result<(), Error> {
    let (place, path) = locate(uri)?;
    streaming::set_attributes(&place, &path, attributes)
}

pub fn delete(uri: &str, recursive: bool) -> Result<(), Error> {
    let (place, path) = locate(uri)?;
    if recursive {
        super::remove_all(&place, &path, &Condition::Any)
    } else {
        super::remove(&place, &path, &Condition::Any)
    }
}

pub fn mkdir(uri: &str) -> Result<(), Error> {
    let (place, path) = locate(uri)?;
    super::mkdir(&place, &path)
}

pub fn rename(source: &str, destination: &str, fail_if_exists: bool) -> Result<(), Error> {
    let (place, from, to) = locate_both(source, destination)?;
    super::rename(&place, &from, &to, fail_if_exists)
}

pub fn copy(source: &str, destination: &str, fail_if_exists: bool) -> Result<(), Error> {
    let (place, from, to) = locate_both(source, destination)?;
    super::copy(&place, &from, &to, fail_if_exists)
}

/// Returns the tree that holds `uri`, and its path there.
fn locate(uri: &str) -> Result<(Place, String), Error> {
    let uri: Uri = uri.parse()?;
    let (team, path) = match (uri.scheme(), uri.authority()) {
        ("home", "") => (None, uri.path()),
        ("home", team) => (Some(team.to_owned()), uri.segments().join("/")),
        // No team has a colon in its name, so this tree is apart from theirs.
        (scheme, _) => (Some(format!("{scheme}:")), uri.path()),
    };
    let owner = Owner::Caller;
    Ok((Place { owner, team }, path))
}

/// Returns the tree of a move or a copy, and the paths of its source and its destination.
fn locate_both(source: &str, destination: &str) -> Result<(Place, String, String), Error> {
    let (place, from) = locate(source)?;
    let (other_place, to) = locate(destination)?;
    if place.team != other_place.team {
        return Err(Error::Invalid(format!(
            "{source} and {destination} are not in one tree"
        )));
    }
    Ok((place, from, to))
}

fn content_type(place: &Place, path: &str) -> Option<String> {
    let version = super::stat(place, path).ok()?.version?;
    CONTENT_TYPES.with_borrow(|types| types.get(&version).cloned())
}

fn snapshot(uri: &str, recursive: bool) -> Result<Snapshot, Error> {
    let (place, root) = locate(uri)?;
    let itself = super::stat(&place, &root).ok();
    let inside = super::list(&place, &root, recursive).unwrap_or_default();

    let versions = itself.into_iter().chain(inside).map(|info| {
        let relative_path = info.path[root.len()..].trim_start_matches('/');
        (relative_path.to_owned(), info.version)
    });
    Ok(versions.collect())
}
