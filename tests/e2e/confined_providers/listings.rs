//! The way down to a caller's reach, and what listings and pages leave out.

use super::*;

#[tokio::test]
async fn the_folders_above_a_grant_list_only_the_way_down() {
    let daemon = Daemon::with_users(ana_with(&["mem:read:/a/b"]), MEM);
    let operator = daemon.operator().await;
    fill(&operator, &["a/b/f", "a/other", "top"]).await;
    let ana = daemon.person("ana").await;

    assert_eq!(ana.list("mem:///").await.unwrap(), ["a/"]);
    assert_eq!(pages(&ana, "mem:///a", 10).await, [["b"]]);
    assert_eq!(ana.list("mem:///a/b").await.unwrap(), ["f"]);
    assert_eq!(ana.resolve("mem:///a").await.unwrap()["type"], "directory");

    refusal(ana.create_watch("mem:///a", json!({})).await);
    let existing = refusal(ana.resolve("mem:///a/other").await);
    assert_eq!(existing, refusal(ana.resolve("mem:///a/missing").await));
}

#[tokio::test]
async fn a_file_on_the_way_down_is_as_absent_as_a_missing_folder() {
    let grants = ["mem:read:/file/below", "mem:read:/missing/below"];
    let daemon = Daemon::with_users(ana_with(&grants), MEM);
    fill(&daemon.operator().await, &["file"]).await;
    let ana = daemon.person("ana").await;

    assert!(ana.list("mem:///").await.unwrap().is_empty());
    for method in ["resourceList", "resourceResolve", "resourceRead"] {
        let of_file = refusal(ana.on(method, "mem:///file").await);
        assert_eq!(of_file, refusal(ana.on(method, "mem:///missing").await));
    }
}

#[tokio::test]
async fn pages_are_full_however_many_names_are_hidden() {
    let daemon = Daemon::start(MEM);
    let operator = daemon.operator().await;
    fill(&operator, &["d/a", "d/c", "d/e", "d/g"]).await;
    for index in 0..50 {
        for letter in ["b", "f", "h"] {
            fill(&operator, &[&format!("d/{letter}{index}.key")]).await;
        }
    }
    let terms = json!({ "read": ["mem:///d"], "hide": ["*.key"] });
    let agent = daemon.narrowed(&operator, terms).await;

    assert_eq!(agent.list("mem:///d").await.unwrap(), ["a", "c", "e", "g"]);
    assert_eq!(
        pages(&agent, "mem:///d", 1).await,
        [["a"], ["c"], ["e"], ["g"]]
    );
    assert_eq!(pages(&agent, "mem:///d", 2).await, [["a", "c"], ["e", "g"]]);
    assert_eq!(pages(&agent, "mem:///d", 4).await, [["a", "c", "e", "g"]]);
}

#[tokio::test]
async fn a_cursor_holds_no_name_and_none_can_be_made_up() {
    let daemon = Daemon::start(MEM);
    let operator = daemon.operator().await;
    fill(&operator, &["work/-first", "work/.env", "work/last"]).await;
    let agent = agent_in_work(&daemon, "mem").await;

    let first = page(&agent, "mem:///work", 1, &Value::Null).await.unwrap();
    let cursor = &first["_meta"]["alcove.next"];
    assert!(!cursor.as_str().unwrap().contains("env"), "{cursor}");
    for _again in 0..2 {
        let second = page(&agent, "mem:///work", 1, cursor).await.unwrap();
        assert_eq!(second["entries"][0]["name"], "last");
    }

    let made_up = page(&agent, "mem:///work", 1, &json!(".env")).await;
    made_up.fails(INVALID, "cursor");
    let anothers = page(&operator, "mem:///work", 1, cursor).await;
    anothers.fails(INVALID, "cursor");
}

#[tokio::test]
async fn a_listing_in_pages_goes_on_after_its_rules_have_gone() {
    let daemon = Daemon::with_users(ana_with(&["mem:read:/d"]), MEM);
    fill(&daemon.operator().await, &["d/a", "d/b"]).await;
    let ana = daemon.person("ana").await;
    let first = page(&ana, "mem:///d", 1, &Value::Null).await.unwrap();

    daemon.set_users(ana_with(&["mem:read"]));

    let second = page(&ana, "mem:///d", 1, &first["_meta"]["alcove.next"]).await;
    assert_eq!(second.unwrap()["entries"][0]["name"], "b");
}

#[tokio::test]
async fn a_page_has_no_details_of_what_a_policy_denies_to_resolve() {
    let daemon = Daemon::with_users(ana_with(&["mem:read"]), MEM_AND_POLICIES);
    let operator = daemon.operator().await;
    fill(&operator, &["open", "closed"]).await;
    let matched = json!({ "uri": ["mem:///closed"], "operation": ["resolve"] });
    deny(&operator, matched).await;
    let ana = daemon.person("ana").await;

    assert_has(&entry_in_page(&ana, "mem:///", "open").await, "etag");
    let closed = entry_in_page(&ana, "mem:///", "closed").await;
    assert!(
        !closed.contains("etag") && !closed.contains("size"),
        "{closed}"
    );
}

#[tokio::test]
async fn the_room_used_is_told_only_to_whoever_holds_all_that_it_counts() {
    let daemon = Daemon::with_users(ana_with(&["mem:read"]), MEM_AND_POLICIES);
    let operator = daemon.operator().await;
    fill(&operator, &["work/f"]).await;
    deny(&operator, json!({ "uri": ["mem:///**/.env"] })).await;
    let terms = json!({ "read": ["mem:///work"] });
    let token = operator.create_token(terms).await.unwrap();

    let is_told = async |token: &str| {
        let request = reqwest::Client::new()
            .request(
                "PROPFIND".parse().unwrap(),
                format!("http://{}/dav/mem/work", daemon.address),
            )
            .bearer_auth(token)
            .header("depth", "0")
            .body("<propfind xmlns='DAV:'><prop><quota-used-bytes/></prop></propfind>");
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), 207);
        !response.text().await.unwrap().contains("404 Not Found")
    };
    assert!(is_told("ana").await);
    assert!(!is_told(&token.secret).await);
}

#[tokio::test]
async fn a_token_that_only_reads_may_ask_whether_it_can_read() {
    let daemon = Daemon::start(MEM);
    let terms = json!({ "read": ["mem:///work"] });
    let agent = daemon.narrowed(&daemon.operator().await, terms).await;
    let request = async |uri: &str, write: bool| {
        let params = json!({ "uri": uri, "read": true, "write": write });
        agent.call("resourceRequest", params).await.code()
    };

    assert_eq!(request("mem:///work/f", false).await, 0);
    assert_eq!(request("mem:///work/f", true).await, DENIED);
    assert_eq!(request("mem:///other", false).await, DENIED);
}
