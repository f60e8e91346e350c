//! Tests of the order, the pauses and the pieces of a search, on a tree in memory.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{
    ByteStream, DetailedEntry, Error, Kind, Limits, Metadata, Page, Result, Uri,
};
use alcove_core::sync::{Budget, Reserved};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::*;

/// One folder of files of unknown size. A file whose name ends in `slow` takes a minute to open.
#[derive(Default)]
struct Files {
    contents: BTreeMap<String, Vec<u8>>,
    opened: Mutex<Vec<String>>,
}

#[async_trait]
impl Tree for Files {
    async fn resolve(&self, uri: &Uri) -> Result<Metadata> {
        Ok(Metadata::new(uri.to_string(), Kind::Directory))
    }

    async fn list_page(&self, _: &Uri, _: Option<String>) -> Result<Reserved<Page>> {
        let names = self.contents.keys().rev();
        let entries = names.map(|name| DetailedEntry::new(name.clone(), Kind::File));
        Ok(Reserved {
            value: Page::new(entries.collect(), None),
            ..Reserved::default()
        })
    }

    async fn read(&self, _: &Uri) -> Result<Reserved<Vec<u8>>> {
        Err(Error::failed("no size is known, so no file is small"))
    }

    fn concurrent_reads(&self) -> usize {
        1
    }

    async fn open(&self, uri: &Uri) -> Result<ByteStream> {
        let name = String::from_utf8_lossy(uri.names().last().unwrap()).into_owned();
        self.opened.lock().push(name.clone());
        if name.ends_with("slow") {
            sleep(Duration::from_secs(60)).await;
        }
        // An odd size cuts lines, characters and the units of UTF-16.
        let chunks = self.contents[&name].chunks(10_007);
        let chunks: Vec<_> = chunks.map(|it| Ok(Bytes::copy_from_slice(it))).collect();
        Ok(stream::iter(chunks).boxed())
    }
}

fn tree_of(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Arc<Files> {
    Arc::new(Files {
        contents: files.into_iter().collect(),
        ..Files::default()
    })
}

fn with_one_match(names: &[&str]) -> Arc<Files> {
    tree_of(
        names
            .iter()
            .map(|name| (name.to_string(), b"needle".into())),
    )
}

async fn begin(tree: &Arc<Files>, query: Query) -> Search {
    let limits = Limits::default();
    let budget = Budget::for_operator_alone(&limits).for_connection("");
    let bounds = Bounds::new(&limits, budget, Bounds::threads(), "");
    let query = Query {
        text: "needle".to_owned(),
        targets: vec![Target::new(TargetKind::FileText, "x:///")],
        ..query
    };
    Search::begin(tree.clone(), bounds, query).await.unwrap()
}

/// Returns all batches as one.
async fn read_all(mut search: Search) -> Batch {
    let mut all = Batch::default();
    while all.end.is_none() {
        let batch = search.next_batch().await.unwrap();
        all.results.extend(batch.results);
        all.problems.extend(batch.problems);
        all.end = batch.end;
    }
    all
}

fn resources(batch: &Batch) -> Vec<&str> {
    batch.results.iter().map(|it| &*it.resource).collect()
}

#[tokio::test(start_paused = true)]
async fn results_wait_for_an_earlier_file_that_is_slow() {
    let tree = with_one_match(&["a", "b-slow", "c"]);

    let all = read_all(begin(&tree, Query::default()).await).await;

    assert_eq!(resources(&all), ["x:///a", "x:///b-slow", "x:///c"]);
    assert_eq!(all.end.unwrap().status, Status::Exhausted);
}

#[tokio::test(start_paused = true)]
async fn at_its_time_limit_a_search_ends_with_what_it_has() {
    let tree = with_one_match(&["a", "b-slow"]);
    let query = Query {
        timeout_ms: Some(5000),
        ..Query::default()
    };

    let all = read_all(begin(&tree, query).await).await;

    assert_eq!(resources(&all), ["x:///a"]);
    assert_eq!(all.end.unwrap().reason.unwrap(), "it ran for 5s");
}

#[tokio::test(start_paused = true)]
async fn a_search_that_is_not_read_neither_runs_on_nor_runs_out_of_time() {
    let content = "needle\n".repeat(3000);
    let tree = tree_of((0..100).map(|number| (number.to_string(), content.clone().into())));
    let mut search = begin(&tree, Query::default()).await;

    let first = search.next_batch().await.unwrap();
    sleep(Duration::from_secs(3600)).await;
    assert!(tree.opened.lock().len() < 50);

    let rest = read_all(search).await;
    assert_eq!(first.results.len() + rest.results.len(), 300_000);
}

#[tokio::test]
async fn a_file_that_turns_binary_after_a_match_is_named() {
    let content = format!("needle\n{}\0", "text\n".repeat(100_000));
    let tree = tree_of([("a".to_owned(), content.into())]);

    let all = read_all(begin(&tree, Query::default()).await).await;

    assert_eq!(all.results.len(), 1);
    assert!(all.problems[0].message.contains("turns binary"));
}

#[tokio::test]
async fn lines_and_their_context_do_not_depend_on_where_a_file_is_cut() {
    let mut random = fastrand::Rng::with_seed(17);
    for round in 0..12 {
        let rarity = [2, 40, 900][round % 3];
        let lines: Vec<_> = (0..4000)
            .map(|_| {
                let word = if random.usize(..rarity) == 0 {
                    "needle"
                } else {
                    ""
                };
                let length = if random.usize(..800) == 0 {
                    20_000
                } else {
                    random.usize(..80)
                };
                "é".repeat(length) + word
            })
            .collect();
        let text = format!("\u{feff}{}\n", lines.join(["\n", "\r\n"][round % 2]));
        let content = match round % 4 {
            3 => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text.into_bytes(),
        };
        let context_lines = random.usize(..4);

        let is_match = |index: usize| lines[index].ends_with("needle");
        let is_near_match = |index: &usize| {
            let last = (index + context_lines).min(lines.len() - 1);
            (index.saturating_sub(context_lines)..=last).any(is_match)
        };
        let expected = (0..lines.len()).filter(is_near_match);
        let expected = expected.map(|it| (it as u64 + 1, is_match(it), lines[it].clone()));

        let query = Query {
            context_lines,
            ..Query::default()
        };
        let all = read_all(begin(&tree_of([("a".to_owned(), content)]), query).await).await;
        let found = all.results.into_iter();
        let found = found.map(|it| (it.line_number(), it.kind == FoundKind::Match, it.text));
        assert!(found.eq(expected), "round {round}");
    }
}
