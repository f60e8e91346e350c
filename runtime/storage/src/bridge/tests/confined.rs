//! Pages and jobs of a caller from whom some files are hidden.

use std::fs;
use std::sync::Arc;

use alcove_core::access::{Caller, Narrowing, TokenScope};
use alcove_core::resource::{ErrorKind, PageRequest};

use super::*;
use crate::bridge::HomeAction;

/// Where the record of an interrupted job is put.
const RECORD: &str = "alcove-jobs/operator/interrupted";

/// The record of a copy of `a` to `b`, by a caller whose rules had to judge each member.
const CONFINED_COPY: &str = include_str!("../../../../../tests/samples/tokens/confined-job.json");

async fn homes_with(paths: impl IntoIterator<Item = impl AsRef<str>>) -> (TempDir, Homes) {
    let directory = tempfile::tempdir().unwrap();
    let store = DirStore::open(directory.path()).unwrap();
    let homes = Homes::open(store).await.unwrap();
    for path in paths {
        let file = directory.path().join("operator/home").join(path.as_ref());
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "x").unwrap();
    }
    (directory, homes)
}

/// Returns the operator's Home as a token that hides `*.key` lists it.
async fn listing_view(homes: &Homes) -> ScopedStore {
    let agent = Caller::operator().with_token(Arc::new(TokenScope {
        id: "1".into(),
        name: "agent".into(),
        narrowing: Narrowing::new(&[], &[], &["**/*.key".into()]).unwrap(),
        parent: None,
    }));
    let view = homes.for_caller(&agent, None, HomeAction::List);
    view.await.unwrap()
}

/// Leaves `record` as a killed daemon would, and returns the files once it has been taken over.
async fn files_after_recovery(paths: &[&str], record: String) -> Vec<String> {
    let (_directory, homes) = homes_with(paths).await;
    let storing = homes.backend.put(RECORD, record.into(), Condition::Any);
    storing.await.unwrap();
    for _ in 0..300 {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    assert!(homes.backend.head(RECORD).await.unwrap().is_none());

    let entries = home_of(&homes).list("", true).await.unwrap();
    let files = entries.into_iter().filter(|entry| entry.version.is_some());
    files.map(|file| file.path).collect()
}

#[tokio::test]
async fn every_page_but_the_last_is_full_and_none_is_empty() {
    let visible = (0..12).map(|index| format!("d/{index:02}"));
    let hidden = (0..300).map(|index| format!("d/{index}.key"));
    let (_directory, homes) = homes_with(visible.clone().chain(hidden)).await;
    let view = listing_view(&homes).await;

    for limit in [1, 4, 5, 12, 100] {
        let mut paths = Vec::new();
        let mut cursor = None;
        loop {
            let request = PageRequest { cursor, limit };
            let page = view.list_page("d", request).await.unwrap();
            assert_eq!(page.entries.len(), limit.min(12 - paths.len()));
            paths.extend(page.entries.into_iter().map(|entry| entry.path));

            cursor = page.next;
            assert_eq!(cursor.is_none(), paths.len() == 12);
            if cursor.is_none() {
                break;
            }
        }
        paths.sort();
        assert_eq!(paths, Vec::from_iter(visible.clone()));
    }
}

#[tokio::test]
async fn where_a_name_could_be_hidden_only_a_sealed_cursor_is_taken() {
    let (_directory, homes) = homes_with(["d/a", "d/b"]).await;
    let view = listing_view(&homes).await;
    let first = PageRequest {
        cursor: None,
        limit: 1,
    };
    let sealed = view.list_page("d", first).await.unwrap().next.unwrap();

    let cut_short = &sealed[..sealed.len() - 4];
    for cursor in ["s:0", "x:", "x:AAAA", cut_short] {
        let request = PageRequest::at(Some(cursor.into()));
        let error = view.list_page("d", request).await.err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Invalid, "{cursor}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_recovery_undoes_a_confined_copy() {
    let paths = ["a/1", "a/2", "a/x.key", "b/1"];
    let files = files_after_recovery(&paths, CONFINED_COPY.into()).await;
    assert_eq!(files, paths[..3]);
}

#[tokio::test(start_paused = true)]
async fn a_recovery_finishes_a_confined_move_only_for_what_was_copied() {
    let record = CONFINED_COPY
        .replace(r#""copy""#, r#""move""#)
        .replace("copying", "removing");
    let files = files_after_recovery(&["a/2", "a/x.key", "b/1", "b/2"], record).await;
    assert_eq!(files, ["a/x.key", "b/1", "b/2"]);
}

#[tokio::test(start_paused = true)]
async fn a_recovery_stops_a_confined_delete() {
    let record = CONFINED_COPY
        .replace(r#""copy""#, r#""delete""#)
        .replace("copying", "removing");
    let paths = ["a/2", "a/x.key"];
    assert_eq!(files_after_recovery(&paths, record).await, paths);
}
