//! PUT, MKCOL and DELETE.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use alcove_core::content_headers::entity_tag;
use alcove_core::resource::{Error, Kind, Metadata, NamespacePath, Operation, Result, Uri, Verb};
use axum::body::{Body, Bytes, HttpBody};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::body::{Frame, SizeHint};

use super::conditions::Effect;
use super::read::Links;
use super::refusal::{DavResult, Refusal};
use super::{Dav, Depth, xml};
use crate::host::ResourceKey;
use crate::rpc::transfer::upload;

impl Dav {
    pub(super) async fn put(self: &Arc<Self>, body: Body) -> DavResult<Response> {
        let uri = self.uri_to_change(&self.path)?;
        let onto_folder = || {
            let message = format!("{}/ is a folder's URL, and a PUT is of a file", self.path);
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, message)
        };
        if self.head.uri.path().ends_with('/') {
            return Err(onto_folder());
        }

        // This only picks the status and the locks. Somebody who may not look may still write.
        let found = self.find(&uri, Links::Keep).await;
        let (effect, status) = match &found {
            Ok(Some(found)) if found.kind == Kind::Directory => {
                self.check_permitted(Operation::Put, &uri).await?;
                return Err(onto_folder());
            }
            Ok(Some(_)) => (Effect::Alter, StatusCode::NO_CONTENT),
            Ok(None) => (Effect::AddOrRemove, StatusCode::CREATED),
            Err(_) => {
                // Or the words of the refusal would depend on whether the path is locked.
                self.check_permitted(Operation::Put, &uri).await?;
                (Effect::AddOrRemove, StatusCode::NO_CONTENT)
            }
        };

        let conditions = self.check_if_header().await?;
        let tokens = conditions.tokens;
        self.check_locks(&uri, effect, &tokens).await?;

        let mut head = self.head.clone();
        if conditions.has_etag {
            require_version(&mut head, found?);
        }
        let body = Body::new(GuardedBody {
            body,
            dav: self.clone(),
            key: self.key_of(&uri).await?,
            uri: uri.clone(),
            effect,
            tokens: tokens.clone(),
        });

        match upload::receive(&self.requester, &uri, &head, body).await {
            Ok(response) => Ok((status, response).into_response()),
            Err(refusal) if refusal.status == StatusCode::NOT_FOUND => {
                Err(Refusal::of_creation(refusal.error))
            }
            Err(refusal) => {
                // A lock that was taken meanwhile is what fails a guarded body.
                self.check_locks(&uri, effect, &tokens).await?;
                Err(refusal.into())
            }
        }
    }

    pub(super) async fn mkcol(self: &Arc<Self>, body: Body) -> DavResult<Response> {
        self.require_no_body(body).await?;
        let exists = match Error::optional(self.uri_at(&self.path))? {
            Some(Some(uri)) => self.find(&uri, Links::Keep).await?.is_some(),
            Some(None) => true,
            None => false,
        };
        if exists {
            let message = format!("{}/ already exists", self.path);
            return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, message));
        }

        let uri = self.uri_to_change(&self.path)?;
        let tokens = self.check_conditions().await?;
        self.check_locks(&uri, Effect::AddOrRemove, &tokens).await?;
        let made = self.make_folder(&self.path, &uri).await;
        made.map_err(Refusal::of_creation)?;
        Ok(StatusCode::CREATED.into_response())
    }

    /// Makes one folder. The pipeline would make the parents too, which WebDAV forbids. That is
    /// left to it where the caller could not make the parent with a request of its own.
    pub(super) async fn make_folder(&self, path: &NamespacePath, uri: &Uri) -> Result<()> {
        let parent = path.parent();
        if let Some(parent_uri) = self.uri_at(&parent)?
            && !self.is_way_down(Operation::Mkdir, &parent_uri)
            && self.stat(&parent_uri, Links::Follow).await?.kind != Kind::Directory
        {
            return Err(Error::not_found(format!("{parent} is not a directory")));
        }
        self.perform(uri, Verb::Mkdir).await.map(drop)
    }

    pub(super) async fn delete(self: &Arc<Self>, body: Body) -> DavResult<Response> {
        self.require_no_body(body).await?;
        let uri = self.uri_to_change(&self.path)?;
        let recursive = self.depth()? == Depth::Infinity;
        self.check_permitted(Operation::Delete, &uri).await?;
        let tokens = self.check_conditions().await?;
        self.check_locks(&uri, Effect::AddOrRemove, &tokens).await?;

        let key = self.key_of(&uri).await?;
        self.perform(&uri, Verb::Delete { recursive }).await?;
        self.locks().forget_tree(&key);
        Ok(StatusCode::NO_CONTENT.into_response())
    }

    /// RFC 4918, section 8.4, has a body refused that would otherwise be ignored.
    pub(super) async fn require_no_body(&self, body: Body) -> DavResult<()> {
        let body = xml::receive(body, xml::MAX_BODY, self.host()).await?;
        if body.is_empty() {
            return Ok(());
        }
        let message = format!("a {} takes no body", self.head.method);
        Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message))
    }
}

/// Makes a PUT conditional on the version that was there when its `If` held, since an upload takes
/// long enough for that to change.
fn require_version(head: &mut Parts, found: Option<Metadata>) {
    let Some(etag) = found.and_then(|found| found.etag) else {
        return;
    };
    if let Ok(value) = HeaderValue::try_from(entity_tag(&etag)) {
        head.headers.entry(header::IF_MATCH).or_insert(value);
    }
}

/// The body of a PUT, which fails at its end if somebody has locked the file while it arrived.
struct GuardedBody {
    body: Body,
    dav: Arc<Dav>,
    key: ResourceKey,
    uri: Uri,
    effect: Effect,
    tokens: Vec<String>,
}

impl HttpBody for GuardedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        let Self {
            dav,
            key,
            uri,
            effect,
            tokens,
            ..
        } = &*self;
        if frame.is_none() && !dav.locks_allow(uri, key, *effect, tokens) {
            return Poll::Ready(Some(Err(axum::Error::new("the file has been locked"))));
        }
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
