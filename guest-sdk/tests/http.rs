//! The HTTP client, against the server of a native test.

#![cfg(feature = "http")]

use std::io::Write;
use std::time::Duration;

use alcove_guest::http::{Request, Response, fetch_all};
use alcove_guest::streaming::{ByteRange, Part, ReadRange};
use alcove_guest::testing::{operator, read_streamed, serve_http};
use alcove_guest::{Caller, Error, ErrorKind, Result, Uri};
use flate2::Compression;
use flate2::write::GzEncoder;

const API: &str = "https://api.test";

fn get(path: &str) -> Request {
    Request::get(API).path(path)
}

fn redirect(status: u16, location: &str) -> Result<Response> {
    Ok(Response::new(status).with_header("Location", location))
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

fn serve_gzip(body: Vec<u8>) {
    let response = Response::new(200).with_header("Content-Encoding", "gzip");
    serve_http(move |_| Ok(response.clone().with_body(body.clone())));
}

/// Returns the error for a response with these headers.
fn error_of(status: u16, headers: &[(&str, &str)]) -> Error {
    let mut response = Response::new(status);
    for (name, value) in headers {
        response = response.with_header(name, value);
    }
    serve_http(move |_| Ok(response.clone()));
    let response = get("secret").fetch().unwrap();
    response.error_for_status().unwrap_err()
}

#[test]
fn a_request_is_unsupported_until_a_test_serves_it() {
    assert_eq!(get("a").send().unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn names_and_parameters_are_escaped() {
    let request = Request::get("https://api.test/v1/?a=1")
        .path("x y/50%?#/")
        .segment("feature/é")
        .query("q&", "a=b+c");
    let expected = "https://api.test/v1/x%20y/50%25%3F%23/feature%2F%C3%A9?a=1&q%26=a%3Db%2Bc";
    assert_eq!(request.url(), expected);
    assert_eq!(get("folder/").url(), "https://api.test/folder/");
}

#[test]
fn a_name_that_leads_elsewhere_is_never_sent() {
    serve_http(|request| panic!("{} was sent", request.url()));
    for request in [get("a/../b"), get("."), get("a").segment("")] {
        assert_eq!(request.fetch().unwrap_err().kind(), ErrorKind::Invalid);
    }
}

#[test]
fn send_neither_follows_nor_asks_for_gzip() -> Result<()> {
    serve_http(|request| {
        assert_eq!(request.header_value("accept-encoding"), None);
        redirect(302, "/b")
    });
    assert_eq!(get("a").send()?.header("LOCATION"), Some("/b"));
    Ok(())
}

#[test]
fn each_redirect_treats_the_method_in_its_own_way() -> Result<()> {
    for (status, method, expected) in [
        (301, "GET", "GET data"),
        (302, "PUT", "PUT data"),
        (302, "POST", ""),
        (303, "POST", ""),
        (303, "GET", "GET data"),
        (307, "POST", "POST data"),
        (308, "DELETE", "DELETE data"),
    ] {
        serve_http(move |request| match request.url() {
            "https://api.test/d/old" => redirect(status, "new"),
            "https://api.test/d/new" => {
                let echo = [request.method().as_bytes(), b" ", request.body_bytes()];
                Ok(Response::new(200).with_body(echo.concat()))
            }
            other => panic!("{other} was sent"),
        });
        let request = Request::new(method, API).path("d/old").body("data");
        assert_eq!(request.fetch()?.body, expected.as_bytes(), "{status}");
    }
    Ok(())
}

#[test]
fn credentials_do_not_leave_their_origin_nor_come_back_to_it() -> Result<()> {
    serve_http(|request| {
        let names = ["authorization", "cookie", "x-api-key", "accept"];
        let sent = names.map(|name| request.header_value(name).is_some());
        match request.url() {
            "https://api.test/1" => redirect(302, "/2"),
            "https://api.test/2" if sent == [true; 4] => redirect(302, "//other.test/3"),
            "https://other.test/3" if sent == [false, false, false, true] => redirect(302, API),
            API if sent == [false, false, false, true] => Ok(Response::new(204)),
            other => panic!("{other} got {sent:?}"),
        }
    });
    let mut request = get("1");
    for name in ["Authorization", "Cookie", "X-Api-Key", "Accept"] {
        request = request.header(name, "x");
    }
    assert_eq!(request.fetch()?.status, 204);
    Ok(())
}

#[test]
fn a_loop_of_redirects_ends() {
    serve_http(|_| redirect(307, "/again"));
    let message = get("a").fetch().unwrap_err().to_string();
    assert_eq!(
        message,
        "https://api.test: there are more than 10 redirects"
    );
}

#[test]
fn gzip_is_inflated_unless_the_caller_chose_the_encoding() -> Result<()> {
    serve_gzip(gzip(b"text"));

    let response = get("a").fetch()?;
    assert_eq!(response.body, b"text");
    assert_eq!(response.header("content-encoding"), None);

    let chosen = get("a").header("Accept-Encoding", "identity");
    assert_eq!(chosen.fetch()?.body, gzip(b"text"));
    Ok(())
}

#[test]
fn gzip_that_is_cut_short_is_an_error() {
    let mut body = gzip(b"text");
    body.pop();
    serve_gzip(body);
    let message = get("a").fetch().unwrap_err().to_string();
    assert!(message.contains("cannot be inflated"), "{message}");
}

#[test]
fn a_status_becomes_an_error_that_shows_only_the_origin() {
    for (status, kind) in [
        (304, ErrorKind::Other),
        (403, ErrorKind::Denied),
        (404, ErrorKind::NotFound),
        (405, ErrorKind::Unsupported),
        (412, ErrorKind::Conflict),
        (422, ErrorKind::Invalid),
        (429, ErrorKind::TryLater),
        (503, ErrorKind::Other),
    ] {
        assert_eq!(error_of(status, &[]).kind(), kind, "{status}");
    }
    let message = error_of(500, &[]).to_string();
    assert_eq!(message, "https://api.test: the server answered 500");
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    let wait = |headers: &[(&str, &str)]| {
        let error = error_of(503, headers);
        assert_eq!(error.kind(), ErrorKind::TryLater);
        error.retry_after()
    };
    let then = ("Retry-After", "Sun, 06 Nov 1994 08:50:00 GMT");
    let now = ("Date", "Sun, 06 Nov 1994 08:49:30 GMT");

    assert_eq!(wait(&[("Retry-After", "7")]), Some(Duration::from_secs(7)));
    assert_eq!(wait(&[then, now]), Some(Duration::from_secs(30)));
    assert_eq!(wait(&[then]), Some(Duration::ZERO));
    assert_eq!(wait(&[("Retry-After", "soon")]), None);
}

#[test]
fn pages_end_at_the_last_or_at_an_error() {
    for (last_status, expected) in [(200, Ok(200)), (404, Err(ErrorKind::NotFound))] {
        serve_http(move |request| match request.url() {
            "https://api.test/list" => {
                Ok(Response::new(200).with_header("Link", "<?p=2>;rel=next"))
            }
            "https://api.test/list?p=2" => Ok(Response::new(last_status)),
            other => panic!("{other} was sent"),
        });
        let outcome = |page: Result<Response>| page.map(|it| it.status).map_err(|it| it.kind());
        let outcomes: Vec<_> = get("list").pages().map(outcome).collect();
        assert_eq!(outcomes, [Ok(200), expected]);
    }
}

#[test]
fn endless_pages_end_in_an_error() {
    serve_http(|_| Ok(Response::new(200).with_header("Link", "<more>; rel=next")));
    let pages: Result<Vec<_>> = get("list").pages().collect();
    assert!(pages.unwrap_err().to_string().contains("1000 pages"));
}

#[test]
fn one_failure_among_several_requests_leaves_the_others() {
    serve_http(|request| match request.url() {
        "https://api.test/down" => Err(Error::other("no route")),
        url => Ok(Response::new(200).with_body(url)),
    });
    let outcomes = fetch_all(["a", "down", "b"].map(get));
    let bodies: Vec<_> = outcomes.into_iter().map(|it| Some(it.ok()?.body)).collect();
    let body = |path| Some(get(path).url().as_bytes().to_vec());
    assert_eq!(bodies, [body("a"), None, body("b")]);
}

#[test]
fn a_streamed_range_can_be_tested_natively() -> Result<()> {
    struct Gateway;
    impl ReadRange for Gateway {
        fn read_range(&mut self, _: &Caller, uri: &Uri, range: ByteRange) -> Result<Part> {
            get(&uri.path()).open(range)
        }
    }
    serve_http(|request| {
        assert_eq!(request.header_value("range"), Some("bytes=2-3"));
        let response = Response::new(206).with_header("Content-Range", "bytes 2-3/6");
        Ok(response.with_body("cd"))
    });

    let range = ByteRange::new(2, 2);
    let data = read_streamed(&mut Gateway, &operator(), &"x:///f".parse()?, range)?;
    assert_eq!(data, b"cd");
    Ok(())
}

#[cfg(feature = "json")]
#[test]
fn json_goes_both_ways_and_an_error_names_the_key() -> Result<()> {
    #[derive(Debug, serde::Deserialize)]
    struct Issue {
        number: u32,
    }
    serve_http(|request| {
        assert_eq!(
            request.header_value("content-type"),
            Some("application/json")
        );
        Ok(Response::new(200).with_body(request.body_bytes()))
    });
    let echo = |value| Request::new("POST", API).json(&value).fetch()?.json();

    let issues: Vec<Issue> = echo(serde_json::json!([{ "number": 7 }]))?;
    assert_eq!(issues[0].number, 7);

    let message = echo(serde_json::json!([{ "number": "7" }]))
        .unwrap_err()
        .to_string();
    assert!(
        message.starts_with("https://api.test: the body[0].number: "),
        "{message}"
    );
    Ok(())
}
