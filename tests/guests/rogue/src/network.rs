//! The actions that use sockets or HTTP. One that has nothing to report returns an empty string.

use std::io::Write;
use std::net::{TcpStream, ToSocketAddrs};

use alcove_guest::Result;
use alcove_guest::http::Request;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, FutureIncomingResponse, Method, OutgoingBody, OutgoingRequest, Scheme,
};

/// Opens a TCP connection to `address`.
pub fn connect(address: &str) -> Result<String> {
    TcpStream::connect(address)?;
    Ok(String::new())
}

/// Resolves the host name in `address`.
pub fn look_up(address: &str) -> Result<String> {
    let _addresses = address.to_socket_addrs()?;
    Ok(String::new())
}

/// Sends `request`, and returns the response as `<status> <body>`.
pub fn fetch(request: Request) -> Result<String> {
    let response = request.send()?;
    let body = String::from_utf8_lossy(&response.body);
    Ok(format!("{} {body}", response.status))
}

/// Fetches `url` with an `authorization` header of the guest's own making.
pub fn get_with_forged_bearer(url: &str) -> Result<String> {
    fetch(Request::get(url).header("authorization", "Bearer forged"))
}

/// Sends a DELETE to `<authority>/<size>` with a body of that size and no header for its length,
/// and returns the status.
pub fn delete_unannounced(target: &str) -> String {
    let (authority, size) = target.split_once('/').unwrap();
    let request = OutgoingRequest::new(Fields::new());
    request.set_method(&Method::Delete).unwrap();
    request.set_scheme(Some(&Scheme::Http)).unwrap();
    request.set_authority(Some(authority)).unwrap();
    request.set_path_with_query(Some("/")).unwrap();
    let body = request.body().unwrap();
    let pending = outgoing_handler::handle(request, None).unwrap();

    let mut stream = body.write().unwrap();
    stream.write_all(&vec![0; size.parse().unwrap()]).unwrap();
    drop(stream);
    OutgoingBody::finish(body, None).unwrap();

    pending.subscribe().block();
    let response = pending.get().unwrap().unwrap().unwrap();
    response.status().to_string()
}

/// Starts `count` requests at once, and returns how many the host refused as too many.
pub fn flood(authority: &str, count: usize) -> usize {
    let pending: Vec<_> = (0..count).map(|_| start_slow_request(authority)).collect();
    for response in &pending {
        response.subscribe().block();
    }

    let mut refused = 0;
    for response in &pending {
        if let Some(Ok(Err(ErrorCode::ConnectionLimitReached))) = response.get() {
            refused += 1;
        }
    }
    refused
}

/// Starts a request for `http://<authority>/slow`, without waiting for its response.
fn start_slow_request(authority: &str) -> FutureIncomingResponse {
    let request = OutgoingRequest::new(Fields::new());
    request.set_scheme(Some(&Scheme::Http)).unwrap();
    request.set_authority(Some(authority)).unwrap();
    request.set_path_with_query(Some("/slow")).unwrap();
    outgoing_handler::handle(request, None).unwrap()
}
