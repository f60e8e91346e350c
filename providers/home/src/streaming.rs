//! Ranged reads, uploads, pages, attributes and space. No content passes through the provider.

use alcove_guest::streaming::{
    Attributes, ByteRange, ListPage, Page, Part, ReadRange, ReportSpace, SetAttributes, Space,
    Target, Upload, WriteStream,
};
use alcove_guest::{Caller, Result, Uri};

use crate::{Homes, Location, version_in};

impl ReadRange for Homes {
    fn read_range(&mut self, _caller: &Caller, uri: &Uri, range: ByteRange) -> Result<Part> {
        let Location { home, path, .. } = Location::of_any_version(uri);
        match version_in(uri)? {
            Some(version) => home.open_version(&path, &version, range),
            None => home.open(&path, range),
        }
    }
}

impl WriteStream for Homes {
    fn begin_upload(&mut self, _caller: &Caller, uri: &Uri, upload: &Upload) -> Result<Target> {
        let Location { home, path, .. } = Location::parse(uri)?;
        home.begin_put(&path, upload)
    }
}

impl ListPage for Homes {
    fn list_page(
        &mut self,
        _caller: &Caller,
        uri: &Uri,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page> {
        let Location { home, path, .. } = Location::parse(uri)?;
        home.list_page(&path, cursor, limit)
    }
}

impl SetAttributes for Homes {
    fn set_attributes(
        &mut self,
        _caller: &Caller,
        uri: &Uri,
        attributes: Attributes,
    ) -> Result<()> {
        let Location { home, path, .. } = Location::parse(uri)?;
        home.set_attributes(&path, attributes)
    }
}

impl ReportSpace for Homes {
    fn space(&mut self, _caller: &Caller, uri: &Uri) -> Result<Space> {
        Location::parse(uri)?.home.space()
    }
}
