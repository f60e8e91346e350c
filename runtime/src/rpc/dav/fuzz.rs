//! The fuzz target for WebDAV, which sends requests to a router in this process.

use std::fs;
use std::path::Path;

use alcove_core::resource::{NamespacePath, Uri};
use axum::body::{Body, Bytes};
use axum::http::{Method, Request, Response, StatusCode, header};
use headers::{ContentRange, HeaderMapExt};
use http_body_util::BodyExt;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use xmltree::Element;

use crate::{Files, Host};

/// What stands between two requests in an input.
const SEPARATOR: &str = "\n--\n";

/// The most requests of one input, which keeps each run short.
const MAX_REQUESTS: usize = 4;

/// What stands for the URL of the scratch folder, whose path differs from run to run.
const FOLDER_MARK: &str = "$TOP";

/// An input chooses among these names, so a fault in the host cannot let it change another file.
const NAMES: [&str; 3] = ["", FILE_NAME, "new"];

/// COPY and MOVE are left out for that reason too. A tag in `If` has the parser of `Destination`.
const METHODS: [&str; 7] = [
    "GET",
    "PUT",
    "MKCOL",
    "PROPFIND",
    "PROPPATCH",
    "LOCK",
    "UNLOCK",
];

const FILE_NAME: &str = "file";
const FILE_CONTENT: &str = "0123456789abcdefghij";

/// Sends each request in `input`, and panics if an answer is wrong.
///
/// A request is a line such as `GET /file`, lines of headers, an empty line and a body.
pub(crate) fn webdav(input: &str) {
    check_path(input.lines().next().unwrap_or_default());

    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().canonicalize().unwrap();
    fs::write(folder.join(FILE_NAME), FILE_CONTENT).unwrap();
    crate::fuzz::block_on(check_requests(&folder, input));
}

/// A path that is printed parses to the same path, and none of its names leads elsewhere.
fn check_path(text: &str) {
    let Ok(path) = NamespacePath::parse(text) else {
        return;
    };
    assert_eq!(NamespacePath::parse(&path.to_string()).unwrap(), path);
    let mut names = path.as_bytes().split(|&byte| byte == b'/').skip(1);
    assert!(names.all(Uri::is_name));
}

async fn check_requests(folder: &Path, input: &str) {
    let files = Files::new().roots([folder]);
    let host = Host::builder().files(files).build().await.unwrap();
    let router = TowerToHyperService::new(host.router_without_token());

    let folder_path = NamespacePath::encode(folder.as_os_str().as_encoded_bytes());
    let folder_url = format!("/dav/file{folder_path}");
    let file = folder.join(FILE_NAME);

    for text in input.split(SEPARATOR).take(MAX_REQUESTS) {
        let Some(request) = request_of(&text.replace(FOLDER_MARK, &folder_url), &folder_url) else {
            continue;
        };
        let is_of_file = request.uri().path() == format!("{folder_url}/{FILE_NAME}");
        let method = request.method().clone();
        let before = fs::read(&file).unwrap();

        let (head, body) = router.call(request).await.unwrap().into_parts();
        let response = Response::from_parts(head, body.collect().await.unwrap().to_bytes());
        check_answer(&response);
        if is_of_file && method == Method::GET {
            check_content(&response, &before);
        }
        if !(is_of_file && method == Method::PUT && response.status().is_success()) {
            assert_eq!(fs::read(&file).unwrap(), before, "{response:?}");
        }
    }
    host.shutdown().await;
}

/// Returns `None` for a request that is not to be sent, or that HTTP cannot carry.
fn request_of(text: &str, folder_url: &str) -> Option<Request<Body>> {
    let (head, body) = text.split_once("\n\n").unwrap_or((text, ""));
    let mut lines = head.lines();
    let (method, name) = lines.next()?.split_once(" /")?;
    if !METHODS.contains(&method) || !NAMES.contains(&name) {
        return None;
    }

    let mut request = Request::builder()
        .method(method)
        .uri(format!("{folder_url}/{name}"))
        .header(header::HOST, "localhost");
    for line in lines {
        let (name, value) = line.split_once(':')?;
        request = request.header(name, value.trim());
    }
    request.body(Body::from(body.to_owned())).ok()
}

/// No request is the server's fault, and all XML is well formed, whatever it repeats.
fn check_answer(response: &Response<Bytes>) {
    let status = response.status();
    let is_fault = status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED;
    assert!(!is_fault, "{response:?}");

    let content_type = response.headers().get(header::CONTENT_TYPE);
    if content_type.is_some_and(|it| it.as_bytes().starts_with(b"application/xml")) {
        let parsed = Element::parse_all(&response.body()[..]);
        assert!(parsed.is_ok(), "{parsed:?}: {response:?}");
    }
}

/// A download has the bytes of the file that its head announces.
fn check_content(response: &Response<Bytes>, content: &[u8]) {
    let expected = match response.status() {
        StatusCode::OK => content,
        StatusCode::PARTIAL_CONTENT => {
            let range: ContentRange = response.headers().typed_get().unwrap();
            assert_eq!(range.bytes_len(), Some(content.len() as u64));
            let (first, last) = range.bytes_range().unwrap();
            &content[first as usize..=last as usize]
        }
        _ => return,
    };
    assert_eq!(&response.body()[..], expected);
}
