//! The host's functions, and the modules `testing`, `poll` and `http`.

use std::time::Duration;

use alcove_guest::http::{Request, Response};
use alcove_guest::poll::Listing;
use alcove_guest::{Caller, Change, Level, List, Progress, Resolve, Result, Scope, testing};

pub fn host() {
    let _: fn() -> String = alcove_guest::config;
    let _: fn(Level, &str) = alcove_guest::log;
    let _: fn(Change) = alcove_guest::announce;
    let _: fn() -> u64 = alcove_guest::memory_limit;
}

pub fn testing() {
    let _: fn() -> Caller<'static> = testing::operator;
    let _: fn(&str) -> Caller<'static> = testing::person;
    let _: fn(&str, &[&str], &[&str]) -> Caller<'static> = testing::person_with;
    let _: fn(&str) = testing::set_config;
    let _: fn() -> Vec<Change> = testing::announced;
}

pub fn poll(
    provider: &mut (impl List + Resolve),
    reader: &Caller,
    scope: &Scope,
    cursor: Option<&[u8]>,
) {
    let _: Result<Listing> = Listing::walk(provider, reader, scope);
    let _: Listing = Listing::of_records(scope);

    let mut listing: Listing = Listing::new(scope);
    listing.add("", ());
    listing.add(String::from("a"), ("etag", 1));
    let _: Progress = listing.since(cursor, Duration::from_secs(2));
}

pub fn http(url: &str) -> Result<()> {
    let _: Request = Request::get(url).body(Vec::<u8>::new());
    let request: Request = Request::new("POST", url)
        .header("accept", "*/*")
        .body("text");

    let response: Response = request.send()?;
    let _: u16 = response.status;
    let _: Vec<(String, String)> = response.headers;
    let _: Vec<u8> = response.body;
    Ok(())
}
