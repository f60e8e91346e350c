//! A test provider on the SDK that passes on what a web server has.
//!
//! `gateway://open?<url>` is the resource at that URL. `gateway://stream?<url>` is the body of any
//! response, with its status as the etag. The root lists two names, and leaves pages to the host.

use alcove_guest::http::Request;
use alcove_guest::streaming::{ByteRange, Part, ReadRange};
use alcove_guest::{
    Authorize, Caller, Content, Entry, List, Metadata, Operation, Read, Resolve, Result, Uri,
};

/// The provider of `gateway:`.
#[derive(Default)]
struct Gateway;

alcove_guest::export!(
    Gateway: Read, List, Resolve, Authorize, ReadRange;
    schemes = ["gateway"], stateless
);

fn request_for(uri: &Uri) -> Request {
    Request::get(uri.query().unwrap_or_default())
}

impl Read for Gateway {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        Ok(request_for(uri).send()?.body.into())
    }
}

impl ReadRange for Gateway {
    fn read_range(&mut self, _caller: &Caller, uri: &Uri, range: ByteRange) -> Result<Part> {
        if uri.authority() == "open" {
            return request_for(uri).open(range);
        }

        let response = request_for(uri).stream()?;
        let mut metadata = Metadata::file(0);
        metadata.size = None;
        metadata.etag = Some(response.status.to_string());
        Ok(Part::source(metadata, response.body))
    }
}

impl List for Gateway {
    fn list(&mut self, _caller: &Caller, _uri: &Uri) -> Result<Vec<Entry>> {
        Ok(vec![Entry::file("private"), Entry::file("public")])
    }
}

impl Resolve for Gateway {
    /// Says that anything is a file of five bytes.
    fn resolve(&mut self, _caller: &Caller, _uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        Ok(Metadata::file(5))
    }
}

impl Authorize for Gateway {
    /// Opens every listing, but nothing else of any name except `public`.
    fn authorize(&mut self, _reader: &Caller, uri: &Uri, operation: Operation) -> bool {
        operation == Operation::List || uri.segments() == ["public"]
    }
}
