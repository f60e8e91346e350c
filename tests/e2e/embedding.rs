//! Tests of Alcove as a library, called in process as a program that embeds it would call it.

use std::error::Error;
use std::sync::Arc;

use alcove::bridge::{DirStore, Homes, TeamFolder, Teams};
use alcove::{ChangeKind, ErrorKind, Files, Host, Plugin, Write, WriteMode};
use parking_lot::Mutex;

use crate::support::*;

#[tokio::test]
async fn a_host_serves_only_what_it_is_given() {
    let site = Site::new();
    Wat::default().save(&site, "plain");
    let component = std::fs::read(site.daemon_path("plain.wasm")).unwrap();
    let builder = Host::builder().plugin(Plugin::from_bytes("plain", component));
    // The `Host` is dropped here, and the session goes on working without it.
    let session = builder.build().await.unwrap().operator();

    assert_eq!(session.read("plain://x").await.unwrap().data, b"");

    let file = site.put("f", "");
    let error = session.read(&file).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}

#[tokio::test]
async fn a_session_passes_the_gate_and_can_be_charged() {
    let site = Site::new();
    site.set_users(json!({ "users": [{ "id": "ana", "roles": ["member"] }] }));
    let builder = Host::builder()
        .files(Files::new())
        .users(site.daemon_path("users.json"))
        .data_dir(site.daemon_path("data"));
    let host = builder.build().await.unwrap();
    let ana = host.person("ana");
    let file = site.put("f", "ac");

    let recursive = false;
    let mut watch = ana.watch(&site.uri(""), recursive).await.unwrap();
    let insert = Write::new("b").splice(WriteMode::Insert, 1);
    ana.write(&file, insert).await.unwrap();
    assert_eq!(site.text("f"), "abc");
    let changes = watch.next().await.unwrap();
    assert_eq!(changes[0].kind, ChangeKind::Updated);

    // A member may not list the users, and Bo is not in the users file.
    let error = ana.list("user://").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Denied);
    let error = host.person("bo").read(&file).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::SignIn);

    let charge = json!({
        "kind": "model",
        "pools": ["user:ana"],
        "cost": { "amount": 0.25, "currency": "usd", "from": "price" },
        "model": { "input": 3, "output": 4 },
    });
    host.charge(charge).await.unwrap();
    let invalid_charge = json!({ "kind": "../x", "pools": [] });
    let error = host.charge(invalid_charge).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);

    let usage = ana.read("usage://user:ana/range?from=2020-01-01").await;
    let total: Value = serde_json::from_slice(&usage.unwrap().data).unwrap();
    assert_eq!(total["usd"], json!(0.25));
    assert_eq!(total["tokens"], json!(7));

    host.shutdown().await;
}

#[tokio::test]
async fn shutdown_waits_for_a_write_whose_future_was_dropped() {
    const SIZE: usize = 8 << 20;

    let site = Site::new();
    let host = Host::builder().files(Files::new()).build().await.unwrap();
    let session = host.operator();
    let file = site.uri("f");

    let mut write = Box::pin(session.write(&file, Write::new(vec![b'x'; SIZE])));
    assert!(futures_util::poll!(&mut write).is_pending());
    drop(write);
    host.shutdown().await;

    assert_eq!(site.text("f").len(), SIZE);
}

/// A directory with the one team `web`, in whose folder Ana may write under `notes`. Every look-up
/// for Cy fails.
#[derive(Clone, Default)]
struct OneTeam {
    /// The changes that the bridge has reported, each as the team's id, a space and the path.
    changes: Arc<Mutex<Vec<String>>>,
}

impl Teams for OneTeam {
    fn team(
        &self,
        person: Option<&str>,
        team: &str,
    ) -> Result<Option<TeamFolder>, Box<dyn Error + Send + Sync>> {
        match (person, team) {
            (Some("cy"), _) => Err("the directory is down".into()),
            (Some("ana"), "web") => Ok(Some(TeamFolder::new("t1").writes("notes"))),
            _ => Ok(None),
        }
    }

    fn team_changed(&self, id: &str, path: &str) {
        self.changes.lock().push(format!("{id} {path}"));
    }
}

#[tokio::test]
async fn the_bridge_is_served_with_no_host_and_tells_of_each_team_write() {
    let site = Site::new();
    let teams = OneTeam::default();
    let store = DirStore::open(site.path("homes")).unwrap();
    let homes = Homes::open(store).await.unwrap().with_teams(teams.clone());
    let write = async |person: &str, path: &str| {
        let request = json!({
            "action": "write",
            "team": "web",
            "path": path,
            "data": "",
            "if": "absent",
        });
        let result = alcove::bridge::serve(&homes, person, request.to_string().into()).await;
        result.map_err(|error| error.kind())
    };

    write("ana", "notes/a").await.unwrap();
    assert_eq!(write("ana", "b").await, Err(ErrorKind::Denied));
    assert_eq!(write("bo", "notes/b").await, Err(ErrorKind::Denied));
    assert_eq!(write("cy", "notes/b").await, Err(ErrorKind::Failed));

    assert_eq!(*teams.changes.lock(), ["t1 notes/a"]);
}
