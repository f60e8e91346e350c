//! LOCK and UNLOCK. The library parses and answers them, and this gives it our table of locks.

use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{Error, Kind, Operation, Uri};
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use dav_server::davpath::DavPath;
use dav_server::ls::{DavLock, DavLockSystem, LsFuture};
use uuid::Uuid;
use xmltree::{Element, EmitterConfig, Namespace};

use super::conditions::locked;
use super::library::Library;
use super::lock_table::{ActiveLock, Extent, Lock, Sharing};
use super::read::Links;
use super::refusal::{DavResult, Refusal};
use super::{Dav, Depth, xml};
use crate::host::ResourceKey;

/// The most bytes of XML in which a client may describe a lock's owner.
const MAX_OWNER: usize = 1024;

impl Dav {
    pub(super) async fn lock(self: &Arc<Self>, body: Body) -> DavResult<Response> {
        // The library parses the body on the runtime, and with no bounds of its own.
        let body = xml::receive(body, xml::MAX_INLINE_BODY, self.host()).await?;
        let uri = self.uri_to_lock()?;
        self.check_may_write(&uri).await?;
        let deepest = self.deepest_lock(&uri).await?;

        let mut conditions = self.all_conditions()?;
        if !body.is_empty() {
            xml::parse(body.clone(), "lockinfo").await?;
            self.check_folder_lock(&uri, &conditions.tokens).await?;
        }
        match (self.depth()?, deepest) {
            (Depth::One, _) => return Err(Refusal::bad_request("a LOCK cannot have Depth: 1")),
            (Depth::Infinity, Extent::Tree) => None,
            _ => conditions.headers.insert("depth", 0.into()),
        };
        if let Some(timeout) = self.head.headers.get("timeout") {
            conditions.headers.insert("timeout", timeout.clone());
        }

        let library = Library::new(self.clone());
        let response = library.handle("LOCK", conditions.headers, body).await?;
        Ok((xml::HEADERS, response).into_response())
    }

    pub(super) async fn unlock(self: &Arc<Self>) -> DavResult<Response> {
        if let Ok(Some(uri)) = self.uri_at(&self.path)
            && !self.is_in_reach(&uri)
        {
            self.check_permitted(Operation::Put, &uri).await?;
        }

        let mut headers = HeaderMap::new();
        if let Some(token) = self.head.headers.get("lock-token") {
            headers.insert("lock-token", token.clone());
        }
        let library = Library::new(self.clone());
        library.handle("UNLOCK", headers, Bytes::new()).await
    }

    fn uri_to_lock(&self) -> DavResult<Uri> {
        let uri = self.uri_at(&self.path)?;
        uri.ok_or_else(|| Refusal::forbidden("the top cannot be locked"))
    }

    /// Returns how far the caller's lock on `uri` may reach. Even with no depth, a lock on a folder
    /// keeps others from making names in it, so it takes the right to write all of those.
    async fn deepest_lock(&self, uri: &Uri) -> DavResult<Extent> {
        if self.access(uri).allows_tree(Operation::Put, uri) {
            return Ok(Extent::Tree);
        }
        match self.find(uri, Links::Follow).await? {
            Some(found) if found.kind == Kind::Directory => Err(Refusal::forbidden(
                "a folder can be locked only by somebody who may write all that could be in it",
            )),
            _ => Ok(Extent::Resource),
        }
    }

    /// A LOCK of a new name makes a file, which a lock on its folder may forbid.
    async fn check_folder_lock(&self, uri: &Uri, tokens: &[String]) -> DavResult<()> {
        if !self.locks().is_empty()
            && self.find(uri, Links::Keep).await?.is_none()
            && let Some(folder) = self.uri_at(&self.path.parent())?
            && !self
                .locks()
                .allows(&self.key_of(&folder).await?, self.claim(tokens))
        {
            return Err(locked(&folder));
        }
        Ok(())
    }
}

/// Returns the element `owner` as text that is well formed wherever it is put.
fn owner_xml(owner: &Element) -> DavResult<String> {
    // The library has given the element this prefix, whichever the client declared.
    let mut owner = owner.clone();
    let namespaces = owner.namespaces.get_or_insert_with(Namespace::empty);
    namespaces.force_put("D", xml::DAV);

    let mut text = Vec::new();
    let config = EmitterConfig::new().write_document_declaration(false);
    let written = owner.write_with_config(&mut text, config);
    written.map_err(Refusal::bad_request)?;
    if text.len() > MAX_OWNER {
        let message = format!("a lock's owner may have {MAX_OWNER} bytes of XML at most");
        return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }

    // A body in XML 1.1 can hold characters that our answers cannot.
    Element::parse_all(&text[..]).map_err(Refusal::bad_request)?;
    String::from_utf8(text).map_err(Refusal::bad_request)
}

impl Library {
    async fn key_at(&self, path: &DavPath) -> Option<ResourceKey> {
        let uri = self.unless_refused(self.uri_at(path))??;
        self.unless_refused(self.dav.key_of(&uri).await.map_err(Refusal::from))
    }

    async fn take_lock(&self, wanted: &DavLock) -> DavResult<ActiveLock> {
        let dav = &self.dav;
        // The library goes on after a look at the resource has failed, and would create it.
        if self.has_refused() {
            return Err(Error::failed("the resource could not be looked at").into());
        }
        let lock = Lock {
            token: Uuid::new_v4().urn().to_string(),
            holder: dav.holder.clone(),
            path: dav.path.clone(),
            owner_xml: wanted.owner.as_deref().map(owner_xml).transpose()?,
            extent: if wanted.deep {
                Extent::Tree
            } else {
                Extent::Resource
            },
            sharing: if wanted.shared {
                Sharing::Shared
            } else {
                Sharing::Exclusive
            },
        };
        let key = dav.key_of(&dav.uri_to_lock()?).await?;
        dav.locks().lock(key, lock, wanted.timeout)
    }

    /// Returns a lock as the library describes it to its holder.
    fn describe(&self, active: &ActiveLock) -> Option<DavLock> {
        let lock = &active.lock;
        let path = DavPath::new(&self.dav.href(&lock.path)).ok()?;
        let owner = lock.owner_xml.as_deref().map(str::as_bytes);
        Some(DavLock {
            token: lock.token.clone(),
            path: Box::new(path),
            principal: None,
            owner: owner.and_then(|owner| Element::parse(owner).ok().map(Box::new)),
            timeout_at: None,
            timeout: Some(Duration::from_secs(active.seconds_left())),
            shared: lock.sharing == Sharing::Shared,
            deep: lock.extent == Extent::Tree,
        })
    }
}

/// Returns a lock that nobody holds. The library wants one with each refusal, and never reads it.
fn blank_lock(path: &DavPath) -> DavLock {
    DavLock {
        token: String::new(),
        path: Box::new(path.clone()),
        principal: None,
        owner: None,
        timeout_at: None,
        timeout: None,
        shared: false,
        deep: false,
    }
}

impl DavLockSystem for Library {
    fn lock(
        &self,
        path: &DavPath,
        _principal: Option<&str>,
        owner: Option<&Element>,
        timeout: Option<Duration>,
        shared: bool,
        deep: bool,
    ) -> LsFuture<'_, Result<DavLock, DavLock>> {
        let wanted = DavLock {
            owner: owner.cloned().map(Box::new),
            timeout,
            shared,
            deep,
            ..blank_lock(path)
        };
        Box::pin(async move {
            let taken = self.unless_refused(self.take_lock(&wanted).await);
            taken.and_then(|taken| self.describe(&taken)).ok_or(wanted)
        })
    }

    fn unlock(&self, path: &DavPath, token: &str) -> LsFuture<'_, Result<(), ()>> {
        let path = path.clone();
        let tokens = [token.to_owned()];
        Box::pin(async move {
            let key = self.key_at(&path).await;
            let claim = self.dav.claim(&tokens);
            let ended = key.and_then(|key| self.dav.locks().unlock(&key, claim));
            let outcome = ended.map(drop).ok_or_else(|| {
                Refusal::new(StatusCode::CONFLICT, "you hold no such lock here")
                    .with_precondition("lock-token-matches-request-uri")
            });
            self.unless_refused(outcome).ok_or(())
        })
    }

    fn refresh(
        &self,
        path: &DavPath,
        token: &str,
        timeout: Option<Duration>,
    ) -> LsFuture<'_, Result<DavLock, ()>> {
        let path = path.clone();
        let tokens = [token.to_owned()];
        Box::pin(async move {
            let key = self.key_at(&path).await.ok_or(())?;
            let claim = self.dav.claim(&tokens);
            let refreshed = self.dav.locks().refresh(&key, claim, timeout).ok_or(())?;
            self.describe(&refreshed).ok_or(())
        })
    }

    /// With `is_condition`, the library asks whether a token in `If` is that of a lock on `path`.
    /// Another person's token counts as unknown, so that it tells nothing.
    ///
    /// Otherwise it asks whether the locks allow a change, which `Dav::check_locks` decides, since
    /// only that knows what the change is.
    fn check(
        &self,
        path: &DavPath,
        _principal: Option<&str>,
        is_condition: bool,
        _deep: bool,
        tokens: &[String],
    ) -> LsFuture<'_, Result<(), DavLock>> {
        let path = path.clone();
        let tokens = tokens.to_vec();
        Box::pin(async move {
            if !is_condition {
                return Ok(());
            }
            match self.key_at(&path).await {
                Some(key) if self.dav.locks().is_held(&key, self.dav.claim(&tokens)) => Ok(()),
                _ => Err(blank_lock(&path)),
            }
        })
    }

    /// Only the library's PROPFIND would call this.
    fn discover(&self, _: &DavPath) -> LsFuture<'_, Vec<DavLock>> {
        Box::pin(async { Vec::new() })
    }

    /// Only the library's DELETE and MOVE would call this.
    fn delete(&self, _: &DavPath) -> LsFuture<'_, Result<(), ()>> {
        Box::pin(async { Err(()) })
    }
}
