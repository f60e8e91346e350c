//! The module `alcove::bridge`: stores, Homes, teams and the JSON calls.

use std::error::Error as StdError;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use alcove::bridge::{
    self, Bucket, Crypt, DirStore, Held, Homes, Storage, StoreSecret, TEAM_INDEX_MAX, TeamFolder,
    Teams,
};
use alcove::{ErrorKind, Host};
use serde_json::{Value, json};

use crate::{Outcome, error_kind, sample, send};

/// The text `hello` in base64.
const HELLO: &str = "aGVsbG8=";

const _: () = assert!(TEAM_INDEX_MAX == 16_u64 << 30);

pub async fn run(directory: &Path) -> Outcome {
    homes_of_a_host(&directory.join("plain")).await?;
    encrypted(&directory.join("encrypted")).await?;
    teams(&directory.join("teams")).await?;
    buckets(directory)
}

async fn homes_of_a_host(directory: &Path) -> Outcome {
    let store: DirStore = DirStore::open(directory)?;
    let homes: Homes = send(Homes::open(store)).await?;
    let host = Host::builder().homes(homes).build().await?;

    let homes: Option<&Homes> = host.homes();
    write_and_read(homes.ok_or("the host has no Homes")?).await?;
    host.shutdown().await;

    assert!(Host::builder().build().await?.homes().is_none());
    Ok(())
}

async fn encrypted(directory: &Path) -> Outcome {
    let storage = Storage::from(DirStore::open(directory.to_str().ok_or("not UTF-8")?)?);
    let crypt: Crypt = Crypt::new(storage.clone(), "dummy-password", Some("dummy-salt"))?;
    write_and_read(&Homes::open(crypt).await?).await?;

    let other_password = Crypt::new(storage, "another-password", None)?;
    assert!(Homes::open(Storage::from(other_password)).await.is_err());
    Ok(())
}

/// One team, of whose folder `ana` may write all and `bo` may read a part.
struct OneTeam {
    /// The team's id and the path of each write, joined by a space.
    changes: Arc<Mutex<Vec<String>>>,
}

impl Teams for OneTeam {
    fn team(
        &self,
        person: Option<&str>,
        team: &str,
    ) -> Result<Option<TeamFolder>, Box<dyn StdError + Send + Sync>> {
        let folder: TeamFolder = TeamFolder::new(team);
        match person {
            Some("ana") => Ok(Some(folder.writes(".").keeps_index(true))),
            Some("bo") => Ok(Some(folder.reads(String::from("docs")))),
            _ => Ok(None),
        }
    }

    fn team_changed(&self, id: &str, path: &str) {
        self.changes.lock().unwrap().push(format!("{id} {path}"));
    }
}

/// Implements only the required method, so that a new one fails to compile.
struct FailingTeams;

impl Teams for FailingTeams {
    fn team(
        &self,
        _person: Option<&str>,
        _team: &str,
    ) -> Result<Option<TeamFolder>, Box<dyn StdError + Send + Sync>> {
        Err("the directory is down".into())
    }
}

async fn teams(directory: &Path) -> Outcome {
    let changes = Arc::new(Mutex::new(Vec::new()));
    let homes = Homes::open(DirStore::open(directory)?).await?;
    let homes: Homes = homes.with_teams(OneTeam {
        changes: changes.clone(),
    });

    let write = json!({
        "action": "write",
        "team": "web",
        "path": "docs/a",
        "data": HELLO,
        "if": "absent",
    });
    let read = json!({ "action": "read", "team": "web", "path": "docs/a" });
    call(&homes, "ana", &write).await?;
    assert_eq!(*changes.lock().unwrap(), ["web docs/a"]);
    assert_eq!(call(&homes, "bo", &read).await?["data"], HELLO);
    assert_eq!(
        error_kind(call(&homes, "bo", &write).await),
        ErrorKind::Denied
    );
    assert_eq!(
        error_kind(call(&homes, "cy", &read).await),
        ErrorKind::Denied
    );

    let index_put = json!({
        "action": "index-put",
        "team": "web",
        "name": "words/manifest.json",
        "data": HELLO,
        "if": "absent",
    });
    call(&homes, "ana", &index_put).await?;

    let failing = homes.with_teams(FailingTeams);
    assert_eq!(
        error_kind(call(&failing, "ana", &read).await),
        ErrorKind::Failed
    );
    Ok(())
}

/// Only constructs the buckets, since opening one needs a server. Nothing is sent: the credential
/// is not due for a refresh for decades.
fn buckets(directory: &Path) -> Outcome {
    let url = "https://storage.example.com/homes";
    let fields = json!({
        "token": "dummy-access-token",
        "expires": 4_900_000_000_u64,
        "refresh_url": "https://auth.example.com/token",
        "refresh_token": "dummy-refresh-token",
        "headroom_bytes": 1024,
    });
    let secret: StoreSecret = serde_json::from_value(fields.clone())?;
    assert_eq!(serde_json::to_value(&secret)?, fields);

    let ca_file = sample("ca.pem");
    let secret_file = directory.join("credential.json");
    fs::write(&secret_file, fields.to_string())?;
    let in_memory: Held = Held::new(secret, None)?;
    let in_file: Held = Held::from_file(&secret_file, Some(&ca_file))?;

    let azure: Bucket = Bucket::azure(url, in_memory, None)?;
    let gcs: Bucket = Bucket::gcs(url, in_file, Some(&ca_file))?;
    let s3: Bucket = Bucket::s3(url, "us-east-1", &sample("s3-keys.json"), None)?;

    let _: Storage = azure.into();
    let _: Crypt = Crypt::new(gcs, "dummy-password", None)?;
    // The future is never polled, so this only checks its type.
    drop(send(Homes::open(s3)));
    Ok(())
}

async fn write_and_read(homes: &Homes) -> Outcome {
    let write = json!({ "action": "write", "path": "a", "data": HELLO, "if": "absent" });
    let written = call(homes, "ana", &write).await?;

    let read = call(homes, "ana", &json!({ "action": "read", "path": "a" })).await?;
    assert_eq!(
        read,
        json!({ "version": written["version"], "data": HELLO })
    );
    Ok(())
}

async fn call(homes: &Homes, person: &str, request: &Value) -> alcove::Result<Value> {
    let request: Vec<u8> = request.to_string().into_bytes();
    let response: Vec<u8> = send(bridge::serve(homes, person, request)).await?;
    Ok(serde_json::from_slice(&response).expect("a response is JSON"))
}
