//! A model test of the watch on `file:`. After random changes, a client that only applies the
//! batches it receives must end up with the tree that is on the disk.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::support::*;

/// Maps each relative path to its content, which is `None` for a directory.
type Tree = BTreeMap<String, Option<String>>;

/// Adds all that is under `folder` on the disk to `tree`. The folder is relative to `root`, and is
/// either empty or ends in `/`.
fn read_tree(root: &Path, folder: &str, tree: &mut Tree) {
    for entry in fs::read_dir(root.join(folder)).unwrap().flatten() {
        let path = format!("{folder}{}", entry.file_name().display());
        if entry.path().is_dir() {
            read_tree(root, &format!("{path}/"), tree);
        }
        tree.insert(path, fs::read_to_string(entry.path()).ok());
    }
}

/// Returns a path one to three levels below `root`. There are few names, so that changes often
/// meet.
fn random_path(root: &Path, random: &mut fastrand::Rng) -> PathBuf {
    let mut path = root.to_owned();
    for _ in 0..random.usize(1..=3) {
        path.push(["a", "b", "c"][random.usize(..3)]);
    }
    path
}

/// Attempts one random change under `root`. Many attempts fail, such as a rename onto a directory
/// that is not empty, and those test the watch as well as any other.
fn change_at_random(root: &Path, random: &mut fastrand::Rng) {
    let path = random_path(root, random);
    let destination = random_path(root, random);

    let _ = match random.u8(..8) {
        0 | 1 => fs::create_dir_all(path),
        2 | 3 => fs::write(path, random.u32(..).to_string()),
        4 => fs::remove_file(path),
        5 => fs::remove_dir_all(path),
        _ => fs::rename(path, destination),
    };
}

#[tokio::test]
async fn following_the_batches_gives_the_tree_on_the_disk() {
    const SEEDS: u64 = 8;
    const ROUNDS_PER_SEED: usize = 12;

    let daemon = Daemon::start("limits.watch_window = '5ms'");
    let client = daemon.operator().await;

    for seed in 0..SEEDS {
        let mut random = fastrand::Rng::with_seed(seed);
        let root = daemon.path(&seed.to_string());
        fs::create_dir(&root).unwrap();
        let mut watch = client.watch(&daemon.uri(&seed.to_string())).await;
        let mut followed = Tree::new();

        for round in 0..ROUNDS_PER_SEED {
            for _ in 0..random.usize(1..40) {
                change_at_random(&root, &mut random);
                std::thread::sleep(Duration::from_micros(random.u64(..600)));
            }

            // Once the marker file is reported, so are all the changes before it.
            let marker = format!("mark{round}");
            fs::write(root.join(&marker), "").unwrap();
            let changes = watch.until(&[&format!("added {marker}")]).await;

            for change in changes {
                let (kind, path) = change.split_once(' ').unwrap();
                assert_ne!(
                    path, ".",
                    "seed {seed}: every change should have been named"
                );
                if kind == "deleted" {
                    followed.retain(|known, _| !Path::new(known).starts_with(path));
                } else {
                    let content = fs::read_to_string(root.join(path)).ok();
                    followed.insert(path.to_owned(), content);
                }
            }

            let mut on_disk = Tree::new();
            read_tree(&root, "", &mut on_disk);
            assert_eq!(followed, on_disk, "seed {seed}, round {round}");
        }
    }
}
