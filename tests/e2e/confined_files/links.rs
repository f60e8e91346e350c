//! A link leads only to what is in reach.

use std::os::unix::fs::MetadataExt;

use super::*;

/// Makes every kind of call on the file `path` and on its folder, and returns the refusals.
async fn refusals_at(confined: &Confined, path: &str) -> Vec<String> {
    let Confined { daemon, client, .. } = confined;
    let uri = daemon.uri(path);
    let (folder, _) = uri.rsplit_once('/').unwrap();
    let readme = daemon.uri("repo/readme");
    let taken = daemon.uri("repo/taken");
    let attributes = json!({ "uri": uri, "executable": true });
    let unfollowed = json!({ "uri": uri, "followSymlinks": false });

    let results = [
        client.on("resourceRead", &uri).await,
        client.on("resourceList", folder).await,
        client.resolve(&uri).await,
        client.call("resourceResolve", unfollowed).await,
        client.on("createResourceWatch", &uri).await,
        client.write(&uri, "changed").await,
        client.call("alcove/setAttributes", attributes).await,
        client.mkdir(&format!("{uri}/a/b")).await,
        client.copy(&uri, &taken).await,
        client.copy(&readme, &uri).await,
        client.rename(&uri, &taken).await,
        client.rename(&readme, &uri).await,
        client.delete(&uri, true).await,
    ];
    let mut refusals = Vec::new();
    for result in results {
        result.clone().fails(DENIED, REFUSAL);
        refusals.push(result.unwrap_err().message);
    }

    for method in ["GET", "PUT"] {
        let request = daemon.content(method, &confined.token, &uri);
        let response = request.body("").send().await.unwrap();
        assert_eq!(response.status(), 403, "{method} {path}");
        refusals.push(response.text().await.unwrap());
    }
    refusals
}

#[tokio::test]
async fn a_link_out_of_reach_is_refused_alike_whatever_is_behind_it() {
    for bound in BOUNDS {
        let confined = Confined::by(bound).await;
        let daemon = &confined.daemon;
        daemon.link("repo/relative", "../outside");
        daemon.link("repo/absolute", daemon.path("outside"));
        daemon.link("repo/dangling", "../nowhere");
        daemon.link("repo/to-file", "../outside/secret");
        daemon.link("repo/chain", "relative");
        daemon.link("repo/magic", "/proc/self/cwd/outside");
        let before = tree_of(&daemon.path(""));

        let expected = refusals_at(&confined, "repo/relative/secret").await;
        assert!(!expected.concat().contains("outside"), "{expected:?}");
        for link in [
            "relative", "absolute", "dangling", "to-file", "chain", "magic",
        ] {
            for name in ["secret", "none"] {
                let refusals = refusals_at(&confined, &format!("repo/{link}/{name}")).await;
                assert_eq!(refusals, expected, "{bound:?} {link}/{name}");
            }
        }
        assert_eq!(tree_of(&daemon.path("")), before);
    }
}

#[tokio::test]
async fn a_link_to_a_hidden_file_or_folder_is_refused() {
    let confined = Confined::agent(&["**/.env", "private"]).await;
    let Confined { daemon, client, .. } = &confined;
    daemon.put("repo/.env", SECRET);
    daemon.put("repo/private/secret", SECRET);
    daemon.link("repo/door", "private");
    daemon.link("repo/here", ".");

    let link = daemon.link("repo/settings", ".env");
    client.read(&link).await.fails(DENIED, REFUSAL);
    refusals_at(&confined, "repo/door/secret").await;
    refusals_at(&confined, "repo/here/private/secret").await;
}

#[tokio::test]
async fn a_link_may_not_pass_through_what_is_out_of_reach_and_come_back() {
    for bound in BOUNDS {
        let Confined { daemon, client, .. } = Confined::by(bound).await;
        for folder in ["outside", "nowhere"] {
            let link = daemon.link(&format!("repo/{folder}"), format!("../{folder}/../repo"));
            let readme = format!("{link}/readme");
            client.read(&readme).await.fails(DENIED, REFUSAL);
            let new = format!("{link}/new");
            client.mkdir(&new).await.fails(DENIED, REFUSAL);
        }
    }
}

#[tokio::test]
async fn a_link_that_stays_in_reach_works() {
    for bound in BOUNDS {
        let Confined { daemon, client, .. } = Confined::by(bound).await;
        daemon.put("repo/src/a", "a");

        for (name, target) in [
            ("up", "../repo/src".into()),
            ("abs", daemon.path("repo/src")),
        ] {
            let link = daemon.link(&format!("repo/{name}"), target);
            assert_eq!(client.read(&format!("{link}/a")).await.unwrap(), "a");
            let resolved = client.resolve(&link).await.unwrap();
            assert_eq!(resolved["uri"], daemon.uri("repo/src"));

            client.mkdir(&format!("{link}/{name}/d")).await.unwrap();
            let new = format!("{link}/{name}/d/f");
            client.write(&new, "new").await.unwrap();
            assert_eq!(daemon.text(&format!("repo/src/{name}/d/f")), "new");
        }
    }
}

#[tokio::test]
async fn a_mkdir_does_not_make_the_target_of_a_dangling_link() {
    let Confined { daemon, client, .. } = Confined::by(Bound::Token).await;
    let link = daemon.link("repo/link", "not/yet");

    for uri in [format!("{link}/d"), link] {
        assert_eq!(client.mkdir(&uri).await.code(), NOT_FOUND);
    }
    assert!(!daemon.has("repo/not"));
}

#[tokio::test]
async fn a_link_out_of_reach_can_be_removed_and_its_target_stays() {
    let Confined { daemon, client, .. } = Confined::by(Bound::Token).await;
    let link = daemon.link("repo/link", "../outside");

    client.delete(&link, true).await.unwrap();

    assert!(!daemon.has("repo/link"));
    assert_eq!(daemon.text("outside/secret"), SECRET);
}

#[tokio::test]
async fn a_link_gives_no_more_than_the_operations_on_its_target() {
    let site = site_with_repo();
    let grants = [("*", "repo"), ("read", "outside")];
    let Confined { daemon, client, .. } = Confined::with_grants(&site, &grants).await;
    let uri = daemon.link("repo/link", "../outside") + "/secret";

    assert_eq!(client.read(&uri).await.unwrap(), SECRET);
    client.copy(&uri, &daemon.uri("repo/copy")).await.unwrap();

    client.write(&uri, "changed").await.fails(DENIED, REFUSAL);
    let readme = daemon.uri("repo/readme");
    client.copy(&readme, &uri).await.fails(DENIED, REFUSAL);
    let moved = daemon.uri("repo/moved");
    client.rename(&uri, &moved).await.fails(DENIED, REFUSAL);
}

#[tokio::test]
async fn a_file_that_has_been_read_is_refused_once_its_folder_is_a_link() {
    for bound in BOUNDS {
        let Confined { daemon, client, .. } = Confined::by(bound).await;
        let uri = daemon.put("repo/d/f", "f");
        // The later reads need no thread, since the first has taught the daemon the way.
        for _ in 0..3 {
            client.read(&uri).await.unwrap();
        }

        fs::rename(daemon.path("repo/d"), daemon.path("outside/d")).unwrap();
        daemon.link("repo/d", "../outside/d");
        // A link that has been followed once is in the kernel's cache.
        daemon.text("repo/d/f");

        client.read(&uri).await.fails(DENIED, REFUSAL);
    }
}

#[tokio::test]
async fn a_relative_link_is_judged_by_where_it_leads_after_a_move_or_a_copy() {
    let Confined { daemon, client, .. } = Confined::by(Bound::Token).await;
    daemon.put("repo/outside/secret", "harmless");
    daemon.put("repo/a/b/f", "");
    let link = daemon.link("repo/a/b/link", "../../outside/secret");
    assert_eq!(client.read(&link).await.unwrap(), "harmless");

    let folder = daemon.uri("repo/a/b");
    client.copy(&folder, &daemon.uri("repo/c")).await.unwrap();
    client.rename(&folder, &daemon.uri("repo/m")).await.unwrap();

    for link in ["repo/c/link", "repo/m/link"] {
        client.read(&daemon.uri(link)).await.fails(DENIED, REFUSAL);
    }
}

#[tokio::test]
async fn an_upload_is_refused_if_its_folder_has_become_a_link_out_of_reach() {
    const SIZE: usize = 3 << 20;
    for bound in BOUNDS {
        let Confined { daemon, token, .. } = Confined::by(bound).await;
        daemon.put("repo/d/f", "");
        let uri = daemon.uri("repo/d/secret");
        let content = pattern(SIZE);
        let mut upload = daemon.begin_upload(&token, &uri, SIZE, &[]).await;
        upload.send(&content[1..]).await;
        wait_for_spool(&daemon, "repo/d").await;

        fs::rename(daemon.path("repo/d"), daemon.path("repo/old")).unwrap();
        daemon.link("repo/d", "../outside");
        upload.send(&content[..1]).await;

        assert_eq!(upload.status().await, 403);
        assert_eq!(daemon.text("outside/secret"), SECRET);
    }
}

#[tokio::test]
async fn an_upload_through_a_link_ends_when_its_target_goes_out_of_reach() {
    let site = site_with_repo();
    let grants = [("*", "repo"), ("*", "outside")];
    let Confined { daemon, token, .. } = Confined::with_grants(&site, &grants).await;
    let uri = daemon.link("repo/link", "../outside") + "/secret";
    let mut upload = daemon.begin_upload(&token, &uri, 1 << 30, &[]).await;
    upload.send(&pattern(1 << 20)).await;
    wait_for_spool(&daemon, "outside").await;

    set_grants(&site, &[("*", "repo")]);
    // A stream passes the gate again with the first bytes that come after a second.
    tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
    upload.send(b"more").await;

    assert_eq!(upload.status().await, 403);
}

#[tokio::test]
async fn a_download_through_a_link_ends_when_its_target_goes_out_of_reach() {
    let site = site_with_repo();
    let large = fs::File::create(site.path("outside/large")).unwrap();
    large.set_len(1 << 30).unwrap();
    let grants = [("*", "repo"), ("*", "outside")];
    let Confined { daemon, token, .. } = Confined::with_grants(&site, &grants).await;
    let uri = daemon.link("repo/link", "../outside/large");
    let mut response = daemon.content("GET", &token, &uri).send().await.unwrap();

    set_grants(&site, &[("*", "repo")]);
    tokio::time::sleep(std::time::Duration::from_millis(1100)).await;

    while let Ok(chunk) = response.chunk().await {
        assert!(chunk.is_some(), "the download ran to its end");
    }
}

/// Waits until the daemon has a file open in `folder`.
async fn wait_for_spool(daemon: &Daemon, folder: &str) {
    let has_spool = async || {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap();
        let mut open = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        open.any(|path| path.parent() == Some(&daemon.path(folder)))
    };
    eventually("the upload has a spool", has_spool).await;
}

#[tokio::test]
async fn a_grant_on_one_file_lets_it_be_made_and_replaced() {
    let site = site_with_repo();
    let confined = Confined::with_grants(&site, &[("*", "outside/notes")]).await;
    let Confined { daemon, client, .. } = &confined;
    let uri = daemon.uri("outside/notes");

    client.write(&uri, "new").await.unwrap();
    let request = daemon.content("PUT", &confined.token, &uri);
    let response = request.body(pattern(2 << 20)).send().await.unwrap();

    assert!(response.status().is_success());
    assert_eq!(
        daemon.path("outside/notes").metadata().unwrap().size(),
        2 << 20
    );
    assert_eq!(fs::read_dir(daemon.path("outside")).unwrap().count(), 2);
}

#[tokio::test]
async fn a_token_that_the_operator_made_is_refused_the_daemons_own_files() {
    let daemon = Daemon::start("");
    let operator = daemon.operator().await;
    let own_token = format!("file://{}", daemon.daemon_path("data/token").display());
    let link = daemon.link("link", daemon.daemon_path("data/token"));
    let site = format!("file://{}", daemon.root().display());

    for terms in [json!({}), json!({ "write": [site] })] {
        let agent = daemon.narrowed(&operator, terms).await;
        for uri in [&own_token, &link] {
            operator.read(uri).await.unwrap();
            agent.read(uri).await.fails(DENIED, "own files");
            let watch = agent.create_watch(uri, json!({})).await;
            watch.fails(DENIED, "own files");
        }
        agent
            .write(&own_token, "x")
            .await
            .fails(DENIED, "own files");

        let mut watch = agent.watch(&site).await;
        fs::write(daemon.daemon_path("data/probe"), "").unwrap();
        daemon.put("seen", "");
        let changes = watch.until(&["added work/seen"]).await;
        assert!(!changes.concat().contains("probe"), "{changes:?}");
        fs::remove_file(daemon.path("seen")).unwrap();
    }
}
