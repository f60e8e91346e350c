//! A resource's content for a browser. It passes as on `/v1/content`, and ends with the session.

use std::pin::Pin;
use std::task::{Context, Poll};

use alcove_core::resource::{Error, Uri};
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::{HeaderValue, header};
use axum::response::Response;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse, FusedFuture};
use hyper::body::{Frame, SizeHint};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use url::form_urlencoded;

use super::Shared;
use crate::host::BrowserSession;
use crate::rpc::content::transfer;
use crate::rpc::transfer::download;
use crate::rpc::transfer::status::Refusal;

/// Answers a GET, a HEAD or a PUT of the page's scripts.
pub(super) async fn call(State(server): Shared, request: Request) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let (session, requester) = server.browser(&head).await?;
    let response = transfer(&requester, &head, within(&session, body)).await?;
    Ok(confined(&session, response))
}

/// Answers a form with a file to save.
///
/// Only a navigation lets the browser write a large file straight to its disk, and a script cannot
/// give that a header. So the secret comes in the form, which keeps it out of the address too.
pub(super) async fn download(State(server): Shared, request: Request) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let form = server.receive_from_stranger(body).await?;
    let field = |wanted: &str| {
        let found = form_urlencoded::parse(&form.value).find(|(name, _)| name == wanted);
        found.map(|(_, value)| value).unwrap_or_default()
    };

    let (session, requester) = server.browser_with(&field("secret"), &head).await?;
    let uri = server.host.parse_uri(&field("uri"))?;
    let mut response = download::respond(&requester, &uri, &head).await?;

    let headers = response.headers_mut();
    headers.insert(header::CONTENT_DISPOSITION, attachment(&uri)?);
    // With any other type, a browser may add to the file's name.
    let bytes = HeaderValue::from_static("application/octet-stream");
    headers.insert(header::CONTENT_TYPE, bytes);
    Ok(confined(&session, response))
}

fn attachment(uri: &Uri) -> Result<HeaderValue, Error> {
    let name = uri.names().last().unwrap_or(uri.scheme().as_bytes());
    let name = percent_encode(name, NON_ALPHANUMERIC);
    HeaderValue::try_from(format!("attachment; filename*=UTF-8''{name}")).map_err(Error::failed)
}

/// Returns an answer that ends with `session`, and that leaves nothing in the browser's cache.
fn confined(session: &BrowserSession, mut response: Response) -> Response {
    let never = HeaderValue::from_static("no-store");
    response.headers_mut().insert(header::CACHE_CONTROL, never);
    response.map(|body| within(session, body))
}

fn within(session: &BrowserSession, body: Body) -> Body {
    let ended = session.clone().ended().boxed().fuse();
    Body::new(SessionBody { body, ended })
}

/// A body that fails once its session has ended. Unlike a stream, it keeps its known size.
struct SessionBody {
    body: Body,
    ended: Fuse<BoxFuture<'static, ()>>,
}

impl HttpBody for SessionBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        if self.ended.is_terminated() || self.ended.poll_unpin(context).is_ready() {
            return Poll::Ready(Some(Err(axum::Error::new("this browser was signed out"))));
        }
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
