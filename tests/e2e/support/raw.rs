use futures_util::{SinkExt, StreamExt};
use tokio::net::TcpStream;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};
use tungstenite::Message;

use super::{PATIENCE, Value, json};

/// A plain WebSocket, for what the official client would not send or would not show.
pub struct Raw(pub WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Raw {
    pub async fn open(url: &str) -> Self {
        Self(tokio_tungstenite::connect_async(url).await.unwrap().0)
    }

    pub async fn named(url: &str, id: &str) -> Self {
        let mut raw = Self::open(url).await;
        let hello = raw
            .call(
                "initialize",
                json!({ "protocolVersions": ["1.0.0"], "clientId": id }),
            )
            .await;
        assert_eq!(hello["result"]["protocolVersion"], "1.0.0");
        raw
    }

    pub async fn send(&mut self, message: impl ToString) {
        self.0
            .send(Message::text(message.to_string()))
            .await
            .unwrap();
    }

    pub async fn request(&mut self, id: u64, method: &str, params: Value) {
        self.send(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }))
            .await;
    }

    /// Leaves it unread.
    pub async fn await_first_byte(&self) {
        tokio::time::timeout(PATIENCE, self.0.get_ref().get_ref().peek(&mut [0]))
            .await
            .expect("nothing came")
            .unwrap();
    }

    /// None once it is closed.
    pub async fn next(&mut self) -> Option<Value> {
        match tokio::time::timeout(PATIENCE, self.0.next())
            .await
            .expect("nothing came")?
        {
            Ok(Message::Text(text)) => Some(serde_json::from_str(&text).unwrap()),
            _ => None,
        }
    }

    /// The whole answer.
    pub async fn call(&mut self, method: &str, params: Value) -> Value {
        self.request(1, method, params).await;
        self.next().await.expect("the connection was closed")
    }
}
