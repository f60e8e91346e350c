//! Search in providers: those with a search of their own, and those that know nothing of it.

use super::*;

async fn start_with_index(index: &str) -> (Daemon, Client) {
    let source = guest("rogue_aliases");
    let daemon = Daemon::start(&format!("plugins = [{{ source = {source:?} }}]"));
    let operator = daemon.operator().await;
    for (path, text) in [
        ("work/listed", "needle"),
        ("work/unlisted", "needle"),
        ("work/stale", "nothing"),
        ("work/sub/deep.md", "needle"),
        ("work/.env", "needle"),
        ("work/out", "-> secret"),
        ("secret", "needle"),
        ("index", index),
    ] {
        let uri = format!("alias:///{path}");
        operator.write(&uri, text).await.unwrap();
    }
    (daemon, operator)
}

#[tokio::test]
async fn only_the_files_that_a_provider_names_are_read_and_each_once() {
    let (_daemon, operator) = start_with_index("listed\nstale\ngone\nsub/deep.md\nlisted").await;

    let found = operator.grep("needle", "alias:///work").await;
    assert_eq!(found, ["listed:1:needle", "sub/deep.md:1:needle"]);

    let query = text_query("needle", "alias:///work");
    let filtered = operator.search(with_target(query, json!({ "includes": ["*.md"] })));
    assert_eq!(filtered.await.unwrap().results.len(), 1);
}

#[tokio::test]
async fn the_tree_is_walked_for_a_query_that_it_refuses_and_when_nothing_is_to_be_skipped() {
    let (_daemon, operator) = start_with_index("listed").await;
    let count = async |query| operator.search(query).await.unwrap().results.len();
    let query = |text| {
        merged(
            text_query(text, "alias:///work"),
            json!({ "isRegex": true }),
        )
    };

    assert_eq!(count(query("needle")).await, 1);
    assert_eq!(count(query("ne+dle")).await, 4);
    let everything = with_target(query("needle"), json!({ "includeIgnored": true }));
    assert_eq!(count(everything).await, 4);
}

#[tokio::test]
async fn what_it_names_out_of_reach_leaves_no_trace() {
    let (daemon, operator) = start_with_index(".env\nout\n../secret\n/secret\nlisted").await;
    let terms = json!({ "read": ["alias:///work"], "hide": ["**/.env"] });
    let agent = daemon.narrowed(&operator, terms).await;

    let searched = agent.search(text_query("needle", "alias:///work")).await;

    let searched = searched.unwrap();
    assert_eq!(searched.lines("alias:///work"), ["listed:1:needle"]);
    assert!(searched.problems.is_empty());
    assert_eq!(searched.end["totals"]["files"], 1);
    daemon.wait_for_log("which no URI can name").await;
}

#[tokio::test]
async fn a_search_that_would_never_end_is_named_and_keeps_what_it_found() {
    let (_daemon, operator) = start_with_index("listed\nstale\n!repeat").await;

    let searched = operator.search(text_query("needle", "alias:///work")).await;

    let searched = searched.unwrap();
    assert_eq!(searched.results.len(), 1);
    assert_has(&searched.problems[0].to_string(), "followed by itself");
}

#[tokio::test]
async fn records_are_searched_under_their_own_uris() {
    let users = json!({ "users": [{ "id": "ana" }], "roles": { "finder": ["mem:read"] } });
    let daemon = Daemon::with_users(users, "");

    let query = text_query("mem:read", "role://");
    let searched = daemon.operator().await.search(query).await.unwrap();

    let uris = searched.results.iter().map(|found| &found["resource"]);
    assert!(
        uris.collect::<Vec<_>>().contains(&&json!("role://finder")),
        "{searched:?}"
    );
}
