//! The actions that make requests of the server at `config.url`.

use alcove_guest::http::{self, Request, Response};
use alcove_guest::{Result, config_as};
use serde::{Deserialize, Serialize};

/// The size of each body that [`post_all`] sends. It takes many writes.
const POSTED_BYTES: usize = 300_000;

#[derive(Deserialize)]
struct Config {
    url: String,
}

#[derive(Deserialize, Serialize)]
struct Greeting {
    name: String,
}

fn request(method: &str, path: &str) -> Result<Request> {
    let config: Config = config_as()?;
    Ok(Request::new(method, &config.url).path(path))
}

fn text_of(response: Result<Response>) -> Result<String> {
    let body = response?.error_for_status()?.body;
    Ok(String::from_utf8_lossy(&body).into_owned())
}

/// Returns each body or error on a line of its own.
fn lines_of(responses: impl IntoIterator<Item = Result<Response>>) -> String {
    let lines = responses
        .into_iter()
        .map(|response| text_of(response).unwrap_or_else(|error| error.to_string()));
    lines.collect::<Vec<_>>().join("\n")
}

/// Fetches `path` with two credentials of the guest's own, and one harmless header.
pub fn fetch(path: &str) -> Result<String> {
    let request = request("GET", path)?
        .header("Authorization", "own")
        .header("Cookie", "own")
        .header("Accept", "text/plain");
    text_of(request.fetch())
}

/// Fetches `path` `count` times at once, each with its number as the parameter `n`.
pub fn fetch_all(path: &str, count: u64) -> Result<String> {
    let request = request("GET", path)?;
    let requests = (0..count).map(|n| request.clone().query("n", n));
    Ok(lines_of(http::fetch_all(requests)))
}

/// Posts `count` large bodies to `path` at once.
pub fn post_all(path: &str, count: u64) -> Result<String> {
    let request = request("POST", path)?.body(vec![b'x'; POSTED_BYTES]);
    let requests = (0..count).map(|_| request.clone());
    Ok(lines_of(http::fetch_all(requests)))
}

pub fn pages(path: &str) -> Result<String> {
    Ok(lines_of(request("GET", path)?.pages()))
}

/// Posts a greeting, and returns the name in the one that comes back.
pub fn json(path: &str, name: &str) -> Result<String> {
    let name = name.to_owned();
    let response = request("POST", path)?.json(&Greeting { name }).fetch()?;
    Ok(response.error_for_status()?.json::<Greeting>()?.name)
}
