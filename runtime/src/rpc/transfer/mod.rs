//! HTTP's GET, HEAD and PUT of one resource, as streams. `/v1/content` and `/dav/` share these, and
//! differ only in how they name a resource and word a refusal.

mod conditions;
pub(super) mod download;
pub(super) mod status;
pub(super) mod upload;

use std::time::{SystemTime, UNIX_EPOCH};

use alcove_core::content_headers::{EXECUTABLE_HEADER, MODIFIED_HEADER};
use alcove_core::resource::{Call, Result};
use alcove_storage::access::Who;
use axum::http::HeaderName;
use axum::http::request::Parts;

use super::Server;
use crate::host::Host;

const MODIFIED_MS: HeaderName = HeaderName::from_static(MODIFIED_HEADER);
const EXECUTABLE: HeaderName = HeaderName::from_static(EXECUTABLE_HEADER);

/// The header that keeps an answer from the pages of other origins, to which a browser lends its
/// user's password. A refusal needs it too, or a page could tell which files exist.
pub(super) const SAME_ORIGIN_ONLY: (HeaderName, &str) = (
    HeaderName::from_static("cross-origin-resource-policy"),
    "same-origin",
);

/// The first second of the year 10000, for which HTTP has no date.
const END_OF_HTTP_DATES: u64 = 253_402_300_800;

/// Whoever made an HTTP request, signed in.
pub(super) struct Requester {
    pub host: Host,
    pub who: Who,
    pub call: Call,
}

impl Server {
    /// Signs in whoever made a request for content. Call it before any of the body is read.
    pub(super) async fn requester(&self, request: &Parts) -> Result<Requester> {
        let who = self.identify_for_content(request).await?;
        self.requester_as(who, request).await
    }

    /// Looks up `who`, who is known to have made the request.
    pub(super) async fn requester_as(&self, who: Who, request: &Parts) -> Result<Requester> {
        let host = self.host.clone();
        let caller = host
            .caller_for(&who, "connect", &request.uri.path())
            .await?;
        let call = Call::new(caller, host.budget_for(&who));
        Ok(Requester { host, who, call })
    }
}

/// Returns `time` if HTTP has a date for it. The library that formats dates panics on any other.
pub(super) fn within_http_dates(time: SystemTime) -> Option<SystemTime> {
    let seconds = time.duration_since(UNIX_EPOCH).ok()?.as_secs();
    (seconds < END_OF_HTTP_DATES).then_some(time)
}
