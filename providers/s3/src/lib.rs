//! `s3:` shows the buckets of an S3-like store as directories: `s3:///<bucket>/<key>`.
//!
//! A `/` in a key separates directories. An empty directory is kept as an object whose key ends in
//! one, which is called its marker here. The host signs each request, so this holds no key.

mod address;
mod answer;
mod listing;
mod trees;
mod upload;

use std::time::Duration;

use alcove_guest::poll::Listing;
use alcove_guest::streaming::{ByteRange, ListPage, Part, ReadRange};
use alcove_guest::{
    Caller, Change, Content, Describe, Description, Entry, Error, ErrorKind, List, Metadata,
    Progress, Read, Resolve, Result, Scope, Uri, Watch,
};

use self::address::Address;
use self::answer::Ask;

/// How often a watch lists its scope. A store charges for each listing.
const POLL_INTERVAL: Duration = Duration::from_secs(3);

/// The provider of `s3:`.
#[derive(Default)]
struct S3;

alcove_guest::export!(
    S3: Read, List, Resolve, Write, Delete, Mkdir, MoveTo, CopyTo, Describe, Watch,
        ReadRange, WriteStream, ListPage;
    schemes = ["s3"],
    stateless,
    asks = ["http:config.url"],
    config_schema = include_str!("../config.schema.json")
);

impl Read for S3 {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        let response = Address::of_file(uri)?.request("GET").ask();
        Ok(response.map_err(|error| error.context(uri))?.into_content())
    }
}

impl ReadRange for S3 {
    fn read_range(&mut self, caller: &Caller, uri: &Uri, range: ByteRange) -> Result<Part> {
        let opened = Address::of_file(uri)?.request("GET").open(range);
        opened.or_else(|error| {
            // The body of this refusal was not read, and that of a resolve may give the cause.
            if matches!(error.kind(), ErrorKind::Denied | ErrorKind::Other) {
                self.resolve(caller, uri, /* follow_links */ true)?;
            }
            Err(error.context(uri))
        })
    }
}

impl List for S3 {
    fn list(&mut self, caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        self.list_all(caller, uri)
    }
}

impl Resolve for S3 {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        let address = Address::of(uri)?;
        let mut refusal = Error::not_found(format!("{uri} does not exist"));
        if !address.key.is_empty() {
            match address.request("HEAD").ask() {
                Ok(response) => return Ok(response.metadata()),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => refusal = error,
            }
        }

        // The answer to a HEAD has no body, so only this can give the cause of a refusal.
        if address.is_directory()? {
            return Ok(Metadata::directory());
        }
        Err(refusal)
    }
}

impl Watch for S3 {
    fn poll(&mut self, reader: &Caller, scope: &Scope, cursor: Option<&[u8]>) -> Result<Progress> {
        Ok(Listing::walk_pages(self, reader, scope)?.since(cursor, POLL_INTERVAL))
    }

    /// An announcement only brings the next poll forward, which then finds what has changed.
    fn narrow(&mut self, _: &Caller, _: &Scope, _: Vec<Change>) -> Result<Vec<Change>> {
        Ok(Vec::new())
    }
}

impl Describe for S3 {
    fn describe(&mut self, _scheme: &str) -> Description {
        Description::tree("Buckets").summary("The objects of an S3 store: s3:///<bucket>/<key>.")
    }
}
