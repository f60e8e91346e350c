//! GET and HEAD, and finding out what a resource is.

use std::sync::Arc;

use alcove_core::resource::{
    ByteRange, Error, ErrorKind, Kind, Metadata, Operation, PageRequest, Result, Uri, Verb,
};
use axum::response::Response;

use super::Dav;
use super::refusal::DavResult;
use crate::rpc::transfer::download;

/// What to describe where a name is a link.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Links {
    Follow,
    Keep,
}

impl Dav {
    /// A file costs one call of the pipeline. Only a refusal leads to a look for a folder.
    pub(super) async fn get(self: &Arc<Self>) -> DavResult<Response> {
        self.check_if_header().await?;
        let Some(uri) = self.uri_at(&self.path)? else {
            return Box::pin(self.index(None)).await;
        };

        // A provider may have content for a folder too, so a slash asks for the folder first.
        let has_slash = self.head.uri.path().ends_with('/');
        if has_slash && Box::pin(self.is_folder(&uri)).await {
            return Box::pin(self.index(Some(&uri))).await;
        }

        let refusal = match download::respond(&self.requester, &uri, &self.head).await {
            Ok(response) => return Ok(response),
            Err(refusal) => refusal,
        };
        let may_list = may_be_folder(&refusal.error) || self.is_way_down(Operation::List, &uri);
        if !has_slash && may_list && Box::pin(self.is_folder(&uri)).await {
            return Box::pin(self.index(Some(&uri))).await;
        }
        Err(refusal.into())
    }

    /// Describes a resource, also in a scheme that can only read and list.
    pub(super) async fn stat(&self, uri: &Uri, links: Links) -> Result<Metadata> {
        let follow_links = links == Links::Follow;
        match self.perform(uri, Verb::Resolve { follow_links }).await {
            Err(error) if error.is(ErrorKind::Unsupported) => Box::pin(self.probe(uri)).await,
            reply => reply?.into_metadata(),
        }
    }

    /// Describes a resource, or returns `None` if nothing is there.
    pub(super) async fn find(&self, uri: &Uri, links: Links) -> Result<Option<Metadata>> {
        Error::optional(self.stat(uri, links).await)
    }

    async fn is_folder(&self, uri: &Uri) -> bool {
        let found = self.stat(uri, Links::Follow).await;
        found.is_ok_and(|found| found.kind == Kind::Directory)
    }

    /// Takes what can be read for a file, and what can be listed for a folder.
    async fn probe(&self, uri: &Uri) -> Result<Metadata> {
        let folder = Metadata::new(uri.to_string(), Kind::Directory);
        if self.is_way_down(Operation::List, uri) {
            return Ok(folder);
        }
        if uri.is_root() {
            return match self.check_permitted(Operation::List, uri).await {
                Err(error) if error.is(ErrorKind::Denied) => Err(error),
                _ => Ok(folder),
            };
        }

        let no_bytes = Verb::Download(ByteRange::new(0, 0));
        let unread = match self.perform(uri, no_bytes).await {
            Err(error) if may_be_folder(&error) => error,
            reply => return Ok(reply?.into_download()?.metadata),
        };

        let one_entry = Verb::ListPage(PageRequest {
            cursor: None,
            limit: 1,
        });
        match self.perform(uri, one_entry).await {
            Ok(_) => Ok(folder),
            Err(error) if error.is(ErrorKind::Unsupported) => Err(unread),
            Err(error) => Err(error),
        }
    }
}

/// Whether a read may have been refused because it was of a folder.
fn may_be_folder(error: &Error) -> bool {
    error.is(ErrorKind::NotFound) || error.is(ErrorKind::Unsupported)
}
