//! Requests as a browser makes them: with redirects and gzip, several at once, or page by page.

use std::collections::VecDeque;
use std::io::Read;
use std::iter;

use flate2::bufread::MultiGzDecoder;
use wasip2::io::poll;

use super::exchange::Exchange;
use super::url::{self, UrlParts};
use super::{Request, Response};
use crate::abi::HAS_HOST;
use crate::{Error, Result, memory_limit};

/// The most redirects that one request follows. More are surely a loop.
const MAX_REDIRECTS: usize = 10;

/// The most pages of one listing. A server may link to a next page for ever.
const MAX_PAGES: usize = 1000;

/// The most requests that are open at once, which is the default of `limits.http_requests`.
const MAX_OPEN_REQUESTS: usize = 8;

/// The number of bytes that are inflated between two checks of the bound.
const INFLATE_CHUNK_BYTES: usize = 64 * 1024;

/// A header whose name holds one of these may be a credential, so no other origin gets it.
const CREDENTIAL_WORDS: [&str; 6] = ["auth", "cookie", "key", "password", "secret", "token"];

impl Request {
    /// Sends the request as [`send`](Self::send) does, but follows redirects and inflates gzip.
    ///
    /// It follows up to ten redirects, and fails as "denied" at an origin that is not granted.
    /// Another origin gets no header whose name holds `auth`, `cookie`, `key`, `password`, `secret`
    /// or `token`. A 301 or 302 of a `POST` is returned as it is, since following it would turn a
    /// write into a read. So is the 303 of any write: the write has landed, and a failure of the
    /// next request must not be taken for its own.
    ///
    /// It asks for gzip unless you set `Accept-Encoding` or `Range`. A body may inflate to a
    /// quarter of the [memory limit](crate::memory_limit).
    pub fn fetch(self) -> Result<Response> {
        let mut fetch = Fetch::new(self);
        loop {
            let response = fetch.request.send_once()?;
            if let Some(response) = fetch.take(response)? {
                return Ok(response);
            }
        }
    }

    /// Returns the pages of a listing. It [fetches](Self::fetch) this request, and then each that
    /// the page before names as `next` in its `Link` header.
    ///
    /// A page is fetched only when it is asked for, and a status that is not a success is
    /// [an error](Response::error_for_status). An error is the last item, and so is the one that
    /// follows the thousandth page.
    pub fn pages(self) -> impl Iterator<Item = Result<Response>> {
        let mut next = Some(self);
        let mut count = 0;
        iter::from_fn(move || {
            let mut request = next.take()?;
            count += 1;
            if count > MAX_PAGES {
                let error = Error::other(format!("a listing has more than {MAX_PAGES} pages"));
                return Some(Err(error.context(UrlParts::split(&request.url).origin())));
            }

            let page = request.clone().fetch().and_then(Response::error_for_status);
            if let Some(url) = page.as_ref().ok().and_then(|page| page.link("next")) {
                request.redirect_to(url);
                next = Some(request);
            }
            Some(page)
        })
    }

    fn redirect_to(&mut self, url: String) {
        if !UrlParts::split(&url).has_origin_of(&UrlParts::split(&self.url)) {
            self.remove_headers(|name| CREDENTIAL_WORDS.iter().any(|word| name.contains(word)));
        }
        self.url = url;
    }

    /// Removes each header of whose name, in lower case, `is_removed` is true.
    fn remove_headers(&mut self, is_removed: impl Fn(&str) -> bool) {
        self.headers
            .retain(|(name, _)| !is_removed(&name.to_ascii_lowercase()));
    }
}

/// [Fetches](Request::fetch) several requests at once, and returns their outcomes in the same
/// order.
///
/// Up to eight are open at a time, or fewer if `limits.http_requests` is lower. All the bodies are
/// in memory together.
pub fn fetch_all(requests: impl IntoIterator<Item = Request>) -> Vec<Result<Response>> {
    if !HAS_HOST {
        return requests.into_iter().map(Request::fetch).collect();
    }

    let mut batch = Batch {
        waiting: requests.into_iter().map(Fetch::new).enumerate().collect(),
        open: Vec::new(),
        window: MAX_OPEN_REQUESTS,
        outcomes: Vec::new(),
    };
    while !batch.waiting.is_empty() || !batch.open.is_empty() {
        batch.start_more();
        batch.advance_one();
    }

    batch.outcomes.sort_unstable_by_key(|(index, _)| *index);
    let outcomes = batch.outcomes.into_iter();
    outcomes.map(|(_, outcome)| outcome).collect()
}

/// The requests of one [`fetch_all`], each with its place in the order.
struct Batch {
    waiting: VecDeque<(usize, Fetch)>,
    open: Vec<(usize, Fetch, Exchange)>,
    /// The most that may be open. It shrinks when the host says that there are too many.
    window: usize,
    outcomes: Vec<(usize, Result<Response>)>,
}

impl Batch {
    fn start_more(&mut self) {
        while self.open.len() < self.window
            && let Some((index, fetch)) = self.waiting.pop_front()
        {
            let request = &fetch.request;
            match request.check().and_then(|()| Exchange::start(request)) {
                Ok(exchange) => self.open.push((index, fetch, exchange)),
                Err(error) => self.outcomes.push((index, Err(error))),
            }
        }
    }

    /// Waits until any exchange can go on, and goes on with it.
    ///
    /// Waiting for a certain one could take for ever. It may be in the host's queue, behind
    /// responses that only this loop will read.
    fn advance_one(&mut self) {
        let Some(ready) = self.wait() else {
            return;
        };
        let (_, fetch, exchange) = &mut self.open[ready];
        let Some(outcome) = exchange.advance(&fetch.request) else {
            return;
        };

        let (index, mut fetch, _) = self.open.remove(ready);
        let outcome = match outcome {
            Ok(response) => fetch.take(response).transpose(),
            // Others may have been refused with it, so it is given up only when it ran alone.
            Err(failure) if failure.is_too_many() && !fetch.ran_alone => {
                self.window = self.open.len().clamp(1, self.window);
                fetch.ran_alone = self.window == 1;
                None
            }
            Err(failure) => Some(Err(failure.into_error(&fetch.request))),
        };
        match outcome {
            Some(outcome) => self.outcomes.push((index, outcome)),
            None => self.waiting.push_front((index, fetch)),
        }
    }

    /// Returns the position in `open` of an exchange that is ready, or `None` if none is open.
    fn wait(&self) -> Option<usize> {
        if self.open.is_empty() {
            return None;
        }
        let exchanges = self.open.iter().map(|(_, _, exchange)| exchange);
        let pollables: Vec<_> = exchanges.map(Exchange::subscribe).collect();
        let ready = poll::poll(&pollables.iter().collect::<Vec<_>>());
        ready.first().map(|&position| position as usize)
    }
}

/// A request on its way through redirects.
struct Fetch {
    /// The request to send next.
    request: Request,
    redirects: usize,
    asked_for_gzip: bool,
    /// Whether it is sent with no other request of its batch open.
    ran_alone: bool,
}

impl Fetch {
    fn new(mut request: Request) -> Self {
        // A range of a compressed body could not be inflated.
        let is_set = |name| request.header_value(name).is_some();
        let asked_for_gzip = !is_set("accept-encoding") && !is_set("range");
        if asked_for_gzip {
            request = request.header("accept-encoding", "gzip");
        }
        Self {
            request,
            redirects: 0,
            asked_for_gzip,
            ran_alone: false,
        }
    }

    /// Returns the final response, or `None` if `self.request` must be sent to another URL.
    fn take(&mut self, mut response: Response) -> Result<Option<Response>> {
        let is_followed = match response.status {
            301 | 302 => self.request.method != "POST",
            303 => matches!(&*self.request.method, "GET" | "HEAD"),
            307 | 308 => true,
            _ => false,
        };
        let Some(location) = response.header("location").filter(|_| is_followed) else {
            if self.asked_for_gzip {
                inflate(&mut response).map_err(|error| error.context(response.origin()))?;
            }
            return Ok(Some(response));
        };

        self.redirects += 1;
        if self.redirects > MAX_REDIRECTS {
            let error = Error::other(format!("there are more than {MAX_REDIRECTS} redirects"));
            return Err(error.context(response.origin()));
        }
        let url = url::resolve(&self.request.url, location);
        self.request.redirect_to(url);
        Ok(None)
    }
}

/// Inflates the body if it is in gzip, and removes the headers that were true of it before.
fn inflate(response: &mut Response) -> Result<()> {
    let encoding = response.header("content-encoding").unwrap_or_default();
    let is_gzip = matches!(&*encoding.trim().to_ascii_lowercase(), "gzip" | "x-gzip");
    if !is_gzip || response.body.is_empty() {
        return Ok(());
    }

    let limit = memory_limit() / 4;
    let mut decoder = MultiGzDecoder::new(response.body.as_slice());
    let mut inflated = Vec::new();
    let mut chunk = vec![0; INFLATE_CHUNK_BYTES];
    loop {
        let count = decoder
            .read(&mut chunk)
            .map_err(|cause| Error::other(format!("the body cannot be inflated: {cause}")))?;
        if count == 0 {
            break;
        }
        if (inflated.len() + count) as u64 > limit || inflated.try_reserve(count).is_err() {
            return Err(Error::other(
                "the body inflates past a quarter of limits.memory",
            ));
        }
        inflated.extend_from_slice(&chunk[..count]);
    }

    response.body = inflated;
    let headers = &mut response.headers;
    headers.retain(|(name, _)| name != "content-encoding" && name != "content-length");
    Ok(())
}
