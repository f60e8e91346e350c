use std::fs;

pub use super::crypt::fuzz::crypt;
use super::{DirStore, Homes, serve};

/// A call a line. Each answer is JSON, and nothing is made outside the caller's own Home.
pub fn calls(input: &[u8]) {
    let scratch = tempfile::tempdir().unwrap();
    let store = scratch.path().join("store");
    let names = |directory| {
        fs::read_dir(directory)
            .unwrap()
            .map(|entry| entry.unwrap().file_name())
            .collect::<Vec<_>>()
    };
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap()
        .block_on(async {
            let homes = Homes::open(DirStore::open(&store).unwrap()).await.unwrap();
            let before = names(store.as_path());
            for call in input.split(|&byte| byte == b'\n').take(8) {
                if let Ok(answer) = serve(&homes, "ana", call.to_vec()).await {
                    serde_json::from_slice::<serde_json::Value>(&answer).unwrap();
                }
            }
            assert!(
                names(&store)
                    .iter()
                    .all(|name| name == "user-ana" || before.contains(name))
            );
            assert_eq!(names(scratch.path()), ["store"]);
        });
}
