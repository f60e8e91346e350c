//! An abort that has to wait for a busy guest. A draft whose abort is lost would stay for ever.

use std::time::Duration;

use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::support::*;

/// How long the guest stays busy after a hang-up, so that the abort comes while it is.
const BUSY_TIME: Duration = Duration::from_millis(500);

async fn wait_for_call(client: &Client, name: &str) {
    eventually(&format!("the guest got {name}"), async || {
        let calls = client.read("rogue://calls").await;
        calls.is_ok_and(|calls| calls.lines().any(|call| call == name))
    })
    .await;
}

#[tokio::test]
async fn an_upload_is_aborted_though_its_writers_line_is_full() {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", server.local_addr().unwrap());
    let daemon = Daemon::start(&format!(
        "[[plugins]]
         source = '{}'
         scheme = 'rogue'
         allow.http = [{{ origin = '{origin}' }}]
         limits.waiting = 1",
        guest("rogue_streams").display()
    ));
    let (client, token) = (daemon.operator().await, daemon.token());
    let upload = daemon.begin_upload(&token, "rogue://draft", 9, &[]).await;
    wait_for_call(&client, "begin").await;

    // The guest's only instance waits for the server until this socket is dropped.
    let fetch = daemon.content("GET", &token, &format!("rogue://fetch?{origin}"));
    tokio::spawn(fetch.send());
    let (socket, _) = server.accept().await.unwrap();

    // One of two reads fills the line, which the refusal of the other shows.
    let refused = tokio::select! {
        result = client.read("rogue://parts?0") => result,
        result = client.read("rogue://parts?1") => result,
    };
    refused.fails(FAILED, "limits.waiting");
    drop(upload);
    sleep(BUSY_TIME).await;
    drop(socket);

    wait_for_call(&client, "abort").await;
}
