//! The web server of a native test.

use std::cell::RefCell;

use super::{Request, Response};
use crate::abi::HAS_HOST;
use crate::{Error, Result};

type Server = Box<dyn FnMut(&Request) -> Result<Response>>;

thread_local! {
    static SERVER: RefCell<Option<Server>> = const { RefCell::new(None) };
}

pub fn install(server: Server) {
    SERVER.set(Some(server));
}

/// Fails if there is neither a host nor a mock to send a request to.
pub fn require_server() -> Result<()> {
    if HAS_HOST || SERVER.with_borrow(Option::is_some) {
        return Ok(());
    }
    Err(no_server_error())
}

pub fn answer(request: &Request) -> Result<Response> {
    let mut response = SERVER.with_borrow_mut(|server| match server {
        Some(server) => server(request),
        None => Err(no_server_error()),
    })?;
    response.url.clone_from(&request.url);
    Ok(response)
}

fn no_server_error() -> Error {
    Error::unsupported("HTTP needs the host, or testing::serve_http")
}
