//! An HTTP client, for the origins that the operator grants under `allow.http`.
//!
//! The host attaches any credential itself. In a native test,
//! [`testing::serve_http`](crate::testing::serve_http) answers the requests.
//!
//! ```
//! use alcove_guest::http::Request;
//! # use alcove_guest::http::Response;
//! # alcove_guest::testing::serve_http(|request| Ok(Response::new(200).with_body(request.url())));
//!
//! let request = Request::get("https://example.com/api")
//!     .path("repos/acme/my notes")
//!     .query("labels", "a&b");
//! assert_eq!(request.url(), "https://example.com/api/repos/acme/my%20notes?labels=a%26b");
//!
//! let response = request.fetch()?.error_for_status()?;
//! assert_eq!(response.status, 200);
//! # Ok::<(), alcove_guest::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Follow redirects, and inflate gzip | [`Request::fetch`] |
//! | Do so for several requests at once | [`fetch_all`] |
//! | Do so for each page that `Link` leads to | [`Request::pages`] |
//! | Make exactly one request | [`Request::send`] |
//! | Have the host pass a body on to the client | [`Request::open`] or [`Request::stream`] |
//! | Have the host pass a client's upload on to the server | [`Request::send_draft`] |

mod exchange;
mod fetch;
mod link;
pub(crate) mod mock;
mod request;
mod response;
mod status;
mod streaming;
mod url;

pub use self::fetch::fetch_all;
pub use self::request::Request;
pub use self::response::Response;
use crate::Metadata;

/// Returns the value of the first header that is called `name`, in any case.
fn find_header<'a>(headers: &'a [(String, String)], name: &str) -> Option<&'a str> {
    let found = headers
        .iter()
        .find(|(other, _)| other.eq_ignore_ascii_case(name));
    found.map(|(_, value)| value.as_str())
}

/// Returns the metadata of the file that a response with these headers holds.
fn metadata_of(headers: &[(String, String)]) -> Metadata {
    let header = |name| find_header(headers, name);
    let modified = header("last-modified").and_then(|it| httpdate::parse_http_date(it).ok());
    Metadata {
        size: header("content-length").and_then(|size| size.parse().ok()),
        modified,
        etag: header("etag").map(str::to_owned),
        content_type: header("content-type").map(str::to_owned),
        ..Metadata::file(0)
    }
}
