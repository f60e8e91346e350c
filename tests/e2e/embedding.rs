//! The library, called in process.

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
    let plugin = Plugin::from_bytes("plain", std::fs::read(site.own("plain.wasm")).unwrap());
    let session = Host::builder()
        .plugin(plugin)
        .build()
        .await
        .unwrap()
        .operator();
    assert_eq!(session.read("plain://x").await.unwrap().data, b"");
    assert_eq!(
        session.read(&site.put("f", "")).await.unwrap_err().kind(),
        ErrorKind::Unsupported
    );
}

#[tokio::test]
async fn a_session_passes_the_gate_and_can_be_charged() {
    let site = Site::new();
    site.set_users(json!({ "users": [{ "id": "ana", "roles": ["member"] }] }));
    let builder = Host::builder()
        .files(Files::new())
        .users(site.own("users.json"))
        .data_dir(site.own("data"));
    let host = builder.build().await.unwrap();
    let (ana, file) = (host.person("ana"), site.put("f", "ac"));
    let mut watch = ana.watch(&site.uri(""), false).await.unwrap();
    ana.write(&file, Write::new("b").splice(WriteMode::Insert, 1))
        .await
        .unwrap();
    assert_eq!(
        (site.text("f").as_str(), watch.next().await.unwrap()[0].kind),
        ("abc", ChangeKind::Updated)
    );
    assert_eq!(
        ana.list("user://").await.unwrap_err().kind(),
        ErrorKind::Denied
    );
    assert_eq!(
        host.person("bo").read(&file).await.unwrap_err().kind(),
        ErrorKind::SignIn
    );

    let cost = json!({ "amount": 0.25, "currency": "usd", "from": "price" });
    host.charge(json!({ "kind": "model", "pools": ["user:ana"], "cost": cost, "model": { "input": 3, "output": 4 } }))
        .await
        .unwrap();
    assert_eq!(
        host.charge(json!({ "kind": "../x", "pools": [] }))
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Invalid
    );
    let total: Value = serde_json::from_slice(
        &ana.read("usage://user:ana/range?from=2020-01-01")
            .await
            .unwrap()
            .data,
    )
    .unwrap();
    assert_eq!((&total["usd"], &total["tokens"]), (&json!(0.25), &json!(7)));
    host.shutdown().await;
}

#[tokio::test]
async fn shutdown_waits_for_a_write_whose_future_was_dropped() {
    let (site, host) = (
        Site::new(),
        Host::builder().files(Files::new()).build().await.unwrap(),
    );
    let (session, file) = (host.operator(), site.uri("f"));
    assert!(
        futures_util::poll!(Box::pin(
            session.write(&file, Write::new(vec![b'x'; 8 << 20]))
        ))
        .is_pending()
    );
    host.shutdown().await;
    assert_eq!(site.text("f").len(), 8 << 20);
}

#[derive(Clone, Default)]
struct OneTeam(Arc<Mutex<Vec<String>>>);

impl Teams for OneTeam {
    fn team(
        &self,
        person: Option<&str>,
        team: &str,
    ) -> Result<Option<TeamFolder>, Box<dyn Error + Send + Sync>> {
        match (person, team) {
            (Some("cy"), _) => Err("the directory is down".into()),
            asked => {
                Ok((asked == (Some("ana"), "web")).then(|| TeamFolder::new("t1").writes("notes")))
            }
        }
    }

    fn team_changed(&self, id: &str, path: &str) {
        self.0.lock().push(format!("{id} {path}"));
    }
}

#[tokio::test]
async fn the_bridge_is_served_with_no_host_and_tells_of_each_team_write() {
    let (site, teams) = (Site::new(), OneTeam::default());
    let homes = Homes::open(DirStore::open(site.path("homes")).unwrap())
        .await
        .unwrap()
        .with_teams(teams.clone());
    let write = async |person: &str, path: &str| {
        let call =
            json!({ "action": "write", "team": "web", "path": path, "data": "", "if": "absent" });
        alcove::bridge::serve(&homes, person, call.to_string().into())
            .await
            .map_err(|error| error.kind())
    };
    write("ana", "notes/a").await.unwrap();
    assert_eq!(
        [
            write("ana", "b").await,
            write("bo", "notes/b").await,
            write("cy", "notes/b").await
        ],
        [
            Err(ErrorKind::Denied),
            Err(ErrorKind::Denied),
            Err(ErrorKind::Failed)
        ]
    );
    assert_eq!(*teams.0.lock(), ["t1 notes/a"]);
}
