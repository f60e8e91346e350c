//! Calls that run while the tree changes under them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::*;

/// The fewest times that each race is run.
const ROUNDS: usize = 50;

/// A thread that keeps exchanging two names, until this is dropped.
struct Swapper {
    is_stopped: Arc<AtomicBool>,
    thread: Option<thread::JoinHandle<()>>,
}

impl Swapper {
    fn start(one: PathBuf, other: PathBuf) -> Self {
        let is_stopped = Arc::<AtomicBool>::default();
        let flag = is_stopped.clone();
        let thread = thread::spawn(move || {
            while !flag.load(Ordering::Relaxed) {
                // It fails while a call has removed one of the names.
                let _ = renameat_with(CWD, &one, CWD, &other, RenameFlags::EXCHANGE);
            }
        });
        Self {
            is_stopped,
            thread: Some(thread),
        }
    }
}

impl Drop for Swapper {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
        self.thread.take().unwrap().join().unwrap();
    }
}

/// Makes every kind of call through `repo/tree/d`, and returns all that they answered.
async fn call_through_swapped_folder(confined: &Confined, round: usize) -> String {
    let Confined { daemon, client, .. } = confined;
    let tree = daemon.uri("repo/tree");
    let folder = format!("{tree}/d");
    let file = format!("{folder}/secret");
    let page = json!({ "uri": folder, "_meta": { "alcove.page": {} } });
    let kept = |name| daemon.uri(&format!("repo/kept/{name}-{round}"));

    let answers = [
        client.write(&file, "plain").await,
        client.on("resourceRead", &file).await,
        client.on("resourceList", &folder).await,
        client.call("resourceList", page).await,
        client.resolve(&file).await,
        client.mkdir(&format!("{folder}/sub")).await,
        client.copy(&file, &kept("file")).await,
        client.copy(&tree, &kept("tree")).await,
        client.copy(&daemon.uri("repo/readme"), &file).await,
        client.rename(&file, &kept("moved")).await,
        client.delete(&file, false).await,
        client.delete(&format!("{folder}/sub"), true).await,
    ];
    format!("{answers:?}")
}

#[tokio::test]
async fn a_folder_that_is_swapped_for_a_link_shows_and_changes_nothing_outside() {
    for bound in BOUNDS {
        let confined = Confined::by(bound).await;
        let daemon = &confined.daemon;
        daemon.put("outside/sub/unlisted", SECRET);
        daemon.put("outside/unlisted", SECRET);
        daemon.put("repo/tree/d/secret", "plain");
        daemon.put("repo/kept/f", "");
        daemon.link("repo/spare", daemon.path("outside"));
        let before = tree_of(&daemon.path("outside"));

        let swapper = Swapper::start(daemon.path("repo/tree/d"), daemon.path("repo/spare"));
        let mut answers = String::new();
        let mut round = 0;
        while round < ROUNDS || !answers.contains(REFUSAL) || !answers.contains("plain") {
            answers += &call_through_swapped_folder(&confined, round).await;
            round += 1;
            assert!(round < 100 * ROUNDS, "the race had only one outcome");
        }
        drop(swapper);

        for word in [SECRET, "unlisted", "outside"] {
            assert!(!answers.contains(word), "{bound:?} was told of {word:?}");
        }
        assert!(!holds_secret(&daemon.path("repo")), "{bound:?}");
        assert_eq!(tree_of(&daemon.path("outside")), before, "{bound:?}");
    }
}

#[tokio::test]
async fn a_delete_of_a_tree_does_not_follow_a_link_that_is_swapped_in() {
    let Confined { daemon, client, .. } = Confined::agent(&["**/.env"]).await;
    let mut deleted = 0;

    for round in 0..ROUNDS {
        let tree = format!("repo/tree-{round}");
        let spare = format!("repo/spare-{round}");
        daemon.put(&format!("{tree}/d/secret"), "plain");
        daemon.link(&spare, daemon.path("outside"));

        let _swapper = Swapper::start(daemon.path(&tree).join("d"), daemon.path(&spare));
        let result = client.delete(&daemon.uri(&tree), true).await;
        deleted += usize::from(result.is_ok());
    }

    assert!(deleted > 0);
    assert_eq!(daemon.text("outside/secret"), SECRET);
}

#[tokio::test]
async fn a_move_and_a_write_do_not_together_make_a_hidden_name() {
    let confined = Confined::agent(&["*/git/hooks"]).await;
    let Confined { daemon, client, .. } = &confined;
    let other_connection = daemon.person(&confined.token).await;

    for round in 0..ROUNDS {
        // The check of these folders takes long enough for the other call to come between.
        for index in 0..20 {
            daemon.put(&format!("repo/{round}/plain/{index}/f"), "");
        }
        let plain = daemon.uri(&format!("repo/{round}/plain"));
        let git = daemon.uri(&format!("repo/{round}/git"));
        let hooks = format!("{plain}/hooks");

        let (moved, written) = tokio::join!(
            client.rename(&plain, &git),
            other_connection.write(&hooks, "planted"),
        );

        assert!(moved.is_ok() != written.is_ok(), "{moved:?} {written:?}");
        assert!(!daemon.has(&format!("repo/{round}/git/hooks")));
    }
}
