//! A host mounted at `/ahp` in an axum app of your own, and the official client calling it.

use alcove::{Files, Host};
use axum::Router;
use axum::routing::get;
use axum::serve::ListenerExt;
use serde_json::{Value, json};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let host = Host::builder()
        .files(Files::new().path("."))
        .build()
        .await?;
    let token = uuid::Uuid::new_v4().to_string();
    let app = Router::new()
        .route("/", get("your own page"))
        .nest("/ahp", host.router(&token));

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("ws://{}/ahp?tkn={token}", listener.local_addr()?);
    tokio::spawn(
        axum::serve(listener.tap_io(|socket| _ = socket.set_nodelay(true)), app).into_future(),
    );

    let transport = ahp_ws::WebSocketTransport::connect(&url).await?;
    let client = ahp::Client::connect(transport, ahp::ClientConfig::default()).await?;
    let hello = client
        .initialize("example".into(), vec!["1.0.0".into()], Vec::new())
        .await?;
    let listing: Value = client
        .request("resourceList", json!({ "uri": hello.default_directory }))
        .await?;
    println!("{}", listing["entries"]);

    host.shutdown().await;
    Ok(())
}
