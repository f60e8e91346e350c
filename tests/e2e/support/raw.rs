//! A client that sends and receives JSON-RPC messages one at a time.

use futures_util::{SinkExt, StreamExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};
use tungstenite::Message;

use super::{TIMEOUT, Value, json};

/// A plain WebSocket, for messages that the official client would not send or would not show.
pub struct RawClient(pub WebSocketStream<MaybeTlsStream<TcpStream>>);

impl RawClient {
    /// Connects without sending `initialize`.
    pub async fn open(url: &str) -> Self {
        let (socket, _response) = tokio_tungstenite::connect_async(url).await.unwrap();
        Self(socket)
    }

    /// Connects and initializes with the client id `id`.
    pub async fn named(url: &str, id: &str) -> Self {
        let mut raw = Self::open(url).await;

        let params = json!({ "protocolVersions": ["1.0.0"], "clientId": id });
        let response = raw.call("initialize", params).await;
        assert_eq!(response["result"]["protocolVersion"], "1.0.0");
        raw
    }

    /// Sends a text message, which need not be valid JSON.
    pub async fn send(&mut self, message: impl ToString) {
        let message = Message::text(message.to_string());
        self.0.send(message).await.unwrap();
    }

    /// Sends a request without waiting for its response.
    pub async fn request(&mut self, id: u64, method: &str, params: Value) {
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        self.send(request).await;
    }

    /// Waits until a byte has arrived on the TCP stream, and leaves it unread.
    pub async fn await_first_byte(&self) {
        let stream = self.0.get_ref().get_ref();
        let peeked = timeout(TIMEOUT, stream.peek(&mut [0])).await;
        peeked.expect("nothing came").unwrap();
    }

    /// Returns the next message, or `None` once the connection is closed.
    pub async fn next(&mut self) -> Option<Value> {
        let received = timeout(TIMEOUT, self.0.next()).await;
        match received.expect("nothing came") {
            Some(Ok(Message::Text(text))) => Some(serde_json::from_str(&text).unwrap()),
            _ => None,
        }
    }

    /// Sends a request with the id 1, and returns the next message with its JSON-RPC envelope.
    pub async fn call(&mut self, method: &str, params: Value) -> Value {
        self.request(1, method, params).await;
        self.next().await.expect("the connection was closed")
    }
}
