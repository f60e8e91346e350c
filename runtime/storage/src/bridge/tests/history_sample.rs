//! Tests that the frozen sample of a history opens. A config keeps a history for a year at most, so
//! no daemon could be asked for the sample's versions once they are older than that.

use std::process::Command;
use std::time::Duration;

use alcove_core::units::Size;
use jiff::Timestamp;
use tempfile::TempDir;

use super::{QUOTA, content};
use crate::bridge::history::End;
use crate::bridge::scoped::{Restore, Target, Version};
use crate::bridge::{DirStore, Homes, Owner, ScopedStore};

const SAMPLE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../tests/samples/history-1/homes.tar"
);

/// A time after Ana's own changes, and before her agent's.
const BEFORE_THE_AGENT: &str = "2027-01-01T07:02:03.971657Z";

async fn anas_home() -> (TempDir, ScopedStore) {
    let directory = tempfile::tempdir().unwrap();
    let mut tar = Command::new("tar");
    tar.args(["--xattrs", "--touch", "-xf", SAMPLE]);
    assert!(tar.current_dir(&directory).status().unwrap().success());

    let store = DirStore::open(directory.path().join("homes")).unwrap();
    let homes = Homes::open(store).await.unwrap();
    let homes = homes.with_history(Duration::MAX).await.unwrap();
    let ana = Owner::Person("ana".to_owned());
    (directory, homes.home(ana, Size(QUOTA as u64)))
}

#[tokio::test]
async fn each_version_has_its_end_its_authors_and_its_content() {
    let (_directory, home) = anas_home().await;

    let versions = home.versions("notes/a.md", None, 10).await.unwrap();
    let [Version::Old(second), Version::Old(first)] = &versions[..] else {
        panic!("there are {} versions", versions.len());
    };
    assert_eq!((first.end, second.end), (End::Replaced, End::Deleted));
    assert_eq!(second.ended_by.to_string(), "user:ana+agent");
    let origin = first.origin.as_ref().unwrap();
    assert!(origin.is_new && origin.author.to_string() == "user:ana");

    let old = home.read_version("notes/a.md", "1798786923949143").await;
    assert_eq!(old.unwrap().data, b"one\n");
}

#[tokio::test]
async fn a_restore_undoes_the_move_and_the_delete() {
    let (_directory, home) = anas_home().await;
    let restore = Restore {
        reader: home.clone(),
        lister: Ok(home.clone()),
        writer: Ok(home.clone()),
        remover: Ok(home.clone()),
    };
    let time: Timestamp = BEFORE_THE_AGENT.parse().unwrap();

    let restored = restore.run(String::new(), Target::At(time.into())).await;

    assert_eq!(restored.unwrap().missing, 0);
    assert_eq!(content(&home, "notes/a.md").await, b"two\n");
    assert_eq!(content(&home, "notes/b.md").await, b"b\n");
    assert!(home.stat("notes/empty").await.is_ok());
    assert!(home.stat("c.md").await.is_err());
}
