//! Requests whose body the host moves by itself, between the server and the client.

use super::url::UrlParts;
use super::{Request, mock, status};
use crate::abi::{HAS_HOST, streams, types};
use crate::streaming::{Body, ByteRange, Destination, Part, Response, Source, Target};
use crate::{Error, Metadata, Result};

impl Request {
    /// Sends a `GET` for `range`, and returns the answer to a
    /// [`read_range`](crate::streaming::ReadRange::read_range), with the server's size, time, etag
    /// and media type.
    ///
    /// A 404 or 410 fails as "not found", and a 401 or 403 as "denied". One that asks for patience
    /// fails as "try later", and a server that ignores the range as "unsupported". For any other
    /// treatment, use [`stream`](Self::stream).
    pub fn open(mut self, range: ByteRange) -> Result<Part> {
        let origin = UrlParts::split(&self.url).origin();
        let mut head = self.clone();
        head.method = "HEAD".to_owned();
        if range != ByteRange::ALL {
            self = self.header("range", &range_header(range));
        }
        let response = self.stream()?;

        let (mut metadata, body) = interpret(response.status, &response.headers, range)
            .map_err(|error| error.context(&origin))?;
        // The refusal of a range that is past the end may say nothing of the resource.
        if response.status == 416
            && let Ok(whole) = head.send().and_then(|it| it.error_for_status())
            && range
                .within(whole.metadata().size.unwrap_or(u64::MAX))
                .is_empty()
        {
            metadata = whole.metadata();
        }
        Ok(match body {
            BodyUse::Pass => Part::source(metadata, response.body),
            BodyUse::Discard => Part::bytes(metadata, Vec::new()),
        })
    }

    /// Sends a `GET`, and returns once the head of the response has arrived. A status such as 404
    /// is no error.
    ///
    /// Fails as [`send`](Self::send) does, and as "invalid" for another method or with a body.
    pub fn stream(self) -> Result<Response> {
        if self.method != "GET" || !self.body.is_empty() {
            return Err(Error::invalid("only a GET with no body can be streamed"));
        }
        self.check()?;
        if !HAS_HOST {
            let response = mock::answer(&self)?;
            return Ok(Response {
                status: response.status,
                headers: response.headers,
                body: Source(Body::Bytes(response.body)),
            });
        }

        let response = streams::fetch(&self.url, &self.headers)?;
        Ok(Response {
            status: response.status,
            headers: response.headers,
            body: Source(Body::Source(response.body)),
        })
    }

    /// Returns the answer to a [`begin_upload`](crate::streaming::WriteStream::begin_upload) that
    /// has the host send the content as the body of this `PUT`, `POST` or `PATCH`.
    ///
    /// The request must not publish the content, so send it to a temporary name. If the server
    /// answers with a success, the host commits the draft `id`, and otherwise it aborts that.
    pub fn send_draft(self, id: impl Into<String>) -> Result<Target> {
        if !self.body.is_empty() {
            return Err(Error::invalid(
                "a request for a draft has no body of its own",
            ));
        }
        self.check()?;
        Ok(Target(Destination::SentDraft(id.into(), Box::new(self))))
    }

    pub(crate) fn hand_to_host(&self) -> Result<(), types::Error> {
        streams::send_draft(&self.method, &self.url, &self.headers)
    }
}

/// What to do with the body of a response.
#[derive(Debug, PartialEq)]
enum BodyUse {
    /// It is the range.
    Pass,
    /// The range is empty.
    Discard,
}

/// Returns the value of the `Range` header. HTTP has no empty range, so one byte stands in for it.
fn range_header(ByteRange { offset, length }: ByteRange) -> String {
    // Servers parse positions as signed numbers, and some ignore a header that overflows.
    const LAST_POSITION: u64 = i64::MAX as u64 - 1;

    let first = offset.min(LAST_POSITION);
    match length.map(|length| first.saturating_add(length.saturating_sub(1))) {
        Some(last) if last <= LAST_POSITION => format!("bytes={first}-{last}"),
        _ => format!("bytes={first}-"),
    }
}

/// Returns the metadata of the whole resource, from the head of the response to a GET of `range`.
fn interpret(
    status: u16,
    headers: &[(String, String)],
    range: ByteRange,
) -> Result<(Metadata, BodyUse)> {
    let header = |name| super::find_header(headers, name);
    let content_range =
        header("content-range").and_then(|value| value.strip_prefix("bytes ")?.split_once('/'));
    let (positions, total) = content_range.unzip();

    if let Some(error) = status::try_later(status, headers) {
        return Err(error);
    }
    let refusal = format!("the server answered {status}");
    let size = match status {
        200 => header("content-length"),
        206 | 416 => total,
        404 | 410 => return Err(Error::not_found(refusal)),
        401 | 403 => return Err(Error::denied(refusal)),
        _ => return Err(Error::other(refusal)),
    };

    let mut metadata = super::metadata_of(headers);
    metadata.size = size.and_then(|size| size.parse().ok());
    if status == 416 {
        metadata.content_type = None;
    }

    let size = metadata.size.unwrap_or(u64::MAX);
    let wanted = range.within(size);
    if wanted.is_empty() || (status == 416 && metadata.size.is_none()) {
        return Ok((metadata, BodyUse::Discard));
    }
    let is_wanted = match status {
        200 => wanted == (0..size),
        _ => positions == Some(&format!("{}-{}", wanted.start, wanted.end - 1)),
    };
    if !is_wanted {
        return Err(Error::unsupported(
            "the server did not answer with the range that was asked for",
        ));
    }
    Ok((metadata, BodyUse::Pass))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    /// Returns the size that a response with one header gives, and what becomes of its body.
    fn outcome(
        status: u16,
        header: &str,
        range: ByteRange,
    ) -> Result<(Option<u64>, BodyUse), ErrorKind> {
        let (name, value) = header.split_once(": ").unwrap();
        let headers = [(name.to_owned(), value.to_owned())];
        match interpret(status, &headers, range) {
            Ok((metadata, body)) => Ok((metadata.size, body)),
            Err(error) => Err(error.kind()),
        }
    }

    #[test]
    fn every_range_has_a_header() {
        assert_eq!(range_header(ByteRange::new(2, 3)), "bytes=2-4");
        assert_eq!(range_header(ByteRange::new(2, 0)), "bytes=2-2");
        assert_eq!(range_header(ByteRange::new(2, u64::MAX)), "bytes=2-");
    }

    #[test]
    fn a_body_that_is_the_range_is_passed_on() {
        let partial = outcome(206, "content-range: bytes 8-9/10", ByteRange::new(8, 5));
        assert_eq!(partial, Ok((Some(10), BodyUse::Pass)));

        let whole = outcome(200, "content-length: 10", ByteRange::new(0, 99));
        assert_eq!(whole, Ok((Some(10), BodyUse::Pass)));

        let chunked = outcome(200, "transfer-encoding: chunked", ByteRange::ALL);
        assert_eq!(chunked, Ok((None, BodyUse::Pass)));
    }

    #[test]
    fn a_range_past_the_end_is_empty() {
        let past = outcome(416, "content-range: bytes */10", ByteRange::new(10, 1));
        assert_eq!(past, Ok((Some(10), BodyUse::Discard)));
    }

    #[test]
    fn a_body_that_is_not_the_range_is_refused() {
        let range = ByteRange::new(2, 3);
        let ignored = outcome(200, "content-length: 10", range);
        assert_eq!(ignored, Err(ErrorKind::Unsupported));

        let shifted = outcome(206, "content-range: bytes 0-2/10", range);
        assert_eq!(shifted, Err(ErrorKind::Unsupported));
    }
}
