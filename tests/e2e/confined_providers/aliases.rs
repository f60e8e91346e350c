//! Links, queries and other spellings, on `zip:` and on the guest in `tests/guests/rogue/aliases`.

use std::io::{Cursor, Write};
use std::time::Duration;

use zip::write::SimpleFileOptions;

use super::*;

/// Starts a daemon whose `alias:` has these files, besides `work/f`, `work/.env` and `out/secret`.
/// Returns it with its operator and an agent in `work`.
async fn start(files: &[(&str, &str)]) -> (Daemon, Client, Client) {
    let source = guest("rogue_aliases");
    let daemon = Daemon::start(&format!("plugins = [{{ source = {source:?} }}]"));
    let operator = daemon.operator().await;

    let usual = [("work/f", "f"), ("work/.env", "key"), ("out/secret", "key")];
    for (path, content) in usual.iter().chain(files) {
        operator.write(&uri(path), content).await.unwrap();
    }
    let agent = agent_in_work(&daemon, "alias").await;
    (daemon, operator, agent)
}

fn uri(path: &str) -> String {
    format!("alias:///{path}")
}

#[tokio::test]
async fn a_query_is_refused_unless_the_whole_scheme_is_in_reach() {
    let (_daemon, operator, agent) = start(&[]).await;
    let with_query = uri("work/f?out/secret");

    assert_eq!(operator.read(&with_query).await.unwrap(), "key");
    refusal(agent.read(&with_query).await);
    refusal(agent.copy(&with_query, &uri("work/g")).await);
}

#[tokio::test]
async fn an_alias_works_only_if_it_stays_in_reach() {
    let links = [("work/in", "-> work/f"), ("work/out", "-> out/secret")];
    let (_daemon, operator, agent) = start(&links).await;

    assert_eq!(agent.read(&uri("work/in")).await.unwrap(), "f");
    assert_eq!(agent.read(&uri("work/F")).await.unwrap(), "f");
    for alias in [uri("work/out"), uri("work/.ENV")] {
        refusal(agent.read(&alias).await);
        refusal(agent.resolve(&alias).await);
        refusal(agent.write(&alias, "new").await);
        refusal(agent.create_watch(&alias, json!({})).await);
        refusal(agent.copy(&alias, &uri("work/g")).await);
        refusal(agent.rename(&uri("work/f"), &alias).await);
    }
    assert_eq!(operator.read(&uri("out/secret")).await.unwrap(), "key");
}

#[tokio::test]
async fn what_is_missing_behind_a_link_is_refused_in_the_same_words() {
    let links = [("work/out", "-> out"), ("work/dangling", "-> out/missing")];
    let (_daemon, operator, agent) = start(&links).await;

    let existing = refusal(agent.read(&uri("work/out/secret")).await);
    for missing in [uri("work/out/a/b"), uri("work/dangling")] {
        assert_eq!(refusal(agent.read(&missing).await), existing);
        refusal(agent.write(&missing, "new").await);
        refusal(agent.mkdir(&missing).await);
    }
    assert_eq!(operator.list(&uri("out")).await.unwrap(), ["secret"]);
    agent.write(&uri("work/a/b"), "new").await.unwrap();
}

#[tokio::test]
async fn a_link_that_leads_out_is_listed_bare_and_can_be_removed() {
    let (_daemon, operator, agent) = start(&[("work/out", "-> out/secret")]).await;

    assert_has(&entry_in_page(&agent, &uri("work"), "f").await, "size");
    let link = entry_in_page(&agent, &uri("work"), "out").await;
    assert!(!link.contains("size"), "{link}");

    agent.delete(&uri("work/out"), true).await.unwrap();
    assert_eq!(operator.list(&uri("out")).await.unwrap(), ["secret"]);
}

#[tokio::test]
async fn a_listing_through_an_alias_hides_what_the_real_folder_hides() {
    let files = [
        ("work/live/key", ""),
        ("work/live/a", ""),
        ("work/via", "-> work/live"),
    ];
    let (daemon, operator, _) = start(&files).await;
    let terms = json!({ "read": [uri("work")], "hide": ["live/key"] });
    let agent = daemon.narrowed(&operator, terms).await;

    assert_eq!(agent.list(&uri("work/via")).await.unwrap(), ["a"]);
    assert_eq!(pages(&agent, &uri("work/via"), 1).await, [["a"]]);
    assert!(agent.resolve(&uri("work/via")).await.unwrap()["etag"].is_null());
    assert!(
        !entry_in_page(&agent, &uri("work"), "via")
            .await
            .contains("key")
    );
}

#[tokio::test]
async fn a_folder_has_an_etag_only_where_nothing_could_be_hidden() {
    let (daemon, operator, hiding) = start(&[("work/d/.env", "")]).await;
    let plain = daemon
        .narrowed(&operator, json!({ "read": [uri("work")] }))
        .await;
    let etag =
        async |client: &Client, path| client.resolve(&uri(path)).await.unwrap()["etag"].take();

    assert_eq!(etag(&plain, "work/d").await, ".env");
    assert!(etag(&plain, "").await.is_null());
    assert!(etag(&hiding, "work/d").await.is_null());
    assert!(
        !entry_in_page(&hiding, &uri("work"), "d")
            .await
            .contains("etag")
    );
}

#[tokio::test]
async fn a_copy_leaves_out_the_links_that_lead_out() {
    let files = [
        ("work/d/a", "a"),
        ("work/d/out", "-> out"),
        ("work/d/gone", "-> out/missing"),
    ];
    let (_daemon, operator, agent) = start(&files).await;

    agent.copy(&uri("work/d"), &uri("work/e")).await.unwrap();

    assert_eq!(operator.list(&uri("work/e")).await.unwrap(), ["a"]);
}

#[tokio::test]
async fn a_copy_does_not_write_through_a_link_in_its_destination() {
    let files = [("work/d/x", "new"), ("work/e/x", "-> out/secret")];
    let (_daemon, operator, agent) = start(&files).await;

    refusal(agent.copy(&uri("work/d"), &uri("work/e")).await);

    assert_eq!(operator.read(&uri("out/secret")).await.unwrap(), "key");
}

#[tokio::test]
async fn a_copy_of_a_tree_that_links_to_itself_ends() {
    let (_daemon, _operator, agent) = start(&[("work/d/again", "-> work/d")]).await;

    let result = agent.copy(&uri("work/d"), &uri("work/e")).await;

    result.fails(FAILED, "folders deep");
}

#[tokio::test]
async fn a_transfer_does_not_replace_a_tree_that_holds_something_hidden() {
    let (_daemon, operator, agent) = start(&[("work/d/.env", "key")]).await;

    refusal(agent.rename(&uri("work/f"), &uri("work/d")).await);
    refusal(agent.copy(&uri("work/f"), &uri("work/d")).await);

    assert_eq!(operator.list(&uri("work/d")).await.unwrap(), [".env"]);
}

#[tokio::test]
async fn what_is_made_while_a_tree_is_judged_is_not_deleted_with_it() {
    let (_daemon, operator, agent) = start(&[("work/slow/a", "")]).await;
    let folder = uri("work/slow");
    let hidden = uri("work/slow/.env");
    // The outcome must be the same in any order. The pause only aims at the slow listing.
    let make_hidden = async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        operator.mkdir(&hidden).await
    };

    let (_deleted_or_refused, made) = tokio::join!(agent.delete(&folder, true), make_hidden);

    made.unwrap();
    operator.resolve(&hidden).await.unwrap();
}

#[tokio::test]
async fn a_watch_is_told_of_no_hidden_change_by_way_of_a_link_or_a_folder() {
    let files = [
        ("work/d/.env", ""),
        ("work/d/a", ""),
        ("work/out", "-> out/secret"),
    ];
    let (_daemon, operator, agent) = start(&files).await;
    let mut watch = agent.watch(&uri("work")).await;

    for path in ["work/d/.env", "out/secret", "work/d/a"] {
        operator.write(&uri(path), "new").await.unwrap();
    }

    assert_eq!(watch.until(&["updated d/a"]).await, ["updated d/a"]);
}

/// Returns an archive whose one member is `m`.
fn archive() -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("m", SimpleFileOptions::default()).unwrap();
    zip.write_all(b"member").unwrap();
    zip.finish().unwrap().into_inner()
}

#[tokio::test]
async fn a_link_in_the_mount_of_archives_does_not_lead_out() {
    let daemon = Daemon::start(
        "[[plugins]]
         source = 'builtin:zip'
         allow.dirs = [{ host = '$WORK', guest = '/archives' }]",
    );
    daemon.put("work/a.zip", archive());
    daemon.put("out/b.zip", archive());
    daemon.link("work/in.zip", "a.zip");
    daemon.link("work/out.zip", "../out/b.zip");
    daemon.link("work/folder", "../out");
    daemon.link("work/gone.zip", "../out/missing.zip");
    let operator = daemon.operator().await;
    let terms = json!({ "read": ["zip:///work"] });
    let agent = daemon.narrowed(&operator, terms).await;

    assert_eq!(agent.read("zip:///work/in.zip/m").await.unwrap(), "member");
    operator.read("zip:///work/out.zip/m").await.unwrap();
    for path in [
        "out.zip/m",
        "out.zip/missing",
        "folder/b.zip/m",
        "gone.zip/m",
    ] {
        refusal(agent.read(&format!("zip:///work/{path}")).await);
    }
    refusal(agent.list("zip:///work/out.zip").await);
}
