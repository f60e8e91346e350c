//! Building a [`Host`], and what it offers besides the calls of a session.

use std::fs;
use std::path::Path;

use alcove::{Builder, ErrorKind, Files, Host, Limits, Session, Write};
use axum::Router;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::{Outcome, error_kind, file_uri, sample, send};

pub async fn run(directory: &Path) -> Outcome {
    limits(directory).await?;
    people(directory).await?;
    routers().await
}

async fn limits(directory: &Path) -> Outcome {
    let limits: Limits = serde_json::from_value(json!({
        "resource": 4,
        "message": "8 MB",
        "in_flight": "256MiB",
        "calls": 64,
        "connections": 128,
        "watches": 32,
        "watched_directories": 1000,
        "file_entries": 2000,
        "entries": 3000,
        "watch_window": "20ms",
        "unsubscribed_watch": "1m",
        "relay": "45s",
        "stall": "1m 30s",
        "guest_memory": "1GiB",
        "person_home": "1GiB",
        "team_folder": "2GiB",
        "team_index": "3GiB",
    }))?;
    let files: Files = Files::default().path(directory).path(".");
    let builder: Builder = Builder::default().files(files).limits(limits);
    let host: Host = send(builder.build()).await?;

    let uri = file_uri(&directory.join("limited"));
    host.operator().write(&uri, Write::new("four")).await?;
    let too_large = host.operator().write(&uri, Write::new("seven")).await;
    assert_eq!(error_kind(too_large), ErrorKind::Invalid);

    let () = send(host.shutdown()).await;
    Ok(())
}

/// Uses a host with the sample's people, of whom `cy` is an admin and `di` has no grant on `file:`.
async fn people(directory: &Path) -> Outcome {
    let users = directory.join("users.json");
    let secret = directory.join("secret");
    let public = directory.join("public");
    fs::copy(sample("users.json"), &users)?;
    fs::write(&secret, "dummy")?;
    fs::write(&public, "text")?;

    let host = Host::builder()
        .files(Files::new().path(directory.to_path_buf()))
        .limits(Limits::default())
        .users(users)
        .data_dir(directory.join("data"))
        .protect(&secret)
        .protect("another-secret")
        .build()
        .await?;

    let admin: Session = host.person("cy");
    assert_eq!(admin.read(&file_uri(&public)).await?.data, b"text");
    assert_eq!(
        error_kind(admin.read(&file_uri(&secret)).await),
        ErrorKind::Denied
    );
    let ungranted = host
        .person("di")
        .write(&file_uri(&public), Write::new(""))
        .await;
    assert_eq!(error_kind(ungranted), ErrorKind::Denied);

    let record = json!({
        "kind": "model",
        "pools": ["user:ana"],
        "cost": { "amount": 0.25, "currency": "usd" },
    });
    let () = send(host.charge(record)).await?;
    let pools = host.operator().list("usage://").await?;
    assert!(
        pools.iter().any(|pool| pool.name == "user:ana"),
        "{pools:?}"
    );

    host.shutdown().await;
    Ok(())
}

async fn routers() -> Outcome {
    let host = Host::builder().build().await?;
    let with_token: Router = host.router("dummy-token");
    let without_token: Router = host.router_without_token();

    assert_eq!(status(&with_token, "/healthz").await?, "200");
    assert_eq!(status(&with_token, "/metrics").await?, "401");
    assert_eq!(
        status(&with_token, "/metrics?tkn=dummy-token").await?,
        "200"
    );
    assert_eq!(status(&without_token, "/metrics").await?, "200");

    host.shutdown().await;
    Ok(())
}

/// Serves `router` on the loopback interface, and returns the status of a `GET` of `path`.
async fn status(router: &Router, path: &str) -> Outcome<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let server = tokio::spawn(axum::serve(listener, router.clone()).into_future());

    let mut socket = TcpStream::connect(address).await?;
    let request = format!("GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n");
    socket.write_all(request.as_bytes()).await?;
    let mut response = String::new();
    socket.read_to_string(&mut response).await?;
    server.abort();

    let status = response.split(' ').nth(1).ok_or("no status line")?;
    Ok(status.to_owned())
}
