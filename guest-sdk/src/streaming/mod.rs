//! Files of any size, and what goes with them: ranges, uploads, pages, attributes and space.
//!
//! Each trait here is optional, and is listed in [`export!`](crate::export!) as the others are.
//!
//! | Trait | Gives | Without it, the host |
//! |---|---|---|
//! | [`ReadRange`] | Reads of any size | Cuts the range out of a whole [`Read`](crate::Read) |
//! | [`WriteStream`] | Writes of any size | Gathers the content for a whole [`Write`] |
//! | [`ListPage`] | Listings in pages, with details | Lists all, and resolves each entry |
//! | [`SetAttributes`] | Times and the executable bit | Refuses to set them |
//! | [`ReportSpace`] | The room that is left | Reports none |
//!
//! ```
//! use alcove_guest::streaming::{ByteRange, Part, ReadRange};
//! use alcove_guest::{Caller, Metadata, Result, Uri, testing};
//!
//! struct Alphabet;
//!
//! impl ReadRange for Alphabet {
//!     fn read_range(&mut self, _: &Caller, _: &Uri, range: ByteRange) -> Result<Part> {
//!         Ok(Part::cut(Metadata::file(6), b"abcdef", range))
//!     }
//! }
//!
//! let uri = "alphabet:///".parse()?;
//! let range = ByteRange::new(2, 3);
//! let data = testing::read_streamed(&mut Alphabet, &testing::operator(), &uri, range)?;
//! assert_eq!(data, b"cde");
//! # Ok::<(), alcove_guest::Error>(())
//! ```

// Nothing here is re-exported at the crate's root, where a name such as `Page` would clash with a
// provider's own under `use alcove_guest::*`.

mod page;
mod read;
mod write;

pub use self::page::{Page, PageEntry, Space};
pub(crate) use self::read::Body;
pub use self::read::{ByteRange, Part, Response, Source};
pub(crate) use self::write::Destination;
pub use self::write::{Attributes, Target, Upload};
use crate::{Caller, Entry, Error, List, Resolve, Result, Uri, Write};

/// The number of entries that the SDK asks for in a page.
pub(crate) const PAGE_ENTRIES: usize = 1000;

/// The most entries that are gathered from pages. It is the default of the host's `limits.entries`.
const MAX_WHOLE_LISTING: usize = 100_000;

/// Serves reads in parts, so that a resource need not fit in memory.
pub trait ReadRange {
    /// Returns the resource's metadata, with all of `range` or the start of it. Fail as "not found"
    /// for a directory.
    ///
    /// The host asks again for what is missing, and fails the read if the metadata has changed by
    /// then. So give an etag if the content can change.
    fn read_range(&mut self, caller: &Caller, uri: &Uri, range: ByteRange) -> Result<Part>;
}

/// Serves writes in parts. The content must appear whole or not at all.
///
/// A provider that stores the content in a Home needs only [`begin_upload`](Self::begin_upload).
/// One that answers with a [draft](Target::draft) needs the other methods too. The calls of one
/// upload are all for the same caller, but may go to different instances of a `stateless` provider.
pub trait WriteStream: Write {
    /// Says where the content is to go. Refuse here whatever is certain to fail, so that the client
    /// need not send it.
    fn begin_upload(&mut self, caller: &Caller, uri: &Uri, upload: &Upload) -> Result<Target>;

    /// Adds the next chunk to a draft. `offset` is the number of bytes that came before it.
    fn write_chunk(
        &mut self,
        _caller: &Caller,
        _draft: &str,
        _offset: u64,
        _data: Vec<u8>,
    ) -> Result<()> {
        Err(Error::unsupported("the provider lacks write_chunk"))
    }

    /// Publishes a draft if the upload's condition still holds, and returns the new etag.
    fn commit_upload(
        &mut self,
        _caller: &Caller,
        _draft: &str,
        _uri: &Uri,
        _upload: &Upload,
    ) -> Result<Option<String>> {
        Err(Error::unsupported("the provider lacks commit_upload"))
    }

    /// Discards a draft. The host calls this if the upload breaks off, or a chunk or the commit is
    /// refused.
    fn abort_upload(&mut self, _caller: &Caller, _draft: &str) {}
}

/// Serves listings in pages, with the metadata of each entry.
pub trait ListPage: List {
    /// Returns at most `limit` entries of a directory. An entry that is there from the first page
    /// to the last must be in exactly one of them.
    ///
    /// `cursor` is the [`Page::next`] of the page before. It comes back through a client, so it may
    /// be any text.
    fn list_page(
        &mut self,
        caller: &Caller,
        uri: &Uri,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page>;

    /// Returns the entries of all the pages, as the answer to [`List::list`]. Fails as "invalid"
    /// past 100,000 of them.
    fn list_all(&mut self, caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let mut cursor = None;
        loop {
            let page = self.list_page(caller, uri, cursor.as_deref(), PAGE_ENTRIES)?;
            for entry in page.entries {
                entries.push(Entry::new(entry.name, entry.metadata.kind));
            }
            if entries.len() > MAX_WHOLE_LISTING {
                return Err(Error::invalid(format!(
                    "{uri} has more than {MAX_WHOLE_LISTING} entries: list it in pages"
                )));
            }
            cursor = page.next;
            if cursor.is_none() {
                return Ok(entries);
            }
        }
    }
}

/// Keeps the modification time and the executable bit that a client sets.
///
/// Report both in the [`Metadata`](crate::Metadata) of a resolve, a part and a page. With
/// [`WriteStream`], apply [`Upload::attributes`] too.
///
/// A provider that cannot be written needs only `impl SetAttributes for MyProvider {}`, with which
/// its resolve reports the executable bit.
pub trait SetAttributes: Resolve {
    /// Sets attributes of a file that exists.
    ///
    /// [Empty](Attributes::is_empty) attributes need no file. They ask only whether the caller may
    /// write there.
    fn set_attributes(
        &mut self,
        _caller: &Caller,
        _uri: &Uri,
        _attributes: Attributes,
    ) -> Result<()> {
        Err(Error::unsupported("the provider lacks set_attributes"))
    }
}

/// Tells how much room there is, which WebDAV clients show.
pub trait ReportSpace {
    /// Returns the space of the storage that holds `uri`.
    fn space(&mut self, caller: &Caller, uri: &Uri) -> Result<Space>;
}
