//! PROPFIND, whose answer is sent as the folder is listed.
//!
//! A client that syncs deletes what a listing lacks, so a failure must never look like a short one.
//! The first piece of the answer is written before the status is chosen. If the listing fails after
//! that, the connection is cut with both the HTTP body and the XML unfinished.

use std::sync::Arc;

use alcove_core::resource::{
    DetailedEntry, Error, ErrorKind, Kind, Metadata, NamespacePath, Result, Space, Uri, Verb,
};
use alcove_core::sync::Reserved;
use alcove_core::text::printable;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::listing::Listing;
use super::properties::{Facts, Property, Selection};
use super::read::Links;
use super::refusal::{DavResult, Refusal};
use super::{Dav, Depth, xml};
use crate::host::ResourceKey;

/// The size at which a piece of the answer is sent. It bounds the work between two yields.
const PIECE_BYTES: usize = 64 * 1024;

/// Room for a piece and for the entry that completes it, so that the buffer seldom grows.
const PIECE_CAPACITY: usize = PIECE_BYTES + 4096;

impl Dav {
    pub(super) async fn propfind(self: Arc<Self>, body: Body) -> DavResult<Response> {
        let depth = self.depth()?;
        let body = xml::receive(body, xml::MAX_BODY, self.host()).await?;
        let selection = if body.is_empty() {
            Selection::usual()
        } else {
            Selection::of(&xml::parse(body, "propfind").await?)?
        };

        let uri = self.uri_at(&self.path)?;
        let metadata = match &uri {
            Some(uri) => self.stat(uri, Links::Follow).await?,
            None => Metadata::new(String::new(), Kind::Directory),
        };
        self.check_if_header().await?;
        let is_folder = metadata.kind == Kind::Directory;
        if is_folder && depth == Depth::Infinity {
            let refusal = Refusal::forbidden("a PROPFIND of a folder needs Depth: 0 or Depth: 1");
            return Err(refusal.with_precondition("propfind-finite-depth"));
        }

        let mut answer = Answer {
            href: xml::escaped(&self.href(&self.path)).to_string(),
            locked_key: self.locked_key(uri.as_ref(), &selection).await?,
            unsent: [xml::DECLARATION, xml::MULTISTATUS_START].concat(),
            selection,
            dav: self,
        };
        answer.push_target(uri.as_ref(), metadata).await?;

        let body = if is_folder && depth == Depth::One {
            answer.with_members(Listing::new(uri)).await?
        } else {
            Body::from(answer.unsent + xml::MULTISTATUS_END)
        };
        Ok((StatusCode::MULTI_STATUS, xml::HEADERS, body).into_response())
    }

    /// Returns the key of `uri` if locks are asked for and any is on, above or below it.
    async fn locked_key(
        &self,
        uri: Option<&Uri>,
        selection: &Selection,
    ) -> Result<Option<ResourceKey>> {
        match uri {
            Some(uri) if selection.wants(Property::LockDiscovery) && !self.locks().is_empty() => {
                let key = self.key_of(uri).await?;
                Ok(self.locks().touches(&key).then_some(key))
            }
            _ => Ok(None),
        }
    }

    async fn space(&self, uri: &Uri) -> Result<Option<Space>> {
        match self.perform(uri, Verb::Space).await {
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Denied) => {
                Ok(None)
            }
            reply => reply?.into_space(),
        }
    }
}

/// An answer that is being written.
struct Answer {
    dav: Arc<Dav>,
    selection: Selection,
    /// The URL of the request's target, escaped for XML.
    href: String,
    /// The key of the target, if there may be locks to report.
    locked_key: Option<ResourceKey>,
    unsent: String,
}

impl Answer {
    async fn push_target(&mut self, uri: Option<&Uri>, metadata: Metadata) -> Result<()> {
        let wants_space = self.selection.wants(Property::QuotaUsed)
            || self.selection.wants(Property::QuotaAvailable);
        let space = match uri {
            Some(uri) if wants_space => self.dav.space(uri).await?,
            _ => None,
        };

        let name = String::from_utf8_lossy(self.dav.path.name()).into_owned();
        let mut entry = DetailedEntry::new(name, metadata.kind);
        entry.size = metadata.size;
        entry.modified = metadata.modified;
        entry.etag = metadata.etag;
        entry.executable = metadata.executable;

        let key = self.locked_key.as_ref();
        let locks_xml = key.map(|key| self.dav.locks_xml(&self.dav.path, key));
        let facts = Facts {
            entry: &entry,
            created: metadata.created,
            content_type: metadata.content_type.as_deref(),
            space,
            locks_xml: &locks_xml.unwrap_or_default(),
        };
        self.selection
            .push_response(&mut self.unsent, &self.href, &facts);
        Ok(())
    }

    fn push_member(&mut self, entry: &DetailedEntry) {
        let name = entry.name.as_bytes();
        let locks_xml = self.locked_key.clone().and_then(|folder| {
            let path = self.dav.path.join(name).ok()?;
            Some(self.dav.locks_xml(&path, &folder.join(name)))
        });
        let facts = Facts {
            entry,
            created: None,
            content_type: None,
            space: None,
            locks_xml: &locks_xml.unwrap_or_default(),
        };
        let name = NamespacePath::encode(name);
        let href = format_args!("{}/{name}", self.href);
        self.selection.push_response(&mut self.unsent, href, &facts);
    }

    async fn with_members(self, mut listing: Listing) -> Result<Body> {
        let path = self.dav.path.clone();
        let mut members = Members {
            page: listing.next_page(&self.dav).await?,
            position: 0,
            listing,
            answer: self,
        };
        let first = members.next_piece().await?;
        if members.is_finished() {
            return Ok(Body::from(first));
        }

        let rest = stream::try_unfold(members, |mut members| async move {
            if members.is_finished() {
                return Ok(None);
            }
            Ok(Some((members.next_piece().await?, members)))
        });
        let rest = rest.inspect_err(move |error: &Error| {
            let error = error.to_string();
            tracing::warn!("the listing of {path} was cut off: {}", printable(&error));
        });
        Ok(Body::from_stream(stream::iter([Ok(first)]).chain(rest)))
    }
}

/// The rest of an answer, which holds one page of the listing at a time.
struct Members {
    answer: Answer,
    listing: Listing,
    /// It is `None` once the answer is whole.
    page: Option<Reserved<Vec<DetailedEntry>>>,
    /// The index of the page's next entry.
    position: usize,
}

impl Members {
    fn is_finished(&self) -> bool {
        self.page.is_none()
    }

    async fn next_piece(&mut self) -> Result<String> {
        tokio::task::coop::consume_budget().await;
        self.answer.unsent.reserve(PIECE_CAPACITY);

        while let Some(page) = &self.page
            && self.answer.unsent.len() < PIECE_BYTES
        {
            if let Some(entry) = page.value.get(self.position) {
                self.answer.push_member(entry);
                self.position += 1;
                continue;
            }
            // The old page gives its memory back before the next one asks for any.
            self.page = None;
            self.page = self.listing.next_page(&self.answer.dav).await?;
            self.position = 0;
        }

        if self.is_finished() {
            self.answer.unsent.push_str(xml::MULTISTATUS_END);
        }
        Ok(std::mem::take(&mut self.answer.unsent))
    }
}
