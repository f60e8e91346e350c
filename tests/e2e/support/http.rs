use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::header::AUTHORIZATION;
use axum::response::{IntoResponse, Redirect};
use parking_lot::Mutex;
use tokio::net::TcpListener;

/// A web server on loopback for guests to call.
pub struct Upstream {
    pub origin: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Upstream {
    pub async fn start() -> Self {
        let (listener, requests) = (
            TcpListener::bind("127.0.0.1:0").await.unwrap(),
            Arc::new(Mutex::new(Vec::new())),
        );
        let (origin, seen) = (
            format!("http://{}", listener.local_addr().unwrap()),
            requests.clone(),
        );
        let answer = async move |request: Request| {
            let (head, body) = request.into_parts();
            let credential = head
                .headers
                .get(AUTHORIZATION)
                .map_or("", |value| value.to_str().unwrap());
            seen.lock().push(format!("{} {credential}", head.uri));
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
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Self { origin, requests }
    }

    /// Each as its path and its `Authorization`.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }
}
