//! The mock of the WIT interface `file-streams`. Its sources are bytes, and its sinks are filled by
//! [`testing::write_streamed`](crate::testing::write_streamed).

use super::{Node, check_condition, check_path, find, list, not_found, store, with_tree};
use crate::abi::files::{Object, Place};
use crate::abi::metadata_of;
use crate::abi::streams::{Attributes, Details, Entry, Page, Range, Space, Upload};
use crate::abi::types::{Condition, Error, Kind};
use crate::streaming::Part;

/// The quota that [`get_space`] reports against. No write is held to it.
const MOCK_QUOTA_BYTES: u64 = 1024 * 1024 * 1024;

/// A file that is open for reading.
pub struct Opened(Part);

impl From<Opened> for Part {
    fn from(opened: Opened) -> Self {
        opened.0
    }
}

/// An upload that waits for its content.
#[derive(Debug)]
pub struct Sink {
    place: Place,
    path: String,
    upload: Upload,
}

impl Sink {
    /// Stores `data`, and returns its version.
    pub fn fill(self, data: &[u8]) -> Result<String, Error> {
        let version = store(&self.place, &self.path, data, &self.upload.condition)?;
        set_attributes(&self.place, &self.path, self.upload.attributes)?;
        Ok(version)
    }
}

pub fn open(place: &Place, path: &str, range: Range) -> Result<Opened, Error> {
    let Object { data, .. } = super::read(place, path)?;
    let (kind, details) = stat(place, path)?;
    let metadata = metadata_of(kind.into(), details);
    Ok(Opened(Part::cut(metadata, &data, range.into())))
}

pub fn create(place: &Place, path: &str, upload: &Upload) -> Result<Sink, Error> {
    check_path(path)?;
    check_condition(place, path, &upload.condition)?;
    Ok(Sink {
        place: place.clone(),
        path: path.to_owned(),
        upload: upload.clone(),
    })
}

pub fn put(place: &Place, path: &str, data: &[u8], condition: &Condition) -> Result<String, Error> {
    require_parent(place, path)?;
    store(place, path, data, condition)
}

pub fn begin_put(place: &Place, path: &str, upload: &Upload) -> Result<Sink, Error> {
    require_parent(place, path)?;
    create(place, path, upload)
}

fn require_parent(place: &Place, path: &str) -> Result<(), Error> {
    check_path(path)?;
    match path.rsplit_once('/') {
        Some((parent, _)) if matches!(find(place, parent)?, Node::File(_)) => {
            Err(not_found(parent))
        }
        _ => Ok(()),
    }
}

pub fn read_version(_place: &Place, path: &str, _version: &str) -> Result<Object, Error> {
    Err(not_found(path))
}

pub fn open_version(_: &Place, path: &str, _version: &str, _: Range) -> Result<Opened, Error> {
    Err(not_found(path))
}

pub fn stat(place: &Place, path: &str) -> Result<(Kind, Details), Error> {
    let info = super::stat(place, path)?;
    let mut details = Details {
        size: None,
        modified_ms: None,
        etag: info.version,
        executable: false,
    };
    if let Node::File(file) = find(place, path)? {
        details.size = Some(info.size);
        details.modified_ms = file.modified_ms;
        details.executable = file.executable;
    }
    Ok((info.kind, details))
}

pub fn list_page(
    place: &Place,
    folder: &str,
    cursor: Option<&str>,
    limit: u32,
) -> Result<Page, Error> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut next = None;
    for child in list(place, folder, /* recursive */ false)? {
        let name = child.path.rsplit('/').next().unwrap_or_default().to_owned();
        if Some(name.as_str()) <= cursor {
            continue;
        }
        if entries.len() == limit as usize {
            next = entries.last().map(|last| last.name.clone());
            break;
        }
        let (kind, details) = stat(place, &child.path)?;
        entries.push(Entry {
            name,
            kind,
            details,
            created_ms: None,
            content_type: None,
        });
    }
    Ok(Page { entries, next })
}

pub fn set_attributes(place: &Place, path: &str, attributes: Attributes) -> Result<(), Error> {
    check_path(path)?;
    if attributes.modified_ms.is_none() && attributes.executable.is_none() {
        return Ok(());
    }

    with_tree(place, |tree| {
        let Some(Node::File(file)) = tree.get_mut(path) else {
            return Err(not_found(path));
        };
        file.modified_ms = attributes.modified_ms.or(file.modified_ms);
        file.executable = attributes.executable.unwrap_or(file.executable);
        Ok(())
    })
}

pub fn get_space(place: &Place) -> Result<Space, Error> {
    let everything = list(place, "", /* recursive */ true)?;
    let used = everything.iter().map(|info| info.size).sum();
    Ok(Space {
        used,
        available: MOCK_QUOTA_BYTES.saturating_sub(used),
    })
}
