//! The resources of other schemes, which the operator grants under `allow.resources`.
//!
//! Each call is made as the caller of the operation under way, and reaches only what both that
//! caller and the plugin hold. Anything else fails as "denied". Only a write operation may change a
//! resource, and `authorize` and `describe` cannot reach any.
//!
//! Build a URI with [`Uri::join`], which takes plain names. A URI with the name `.` or `..` fails
//! as "invalid", so a joined path cannot lead out of its root.
//!
//! In a native test every scheme is a tree in memory, and `home:` is [`Home::of_caller`].
//!
//! ```
//! use alcove_guest::{Condition, Uri, resources};
//!
//! let root: Uri = "home:///notes".parse()?;
//! resources::write(&root.join("50% done?.md"), &"milk".into(), Condition::Absent)?;
//! assert_eq!(resources::list(&root)?[0].name, "50% done?.md");
//! # Ok::<(), alcove_guest::Error>(())
//! ```
//!
//! [`Home::of_caller`]: crate::files::Home::of_caller

#[cfg(target_arch = "wasm32")]
use crate::abi::resources as host;
use crate::abi::{from_unix_millis, metadata_of};
#[cfg(not(target_arch = "wasm32"))]
use crate::files::in_memory::resources as host;
use crate::streaming::{Attributes, ByteRange, Destination, Page, Part, Target, Upload};
use crate::{ChangeKind, Condition, Content, Entry, Error, Metadata, Result, Uri};

/// What a [`resolve`] finds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Info {
    /// The canonical URI, which differs from the one asked for if that led through a link.
    pub uri: Uri,
    /// The metadata. Its own `uri` is `None`, so it can be the answer to a resolve in your scheme.
    pub metadata: Metadata,
}

/// A change that a [`watch`] has seen.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The names below the watched resource, joined by `/`. An update of the empty path may mean
    /// that changes were lost.
    pub path: String,
    /// What happened there.
    pub kind: ChangeKind,
}

/// Reads all of a resource, which may have as many bytes as the host's `limits.resource`.
pub fn read(uri: &Uri) -> Result<Content> {
    let object = host::read(&text_of(uri)?)?;
    Ok(Content {
        data: object.data,
        content_type: object.content_type,
    })
}

/// Opens a range of a resource, as the answer to a
/// [`read_range`](crate::streaming::ReadRange::read_range). The host sends it by itself.
///
/// To read parts of a resource yourself, use a [`File`](crate::root::File).
pub fn open(uri: &Uri, range: ByteRange) -> Result<Part> {
    let (opened, content_type) = host::open(&text_of(uri)?, range.into())?;
    let mut part = Part::from(opened);
    part.metadata.content_type = content_type;
    Ok(part)
}

/// Returns the metadata and the canonical URI of a resource.
pub fn resolve(uri: &Uri, follow_links: bool) -> Result<Info> {
    let info = host::resolve(&text_of(uri)?, follow_links)?;
    let mut metadata = metadata_of(info.kind.into(), info.details);
    metadata.created = info.created_ms.and_then(from_unix_millis);
    metadata.content_type = info.content_type;
    Ok(Info {
        uri: info.uri.parse()?,
        metadata,
    })
}

/// Returns the entries of a directory.
pub fn list(uri: &Uri) -> Result<Vec<Entry>> {
    let children = host::list(&text_of(uri)?)?;
    let entries = children
        .into_iter()
        .map(|child| Entry::new(child.name, child.kind.into()));
    Ok(entries.collect())
}

/// Returns at most `limit` entries of a directory, with their metadata. `cursor` is the
/// [`Page::next`] of the page before.
pub fn list_page(uri: &Uri, cursor: Option<&str>, limit: usize) -> Result<Page> {
    let limit = u32::try_from(limit).unwrap_or(u32::MAX);
    let page = host::list_page(&text_of(uri)?, cursor, limit)?;
    Ok(page.into())
}

/// Returns what has changed at or below `uri` since the last [`poll`](crate::Watch::poll) of the
/// watch under way, and has the host poll again when more has. The first call returns nothing.
///
/// Call it from each poll, for up to 16 resources. The host stops watching one that is left out.
pub fn watch(uri: &Uri, recursive: bool) -> Result<Vec<Event>> {
    let events = host::watch(&text_of(uri)?, recursive)?;
    let events = events.into_iter().map(|event| Event {
        path: event.path,
        kind: event.kind.into(),
    });
    Ok(events.collect())
}

/// Stores a complete resource. Fails as "exists" or "conflict" if `condition` does not hold.
pub fn write(uri: &Uri, content: &Content, condition: Condition) -> Result<()> {
    let content_type = content.content_type.as_deref();
    host::write(
        &text_of(uri)?,
        &content.data,
        content_type,
        &condition.into(),
    )?;
    Ok(())
}

/// Returns the answer to a [`begin_upload`](crate::streaming::WriteStream::begin_upload) that has
/// the host store the content at `uri`, with the upload's condition and attributes.
pub fn create(uri: &Uri, upload: &Upload) -> Result<Target> {
    let sink = host::create(&text_of(uri)?, &upload.clone().into())?;
    Ok(Target(Destination::Sink(sink)))
}

/// Sets attributes of a file. Empty attributes need no file, and only check that it may be written.
pub fn set_attributes(uri: &Uri, attributes: Attributes) -> Result<()> {
    host::set_attributes(&text_of(uri)?, attributes.into())?;
    Ok(())
}

/// Removes a file or a directory. Fails as "denied" for a directory that is not empty, unless
/// `recursive` is set.
pub fn delete(uri: &Uri, recursive: bool) -> Result<()> {
    host::delete(&text_of(uri)?, recursive)?;
    Ok(())
}

/// Creates a directory and any missing parents. It is no error if the directory exists.
pub fn mkdir(uri: &Uri) -> Result<()> {
    host::mkdir(&text_of(uri)?)?;
    Ok(())
}

/// Moves a file or a tree within one scheme.
///
/// With `fail_if_exists`, it fails as "exists" if something is at `destination`.
pub fn rename(source: &Uri, destination: &Uri, fail_if_exists: bool) -> Result<()> {
    host::rename(&text_of(source)?, &text_of(destination)?, fail_if_exists)?;
    Ok(())
}

/// Copies a file or a tree within one scheme. No content passes through the guest.
///
/// With `fail_if_exists`, it fails as "exists" if something is at `destination`.
pub fn copy(source: &Uri, destination: &Uri, fail_if_exists: bool) -> Result<()> {
    host::copy(&text_of(source)?, &text_of(destination)?, fail_if_exists)?;
    Ok(())
}

/// Returns `uri` as a client would write it, unless the host would read that as another resource.
fn text_of(uri: &Uri) -> Result<String> {
    let is_step = |name: &String| name == "." || name == "..";
    if uri.segments().iter().any(is_step) {
        return Err(Error::invalid("a resource's name cannot be . or .."));
    }
    Ok(uri.to_text())
}
