//! Mounts a host at `/ahp` in an axum app of your own, and calls it with the official client.

use std::error::Error;

use ahp::{Client, ClientConfig};
use ahp_ws::WebSocketTransport;
use alcove::{Files, Host};
use axum::Router;
use axum::routing::get;
use axum::serve::ListenerExt;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use uuid::Uuid;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let host = Host::builder()
        .files(Files::new().path("."))
        .build()
        .await?;

    // Whoever presents this token is the operator.
    let token = Uuid::new_v4().to_string();
    let app = Router::new()
        .route("/", get("your own page"))
        .nest("/ahp", host.router(&token));

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("ws://{}/ahp?tkn={token}", listener.local_addr()?);
    // Nagle's algorithm would hold back small messages.
    let listener = listener.tap_io(|socket| {
        let _ = socket.set_nodelay(true);
    });
    tokio::spawn(axum::serve(listener, app).into_future());

    // Connect as any client would, and list the directory where clients start.
    let transport = WebSocketTransport::connect(&url).await?;
    let client = Client::connect(transport, ClientConfig::default()).await?;
    let protocol_versions = vec!["1.0.0".into()];
    let initialized = client
        .initialize("example".into(), protocol_versions, Vec::new())
        .await?;

    let params = json!({ "uri": initialized.default_directory });
    let listing: Value = client.request("resourceList", params).await?;
    println!("{}", listing["entries"]);

    host.shutdown().await;
    Ok(())
}
