//! A web server on loopback, for the tests of a guest's outgoing HTTP requests.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::AUTHORIZATION;
use axum::response::{IntoResponse, Redirect, Response};
use parking_lot::Mutex;
use tokio::net::TcpListener;

/// The requests that a server has received, in the form that [`Upstream::requests`] describes.
type RequestLog = Arc<Mutex<Vec<String>>>;

/// A web server that records its requests. It responds with `hello`, except at `/redirect`,
/// `/large` and `/slow`.
pub struct Upstream {
    /// The server's URL, as `http://HOST:PORT`.
    pub origin: String,
    requests: RequestLog,
}

impl Upstream {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let requests = RequestLog::default();

        let router = Router::new().fallback(respond).with_state(requests.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { origin, requests }
    }

    /// Returns the requests so far, each as its path, a space and its `Authorization` header.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }
}

/// Records a request, reads its body to the end, and responds according to its path.
async fn respond(State(requests): State<RequestLog>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let authorization = match head.headers.get(AUTHORIZATION) {
        Some(value) => value.to_str().unwrap(),
        None => "",
    };
    let entry = format!("{} {authorization}", head.uri);
    requests.lock().push(entry);

    let _ = axum::body::to_bytes(body, usize::MAX).await;

    match head.uri.path() {
        "/redirect" => Redirect::to("/elsewhere").into_response(),
        "/large" => "x".repeat(5000).into_response(),
        "/slow" => {
            tokio::time::sleep(Duration::from_secs(1)).await;
            "late".into_response()
        }
        _ => "hello".into_response(),
    }
}
