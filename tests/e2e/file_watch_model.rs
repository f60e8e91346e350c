//! A client that only follows the batches ends up with the tree that is on the disk.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use crate::support::*;

/// Each path with its content; None for a directory.
type Tree = BTreeMap<String, Option<String>>;

fn on_disk(root: &Path, folder: &str, tree: &mut Tree) {
    for entry in fs::read_dir(root.join(folder)).unwrap().flatten() {
        let path = format!("{folder}{}", entry.file_name().display());
        if entry.path().is_dir() {
            on_disk(root, &format!("{path}/"), tree);
        }
        tree.insert(path, fs::read_to_string(entry.path()).ok());
    }
}

/// Many of these fail, as a rename onto a full directory does, which is as good as any change.
fn change_at_random(root: &Path, random: &mut fastrand::Rng) {
    let mut place = || {
        (0..random.usize(1..=3)).fold(root.to_owned(), |path, _| {
            path.join(["a", "b", "c"][random.usize(..3)])
        })
    };
    let (path, other) = (place(), place());
    let _ = match random.u8(..8) {
        0 | 1 => fs::create_dir_all(path),
        2 | 3 => fs::write(path, random.u32(..).to_string()),
        4 => fs::remove_file(path),
        5 => fs::remove_dir_all(path),
        _ => fs::rename(path, other),
    };
}

#[tokio::test]
async fn following_the_batches_gives_the_tree_on_the_disk() {
    let daemon = Daemon::start("limits.watch_window = '5ms'");
    let client = daemon.operator().await;
    for seed in 0..8 {
        let (root, mut random) = (
            daemon.path(&seed.to_string()),
            fastrand::Rng::with_seed(seed),
        );
        fs::create_dir(&root).unwrap();
        let (mut watch, mut followed) = (
            client.watch(&daemon.uri(&seed.to_string())).await,
            Tree::new(),
        );
        for round in 0..12 {
            for _ in 0..random.usize(1..40) {
                change_at_random(&root, &mut random);
                std::thread::sleep(Duration::from_micros(random.u64(..600)));
            }
            let mark = format!("mark{round}");
            fs::write(root.join(&mark), "").unwrap();
            for change in watch.until(&[&format!("added {mark}")]).await {
                let (kind, path) = change.split_once(' ').unwrap();
                assert_ne!(
                    path, ".",
                    "seed {seed}: every change should have been named"
                );
                if kind == "deleted" {
                    followed.retain(|known, _| !Path::new(known).starts_with(path));
                } else {
                    followed.insert(path.to_owned(), fs::read_to_string(root.join(path)).ok());
                }
            }
            let mut real = Tree::new();
            on_disk(&root, "", &mut real);
            assert_eq!(followed, real, "seed {seed}, round {round}");
        }
    }
}
