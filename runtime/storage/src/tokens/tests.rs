//! Tests of the store, on real files where a file matters.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Issued, Terms, Tokens};
use crate::access::{TokenHash, Who};

/// A tokens file in a directory of its own.
struct Disk(TempDir);

impl Disk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("tokens.json")
    }

    fn open(&self) -> Arc<Tokens> {
        Tokens::new(Some(self.path()), None)
    }

    fn json(&self) -> Value {
        serde_json::from_slice(&fs::read(self.path()).unwrap()).unwrap()
    }

    fn edit(&self, change: impl FnOnce(&mut Value)) {
        let mut file = self.json();
        change(&mut file);
        fs::write(self.path(), file.to_string()).unwrap();
    }
}

fn person(id: &str) -> Who {
    Who::Person {
        id: id.into(),
        token: Some(TokenHash::of(id)),
    }
}

async fn create(tokens: &Arc<Tokens>, who: &Who) -> Result<Issued> {
    tokens.create(who, None, None, Terms::default()).await
}

/// Makes tokens until one is refused, and returns their number and the refusal.
async fn fill(tokens: &Arc<Tokens>, who: &Who, terms: &Terms) -> (usize, String) {
    let mut count = 0;
    loop {
        match tokens.create(who, None, None, terms.clone()).await {
            Ok(_) => count += 1,
            Err(error) => return (count, error.to_string()),
        }
    }
}

#[tokio::test]
async fn a_token_that_fills_its_share_leaves_room_for_its_maker_and_for_others() {
    let tokens = Tokens::new(None, None);
    let agent = Who::Token(create(&tokens, &person("ana")).await.unwrap().token);

    let (by_agent, _) = fill(&tokens, &agent, &Terms::default()).await;
    let (by_ana, refusal) = fill(&tokens, &person("ana"), &Terms::default()).await;

    assert_eq!((by_agent, by_ana), (1024, 1023));
    assert!(refusal.contains("2048 tokens"), "{refusal}");
    create(&tokens, &person("bo")).await.unwrap();
}

#[tokio::test]
async fn deep_roots_count_for_the_memory_that_they_take() {
    let terms = Terms {
        read: vec![format!("file://{}", "/a".repeat(8000))],
        ..Terms::default()
    };
    let (count, refusal) = fill(&Tokens::new(None, None), &person("ana"), &terms).await;

    assert_eq!(count, 8);
    assert!(refusal.contains("16 MiB"), "{refusal}");
}

#[tokio::test]
async fn a_token_is_paid_for_by_its_maker() {
    let tokens = Tokens::new(None, None);
    let agent = Who::Token(create(&tokens, &person("ana")).await.unwrap().token);
    let child = Who::Token(create(&tokens, &agent).await.unwrap().token);

    assert_eq!(child.to_string(), person("ana").to_string());
}

#[tokio::test]
async fn the_next_change_prunes_what_has_expired() {
    let disk = Disk::new();
    let tokens = disk.open();
    let ttl = Some(Duration::from_secs(60));
    let brief = tokens.create(&Who::Operator, None, ttl, Terms::default());
    brief.await.unwrap();
    disk.edit(|file| file["tokens"][0]["expiresMs"] = 1.into());

    let kept = create(&tokens, &Who::Operator).await.unwrap();

    let file = disk.json();
    assert_eq!(file["tokens"].as_array().unwrap().len(), 1);
    assert_eq!(file["tokens"][0]["id"], kept.token.record().id);
}

#[tokio::test]
async fn two_processes_lose_none_of_each_others_tokens() {
    let disk = Disk::new();
    let create_many = async |tokens: Arc<Tokens>| {
        for _ in 0..10 {
            create(&tokens, &Who::Operator).await.unwrap();
        }
    };
    tokio::join!(create_many(disk.open()), create_many(disk.open()));

    assert_eq!(disk.open().list(&Who::Operator).await.unwrap().len(), 20);
}

#[tokio::test]
async fn a_file_that_an_editor_saved_with_a_bom_and_crlf_opens() {
    let disk = Disk::new();
    let issued = create(&disk.open(), &Who::Operator).await.unwrap();
    let text = format!("\u{feff}{:#}\n", disk.json()).replace('\n', "\r\n");
    fs::write(disk.path(), text).unwrap();

    assert!(disk.open().find(&issued.secret).await.unwrap().is_some());
}

#[tokio::test]
async fn what_this_version_cannot_honour_makes_the_file_unusable() {
    for (pointer, value, cause) in [
        ("/version", json!(2), "version 2"),
        ("/tokens/0/terms", json!({ "only": [] }), "unknown field"),
        ("/tokens/0/terms/hide", json!(["["]), "is not valid"),
        ("/tokens/0/maker", json!(null), "line 1"),
        ("/tokens/0/hash", json!("plain"), "sha256"),
        ("/tokens/0/name", json!("a\nb"), "one line"),
    ] {
        let disk = Disk::new();
        let tokens = disk.open();
        let issued = create(&tokens, &Who::Operator).await.unwrap();
        disk.edit(|file| *file.pointer_mut(pointer).unwrap() = value);

        let error = tokens.refresh().await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert!(issued.token.check().is_err());
    }
}

#[tokio::test]
async fn a_token_that_is_taken_out_of_the_file_ends_with_all_that_it_made() {
    let disk = Disk::new();
    let tokens = disk.open();
    let parent = create(&tokens, &Who::Operator).await.unwrap().token;
    let child = create(&tokens, &Who::Token(parent)).await.unwrap().token;
    let other = create(&tokens, &Who::Operator).await.unwrap().token;

    disk.edit(|file| drop(file["tokens"].as_array_mut().unwrap().remove(0)));
    tokens.refresh().await.unwrap();

    assert!(child.check().unwrap_err().to_string().contains("revoked"));
    other.check().unwrap();
}

#[tokio::test]
async fn a_token_that_could_not_be_saved_does_not_exist() {
    let disk = Disk::new();
    let tokens = disk.open();
    fs::create_dir(disk.path().with_added_extension("draft")).unwrap();

    assert!(create(&tokens, &Who::Operator).await.is_err());
    assert!(tokens.list(&Who::Operator).await.unwrap().is_empty());
}
