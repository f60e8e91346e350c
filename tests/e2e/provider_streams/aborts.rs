//! Aborts that have to wait for a busy guest. A draft whose abort is lost would stay for ever.

use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

use crate::support::*;

/// How long the guest stays busy after a hang-up, so that the abort comes while it is.
const BUSY_TIME: Duration = Duration::from_millis(500);

/// A daemon with the rogue guest, and a server for which the guest can be made to wait.
struct Scene {
    daemon: Daemon,
    client: Client,
    server: TcpListener,
    origin: String,
}

impl Scene {
    async fn start(limits: &str) -> Self {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", server.local_addr().unwrap());
        let daemon = Daemon::start(&format!(
            "[[plugins]]
             source = '{}'
             scheme = 'rogue'
             allow.http = [{{ origin = '{origin}' }}]
             {limits}",
            guest("rogue_streams").display()
        ));
        Self {
            client: daemon.operator().await,
            daemon,
            server,
            origin,
        }
    }

    async fn wait_for_call(&self, name: &str) {
        eventually(&format!("the guest got {name}"), async || {
            let calls = self.client.read("rogue://calls").await;
            calls.is_ok_and(|calls| calls.lines().any(|call| call == name))
        })
        .await;
    }

    /// Keeps the guest's only instance busy until the returned socket is dropped.
    async fn occupy_guest(&self) -> TcpStream {
        let client = self.daemon.operator().await;
        let uri = format!("rogue://fetch?{}", self.origin);
        tokio::spawn(async move { client.read(&uri).await.is_ok() });
        self.server.accept().await.unwrap().0
    }
}

#[tokio::test]
async fn a_splice_is_aborted_though_its_client_has_left() {
    let scene = Scene::start("").await;
    let url = scene.daemon.url(&scene.daemon.token());
    let mut writer = RawClient::named(&url, "writer").await;
    let uri = format!("rogue://parts?{}", i64::MAX / 2);
    let append = json!({
        "channel": "ahp-root://", "uri": uri, "data": "x", "encoding": "utf-8", "mode": "append",
    });
    writer.request(2, "resourceWrite", append).await;
    scene.wait_for_call("begin").await;

    let occupied = scene.occupy_guest().await;
    drop(writer);
    sleep(BUSY_TIME).await;
    drop(occupied);

    scene.wait_for_call("abort").await;
}

#[tokio::test]
async fn an_upload_is_aborted_though_its_writers_line_is_full() {
    let scene = Scene::start("limits.waiting = 1").await;
    let (daemon, token) = (&scene.daemon, scene.daemon.token());
    let upload = daemon.begin_upload(&token, "rogue://draft", 9, &[]).await;
    scene.wait_for_call("begin").await;

    let occupied = scene.occupy_guest().await;
    let mut first = Box::pin(scene.client.read("rogue://parts?0"));
    let mut second = Box::pin(scene.client.read("rogue://parts?1"));
    let refused = tokio::select! {
        result = &mut first => result,
        result = &mut second => result,
    };
    refused.fails(FAILED, "limits.waiting");
    drop(upload);
    sleep(BUSY_TIME).await;
    drop(occupied);

    scene.wait_for_call("abort").await;
}
