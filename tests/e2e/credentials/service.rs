//! A web service with an OAuth issuer, on loopback. It records the head of every request.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_ENCODING, SET_COOKIE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::GzEncoder;
use parking_lot::{Mutex, MutexGuard};
use tokio::net::TcpListener;

use crate::support::json;

pub const CLIENT_SECRET: &str = "dummy-client-secret";

#[derive(Clone)]
pub struct Service {
    pub origin: String,
    state: Arc<Mutex<Books>>,
}

/// What the service knows.
#[derive(Default)]
pub struct Books {
    /// All but the requests for a token.
    pub requests: Vec<Parts>,
    /// The forms of the requests for a token.
    pub token_requests: Vec<HashMap<String, String>>,
    /// The one refresh token that is good. Using it replaces it.
    pub refresh_token: String,
    /// The access tokens that `/private` takes.
    pub access_tokens: Vec<String>,
    pub lifetime_seconds: u64,
    /// Whether the client's secret is taken only as Basic, and not in the form.
    pub needs_basic: bool,
    /// How long the answer to a request for a token is held back, once the token has been issued.
    pub token_delay: Duration,
    open_requests: usize,
    pub most_open_requests: usize,
}

impl Service {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let books = Books {
            refresh_token: "dummy-refresh-0".to_owned(),
            lifetime_seconds: 3600,
            ..Books::default()
        };
        let service = Self {
            origin: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::new(Mutex::new(books)),
        };
        let router = Router::new().fallback(respond).with_state(service.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        service
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.state.lock()
    }

    /// Returns the value of a header in each request so far, or an empty string where it had none.
    pub fn seen(&self, name: &str) -> Vec<String> {
        let books = self.books();
        let heads = books.requests.iter();
        heads.map(|head| header(&head.headers, name)).collect()
    }

    async fn stay_open(&self) {
        {
            let mut books = self.books();
            books.open_requests += 1;
            books.most_open_requests = books.most_open_requests.max(books.open_requests);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
        self.books().open_requests -= 1;
    }
}

fn header(headers: &HeaderMap, name: &str) -> String {
    let value = headers.get(name).map(|value| value.to_str().unwrap());
    value.unwrap_or_default().to_owned()
}

async fn respond(State(service): State<Service>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    if head.uri.path() == "/token" {
        // This gives other calls the time to ask for a token too.
        service.stay_open().await;
        let response = issue(&mut service.books(), &head.headers, &body);
        let delay = service.books().token_delay;
        tokio::time::sleep(delay).await;
        return response;
    }
    service.books().requests.push(head.clone());

    let echo = format!("{:?}", head.headers);
    let authorization = header(&head.headers, "authorization");
    match head.uri.path() {
        "/private" => {
            let token = authorization.trim_start_matches("Bearer ").to_owned();
            if !service.books().access_tokens.contains(&token) {
                return StatusCode::UNAUTHORIZED.into_response();
            }
            body.into_response()
        }
        "/slow" => {
            service.stay_open().await;
            StatusCode::OK.into_response()
        }
        "/echo" => echo.into_response(),
        "/echo-refusal" => (StatusCode::FORBIDDEN, echo).into_response(),
        "/echo-header" => [("x-echo", echo)].into_response(),
        "/echo-gzip" => gzipped(&head.headers, &echo),
        "/gzip" => gzipped(&head.headers, "inflated"),
        "/session" => [(SET_COOKIE, "session=dummy-session")].into_response(),
        _ => body.len().to_string().into_response(),
    }
}

/// Compresses `text` for a client that takes any encoding at all.
fn gzipped(headers: &HeaderMap, text: &str) -> Response {
    if header(headers, "accept-encoding") == "identity" {
        return text.to_owned().into_response();
    }
    let mut encoder = GzEncoder::new(text.as_bytes(), Compression::best());
    let mut body = Vec::new();
    std::io::copy(&mut encoder, &mut body).unwrap();
    ([(CONTENT_ENCODING, "gzip")], body).into_response()
}

/// Answers a request for a token. A refusal quotes the request, as a careless server's would.
fn issue(books: &mut Books, headers: &HeaderMap, body: &[u8]) -> Response {
    let form: HashMap<_, _> = url::form_urlencoded::parse(body).into_owned().collect();
    books.token_requests.push(form.clone());
    let field = |name: &str| form.get(name).map_or("", String::as_str);
    let refuse = |status: StatusCode, code: &str| {
        let refusal = json!({ "error": code, "error_description": format!("{form:?}") });
        (status, refusal.to_string()).into_response()
    };

    let basic = BASE64_STANDARD.encode(format!("alcove:{CLIENT_SECRET}"));
    let is_known = if books.needs_basic {
        header(headers, AUTHORIZATION.as_str()) == format!("Basic {basic}")
    } else {
        field("client_id") == "alcove" && field("client_secret") == CLIENT_SECRET
    };
    if !is_known {
        return refuse(StatusCode::UNAUTHORIZED, "invalid_client");
    }

    let number = books.token_requests.len();
    let access_token = format!("dummy-access-{number}");
    let mut answer = json!({ "access_token": access_token, "expires_in": books.lifetime_seconds });
    if field("grant_type") == "refresh_token" {
        if field("refresh_token") != books.refresh_token {
            return refuse(StatusCode::BAD_REQUEST, "invalid_grant");
        }
        books.refresh_token = format!("dummy-refresh-{number}");
        answer["refresh_token"] = books.refresh_token.as_str().into();
    }
    books.access_tokens.push(access_token);
    answer.to_string().into_response()
}
