//! Writes a resource from a stream.

use std::sync::{Arc, OnceLock};

use alcove_core::content_headers::{EXECUTABLE_HEADER, MODIFIED_HEADER, entity_tag};
use alcove_core::resource::{
    ByteStream, Condition, Error, ErrorKind, Reason, Result, Upload, exactly, to_unix_millis,
};
use alcove_core::units::Size;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, IF_MATCH, IF_NONE_MATCH};
use reqwest::{Body, Method, RequestBuilder};

use super::route::Route;
use super::{Remote, WriteOptions};

impl Remote {
    /// Makes an upload in the way that suits its size.
    pub async fn send(&self, uri: &str, upload: Upload) -> Result<()> {
        if self.is_small(upload.size) {
            self.upload_whole(uri, upload).await
        } else {
            Box::pin(self.upload(uri, upload)).await
        }
    }

    /// Replaces a resource with the content of a stream, whole or not at all. Where the host cannot
    /// take a stream, this gathers the content in memory.
    pub async fn upload(&self, uri: &str, upload: Upload) -> Result<()> {
        match self.route_for(uri).await {
            Some(route) => put(route, uri, upload).await,
            None => self.upload_whole(uri, upload).await,
        }
    }

    /// Makes an upload with a plain write.
    async fn upload_whole(&self, uri: &str, upload: Upload) -> Result<()> {
        let data = self.gather(uri, upload.body, upload.size).await?;
        let mut options = WriteOptions::condition(upload.condition);
        options.content_type = upload.content_type;
        options.attributes = upload.attributes;
        self.write(uri, &data, &options).await
    }

    /// Gathers the content for a plain write of `uri`, unless it is more than the host accepts.
    pub async fn gather(&self, uri: &str, body: ByteStream, size: Option<u64>) -> Result<Vec<u8>> {
        // The host would refuse it too, but sending it takes several times its size in memory.
        let limit = self.max_resource_bytes().unwrap_or(u64::MAX);
        let mut body = body;
        if let Some(size) = size {
            if size > limit {
                return Err(self.refuse_large(uri, Size(limit)).await);
            }
            body = exactly(size, body);
        }

        let mut data = Vec::new();
        while let Some(chunk) = body.try_next().await? {
            if (data.len() + chunk.len()) as u64 > limit {
                return Err(self.refuse_large(uri, Size(limit)).await);
            }
            data.extend_from_slice(&chunk);
        }
        Ok(data)
    }

    /// Returns why a content of more than `limit` cannot be written to `uri`.
    ///
    /// A scheme that is unknown, or closed to the caller, is offered no streams. Its refusal is
    /// then the true cause, since a smaller content would fail too.
    async fn refuse_large(&self, uri: &str, limit: Size) -> Error {
        if !self.has_transfers(uri)
            && let Err(error) = Box::pin(self.resolve(uri)).await
            && (error.is_no_such_scheme() || error.is(ErrorKind::Denied))
        {
            return error;
        }
        let message = format!("{uri} is too large: the limit is {limit} (limits.resource)");
        Error::invalid(message).with_reason(Reason::TooLarge)
    }
}

async fn put(route: &Route, uri: &str, mut upload: Upload) -> Result<()> {
    let mut body = std::mem::replace(&mut upload.body, stream::empty().boxed());
    let mut request = put_request(route, uri, &upload);
    if let Some(size) = upload.size {
        request = request.header(CONTENT_LENGTH, size);
        body = confirmed(size, body).await?;
    }

    // The HTTP client would report the body's own error as a fault of the connection.
    let body_error = Arc::new(OnceLock::new());
    let body = body.inspect_err({
        let body_error = body_error.clone();
        move |error| {
            body_error.get_or_init(|| error.clone());
        }
    });

    // The answer is read while the body is sent, so an early refusal ends the upload.
    let sent = route.send(request.body(Body::wrap_stream(body))).await;
    if let Some(error) = body_error.get() {
        return Err(error.clone());
    }
    route.check(sent?).await.map(drop)
}

/// Returns the request for `upload`, with neither its body nor its size.
fn put_request(route: &Route, uri: &str, upload: &Upload) -> RequestBuilder {
    let mut request = route.request(Method::PUT, uri);
    request = match &upload.condition {
        Condition::Any => request,
        Condition::Absent => request.header(IF_NONE_MATCH, "*"),
        Condition::Matches(etag) => request.header(IF_MATCH, entity_tag(etag)),
    };
    if let Some(content_type) = &upload.content_type {
        request = request.header(CONTENT_TYPE, content_type);
    }
    if let Some(modified) = upload.attributes.modified {
        request = request.header(MODIFIED_HEADER, to_unix_millis(modified));
    }
    if let Some(executable) = upload.attributes.executable {
        request = request.header(EXECUTABLE_HEADER, executable.to_string());
    }
    request
}

/// Returns `body` with its last bytes held back until it has ended well. The host publishes as
/// soon as it has `size` bytes, so an error after them would come too late.
async fn confirmed(size: u64, body: ByteStream) -> Result<ByteStream> {
    async fn expect_end(body: &mut ByteStream) -> Result<()> {
        while body.try_next().await?.is_some() {}
        Ok(())
    }

    let mut body = exactly(size, body);
    if size == 0 {
        expect_end(&mut body).await?;
    }
    let chunks = stream::try_unfold((body.fuse().boxed(), size), |(mut body, left)| async move {
        let Some(chunk) = body.try_next().await? else {
            return Ok(None);
        };
        let left = left - chunk.len() as u64;
        if left == 0 {
            expect_end(&mut body).await?;
        }
        Ok(Some((chunk, (body, left))))
    });
    Ok(chunks.boxed())
}
