//! A mock of the host, so that a provider can be tested natively with `cargo test`.
//!
//! Each thread, and so each test, has its own config, announcements, cache, Homes, resources and
//! web server.

use std::cell::RefCell;
use std::mem;
use std::slice::Chunks;
use std::time::Duration;

use crate::caller::MockCaller;
use crate::streaming::{Body, ByteRange, Destination, ReadRange, Upload, WriteStream};
use crate::{Caller, Change, Content, Error, Result, Uri};

/// The size of the chunks that [`write_streamed`] sends. It is smaller than the host's, so that a
/// test of several chunks needs little data.
const MOCK_CHUNK_BYTES: usize = 4096;

/// The state behind [`config`](crate::config) and [`announce`](crate::announce) in a native test.
pub(crate) struct MockHost {
    pub config: String,
    pub announced: Vec<Change>,
}

thread_local! {
    static MOCK_HOST: RefCell<MockHost> = RefCell::new(MockHost {
        config: "{}".to_owned(),
        announced: Vec::new(),
    });
}

pub(crate) fn with_mock_host<T>(f: impl FnOnce(&mut MockHost) -> T) -> T {
    MOCK_HOST.with_borrow_mut(f)
}

/// Returns the operator, who holds every grant.
pub fn operator() -> Caller<'static> {
    Caller::from_mock(MockCaller::default())
}

/// Returns a person with no membership and no grant.
pub fn person(id: &str) -> Caller<'static> {
    person_with(id, &[], &[])
}

/// Returns a person with these memberships and grants.
///
/// [`Caller::can`] is true of exactly these grants: the mock expands no wildcard and no group.
pub fn person_with(id: &str, memberships: &[&str], grants: &[&str]) -> Caller<'static> {
    Caller::from_mock(MockCaller {
        person: Some(id.to_owned()),
        memberships: memberships.iter().map(ToString::to_string).collect(),
        grants: grants.iter().map(ToString::to_string).collect(),
    })
}

/// Sets the JSON that [`config`](crate::config) returns, which is `{}` by default.
pub fn set_config(json: &str) {
    with_mock_host(|mock| mock.config = json.to_owned());
}

/// Removes and returns the changes that were announced since the last call of this function.
pub fn announced() -> Vec<Change> {
    with_mock_host(|mock| mem::take(&mut mock.announced))
}

/// Makes every entry of the [`cache`](crate::cache) older by `time`. In a native test, no time
/// passes otherwise.
pub fn age_cache(time: Duration) {
    crate::cache::mock::age(time);
}

/// Has `server` answer every request of [`http`](crate::http) from now on.
///
/// It is called for each step of a redirect, and an `Err` stands for a failure to reach the server.
///
/// ```
/// use alcove_guest::http::{Request, Response};
///
/// alcove_guest::testing::serve_http(|request| match request.url() {
///     "https://example.com/hello" => Ok(Response::new(200).with_body("world")),
///     _ => Ok(Response::new(404)),
/// });
/// assert_eq!(Request::get("https://example.com/hello").fetch()?.body, b"world");
/// # Ok::<(), alcove_guest::Error>(())
/// ```
#[cfg(feature = "http")]
pub fn serve_http(
    server: impl FnMut(&crate::http::Request) -> Result<crate::http::Response> + 'static,
) {
    crate::http::mock::install(Box::new(server));
}

/// Reads all of `range` as the host does, by asking again for whatever a part leaves out.
///
/// Fails if the metadata changes between two parts, or a part runs past the range.
pub fn read_streamed(
    provider: &mut impl ReadRange,
    caller: &Caller,
    uri: &Uri,
    range: ByteRange,
) -> Result<Vec<u8>> {
    let mut part = provider.read_range(caller, uri, range)?;
    let metadata = part.metadata.clone();
    let wanted = range.within(metadata.size.unwrap_or(u64::MAX));

    let mut content = Vec::new();
    loop {
        let Body::Bytes(data) = part.body else {
            return Err(Error::unsupported("only the host can read a source"));
        };
        content.extend_from_slice(&data);

        let Some(missing) = (wanted.end - wanted.start).checked_sub(content.len() as u64) else {
            return Err(Error::other("a part runs past the range"));
        };
        if missing == 0 || data.is_empty() {
            return Ok(content);
        }

        let rest = ByteRange::new(wanted.end - missing, missing);
        part = provider.read_range(caller, uri, rest)?;
        if part.metadata != metadata {
            return Err(Error::conflict("the resource changed during the read"));
        }
    }
}

/// Uploads `content` as the host does, and returns the new etag.
///
/// A draft gets chunks of 4 KiB unless it asks for another size. It is aborted if one of them or the
/// commit is refused.
pub fn write_streamed(
    provider: &mut impl WriteStream,
    caller: &Caller,
    uri: &Uri,
    upload: &Upload,
    content: &[u8],
) -> Result<Option<String>> {
    let (filled, draft) = match provider.begin_upload(caller, uri, upload)?.0 {
        Destination::Whole => {
            let content = Content {
                data: content.to_vec(),
                ..upload.empty_content()
            };
            provider.write(caller, uri, content, upload.condition.clone())?;
            return Ok(None);
        }
        Destination::Draft(draft) => {
            let chunks = content.chunks(MOCK_CHUNK_BYTES);
            (send_chunks(provider, caller, &draft, chunks), draft)
        }
        Destination::DraftInChunks(draft, chunk_bytes) => {
            let chunks = content.chunks(chunk_bytes as usize);
            (send_chunks(provider, caller, &draft, chunks), draft)
        }
        #[cfg(feature = "http")]
        Destination::SentDraft(draft, request) => {
            let response = request.body(content).send();
            (
                response.and_then(|it| it.error_for_status()).map(drop),
                draft,
            )
        }
        #[cfg(all(feature = "files-client", not(target_arch = "wasm32")))]
        Destination::Sink(sink) => return Ok(Some(sink.fill(content)?)),
        #[cfg(all(feature = "files-client", target_arch = "wasm32"))]
        Destination::Sink(_) => return Err(Error::unsupported("only the host can fill a sink")),
    };
    filled
        .and_then(|()| provider.commit_upload(caller, &draft, uri, upload))
        .inspect_err(|_| provider.abort_upload(caller, &draft))
}

fn send_chunks(
    provider: &mut impl WriteStream,
    caller: &Caller,
    draft: &str,
    chunks: Chunks<'_, u8>,
) -> Result<()> {
    let mut offset = 0;
    for chunk in chunks {
        provider.write_chunk(caller, draft, offset, chunk.to_vec())?;
        offset += chunk.len() as u64;
    }
    Ok(())
}
