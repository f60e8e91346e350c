//! WebDAV at `/dav/`, classes 1 and 2, over the tree of [`NamespacePath`].
//!
//! | Methods | Module | The protocol is done by |
//! |---|---|---|
//! | GET, HEAD, PUT | `read`, `change` | `rpc::transfer`, which `/v1/content` shares |
//! | LOCK, UNLOCK | `locking` | `dav-server`, through `library`, on our `lock_table` |
//! | The conditions of a change, and `If` | `conditions` | `dav-server`, through `library` |
//! | MKCOL, DELETE, COPY, MOVE | `change`, `copy_move` | The pipeline, in one call for a tree |
//! | PROPFIND, PROPPATCH | `propfind`, `proppatch` | Those modules |
//!
//! `dav-server` cannot do the last row for us. Its PROPFIND answers a listing that failed as an
//! empty folder, and builds a tree of elements for each entry. Its PROPPATCH hands no time on.

mod address;
mod change;
mod conditions;
mod copy_move;
#[cfg(all(any(test, fuzzing), feature = "cli", feature = "files-bridge"))]
pub(super) mod fuzz;
mod if_header;
mod index;
mod library;
mod listing;
mod lock_discovery;
mod lock_table;
mod locking;
mod properties;
mod propfind;
mod proppatch;
mod read;
mod refusal;
mod xml;

use std::sync::Arc;

use alcove_core::access::{Access, Reach};
use alcove_core::resource::{Call, NamespacePath, Operation, Reply, Request, Result, Uri, Verb};
use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;

use self::address::ROUTE;
use self::lock_table::Holder;
pub(super) use self::lock_table::LockTable;
use self::refusal::{DavResult, Refusal};
use super::Server;
use super::transfer::Requester;
use crate::host::Host;

/// The value of `Allow`. It is the same everywhere, since a client that misses a method at the top
/// may mount all of the tree read-only.
const METHODS: &str =
    "OPTIONS, GET, HEAD, PUT, DELETE, MKCOL, COPY, MOVE, PROPFIND, PROPPATCH, LOCK, UNLOCK";

/// One request of somebody who has signed in.
struct Dav {
    server: Arc<Server>,
    requester: Requester,
    /// Who the requester is to the table of locks.
    holder: Holder,
    head: Parts,
    /// The path of the top in the client's URLs, percent-encoded and with no slash at its end.
    base: String,
    /// What the request is aimed at.
    path: NamespacePath,
}

pub(super) fn routes() -> Router<Arc<Server>> {
    Router::new()
        .route(ROUTE, any(call))
        .route(&format!("{ROUTE}/"), any(call))
        .route(&format!("{ROUTE}/{{*alcove_dav_path}}"), any(call))
}

async fn call(
    State(server): State<Arc<Server>>,
    request: axum::extract::Request,
) -> DavResult<Response> {
    let (mut head, body) = request.into_parts();
    let requester = server.requester(&head).await?;
    let dav = Arc::new(Dav {
        server,
        holder: Holder::of(&requester),
        requester,
        base: address::base_of(&mut head).await?,
        path: address::path_of(&head)?,
        head,
    });

    match dav.head.method.as_str() {
        "GET" | "HEAD" => dav.get().await,
        "OPTIONS" => Ok(options()),
        "PROPFIND" => Box::pin(dav.propfind(body)).await,
        _ => {
            // Hyper drops this future if the client hangs up, and a change may take several calls.
            let host = dav.host().clone();
            let changing = Box::pin(async move { Ok(dav.change(body).await) });
            host.run_to_end(changing).await?
        }
    }
}

fn options() -> Response {
    let headers = [
        (HeaderName::from_static("dav"), "1, 2"),
        // Without this, Microsoft Office tries its own protocol first.
        (HeaderName::from_static("ms-author-via"), "DAV"),
        (header::ALLOW, METHODS),
    ];
    headers.into_response()
}

impl Dav {
    async fn change(self: Arc<Self>, body: Body) -> DavResult<Response> {
        match self.head.method.as_str() {
            "PUT" => self.put(body).await,
            "MKCOL" => self.mkcol(body).await,
            "DELETE" => self.delete(body).await,
            "COPY" => self.copy(body).await,
            "MOVE" => self.rename(body).await,
            "PROPPATCH" => self.proppatch(body).await,
            "LOCK" => self.lock(body).await,
            "UNLOCK" => self.unlock().await,
            other => Err(Refusal::new(
                StatusCode::METHOD_NOT_ALLOWED,
                format!("{other:.32} is not a method of WebDAV"),
            )),
        }
    }

    fn host(&self) -> &Host {
        &self.requester.host
    }

    fn call(&self) -> &Call {
        &self.requester.call
    }

    fn locks(&self) -> &LockTable {
        &self.server.dav_locks
    }

    async fn perform(&self, uri: &Uri, verb: Verb) -> Result<Reply> {
        let request = Request::new(uri.clone(), verb);
        self.host().perform(self.call(), request, None).await
    }

    /// Returns the caller's access to the scheme of `uri`.
    fn access(&self, uri: &Uri) -> Access<'_> {
        let shape = self.host().shape(uri.scheme());
        self.call().caller.access().with_shape(shape)
    }

    /// Whether `uri` is only a folder on the way down to where `operation` is allowed.
    fn is_way_down(&self, operation: Operation, uri: &Uri) -> bool {
        self.access(uri).reach(operation, uri) == Reach::WayDown
    }

    /// Whether the caller may do anything at all with `uri` itself.
    fn is_in_reach(&self, uri: &Uri) -> bool {
        let access = self.access(uri);
        Operation::all().any(|operation| access.allows(operation, uri))
    }

    /// Refuses as the pipeline would, before a step whose outcome could tell anything.
    async fn check_permitted(&self, operation: Operation, uri: &Uri) -> Result<()> {
        let host = self.host();
        host.check_permitted(self.call(), operation, uri).await
    }

    /// Returns the value of a header that the request may have once.
    fn header(&self, name: &str) -> DavResult<Option<&str>> {
        let mut values = self.head.headers.get_all(name).iter();
        let Some(value) = values.next() else {
            return Ok(None);
        };
        match str::from_utf8(value.as_bytes()) {
            Ok(text) if values.next().is_none() => Ok(Some(text)),
            _ => Err(Refusal::malformed_header(name)),
        }
    }

    fn depth(&self) -> DavResult<Depth> {
        match self.header("depth")? {
            Some("0") => Ok(Depth::Zero),
            Some("1") => Ok(Depth::One),
            Some(other) if !other.eq_ignore_ascii_case("infinity") => {
                Err(Refusal::malformed_header("depth"))
            }
            _ => Ok(Depth::Infinity),
        }
    }
}

/// How far below a folder a request reaches. Without the header `Depth`, it is all the way.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    Zero,
    One,
    Infinity,
}
