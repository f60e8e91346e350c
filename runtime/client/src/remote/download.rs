//! Reads a resource as a stream.

use alcove_core::content_headers::{EXECUTABLE_HEADER, MODIFIED_HEADER, entity_tag};
use alcove_core::resource::{
    ByteRange, Download, Error, Kind, Metadata, Result, exactly, from_unix_millis, stream_of,
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use reqwest::header::{CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG, IF_MATCH, RANGE};
use reqwest::{Method, Response, StatusCode};
use tokio::time::timeout;

use super::Remote;
use super::route::{Route, STALL_TIMEOUT, unquote_etag};

impl Remote {
    /// Opens all of a resource in the way that suits its `size`, which need only be a guess.
    pub async fn fetch(&self, uri: &str, size: Option<u64>) -> Result<Download> {
        if self.is_small(size) {
            self.download_whole(uri, ByteRange::ALL).await
        } else {
            Box::pin(self.download(uri, ByteRange::ALL)).await
        }
    }

    /// Opens `range` of a resource. Where the host cannot stream it, this reads all of it at once.
    pub async fn download(&self, uri: &str, range: ByteRange) -> Result<Download> {
        match self.route_for(uri).await {
            Some(route) => download(route, uri, range).await,
            None => self.download_whole(uri, range).await,
        }
    }

    /// Opens `range` with a plain read. The metadata has only the size and the media type.
    async fn download_whole(&self, uri: &str, range: ByteRange) -> Result<Download> {
        let content = self.read(uri).await?;
        let size = content.data.len() as u64;
        let part = range.within(size);
        let data = Bytes::from(content.data).slice(part.start as usize..part.end as usize);

        let mut metadata = Metadata::new(uri.to_owned(), Kind::File);
        metadata.size = Some(size);
        metadata.content_type = content.content_type;
        Ok(Download {
            metadata,
            body: stream_of(data),
        })
    }
}

async fn download(route: &Route, uri: &str, range: ByteRange) -> Result<Download> {
    let mut response = get(route, uri, range, None).await?;
    if response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
        // The range is past the end, and so is empty. That answer lacks the resource's facts.
        response = route.send(route.request(Method::HEAD, uri)).await?;
        let metadata = parse_head(uri, &route.check(response).await?);
        let body = stream::empty().boxed();
        return Ok(Download { metadata, body });
    }

    let response = route.check(response).await?;
    let metadata = parse_head(uri, &response);
    let reader = BodyReader {
        route: route.clone(),
        uri: uri.to_owned(),
        etag: metadata.etag.clone(),
        to_skip: bytes_before(range, &response),
        response,
        rest: range,
        has_progressed: false,
    };
    let mut body = stream::try_unfold(reader, |mut reader| async move {
        let chunk = reader.next_chunk().await?;
        Ok(chunk.map(|chunk| (chunk, reader)))
    })
    .boxed();

    if let Some(size) = metadata.size {
        let part = range.within(size);
        body = exactly(part.end - part.start, body);
    }
    Ok(Download { metadata, body })
}

async fn get(route: &Route, uri: &str, range: ByteRange, etag: Option<&str>) -> Result<Response> {
    let mut request = route.request(Method::GET, uri);
    if range != ByteRange::ALL {
        // HTTP has no empty range, so one byte is asked for, and is then dropped.
        let first = range.offset;
        let last = match range.length {
            Some(length) => first.saturating_add(length.max(1) - 1).to_string(),
            None => String::new(),
        };
        request = request.header(RANGE, format!("bytes={first}-{last}"));
    }
    if let Some(etag) = etag {
        request = request.header(IF_MATCH, entity_tag(etag));
    }
    unless_stalled(route.send(request)).await
}

async fn unless_stalled<T>(step: impl Future<Output = Result<T>>) -> Result<T> {
    let result = timeout(STALL_TIMEOUT, step).await;
    result.unwrap_or_else(|_| Err(Error::timed_out("the host has stopped sending")))
}

/// Returns how much of a response comes before `range`. A host may answer a range with everything.
fn bytes_before(range: ByteRange, response: &Response) -> u64 {
    match response.status() {
        StatusCode::PARTIAL_CONTENT => 0,
        _ => range.offset,
    }
}

fn parse_head(uri: &str, response: &Response) -> Metadata {
    let headers = response.headers();
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let size = match text(CONTENT_RANGE.as_str()) {
        Some(range) => range.rsplit('/').next(),
        None => text(CONTENT_LENGTH.as_str()),
    };
    let millis = text(MODIFIED_HEADER).and_then(|millis| millis.parse().ok());

    let mut metadata = Metadata::new(uri.to_owned(), Kind::File);
    metadata.size = size.and_then(|size| size.parse().ok());
    metadata.modified = millis.and_then(from_unix_millis);
    metadata.content_type = text(CONTENT_TYPE.as_str()).map(str::to_owned);
    metadata.etag = headers.get(ETAG).and_then(unquote_etag);
    metadata.executable = text(EXECUTABLE_HEADER) == Some("true");
    metadata
}

/// The body of a download, which takes up the same version again if its connection breaks.
///
/// A host cuts off a reader who takes nothing for a while, as a pager does.
struct BodyReader {
    route: Route,
    uri: String,
    etag: Option<String>,
    response: Response,
    /// The bytes of the response that come before those that are wanted.
    to_skip: u64,
    /// What has yet to be handed on.
    rest: ByteRange,
    /// Whether this response has given anything. If not, another would do no better.
    has_progressed: bool,
}

impl BodyReader {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        while self.rest.length != Some(0) {
            let reading = self.route.while_connected(self.response.chunk());
            let chunk = match unless_stalled(reading).await {
                Ok(Some(chunk)) => chunk,
                Ok(None) => break,
                Err(error) => {
                    self.resume(error).await?;
                    continue;
                }
            };

            let wanted = ByteRange {
                offset: self.to_skip,
                length: self.rest.length,
            };
            let part = wanted.within(chunk.len() as u64);
            self.to_skip -= part.start;
            if part.is_empty() {
                continue;
            }

            let count = part.end - part.start;
            self.rest.offset += count;
            self.rest.length = self.rest.length.map(|length| length - count);
            self.has_progressed = true;
            return Ok(Some(chunk.slice(part.start as usize..part.end as usize)));
        }
        Ok(None)
    }

    /// Asks for the rest, or returns `cause` if the rest of this version cannot be asked for.
    async fn resume(&mut self, cause: Error) -> Result<()> {
        let broke_off = |error: Error| error.context(format!("{} broke off", self.uri));
        if self.etag.is_none() || !self.has_progressed {
            return Err(broke_off(cause));
        }
        let Ok(response) = get(&self.route, &self.uri, self.rest, self.etag.as_deref()).await
        else {
            return Err(broke_off(cause));
        };

        self.response = self.route.check(response).await.map_err(broke_off)?;
        self.to_skip = bytes_before(self.rest, &self.response);
        self.has_progressed = false;
        Ok(())
    }
}
