//! The requests that are about a URI, and the causes of the server's refusals.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use alcove_guest::http::{Request, Response};
use alcove_guest::{Error, Result, Uri, config_as};
use serde::Deserialize;

/// What the name of an upload that is under way starts with. No client sees such a file.
pub const DRAFT_PREFIX: &str = ".alcove-upload-";

/// The status of an answer that tells of several resources.
pub const MULTI_STATUS: u16 = 207;

/// The status of a refusal to change what another request has locked.
pub const LOCKED: u16 = 423;

#[derive(Deserialize)]
struct Config {
    url: String,
}

/// The body of a refusal by Nextcloud, and by other servers that are built on sabre/dav.
#[derive(Deserialize)]
struct Refusal {
    message: String,
}

pub fn request(method: &str, uri: &Uri) -> Result<Request> {
    let path = uri.refuse_query()?.path();
    if path.split('/').any(|name| name.starts_with(DRAFT_PREFIX)) {
        return Err(Error::not_found(format!(
            "a name that starts with {DRAFT_PREFIX} is kept for uploads"
        )));
    }
    request_for_path(method, &path)
}

/// Returns a request whose URL ends in a slash, without which some servers redirect.
pub fn directory_request(method: &str, uri: &Uri) -> Result<Request> {
    Ok(request(method, uri)?.path("/"))
}

pub fn request_for_path(method: &str, path: &str) -> Result<Request> {
    let config: Config = config_as()?;
    Ok(Request::new(method, &config.url).path(path))
}

/// Returns `response` if it is a success.
pub fn check(response: Response) -> Result<Response> {
    response.error_for_status_with(|response| {
        let media_type = response.header("content-type").unwrap_or_default();
        if media_type.starts_with("text/plain") {
            let text = String::from_utf8_lossy(&response.body);
            return text.lines().next().map(str::to_owned);
        }
        let refusal: Refusal = quick_xml::de::from_reader(response.body.as_slice()).ok()?;
        Some(refusal.message)
    })
}

/// Sends a request that changes something.
pub fn change(request: Request) -> Result<()> {
    let response = request.send()?;
    match response.status {
        MULTI_STATUS => Err(Error::other(
            "only a part was done: the server refused some of the members",
        )),
        409 => Err(Error::not_found(
            "the server answered 409: the directory that it goes in is missing",
        )),
        LOCKED => Err(Error::denied(
            "the server answered 423: another client has locked it",
        )),
        _ => check(response).map(drop),
    }
}

/// Returns an etag in quotes and not marked as weak. Servers spell it differently in a header and
/// in a listing, and Apache marks it as weak for the first second.
pub fn plain_etag(etag: &str) -> String {
    format!("\"{}\"", etag.trim_start_matches("W/").trim_matches('"'))
}

/// Returns a number that no other call gets.
pub fn unique_number() -> u64 {
    RandomState::new().hash_one(SystemTime::now())
}
