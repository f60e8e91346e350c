use std::path::Path;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use alcove_core::resource::ChangeKind;
use tokio::time::advance;

use super::memory::MAX_NODES;
use super::*;

const ROOT: INodeNo = INodeNo::ROOT;
const TICK: Duration = Duration::from_millis(1);

fn new_tree() -> (Tree, Receiver<Invalidation>) {
    let (kernel, invalidations) = Kernel::new();
    (Tree::new(kernel), invalidations)
}

/// Returns a question, and lets the time pass in which something can overtake its answer.
async fn ask() -> Question {
    advance(TICK).await;
    let asked = Instant::now();
    advance(TICK).await;
    Question {
        asked,
        lifetime: WATCHED_LIFETIME,
    }
}

fn file(etag: &str) -> Stat {
    let mut stat = Stat::of_kind(Kind::File);
    stat.etag = Some(etag.into());
    stat
}

fn listing(names: impl IntoIterator<Item = impl ToString>) -> Vec<Listed> {
    let entry = |name: String| Listed {
        name: name.into(),
        stat: file("1"),
        has_details: true,
    };
    names.into_iter().map(|it| entry(it.to_string())).collect()
}

/// Records an answer about the file `a`, and gives the kernel a reference to it.
fn look_up(tree: &mut Tree, etag: &str, question: Question) -> INodeNo {
    let recorded = tree.record(ROOT, OsStr::new("a"), Some(file(etag)), question);
    let ino = recorded.unwrap().unwrap();
    tree.node_mut(ino).unwrap().lookups += 1;
    ino
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_a_report_has_overtaken_is_not_kept() {
    let (mut tree, _invalidations) = new_tree();
    let question = ask().await;
    tree.doubt(Path::new("a"), ChangeKind::Updated);

    let ino = look_up(&mut tree, "1", question);
    assert!(!tree.node(ino).unwrap().is_fresh());
    look_up(&mut tree, "2", ask().await);
    assert!(tree.node(ino).unwrap().is_fresh());
}

#[tokio::test(start_paused = true)]
async fn a_listing_that_a_save_has_overtaken_leaves_the_file_alone() {
    let (mut tree, _invalidations) = new_tree();
    let ino = look_up(&mut tree, "1", ask().await);
    let question = ask().await;
    tree.record_own_change(ino, file("saved")).unwrap();
    tree.record_listing(ROOT, listing(["a"]), question).unwrap();

    let node = tree.node(ino).unwrap();
    assert_eq!(node.stat.etag.as_deref(), Some("saved"));
    assert_eq!(node.generation, 0);
}

#[tokio::test(start_paused = true)]
async fn only_another_version_costs_the_kernel_its_pages() {
    let (mut tree, _invalidations) = new_tree();
    let ino = look_up(&mut tree, "1", ask().await);
    tree.node_mut(ino).unwrap().is_cached = true;

    look_up(&mut tree, "1", ask().await);
    assert!(tree.node(ino).unwrap().is_cached);
    look_up(&mut tree, "2", ask().await);
    assert!(!tree.node(ino).unwrap().is_cached);
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_reports_sends_the_kernel_no_more_than_one() {
    let (mut tree, invalidations) = new_tree();
    look_up(&mut tree, "1", ask().await);
    tree.doubt(Path::new("a"), ChangeKind::Updated);
    assert!(invalidations.try_iter().count() > 0);

    for _ in 0..100 {
        tree.doubt(Path::new("a"), ChangeKind::Updated);
        tree.doubt(Path::new(""), ChangeKind::Updated);
    }
    assert_eq!(invalidations.try_iter().count(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_entry_keeps_its_offset_when_others_come_and_go() {
    let (mut tree, _invalidations) = new_tree();
    let offset_of_a = |tree: &Tree| {
        let ino = tree.child(ROOT, OsStr::new("a")).unwrap();
        let children = &tree.directory(ROOT).unwrap().children;
        *children.iter().find(|(_, it)| **it == ino).unwrap().0
    };
    tree.record_listing(ROOT, listing(["a", "b", "c"]), ask().await)
        .unwrap();
    let before = offset_of_a(&tree);
    tree.record_listing(ROOT, listing(["d", "e", "f", "a"]), ask().await)
        .unwrap();

    assert_eq!(offset_of_a(&tree), before);
}

#[tokio::test(start_paused = true)]
async fn a_tree_that_is_too_large_drops_what_has_expired() {
    let (mut tree, invalidations) = new_tree();
    let in_kernel = look_up(&mut tree, "1", ask().await);
    let names = (0..MAX_NODES).map(|it| it.to_string()).chain(["a".into()]);
    tree.record_listing(ROOT, listing(names), ask().await)
        .unwrap();
    tree.trim();
    assert!(tree.nodes.len() > MAX_NODES);

    advance(WATCHED_LIFETIME).await;
    tree.trim();
    let mut sent = invalidations.try_iter();
    assert!(sent.any(|it| matches!(it, Invalidation::Eviction(ROOT, name) if name == "a")));
    tree.forget(in_kernel, 1);
    assert_eq!(tree.nodes.len(), 1);
}
