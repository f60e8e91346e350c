//! `dav:` shows the folder of a WebDAV server that `config.url` names: `dav:///<path>`.
//!
//! The host adds the credential to each request, so this holds none.

mod pages;
mod propfind;
mod server;
mod trees;
mod upload;

use std::time::Duration;

use alcove_guest::poll::Listing;
use alcove_guest::streaming::{ByteRange, Part, ReadRange};
use alcove_guest::{
    Caller, Change, Content, Describe, Description, Entry, Error, ErrorKind, Kind, List, Metadata,
    Progress, Read, Resolve, Result, Scope, Uri, Watch,
};

use self::pages::PausedListings;
use self::server::{check, plain_etag, request};

/// How often a watch lists its scope.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// The provider of `dav:`. All that it keeps is a cache.
#[derive(Default)]
struct Dav {
    listings: PausedListings,
}

alcove_guest::export!(
    Dav: Read, List, Resolve, Write, Delete, Mkdir, MoveTo, CopyTo, Describe, Watch,
        ReadRange, WriteStream, ListPage;
    schemes = ["dav"],
    stateless,
    asks = ["http:config.url"],
    config_schema = include_str!("../config.schema.json")
);

impl Read for Dav {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        // A file that is stored in gzip must be read as it is, so this is not a `fetch`.
        let answer = request("GET", uri)?.send().and_then(check);
        let metadata = answer.as_ref().map(|response| response.metadata());
        refuse_directory(uri, metadata.as_ref().map_err(|error| *error))?;

        Ok(answer.map_err(|error| error.context(uri))?.into_content())
    }
}

impl ReadRange for Dav {
    fn read_range(&mut self, _caller: &Caller, uri: &Uri, range: ByteRange) -> Result<Part> {
        let opened = request("GET", uri)?.open(range);
        refuse_directory(uri, opened.as_ref().map(|part| &part.metadata))?;

        let mut part = opened.map_err(|error| error.context(uri))?;
        part.metadata.etag = part.metadata.etag.as_deref().map(plain_etag);
        Ok(part)
    }
}

/// Fails as "not found" if a GET that came to `outcome` was of a directory.
///
/// A server answers that with a web page or with a refusal of its choosing. Only then is it asked.
fn refuse_directory(uri: &Uri, outcome: Result<&Metadata, &Error>) -> Result<()> {
    let is_page = |content_type: &String| content_type.starts_with("text/html");
    let may_be_directory = match outcome {
        Ok(found) => found.etag.is_none() || found.content_type.as_ref().is_none_or(is_page),
        Err(error) => !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::TryLater),
    };
    if may_be_directory && propfind::stat(uri)?.metadata.kind == Kind::Directory {
        return Err(Error::not_found(format!(
            "{uri} is a directory; list it instead"
        )));
    }
    Ok(())
}

impl List for Dav {
    fn list(&mut self, _caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        let children = propfind::children(uri)?.into_iter();
        let entries = children.map(|child| Entry::new(child.name, child.metadata.kind));
        Ok(entries.collect())
    }
}

impl Resolve for Dav {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        Ok(propfind::stat(uri)?.metadata)
    }
}

impl Watch for Dav {
    fn poll(&mut self, reader: &Caller, scope: &Scope, cursor: Option<&[u8]>) -> Result<Progress> {
        Ok(Listing::walk_pages(self, reader, scope)?.since(cursor, POLL_INTERVAL))
    }

    /// An announcement only brings the next poll forward, which then finds what has changed.
    fn narrow(&mut self, _: &Caller, _: &Scope, _: Vec<Change>) -> Result<Vec<Change>> {
        Ok(Vec::new())
    }
}

impl Describe for Dav {
    fn describe(&mut self, _scheme: &str) -> Description {
        Description::tree("WebDAV").summary("The files of a WebDAV server.")
    }
}
