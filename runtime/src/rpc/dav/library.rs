//! Runs a request in `dav-server`, and is the filesystem that it sees.
//!
//! The library's errors have no message and few statuses. So whenever we refuse it something, the
//! real refusal is kept here, and takes the place of the library's answer.

use std::fmt::{self, Debug};
use std::io::SeekFrom;
use std::sync::Arc;
use std::time::SystemTime;

use alcove_core::content_headers::entity_tag;
use alcove_core::resource::{Error, ErrorKind, Kind, Metadata, NamespacePath, Uri, Verb, Write};
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Request, StatusCode};
use axum::response::Response;
use bytes::Buf;
use dav_server::DavHandler;
use dav_server::davpath::DavPath;
use dav_server::fs::{
    DavDirEntry, DavFile, DavFileSystem, DavMetaData, FsError, FsFuture, FsResult, FsStream,
    OpenOptions, ReadDirMeta,
};
use http_body_util::Full;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;

use super::Dav;
use super::read::Links;
use super::refusal::{DavResult, Refusal};

/// One request's use of the library. The module `locking` makes it the library's lock system too.
#[derive(Clone)]
pub(super) struct Library {
    pub dav: Arc<Dav>,
    /// The first thing that the library was refused.
    refusal: Arc<Mutex<Option<Refusal>>>,
}

impl Library {
    pub fn new(dav: Arc<Dav>) -> Self {
        Self {
            dav,
            refusal: Arc::default(),
        }
    }

    /// Has the library answer a request for the target of ours.
    pub async fn handle(
        self,
        method: &str,
        headers: HeaderMap,
        body: Bytes,
    ) -> DavResult<Response> {
        let href = self.dav.href(&self.dav.path);
        let request = Request::builder().method(method).uri(href);
        let mut request = request.body(Full::new(body)).map_err(Error::invalid)?;
        *request.headers_mut() = headers;

        let handler: DavHandler = DavHandler::builder()
            .strip_prefix(percent_decode_str(&self.dav.base).decode_utf8_lossy())
            .filesystem(Box::new(self.clone()))
            .locksystem(Box::new(self.clone()))
            .build_handler();
        let response = handler.handle(request).await;

        if let Some(refusal) = self.refusal.lock().take() {
            return Err(refusal);
        }
        let status = response.status();
        let message = match status {
            _ if status.is_success() => return Ok(response.map(Body::new)),
            StatusCode::PRECONDITION_FAILED => "a condition of the request does not hold",
            _ => "the request lacks a header or an element, or has a malformed one",
        };
        Err(Refusal::new(status, message))
    }

    /// Returns the value of `outcome`, or else keeps its refusal for the request's answer.
    pub fn unless_refused<T>(&self, outcome: DavResult<T>) -> Option<T> {
        match outcome {
            Ok(value) => Some(value),
            Err(refusal) => {
                self.refusal.lock().get_or_insert(refusal);
                None
            }
        }
    }

    pub fn has_refused(&self) -> bool {
        self.refusal.lock().is_some()
    }

    /// Returns `None` for the top, and for a root that nothing serves.
    pub fn uri_at(&self, path: &DavPath) -> DavResult<Option<Uri>> {
        let path = NamespacePath::from_bytes(path.as_bytes())?;
        Ok(Error::optional(self.dav.uri_at(&path))?.flatten())
    }

    async fn find(&self, path: &DavPath) -> DavResult<Option<Metadata>> {
        match self.uri_at(path)? {
            Some(uri) => Ok(self.dav.find(&uri, Links::Follow).await?),
            None => Ok(None),
        }
    }

    /// Makes the empty file that a LOCK of a new name leaves, unless another has just been made.
    async fn create_empty_file(&self) -> DavResult<()> {
        let dav = &self.dav;
        let uri = dav.uri_to_change(&dav.path)?;
        let write = Write::new(Vec::new()).create_only();
        match dav.perform(&uri, Verb::Put(write)).await {
            Err(error) if !error.is(ErrorKind::Exists) => Err(Refusal::of_creation(error)),
            _ => Ok(()),
        }
    }
}

impl Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Library").finish_non_exhaustive()
    }
}

impl DavFileSystem for Library {
    fn metadata<'a>(&'a self, path: &'a DavPath) -> FsFuture<'a, Box<dyn DavMetaData>> {
        Box::pin(async move {
            match self.unless_refused(self.find(path).await) {
                Some(Some(metadata)) => Ok(Box::new(Described(metadata)) as _),
                Some(None) => Err(FsError::NotFound),
                None => Err(FsError::GeneralFailure),
            }
        })
    }

    /// Only a LOCK of a new name opens anything.
    fn open<'a>(&'a self, _: &'a DavPath, _: OpenOptions) -> FsFuture<'a, Box<dyn DavFile>> {
        Box::pin(async move {
            match self.unless_refused(self.create_empty_file().await) {
                Some(()) => Ok(Box::new(UnusedFile) as _),
                None => Err(FsError::GeneralFailure),
            }
        })
    }

    /// The library is given a MKCOL only so that it evaluates the conditions.
    fn create_dir<'a>(&'a self, _: &'a DavPath) -> FsFuture<'a, ()> {
        Box::pin(async { Ok(()) })
    }

    fn read_dir<'a>(
        &'a self,
        _: &'a DavPath,
        _: ReadDirMeta,
    ) -> FsFuture<'a, FsStream<Box<dyn DavDirEntry>>> {
        never_called()
    }
}

#[derive(Clone, Debug)]
struct Described(Metadata);

impl DavMetaData for Described {
    fn len(&self) -> u64 {
        self.0.size.unwrap_or(0)
    }

    fn modified(&self) -> FsResult<SystemTime> {
        self.0.modified.ok_or(FsError::NotImplemented)
    }

    fn is_dir(&self) -> bool {
        self.0.kind == Kind::Directory
    }

    /// The library adds the quotes.
    fn etag(&self) -> Option<String> {
        let tag = entity_tag(self.0.etag.as_deref()?);
        Some(tag.trim_matches('"').to_owned())
    }
}

/// What a LOCK opens, and drops at once.
#[derive(Debug)]
struct UnusedFile;

impl DavFile for UnusedFile {
    fn metadata(&mut self) -> FsFuture<'_, Box<dyn DavMetaData>> {
        never_called()
    }

    fn write_buf(&mut self, _: Box<dyn Buf + Send>) -> FsFuture<'_, ()> {
        never_called()
    }

    fn write_bytes(&mut self, _: Bytes) -> FsFuture<'_, ()> {
        never_called()
    }

    fn read_bytes(&mut self, _: usize) -> FsFuture<'_, Bytes> {
        never_called()
    }

    fn seek(&mut self, _: SeekFrom) -> FsFuture<'_, u64> {
        never_called()
    }

    fn flush(&mut self) -> FsFuture<'_, ()> {
        never_called()
    }
}

fn never_called<'a, T>() -> FsFuture<'a, T> {
    Box::pin(async { Err(FsError::NotImplemented) })
}
