//! A listing, a page and a resolve tell nothing of what is out of reach.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// Returns the pages of a listing, each as its entries.
async fn pages(client: &Client, uri: &str, limit: usize) -> Vec<Vec<Value>> {
    let mut request = json!({ "limit": limit });
    let mut pages = Vec::new();
    loop {
        let params = json!({ "uri": uri, "_meta": { "alcove.page": request } });
        let page = client.call("resourceList", params).await.unwrap();
        pages.push(page["entries"].as_array().unwrap().clone());
        request["cursor"] = page["_meta"]["alcove.next"].clone();
        if request["cursor"].is_null() {
            return pages;
        }
    }
}

async fn entry(client: &Client, folder: &str, name: &str) -> Value {
    let mut entries = pages(client, folder, 100).await.concat().into_iter();
    entries.find(|entry| entry["name"] == name).unwrap()
}

#[tokio::test]
async fn a_folder_behind_a_link_is_filtered_by_its_real_path() {
    let Confined { daemon, client, .. } = Confined::agent(&["config/key*"]).await;
    daemon.put("repo/config/plain", "");
    for index in 0..20 {
        daemon.put(&format!("repo/config/key{index}"), SECRET);
    }
    let link = daemon.link("repo/link", "config");

    assert_eq!(client.list(&link).await.unwrap(), ["plain"]);
    let pages = pages(&client, &link, 1).await;
    assert_eq!((pages.len(), &pages[0][0]["name"]), (1, &json!("plain")));
}

#[tokio::test]
async fn a_folder_that_could_hide_something_has_no_facts_behind_a_link_either() {
    let Confined { daemon, client, .. } = Confined::agent(&["config/key"]).await;
    daemon.put("repo/config/plain", "");
    daemon.put("repo/src/plain", "");
    let repo = daemon.uri("repo");

    for (target, has_facts) in [("config", false), ("src", true)] {
        let link = daemon.link(&format!("repo/to-{target}"), target);

        let resolved = client.resolve(&link).await.unwrap();
        assert_eq!(resolved.get("mtime").is_some(), has_facts, "{resolved}");
    }
    let bare = json!({ "name": "to-config", "type": "directory", "link": true });
    assert_eq!(entry(&client, &repo, "to-config").await, bare);
}

#[tokio::test]
async fn a_link_out_of_reach_is_listed_as_a_dangling_one_is() {
    for bound in BOUNDS {
        let Confined { daemon, client, .. } = Confined::by(bound).await;
        let repo = daemon.uri("repo");
        daemon.link("repo/file", "../outside/secret");
        daemon.link("repo/folder", "../outside");

        let names = client.list(&repo).await.unwrap();
        assert_eq!(names, ["file", "folder", "readme"]);
        for name in ["file", "folder"] {
            let dangling = json!({ "name": name, "type": "file", "link": true });
            assert_eq!(entry(&client, &repo, name).await, dangling);
        }
    }
}

#[tokio::test]
async fn a_link_to_a_folder_above_the_root_lists_only_the_way_down() {
    for bound in BOUNDS {
        let Confined { daemon, client, .. } = Confined::by(bound).await;
        let link = daemon.link("repo/up", "..");

        assert_eq!(client.list(&link).await.unwrap(), ["repo/"]);
        assert_eq!(client.resolve(&link).await.unwrap().get("mtime"), None);
        let watch = client.create_watch(&link, json!({})).await;
        watch.fails(DENIED, REFUSAL);
        let copy = client.copy(&link, &daemon.uri("repo/copy")).await;
        copy.fails(DENIED, REFUSAL);
    }
}

#[tokio::test]
async fn the_way_down_is_listed_without_reading_its_folder() {
    let site = Site::new();
    for name in ["a", "b", "c", "other"] {
        site.put(&format!("way/{name}/f"), "");
    }
    site.configure("files.roots = ['$WORK/way/a', '$WORK/way/b', '$WORK/way/c']");
    let daemon = site.serve_unshared(UNSHARE_UNPRIVILEGED, "chmod 311 way");
    let client = daemon.operator().await;
    let way = daemon.uri("way");

    let names = client.list(&way).await;
    let pages = pages(&client, &way, 2).await;
    fs::set_permissions(daemon.path("way"), fs::Permissions::from_mode(0o755)).unwrap();

    assert_eq!(names.unwrap(), ["a/", "b/", "c/"]);
    let entries = pages.iter().flatten();
    let paged_names: Vec<_> = entries.map(|it| it["name"].as_str().unwrap()).collect();
    assert_eq!(paged_names, ["a", "b", "c"]);
    assert_eq!(pages.len(), 2);
}

#[tokio::test]
async fn what_is_hidden_does_not_count_against_the_limit_on_entries() {
    let site = site_with_repo();
    let daemon = site.configure("limits.file_entries = 5").serve(&[]);
    let Confined { daemon, client, .. } = Confined::hiding(daemon, &["**/*.key"]).await;
    daemon.put("repo/d/plain", "");
    for index in 0..10 {
        daemon.put(&format!("repo/d/{index}.key"), SECRET);
    }

    let folder = daemon.uri("repo/d");
    assert_eq!(client.list(&folder).await.unwrap(), ["plain"]);
    client.copy(&folder, &daemon.uri("repo/e")).await.unwrap();
}

#[tokio::test]
async fn the_draft_of_another_daemon_is_out_of_reach() {
    let Confined { daemon, client, .. } = Confined::agent(&["**/.env"]).await;
    let draft = daemon.put(&format!("repo/d/.alcove-{}", "0a".repeat(16)), SECRET);
    let folder = daemon.uri("repo/d");

    assert!(client.list(&folder).await.unwrap().is_empty());
    client.read(&draft).await.fails(DENIED, REFUSAL);
    client.copy(&folder, &daemon.uri("repo/e")).await.unwrap();
    assert!(!holds_secret(&daemon.path("repo/e")));
    client.delete(&folder, true).await.unwrap();
}
